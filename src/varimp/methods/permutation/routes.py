"""Choose how to permute, and run every trial that way."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.errors import InputError
from varimp.methods.contrast import BATCH_CELLS, Contrast, Fold
from varimp.methods.permutation.directions import order_key, with_directions
from varimp.methods.permutation.donors import AnyRow, Donors
from varimp.methods.permutation.pair_rows import PairRows
from varimp.methods.permutation.pair_sums import Census, PairSums, SummedPairs, sum_pairs
from varimp.methods.permutation.pairs import oriented
from varimp.methods.permutation.predictors import LinearPredictor, Predictor, TreePredictor
from varimp.methods.permutation.shuffles import Shuffles
from varimp.methods.permutation.trials import Setup
from varimp.models.fitted import Fitted
from varimp.models.folds import Design
from varimp.models.trees import CHECKED_ROWS
from varimp.results.importance import Form, Importance
from varimp.stats.estimate import mean_of, sample_of
from varimp.stats.inference import PERMUTATION_OVERLAP
from varimp.stats.metrics import MeanMetric
from varimp.tables.groups import Units
from varimp.work import Workers, blocks
from varimp.work.memory import require_memory

DEFAULT_REPEATS = 5
MANY_ROWS = 1000
BYTES_PER_SHUFFLED_CELL = 64

_HOW = {
    "exact": "Exact: the mean over all pairs of a row and a donor.",
    "tree shuffles": "{} shuffles per column, walked on the trees.",
    "linear shuffles": "{} shuffles per column, worked out from the coefficients.",
    "model shuffles": "{} shuffles per column, through the model's own predict.",
}


class Plan:
    """Which of the model's inputs each unit holds, and whether the trees can permute them exactly."""

    def __init__(
        self,
        setup: Setup,
        units: Units,
        form: Form,
        design: Design,
        workers: Workers,
        method: str = "permutation",
    ) -> None:
        self._setup = setup
        self._workers = workers
        overlap = PERMUTATION_OVERLAP * setup.shared_training
        self._contrast = Contrast(
            method,
            tuple(units),
            setup.metrics,
            form,
            setup.target,
            overlap,
            design.clusters,
            setup.sampled_by,
        )
        place = {position: index for index, position in enumerate(setup.fitted.positions)}
        self._inputs = [
            [place[position] for position in unit if position in place] for unit in units.values()
        ]
        self._predictors = [trial.predictor(workers) for trial in setup.trials]
        _check_predictions(self._predictors[0], setup)

        # The members of a forest share one layout.
        distinct = self._predictors[:1] if setup.sampled_by == "tree" else self._predictors
        widths = [max(len(one.columns_of(unit)) for one in distinct) for unit in self._inputs]
        self._wanted, self._widest = np.flatnonzero(widths), max(widths)
        self.means = [metric for metric in setup.metrics if isinstance(metric, MeanMetric)]
        self.on_trees = [one for one in self._predictors if isinstance(one, TreePredictor)]
        self._only_trees = len(self.on_trees) == len(self._predictors)
        self.can_be_exact = self._only_trees and len(self.means) == len(setup.metrics) and self._widest <= 1

    def run(self, seed: int, n_repeats: int | None = None) -> Importance:
        """Exact where possible, unless a number of shuffles is asked for."""
        target = self._setup.target
        if n_repeats or not self.can_be_exact:
            require_memory(
                BYTES_PER_SHUFFLED_CELL * (n_repeats or DEFAULT_REPEATS) * target.ideal.size,
                f"Shuffling {len(target):,} rows {n_repeats or DEFAULT_REPEATS:,} times",
                "Lower n_repeats, or give fewer rows or a Dask frame.",
            )
            return self.shuffled(AnyRow(len(target), n_repeats or DEFAULT_REPEATS, seed))
        if len(self.on_trees) > 1 or self._contrast.clusters is not None:
            return self._in_batches("exact", self.on_trees, None)
        predictor, scored = self.on_trees[0], target.take(self.on_trees[0].rows)
        mean_target = mean_of(scored.values[:, 0], scored.weight)
        census = Census(
            len(target), predictor.trees.walk.step_counts, float(scored.weight.mean()), mean_target
        )
        return self.from_sums(sum_pairs(predictor, scored, self.columns, census, self.means), census)

    @property
    def columns(self) -> Ints:
        """The first walk's column for each unit that has one."""
        return self.on_trees[0].column_of_each([self._inputs[position] for position in self._wanted])

    def from_sums(self, sums: PairSums, census: Census) -> Importance:
        trees, columns = self.on_trees[0].trees, self.columns
        summed = SummedPairs(sums, census, trees.walk, columns, self.means)
        result = self._contrast.of_sums(self._wanted, summed, **self._described("exact", 0))
        moves = np.zeros((len(self._inputs), *sums.moves.shape[1:]))
        moves[self._wanted] = oriented(sums.moves, trees, columns, self._keys(self._wanted))
        return with_directions(result, moves)

    def shuffled(self, donors: Donors) -> Importance:
        setup = self._setup
        if all(isinstance(one, LinearPredictor) for one in self._predictors):
            return self._in_batches("linear shuffles", self._predictors, donors)
        if not self._only_trees:
            return self._in_batches("model shuffles", self._predictors, donors)
        if self._widest > 1 and len(setup.target) >= MANY_ROWS and _predicts_faster_itself(setup.fitted):
            own = [replace(trial, trees=None).predictor(self._workers) for trial in setup.trials]
            return self._in_batches("model shuffles", own, donors)
        return self._in_batches("tree shuffles", self._predictors, donors)

    def _in_batches(self, route: str, predictors: Sequence[Predictor], donors: Donors | None) -> Importance:
        """A few units at a time, since each keeps a figure for every row."""
        setup = self._setup
        target = self._setup.target
        n_repeats = donors.n_repeats if donors else 0
        moves = np.zeros((len(self._inputs), target.ideal.shape[1], 2))

        def folds(positions: Ints) -> Iterator[Fold]:
            batch = [self._inputs[position] for position in positions]
            keys = list(self._keys(positions))
            for predictor in predictors:
                sample = sample_of(target, predictor.rows)
                fold: PairRows | Shuffles
                if donors:
                    fold = Shuffles(predictor, sample, batch, donors, setup.metrics)
                else:
                    assert isinstance(predictor, TreePredictor)
                    fold = PairRows(predictor, sample, predictor.column_of_each(batch), self.means)
                moves[positions] += fold.moves(keys)
                yield fold

        cells_per_unit = len(target) * max(n_repeats, len(setup.metrics)) * target.ideal.shape[1]
        batches = _disjoint_batches(self._inputs, self._wanted, BATCH_CELLS // cells_per_unit)
        found = ((positions, folds(positions)) for positions in batches)
        return with_directions(self._contrast.importance(found, **self._described(route, n_repeats)), moves)

    def _keys(self, positions: Ints) -> Iterator[Floats | None]:
        for unit in (self._inputs[position] for position in positions):
            yield order_key(self._setup.fitted.inputs.column(unit[0])) if len(unit) == 1 else None

    def _described(self, route: str, n_repeats: int) -> dict[str, Any]:
        return {
            "notes": [_HOW[route].format(n_repeats), *self._setup.notes],
            "route": route,
            "sampled_by": self._setup.sampled_by or ("repeat" if n_repeats else None),
        }


def _predicts_faster_itself(fitted: Fitted) -> bool:
    """For groups of columns, CatBoost's own vector code beats walking its symmetric trees."""
    ensemble = fitted.imported.ensemble if fitted.imported else None
    return bool(ensemble and ensemble.symmetric and fitted.adapter.can_predict)


def _disjoint_batches(units: Sequence[Sequence[int]], wanted: Ints, size: int) -> Iterator[Ints]:
    """Batches of the wanted positions in which no two units share a column. There is at least one."""
    layers: list[tuple[list[int], set[int]]] = [([], set())]
    for position in wanted.tolist():
        if all(not taken.isdisjoint(units[position]) for _, taken in layers):
            layers.append(([], set()))
        members, taken = next(layer for layer in layers if layer[1].isdisjoint(units[position]))
        members.append(position)
        taken.update(units[position])
    for members, _ in layers:
        for part in blocks(max(len(members), 1), size):
            yield np.array(members[part], np.intp)


def _check_predictions(predictor: Predictor, setup: Setup) -> None:
    if isinstance(predictor, TreePredictor):  # The others need all their own predictions anyway.
        predictor = predictor.of(slice(CHECKED_ROWS))
    for metric in setup.metrics:
        prediction, wanted = predictor.own(metric.response), setup.target.ideal.shape[1]
        if prediction.shape[1] != wanted:
            raise InputError(
                f"The model gives {prediction.shape[1]} values per row, but y calls for {wanted}."
            )
        if metric.response == "probability" and not -1e-6 <= prediction.min() <= prediction.max() <= 1 + 1e-6:
            raise InputError(
                f"{metric.name} needs probabilities, but the model's aren't within 0 to 1. Try roc_auc."
            )
