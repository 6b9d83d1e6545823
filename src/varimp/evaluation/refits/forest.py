"""The embedded forest's refits, all grown at once: out of bag, or per fold."""

import copy
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from varimp.arrays import Ints
from varimp.data.rows import cross_fitted
from varimp.errors import InputError, whole_number
from varimp.evaluation.differences import Scoring
from varimp.evaluation.folds import NONE_LEFT_OUT, Folds, folds_of_fitted, folds_of_splits
from varimp.evaluation.problem import Problem
from varimp.evaluation.refits.base import Columns, Predictions, Refits
from varimp.evaluation.soundness import guessing_score
from varimp.forest.growth import prepare
from varimp.forest.worlds import Growth
from varimp.models.fitted import FittedModel
from varimp.stats.estimate import sample_of
from varimp.stats.scorers import read_metrics
from varimp.work import seed_from


class ForestRefits(Refits):
    def __init__(self, problem: Problem, planned: Iterable[Collection[int]]) -> None:
        super().__init__(problem, planned)
        forest, table, target = problem.model, problem.table, problem.target
        self.n_trees = whole_number("n_estimators", forest.n_estimators, 1)  # It may be raised at any time.
        if target.fit_params:
            raise InputError("The embedded forest takes no fit_params.")
        self._metrics, self._notes = read_metrics(problem.metric, target, table)
        self._guessing = guessing_score(problem, self._metrics[0])
        self._seed = problem.seed if forest.random_state is None else seed_from(forest.random_state)
        self._growths: list[Growth] = []
        self._world_of: dict[Columns, int] = {}
        self._scored = [test for _, test in problem.splits] or [np.arange(len(table))]
        self._trainings = [
            prepare(table.take(train), target.take(train), problem.workers, table.take(test))
            for train, test in problem.splits
        ] or [prepare(table, target, problem.workers, groups=problem.structure.groups)]
        self._rules = [forest.rules(len(one.data.weight), len(table.names)) for one in self._trainings]

    def with_leaves(self, min_leaf: int) -> ForestRefits:
        """Refits on the same binned rows, with another least size of leaf."""
        other = copy.copy(self)
        other._rules = [rules._replace(min_leaf=min_leaf, min_split=2 * min_leaf) for rules in self._rules]
        other._growths = []
        return other

    @property
    def min_leaf(self) -> int:
        return int(self._rules[0].min_leaf)

    @property
    def scored(self) -> str:
        return f"scored on {len(self.problem.splits)} folds" if self.problem.splits else "scored out of bag"

    @property
    def scoring(self) -> Scoring:
        note, splits = f"Each refit has {self.n_trees:,} trees and is {self.scored}.", self.problem.splits
        is_crossed = not splits or cross_fitted(splits)
        return Scoring(
            self._metrics, [note, *self._notes], is_crossed, "fold" if splits else None, self._guessing
        )

    @property
    def cells_per_tree(self) -> int:
        """The cells that a level of one tree reads, over all folds."""
        return sum(len(one.data.weight) for one in self._trainings) * int(self._rules[0].n_candidates)

    def without(
        self, column_sets: Sequence[Collection[int]], half: int | None = None
    ) -> Iterator[Predictions]:
        """From all the trees, or from the even or the odd `half`."""
        self.plan(column_sets)
        self._grow()
        target = self.problem.target
        responses = {target.task.response, *(metric.response for metric in self._metrics)}
        worlds = np.array([self._world_of[frozenset(columns)] for columns in column_sets], np.intp)
        for growth, rows in zip(self._growths, self._scored, strict=True):
            full = growth.predictions(half=half)
            known = np.flatnonzero(~np.isnan(full[:, 0]) & (target.weight[rows] > 0))
            if not len(known):
                raise InputError(NONE_LEFT_OUT)
            without = growth.predictions(worlds, half)
            without = without if len(known) == len(rows) else without.take(known, axis=1)
            both = (dict.fromkeys(responses, part) for part in (full[known], without[:, None]))
            yield Predictions(sample_of(target, rows[known]), *both)

    def _grow(self) -> None:
        if not self._growths or len(self._world_of) < len(self._planned):
            self._world_of = {columns: world for world, columns in enumerate(self._planned)}
            dropped = list(map(sorted, self._planned))
            self._growths = [
                Growth(training, rules, self._seed, dropped, self.problem.workers)
                for training, rules in zip(self._trainings, self._rules, strict=True)
            ]
        for growth in self._growths:
            growth.grow_to(self.n_trees)

    def folds(self, n_trees: int | None = None) -> Folds:
        """With the first `n_trees` of the forest's trees, or all."""
        problem, forest = replace(self.problem, original=None), self.problem.model
        settings = forest.get_params() | {"n_estimators": n_trees or self.n_trees, "random_state": self._seed}
        trained: list[Ints | slice] = [train for train, _ in problem.splits] or [slice(None)]
        groups = None if problem.splits else problem.structure.groups
        models = [
            type(forest)(**settings).grow(
                problem.table.take(rows), problem.target.take(rows), problem.workers, groups
            )
            for rows in trained
        ]
        if problem.splits:
            return folds_of_splits(problem, models)
        return folds_of_fitted(
            replace(problem, oob=True), FittedModel.of(models[0], problem.table).facing(problem.target)
        )
