"""Each column's share of the signal: Shapley values of real refits."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from varimp.arrays import Flags, Floats, Ints
from varimp.data.features import Groups
from varimp.data.rows import TIME_BLOCKS, RowStructure
from varimp.data.target import Target, as_target
from varimp.data.tasks.regression import Regression
from varimp.dependence.association import code
from varimp.dependence.dates import clocks
from varimp.errors import InputError
from varimp.evaluation.problem import Options, Problem
from varimp.evaluation.segments import with_segments
from varimp.forest.dealing import Dealer
from varimp.forest.growth import prepare
from varimp.forest.orders import Players
from varimp.forest.shares import BandSums, play, total_of_bands, with_leaf_size
from varimp.forest.squares import Game
from varimp.kernels.forest.grow import Data, new_data
from varimp.kernels.forest.prefixes import N_BLOCKS
from varimp.methods.without_model import problem_without_model, with_all_parts
from varimp.results.importance import Importance
from varimp.stats.agreement import expected_agreement, share_between
from varimp.stats.buckets import digest_of, in_buckets, scaled_to
from varimp.stats.estimate import Estimate
from varimp.stats.inference import SHARE_OVERLAP, Inference, infer
from varimp.stats.losses import brier
from varimp.work import Seed
from varimp.work.cache import Folder

OBSERVATIONS, FEWEST_OBSERVATIONS, MOST_CELLS = 256, 32, 2**21
SLOW_COLUMN, SLOW_TARGET = 0.03, 0.02  # the share of the variance that lies between stretches of time
PANEL_BUCKETS = 24  # of groups, within each stretch of time
NOTED_DRIFT = 0.1
TOO_FEW = f"Share needs at least {N_BLOCKS} independent rows, groups or stretches of time."
DRIFT = (
    "{:.0%} of the target's variance lies between the quarters of the time. Share tests each quarter by the "
    "others, so it credits no column with a mere trend or a one-off shift."
)


def share(
    X: Any,
    y: Any,
    *,
    task: Literal["classification", "regression"] | None = None,
    groups: Groups | Literal["auto"] | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    query: Any = None,
    segments: Any = None,
    cv_groups: Any = None,
    time: Any = None,
    cache: Folder = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> Importance:
    """What refitted trees gain from each column, averaged over all orders of adding the columns.

    The values are in squared error, or Brier score for classes, and add up to the whole gain over guessing.
    Columns that say the same thing divide it between them, where `drop_column` gives them all 0.
    Counts with an `offset`, survival times and rankings within a `query` are first turned into numbers.

    Parameters
    ----------
    task : "classification" or "regression", optional
        By default it is told from y, as in `analyze`.
    groups : mapping or "auto", optional
        Each group is added as one, so that ten copies weigh no more than a single column.

    Examples
    --------
    >>> a, b = np.random.default_rng(0).normal(size=(2, 2000))
    >>> result = share(np.column_stack([a, a, b]), a + b)
    >>> (result.values / result.values.sum() * 4).round()
    array([1., 1., 2.])
    """
    problem = problem_without_model(X, y, task, Options.among(locals()))
    if not _fills_blocks(problem):
        raise InputError(TOO_FEW)
    return run(problem).importance()


def run(problem: Problem, families: Sequence[Ints] = ()) -> Shares:
    """With `families` of the features, each family's share is divided among its members (Owen values)."""
    posed_target, notes = problem.target, []
    problem = with_all_parts(replace(problem, target=posed_target.working))
    target, structure = problem.target, problem.structure
    problem.check_disjoint("Shares")
    if target is not posed_target:
        notes.append(f"Shares are of the squared error of {posed_target.task.working_name}.")
    if not _fills_blocks(problem):
        structure = RowStructure()
        notes.append(TOO_FEW + " Its rows are taken as independent, with no intervals.")
    observations, blocks = _observations(problem, structure)
    if blocks is not None and (between := share_between(target.one_hot, blocks)) > NOTED_DRIFT:
        notes.append(DRIFT.format(between))
    players, outputs = Players.of(list(problem.features.values()), families), _one_by_one(target)
    groups = structure.groups if blocks is None or structure.is_panel else None
    parts, n_parts = _parts(problem)
    bands, leaves = [], []
    for output in outputs:
        training = prepare(problem.table, output, problem.workers)
        # No tree can carry the time itself over to another quarter.
        data = (
            training.data
            if blocks is None
            else _without(training.data, clocks(problem.table, structure.time))
        )
        game = Game(
            dealer=Dealer(
                data, np.flatnonzero(output.weight), groups, blocks, brier(output.one_hot, output.guess)
            ),
            players=players,
            n_outputs=training.n_outputs,
            cell_of=observations * n_parts + parts,
            shape=(int(observations.max()) + 1, n_parts),
        )
        game = with_leaf_size(game, problem.workers)
        bands += play(game, training.spread**2 / len(outputs), problem.seed, problem.workers)
        leaves.append(game.min_leaf)
    return Shares(problem, bands, min(leaves), notes)


def _one_by_one(target: Target) -> list[Target]:
    """The loss of several outputs is their mean, and so each column's share is too."""
    if target.values.shape[1] == 1:
        return [target]
    return [as_target(output, len(target), Regression(), target.weight) for output in target.values.T]


def _parts(problem: Problem) -> tuple[Ints, int]:
    """Each row's class within its segment, as one number, and how many such numbers there can be."""
    target, segments = problem.target, problem.segments
    if segments is None:
        return target.strata, target.n_strata
    return segments.codes * target.n_strata + target.strata, len(segments.labels) * target.n_strata


def _observations(problem: Problem, structure: RowStructure) -> tuple[Ints, Ints | None]:
    """For each row, the observation that it counts in and, with time, its block."""
    target = problem.target
    if structure.time is None:
        most = min(
            max(MOST_CELLS // (_parts(problem)[1] * len(problem.features)), FEWEST_OBSERVATIONS), OBSERVATIONS
        )
        return _buckets(np.arange(len(target)) if structure.groups is None else structure.groups, most), None
    stretches = _stretches(structure, np.flatnonzero(target.weight))
    blocks = stretches * N_BLOCKS // TIME_BLOCKS
    if structure.groups is not None and structure.is_panel:
        return stretches * PANEL_BUCKETS + _buckets(structure.groups, PANEL_BUCKETS), blocks
    return stretches, blocks


def _buckets(groups: Ints, n_buckets: int) -> Ints:
    return np.asarray(np.random.default_rng(0).permutation(groups.max() + 1)[groups] % n_buckets)


def _fills_blocks(problem: Problem) -> bool:
    """Whether every block can have independent rows that carry weight."""
    structure, rows = problem.structure, np.flatnonzero(problem.target.weight)
    if (
        structure.time is not None
        and len(np.unique(_stretches(structure, rows)[rows] * N_BLOCKS // TIME_BLOCKS)) < N_BLOCKS
    ):
        return False
    return len(rows if structure.groups is None else np.unique(structure.groups[rows])) >= N_BLOCKS


def _without(data: Data, columns: Sequence[int]) -> Data:
    bins = data.bins.copy()
    bins[columns] = 0
    return new_data(bins, data.columns["categorical"], data.weight, data.target)


def _stretches(structure: RowStructure, rows: Ints) -> Ints:
    """Each row's stretch of time, cut so that `rows` fill them evenly. Brief groups stay whole."""
    time = structure.time
    assert time is not None
    if structure.groups is not None and not structure.is_panel:
        time = pd.Series(time).groupby(structure.groups).transform("min").to_numpy()
    before = np.searchsorted(np.sort(time[rows]), time)
    return np.asarray(np.minimum(before * TIME_BLOCKS // len(rows), TIME_BLOCKS - 1))


@dataclass(frozen=True, eq=False)
class Shares:
    problem: Problem
    bands: Sequence[BandSums]
    min_leaf: int
    notes: Sequence[str]  # on the target, and on how the rows hang together

    def importance(self, sums: Mapping[Hashable, Sequence[int]] | None = None) -> Importance:
        """Of the features, or of named sums of them."""
        problem, classes = self.problem, self.problem.target.task.classes
        sums = sums or {name: [place] for place, name in enumerate(problem.features)}
        weights = np.bincount(problem.target.strata, problem.target.weight, len(classes))
        by_class = [
            (label, self._importance(sums, problem.target.strata == code))
            for code, label in enumerate(classes)
            if weights[code]
        ]
        notes = [
            f"Refits are trees with at least {self.min_leaf:,} rows per leaf, grown on four blocks of rows."
        ]
        result = replace(
            self._importance(sums, None),
            classes=tuple(by_class),
            notes=(*notes, *problem.notes, *problem.structure.notes, *self.notes),
        )
        return with_segments(result, problem, partial(self._importance, sums))

    def _importance(self, sums: Mapping[Hashable, Sequence[int]], marked: Flags | None) -> Importance:
        """On all the rows, or those of a class or segment."""
        target, structure = self.problem.target, self.problem.structure
        rows = np.flatnonzero(target.weight if marked is None else target.weight * marked)
        of_rows, of_seed = total_of_bands(
            self.bands, slice(None) if marked is None else np.unique(_parts(self.problem)[0][rows])
        )

        def added(by_feature: Any) -> Any:
            return np.array([by_feature[list(members)].sum(axis=0) for members in sums.values()])

        estimate = Estimate(added(of_rows.value), added(of_rows.influence))
        seed_variance = np.square(added(of_seed)).sum(axis=1)
        n_independent = structure.n_independent(rows, target.weight) if self._has_blocks else 0
        pooled = self._pooled(estimate, TIME_BLOCKS)
        variance, paired = pooled.variance, dict[str, Any]()
        if marked is None:
            digest = digest_of(np.array(pooled.influence.shape[1])) + self.problem.rows_digest
            paired = {"buckets": scaled_to(in_buckets(pooled.influence), variance), "rows_digest": digest}
        inference = infer(estimate.value, variance + seed_variance, n_independent, overlap=SHARE_OVERLAP)
        if self._drifts.any():
            quarters = self._pooled(estimate, N_BLOCKS)
            cautious = infer(estimate.value, quarters.variance + seed_variance, N_BLOCKS, overlap=1)
            inference = Inference._make(np.where(added(self._drifts), cautious, inference))
        guessing = (
            np.average(brier(target.one_hot[rows], target.guess), weights=target.weight[rows])
            / target.values.shape[1]
        )
        return Importance.of(
            "share",
            tuple(sums),
            estimate.value,
            **inference._asdict(),
            metric="brier" if target.task.classes else "mse",
            baseline=float(guessing - of_rows.value.sum()),
            n_rows=len(rows),
            n_independent=n_independent,
            **paired,
        )

    def _pooled(self, by_cell: Estimate, n_stretches: int) -> Estimate:
        """Over this many stretches of time, if there is time, and over a panel's groups too."""
        structure, cells = self.problem.structure, np.arange(by_cell.influence.shape[1])
        if structure.time is None or not self._has_blocks:
            return by_cell
        stretches, buckets = np.divmod(cells, PANEL_BUCKETS if structure.is_panel else 1)
        stretches = stretches * n_stretches // TIME_BLOCKS
        return by_cell.clustered(np.array([stretches, buckets]) if structure.is_panel else stretches)

    @cached_property
    def _has_blocks(self) -> bool:
        return _fills_blocks(self.problem)

    @cached_property
    def _drifts(self) -> Flags:
        """The features that drift, while the target does too. Only whole quarters tell that from chance."""
        table, target, structure = self.problem.table, self.problem.target, self.problem.structure
        if structure.time is None or not self._has_blocks:
            return np.zeros(len(self.problem.features), bool)
        stretches = _stretches(structure, np.arange(len(target)))
        if not _is_slow(target.one_hot, stretches, SLOW_TARGET):
            return np.zeros(len(self.problem.features), bool)
        slow = [
            _is_slow(code(table.column(one)).ranked, stretches, SLOW_COLUMN)
            for one in range(len(table.names))
        ]
        return np.array(
            [any(slow[column] for column in columns) for columns in self.problem.features.values()]
        )

    @property
    def repeatability(self) -> float | None:
        """The expected Spearman agreement with a run on as many other rows, from random halves of these."""
        of_rows, of_seed = total_of_bands(self.bands)
        rows = np.flatnonzero(weight := self.problem.target.weight)
        if not self._has_blocks or self.problem.structure.n_independent(rows, weight) < N_BLOCKS:
            return None
        of_rows = self._pooled(of_rows, N_BLOCKS if self._drifts.any() else TIME_BLOCKS)
        agreement = expected_agreement(of_rows.value, np.hstack([of_rows.influence, of_seed]))
        return None if np.isnan(agreement) else agreement


def _is_slow(values: Floats, stretches: Ints, least: float) -> bool:
    """Whether this share of the variance lies between the stretches, beyond what chance would put there."""
    return bool(values.std(axis=0).any()) and share_between(values, stretches) > least + TIME_BLOCKS / len(
        values
    )
