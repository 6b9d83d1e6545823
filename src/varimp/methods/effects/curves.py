"""One column at a time: move the rows, and fit effects to how their predictions change."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from varimp.arrays import Floats, Ints, sampled_rows
from varimp.data.points import FEWEST_ROWS, OTHER, Points
from varimp.evaluation.folds import Fold, Folds
from varimp.evaluation.predictors import predictor_for
from varimp.evaluation.problem import Problem
from varimp.methods.effects.outcomes import Outcomes
from varimp.results.effect import Contrast, Effect
from varimp.stats.inference import LEVEL
from varimp.stats.local_effects import Changes, Fitted, Moves
from varimp.work import blocks

CELLS_PER_BATCH, FEWEST_BATCH_ROWS = 2**21, 2048
# A point with fewer rows speaks for its column only if it stands far out.
TELLING_SHARE, TELLING_ROWS = 0.01, 15
COMPARED_ROWS = 1500
QUANTILE = float(ndtri(1 - LEVEL / 2))


class Moved(NamedTuple):
    points: Points
    moves: Moves
    columns: Sequence[int]  # the table's that change together


@dataclass(frozen=True, eq=False)
class Mover:
    problem: Problem
    outcomes: Outcomes
    moved: Mapping[Hashable, Moved]

    def fitted(self, folds: Folds) -> dict[Hashable, Fitted]:
        """The covariance is from the rows that were moved and, given halves, from the training rows."""
        problem, found = self.problem, self._of(folds.each)
        rows = np.flatnonzero(problem.target.weight)
        pooling = len(rows) / max(problem.structure.n_independent(rows, np.ones(len(problem.target))), 1)
        # On a fold's few test rows, the halves would differ by the luck of those rows too.
        compared = rows[sampled_rows(len(rows), COMPARED_ROWS)]
        pairs = [[self._of([replace(half, rows=compared)]) for half in pair] for pair in folds.halves]
        # A flexible model's error at one point falls more slowly with its rows than a mean's does.
        share = np.sqrt(folds.halves_share)
        for name, (effects, covariance, rounding) in found.items():
            covariance = covariance * (1 if pairs else pooling)  # Halves respect the groups themselves.
            for one, other in pairs:
                apart = one[name].effects - other[name].effects
                few = (stdtrit(len(pairs), 1 - LEVEL / 2) / QUANTILE) ** 2  # for so few pairs
                covariance += apart[:, :, None] * apart[:, None] * few * share / (2 * len(pairs))
            found[name] = Fitted(effects, covariance, rounding)
        return found

    def _of(self, folds: Sequence[Fold]) -> dict[Hashable, Fitted]:
        changes = {name: Changes(one.moves, self.outcomes.n_outputs) for name, one in self.moved.items()}
        for fold in folds:
            self._add(fold, changes)
        weight = self.problem.target.weight
        return {
            name: changes[name].fitted(np.bincount(one.points.of_row, weight, len(one.points)) / weight.sum())
            for name, one in self.moved.items()
        }

    def _add(self, fold: Fold, changes: Mapping[Hashable, Changes]) -> None:
        whole, n_outputs = predictor_for(fold, self.problem.workers), self.outcomes.n_outputs
        inputs = {name: fold.model.inputs_at(one.columns) for name, one in self.moved.items()}
        # Trees trace all the columns of a batch in one pass, and each needs as many moves as the longest.
        alike = defaultdict(list)
        for name, one in self.moved.items():
            n_moves, width = one.moves.points.shape[1] - 1, len(whole.columns_of(inputs[name]))
            if n_moves and width:
                alike[(n_moves.bit_length(), width > 1) if fold.trees else (n_moves, False)].append(name)
        for names in alike.values():
            n_stops = max(self.moved[name].moves.points.shape[1] for name in names)
            n_cells = CELLS_PER_BATCH // (n_stops * n_outputs)
            for batch in (
                names[part] for part in blocks(len(names), n_cells // min(len(fold.rows), FEWEST_BATCH_ROWS))
            ):
                for part in blocks(len(fold.rows), n_cells // len(batch)):
                    rows = fold.rows[part]
                    donors = np.broadcast_arrays(*(self._donors(name, rows, n_stops) for name in batch))
                    predictions = whole.of(part).swapped(
                        [inputs[name] for name in batch], np.array(donors), self.outcomes.response
                    )
                    for name, own in zip(batch, predictions, strict=True):
                        own = self.outcomes.in_units(own[: self.moved[name].moves.points.shape[1]])
                        changes[name].add(rows, self.problem.target.weight[rows], own)

    def _donors(self, name: Hashable, rows: Ints, n_stops: int) -> Ints:
        """(stops, rows), or (stops, 1) if all rows have the same."""
        points, moves, _ = self.moved[name]
        stops = moves.points[:, np.arange(n_stops) % moves.points.shape[1]].T
        return points.donors(rows, stops if stops.shape[1] == 1 else stops[:, moves.cell_of_row[rows]])


def as_effect(name: Hashable, points: Points, effects: Floats, covariance: Floats, rounding: float) -> Effect:
    variance = np.diagonal(covariance).clip(min=0)
    margins = QUANTILE * np.sqrt((variance + variance[:, None] - 2 * covariance).clip(min=0))
    return Effect(
        name=name,
        kind=points.kind,
        values=tuple(points.values),
        rows=tuple(points.counts.tolist()),
        effects=tuple(effects.tolist()),
        margins=tuple((QUANTILE * np.sqrt(variance)).tolist()),
        contrast=_contrast(points, effects, margins, rounding),
    )


def _contrast(points: Points, effects: Floats, margins: Floats, rounding: float) -> Contrast | None:
    """The widest gap whose interval leaves out 0. If only minor ones do, it would mislead to name one."""
    gaps, counts = effects[:, None] - effects, points.counts * [value is not OTHER for value in points.values]

    def among(fewest: float) -> Floats:
        return gaps * np.outer(counts >= fewest, counts >= fewest)

    usual = among(max(TELLING_SHARE * len(points.of_row), TELLING_ROWS))
    clear, of_all = (one * (one > margins + rounding) for one in (usual, among(FEWEST_ROWS)))
    clear = of_all if of_all.max() > 2 * usual.max() else clear
    if not clear.max() > usual.max() / 2:
        return None
    higher, lower = map(int, np.unravel_index(clear.argmax(), clear.shape))
    return Contrast(higher, lower, float(margins[higher, lower]))
