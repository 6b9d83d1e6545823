"""The embedded forest's refits, all grown at once: out of bag, or per fold."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.errors import InputError, whole_number
from varimp.forest.growth import prepare
from varimp.forest.worlds import Growth
from varimp.methods.contrast import Contrast
from varimp.methods.permutation.trials import NONE_LEFT_OUT, Setup, as_fitted, on_folds
from varimp.methods.refits.base import Predictions, Refits, batches_of
from varimp.models.fitted import Fitted
from varimp.models.refitting import Recipe
from varimp.results.importance import Importance
from varimp.stats.estimate import sample_of
from varimp.stats.metrics import RESPONSES
from varimp.stats.scorers import read_metrics
from varimp.work import Workers, seed_from


class ForestRefits(Refits):
    def __init__(self, recipe: Recipe, metric: Any, workers: Workers) -> None:
        super().__init__(recipe, metric, workers)
        forest, table, target = recipe.model, recipe.table, recipe.target
        self.metrics = read_metrics(metric, target, table)
        self._seed = recipe.seed if forest.random_state is None else seed_from(forest.random_state)
        self._growths: list[Growth] = []
        self._scored = [test for _, test in recipe.splits] or [np.arange(len(table))]
        self._trainings = [
            prepare(table.take(train), target.take(train), workers, table.take(test))
            for train, test in recipe.splits
        ] or [prepare(table, target, workers)]

    @property
    def n_trees(self) -> int:
        return self._growths[0].n_trees

    @property
    def scoring(self) -> str:
        return f"on {len(self.recipe.splits)} folds" if self.recipe.splits else "out of bag"

    @property
    def notes(self) -> list[str]:
        return [f"Each refit has {self.n_trees:,} trees and is scored {self.scoring}."]

    @property
    def cells_per_tree(self) -> int:
        """The cells that a level of one tree reads, over all folds."""
        return sum(growth.cells_per_tree for growth in self._growths)

    def plant(self, units: Sequence[Sequence[int]]) -> None:
        """Start over with no trees."""
        n_columns, forest = len(self.recipe.table.names), self.recipe.model
        self._growths = [
            Growth(
                training, forest.rules(len(training.data.weight), n_columns), self._seed, units, self._workers
            )
            for training in self._trainings
        ]

    def grow_to(self, n_trees: int) -> None:
        for growth in self._growths:
            growth.grow_to(n_trees)

    def drop(self, units: Sequence[Sequence[int]]) -> None:
        self.plant(units)
        self.grow_to(whole_number("n_estimators", self.recipe.model.n_estimators, 1))

    def folds(self, units: Ints, half: int | None = None) -> Iterator[Predictions]:
        if not self._growths:
            self.drop([])
        target = self.recipe.target
        for growth, rows in zip(self._growths, self._scored, strict=True):
            full = growth.predictions(half=half)
            known = np.flatnonzero(~np.isnan(full[:, 0]) & (target.weight[rows] > 0))
            if not len(known):
                raise InputError(NONE_LEFT_OUT)
            without = growth.predictions(units, half)
            without = without if len(known) == len(rows) else without.take(known, axis=1)
            both = (dict.fromkeys(RESPONSES, part) for part in (full[known], without[:, None]))
            yield Predictions(sample_of(target, rows[known]), *both)

    def full_models(self, n_trees: int | None = None) -> Setup:
        """With the first `n_trees` of the forest's trees, or all."""
        forest = self.recipe.model
        table = self.recipe.table
        target = self.recipe.target
        splits = self.recipe.splits
        settings = {"n_estimators": n_trees or forest.n_estimators, "random_state": self._seed}
        trained: list[Ints | slice] = [train for train, _ in splits] or [slice(None)]
        models = [
            type(forest)(**forest.get_params() | settings).grow(
                table.take(rows), target.take(rows), self._workers
            )
            for rows in trained
        ]
        if splits:
            return on_folds(models, splits, table, target, self._metric, self._workers)
        weights = target.weight if target.weighted else None
        return as_fitted(Fitted(models[0], table), target.given, self._metric, weights, True, self._workers)

    def importance(self, contrast: Contrast, **known: Any) -> Importance:
        """With the values from each half of the trees."""
        result = super().importance(contrast, **known)
        if self.n_trees < 2:
            return result
        halves = [
            np.concatenate([self._values(contrast, units, half) for units in batches_of(contrast)])
            for half in (0, 1)
        ]
        return replace(result, halves=np.column_stack(halves))

    def _values(self, contrast: Contrast, units: Ints, half: int) -> Floats:
        metric = contrast.metrics[0]
        scores = (fold.scores(metric, None) for fold in self.folds(units, half))
        return np.asarray(
            np.mean([contrast.change(metric, s.baseline.value, s.without.value) for s in scores], axis=0)
        )
