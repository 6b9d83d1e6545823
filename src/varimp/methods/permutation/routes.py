"""Choose how to permute, and run every fold that way."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.data.target import Target
from varimp.errors import InputError
from varimp.evaluation.differences import (
    BATCH_CELLS,
    Batch,
    Key,
    LossDifferences,
    Scorable,
    check_form,
    keys_for,
    loss_differences,
    measure,
    to_importance,
)
from varimp.evaluation.folds import Folds
from varimp.evaluation.halves import training_variance
from varimp.evaluation.predictors import (
    LinearPredictor,
    ModelPredictor,
    Predictor,
    TreePredictor,
    predictor_for,
)
from varimp.evaluation.problem import Problem
from varimp.evaluation.segments import with_segments
from varimp.methods.permutation.directions import higher_levels, order_key, with_directions
from varimp.methods.permutation.donors import AnyQuery, AnyRow, Donors
from varimp.methods.permutation.pair_rows import PairRows
from varimp.methods.permutation.pair_sums import Census, PairSums, SummedPairs, sum_pairs
from varimp.methods.permutation.pairs import oriented
from varimp.methods.permutation.shuffles import Shuffles
from varimp.results.importance import Importance
from varimp.stats.estimate import mean_of, sample_of
from varimp.stats.inference import PERMUTATION_OVERLAP
from varimp.stats.metrics import MeanMetric, Metric
from varimp.work import blocks
from varimp.work.memory import require_memory

DEFAULT_REPEATS = 5
MANY_ROWS, CHECKED_ROWS = 1000, 128
BYTES_PER_SHUFFLED_CELL = 64

_HOW = {
    "exact": "Exact: the mean over all pairs of a row and a donor.",
    "tree shuffles": "{} shuffles per column, walked on the trees.",
    "linear shuffles": "{} shuffles per column, worked out from the coefficients.",
    "model shuffles": "{} shuffles per column, through the model's own predict.",
}


def run(problem: Problem, folds: Folds, n_repeats: int | None = None) -> Importance:
    """Exact where possible, unless a number of shuffles is asked for."""
    return with_segments(
        _run(problem, folds, n_repeats),
        problem,
        lambda marked: _run(problem, folds.within(marked), n_repeats),
    )


def _run(problem: Problem, folds: Folds, n_repeats: int | None) -> Importance:
    routes, target = Routes(problem, folds), problem.target
    if routes.can_be_exact and not n_repeats:
        return routes.exact()
    n_repeats = n_repeats or DEFAULT_REPEATS
    require_memory(
        BYTES_PER_SHUFFLED_CELL * n_repeats * target.one_hot.size,
        f"Shuffling {len(target):,} rows {n_repeats:,} times",
        "Lower n_repeats, or give fewer rows or a Dask frame.",
    )
    if target.query is not None:
        return routes.shuffled(AnyQuery(target.query, n_repeats, problem.seed))
    return routes.shuffled(AnyRow(len(target), n_repeats, problem.seed))


class Routes:
    """Which of the model's inputs each feature holds, and whether the trees can permute them exactly."""

    def __init__(self, problem: Problem, folds: Folds, method: str = "permutation") -> None:
        self._problem, self._folds, self._method = problem, folds, method
        self._model, metrics = folds.each[0].model, folds.scoring.metrics
        check_form(problem.form, metrics)
        self._inputs = [self._model.inputs_at(columns) for columns in problem.features.values()]
        self._predictors = [predictor_for(fold, problem.workers) for fold in folds.each]
        self._halves = [[predictor_for(half, problem.workers) for half in pair] for pair in folds.halves]
        _check_predictions(self._predictors[0], metrics, problem.target)

        # The members of a forest share one layout.
        distinct = self._predictors[:1] if folds.scoring.sampled_by == "tree" else self._predictors
        widths = [max(len(one.columns_of(inputs)) for one in distinct) for inputs in self._inputs]
        self._wanted, self._widest = np.flatnonzero(widths), max(widths)
        self.means = [metric for metric in metrics if isinstance(metric, MeanMetric)]
        self.on_trees = [one for one in self._predictors if isinstance(one, TreePredictor)]
        self._only_trees = len(self.on_trees) == len(self._predictors)
        self.can_be_exact = self._only_trees and len(self.means) == len(metrics) and self._widest <= 1

    @property
    def columns(self) -> Ints:
        """The first trees' column for each feature that has one."""
        return self.on_trees[0].column_of_each([self._inputs[place] for place in self._wanted])

    def exact(self) -> Importance:
        if len(self.on_trees) > 1 or self._halves or not self._problem.structure.independent:
            return self._in_batches("exact", self.on_trees, None)
        predictor, target = self.on_trees[0], self._problem.target
        scored = target.take(predictor.rows)
        mean_target = mean_of(scored.values[:, 0], scored.weight)
        census = Census(len(target), predictor.trees.step_counts, float(scored.weight.mean()), mean_target)
        return self.from_sums(
            sum_pairs(predictor, scored, self.columns, census, self.means), census, has_rows=True
        )

    def from_sums(self, sums: PairSums, census: Census, has_rows: bool = False) -> Importance:
        """With `has_rows`, the trees are laid out over the whole table, which gives the buckets."""
        problem, trees, columns = self._problem, self.on_trees[0].trees, self.columns
        summed, found = SummedPairs(sums, census, trees, columns, self.means), {}
        for place, label in keys_for(problem, self._folds.scoring, sums.n_rows):
            scores, rise = measure(
                problem.form, self.means[place], label, summed.scores, self._names(self._wanted)
            )
            n_rows, is_first = summed.n_rows(label), has_rows and (place, label) == (0, None)
            found[place, label] = LossDifferences(
                rise,
                rise.value[:, None],
                float(scores.baseline.value),
                n_rows,
                n_rows,
                float(np.sqrt(scores.baseline.variance.max(initial=0))),
                buckets=summed.buckets() if is_first else np.empty(0),
            )
        moves = np.zeros((len(self._inputs), *sums.moves.shape[1:]))
        moves[self._wanted] = oriented(sums.moves, trees, columns, self._keys(self._wanted))
        return self._directed(self._importance("exact", 0, [(self._wanted, found)]), moves)

    def shuffled(self, donors: Donors) -> Importance:
        if all(isinstance(one, LinearPredictor) for one in self._predictors):
            return self._in_batches("linear shuffles", self._predictors, donors)
        if not self._only_trees:
            return self._in_batches("model shuffles", self._predictors, donors)
        # For groups of columns, CatBoost's own vector code beats walking its symmetric trees.
        is_quicker = self.on_trees[0].trees.ensemble.symmetric and self._model.adapter.can_predict
        if is_quicker and self._widest > 1 and len(self._problem.target) >= MANY_ROWS:
            own = [ModelPredictor(fold, self._problem.workers) for fold in self._folds.each]
            return self._in_batches("model shuffles", own, donors)
        return self._in_batches("tree shuffles", self._predictors, donors)

    def _in_batches(self, route: str, predictors: Sequence[Predictor], donors: Donors | None) -> Importance:
        """A few features at a time, since each keeps a figure for every row."""
        problem, scoring, target = self._problem, self._folds.scoring, self._problem.target
        n_repeats = donors.n_repeats if donors else 0
        moves = np.zeros((len(self._inputs), target.one_hot.shape[1], 2))

        def permuted(places: Ints, predictor: Predictor) -> PairRows | Shuffles:
            batch, sample = [self._inputs[place] for place in places], sample_of(target, predictor.rows)
            if (
                not donors
                and isinstance(predictor, TreePredictor)
                and all(len(predictor.columns_of(one)) <= 1 for one in batch)
            ):
                return PairRows(predictor, sample, predictor.column_of_each(batch), self.means)
            return Shuffles(
                predictor,
                sample,
                batch,
                donors or AnyRow(len(target), DEFAULT_REPEATS, problem.seed),
                scoring.metrics,
            )

        def with_moves(places: Ints) -> Iterator[Scorable]:
            keys = list(self._keys(places))
            for predictor in predictors:
                moves[places] += (fold := permuted(places, predictor)).moves(keys)
                yield fold

        def measured(places: Ints) -> dict[Key, LossDifferences]:
            names, apart = self._names(places), defaultdict(list)
            found = loss_differences(problem, scoring, names, with_moves(places))
            for pair in self._halves:
                with suppress(InputError):  # The metric may have no value for a model of so few rows.
                    one, other = (
                        loss_differences(problem, scoring, names, [permuted(places, half)]) for half in pair
                    )
                    for key in one.keys() & found.keys():
                        apart[key].append((one[key].estimate - other[key].estimate).reduced())
            share = self._folds.halves_share
            return found | {
                key: replace(found[key], training=training_variance(apart[key], share)) for key in apart
            }

        cells_per_feature = target.one_hot.size * max(n_repeats, len(scoring.metrics))
        batches = (
            (places, measured(places))
            for places in _disjoint_batches(self._inputs, self._wanted, BATCH_CELLS // cells_per_feature)
        )
        return self._directed(self._importance(route, n_repeats, batches), moves)

    def _directed(self, result: Importance, moves: Floats) -> Importance:
        higher = higher_levels(self._model.inputs, self._inputs)
        return with_directions(result, moves, self._problem.target.task.classes, higher)

    def _names(self, places: Ints) -> list[Hashable]:
        names = list(self._problem.features)
        return [names[place] for place in places]

    def _keys(self, places: Ints) -> Iterator[Floats | None]:
        for inputs in (self._inputs[place] for place in places):
            yield order_key(self._model.inputs.column(inputs[0])) if len(inputs) == 1 else None

    def _importance(self, route: str, n_repeats: int, batches: Iterable[Batch]) -> Importance:
        scoring = self._folds.scoring
        scoring = scoring._replace(notes=[_HOW[route].format(n_repeats), *scoring.notes])
        sampled_by = scoring.sampled_by or ("repeat" if n_repeats else None)
        return to_importance(
            self._method,
            self._problem,
            scoring,
            batches,
            PERMUTATION_OVERLAP,
            route=route,
            sampled_by=sampled_by,
        )


def _disjoint_batches(column_sets: Sequence[Sequence[int]], wanted: Ints, size: int) -> Iterator[Ints]:
    """Batches of the wanted positions in which no two sets share a column. There is at least one."""
    layers: list[tuple[list[int], set[int]]] = [([], set())]
    for position in wanted.tolist():
        if all(not taken.isdisjoint(column_sets[position]) for _, taken in layers):
            layers.append(([], set()))
        members, taken = next(layer for layer in layers if layer[1].isdisjoint(column_sets[position]))
        members.append(position)
        taken.update(column_sets[position])
    for members, _ in layers:
        for part in blocks(max(len(members), 1), size):
            yield np.array(members[part], np.intp)


def _check_predictions(predictor: Predictor, metrics: Sequence[Metric], target: Target) -> None:
    if isinstance(predictor, TreePredictor):  # The others need all their own predictions anyway.
        predictor = predictor.of(slice(CHECKED_ROWS))
    for metric in metrics:
        prediction, wanted = predictor.own(metric.response), target.one_hot.shape[1]
        if prediction.shape[1] != wanted:
            raise InputError(
                f"The model gives {prediction.shape[1]} values per row, but y calls for {wanted}."
            )
        if metric.response == "probability" and not -1e-6 <= prediction.min() <= prediction.max() <= 1 + 1e-6:
            raise InputError(
                f"{metric.name} needs probabilities, but the model's aren't within 0 to 1. Try roc_auc."
            )
