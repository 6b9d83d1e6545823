"""Any learner's refits, one real fit per fold and unit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.errors import InputError, listing
from varimp.methods.refits import Predictions
from varimp.models.fitted import Fitted
from varimp.models.folds import Split, cross_fitted
from varimp.models.narrowing import narrowed
from varimp.models.refitting import announce, fit, fit_folds, fresh, run_fits, uses_own_backend
from varimp.models.shortcuts import Shortcuts
from varimp.stats.estimate import sample_of
from varimp.stats.inference import REFIT_OVERLAP
from varimp.stats.metrics import Metric, Response
from varimp.tables.swapping import Swaps
from varimp.tables.table import Table
from varimp.tables.target import Target
from varimp.work import Workers

ByResponse = dict[Response, Floats]


@dataclass(frozen=True, eq=False)
class Recipe:
    """Everything that a worker needs for any one fit."""

    model: Any
    table: Table
    target: Target
    splits: Sequence[Split]
    seed: int
    responses: Sequence[Response] = ()

    def without(self, fold: int, columns: Sequence[int]) -> ByResponse:
        train, test = self.splits[fold]
        if len(columns) == len(self.table.names):  # All that is left to learn is the mean.
            mean = np.average(self.target.ideal[train], axis=0, weights=self.target.weight[train])
            return dict.fromkeys(self.responses, np.tile(mean, (len(test), 1)))
        learner, table = narrowed(self.model, self.table, set(columns), self.seed)
        return self._refit(learner, table, fold, f"without {self._named(columns)}")

    def shuffled(self, fold: int, columns: Sequence[int], donors: Ints) -> ByResponse:
        table = Swaps(self.table, np.arange(len(self.table))).copied(columns, donors)
        return self._refit(fresh(self.model, self.seed), table, fold, f"with {self._named(columns)} shuffled")

    def _named(self, columns: Sequence[int]) -> str:
        return listing(self.table.names[column] for column in columns) or "any change"

    def _refit(self, learner: Any, table: Table, fold: int, change: str) -> ByResponse:
        (train, test), occasion = self.splits[fold], f"{change} on fold {fold + 1}"
        fit(learner, table.take(train), self.target.take(train), occasion)
        return self.predict(Fitted(learner, table.take(test), just_fitted=True), occasion)

    def predict(self, fitted: Fitted, occasion: str) -> ByResponse:
        if fitted.classes != self.target.classes:
            raise InputError(f"The model fitted {occasion} has the classes {fitted.classes}, unlike y.")
        try:
            predictions = {response: fitted.predict(fitted.inputs, response) for response in self.responses}
        except Exception as error:
            raise InputError(f"The model fitted {occasion} failed to predict: {error}") from error
        if not all(np.isfinite(prediction).all() for prediction in predictions.values()):
            raise InputError(f"The model fitted {occasion} predicted NaN or infinity.")
        return predictions


class LearnerRefits:
    """The full model is fitted to each fold at once, and the refits by `drop` or `shuffle`."""

    def __init__(self, recipe: Recipe, metric: Any, workers: Workers, n_refits: int = 0) -> None:
        if n_refits:
            announce(len(recipe.splits) * (n_refits + 1))
        self.models = fit_folds(
            recipe.model, recipe.table, recipe.target, recipe.splits, recipe.seed, workers
        )
        self._fitted = [
            Fitted(model, recipe.table.take(test))
            for model, (_, test) in zip(self.models, recipe.splits, strict=True)
        ]
        self.notes = [f"Each refit is scored on {len(recipe.splits)} folds."]
        self.metrics: list[Metric] = self._fitted[0].read_metrics(
            metric, recipe.target, recipe.table, self.notes
        )
        self._recipe = replace(recipe, responses=tuple(dict.fromkeys(one.response for one in self.metrics)))
        self._full = [
            self._recipe.predict(one, f"on fold {number}") for number, one in enumerate(self._fitted, 1)
        ]
        self.overlap, self._workers = REFIT_OVERLAP * cross_fitted(recipe.splits), workers
        self._refits: dict[tuple[int, int, int], ByResponse] = {}
        self.splits, self._n_repeats = recipe.splits, 1

    def drop(self, units: Sequence[Sequence[int]]) -> None:
        recipe, shortcuts = self._recipe, [Shortcuts(fitted) for fitted in self._fitted]
        pairs = [(fold, unit) for fold in range(len(shortcuts)) for unit in range(len(units))]
        jobs = [(fold, unit, 0) for fold, unit in pairs if not shortcuts[fold].unused(units[unit])]
        if len(jobs) < len(pairs):
            self.notes.append(
                f"{len(pairs) - len(jobs):,} refits were skipped: they would equal the full model."
            )

        def plain(job: tuple[int, int, int]) -> ByResponse:
            return recipe.without(job[0], units[job[1]])

        def resumed(job: tuple[int, int, int]) -> ByResponse:
            (train, test), columns = recipe.splits[job[0]], units[job[1]]
            if len(columns) == len(recipe.table.names):
                return plain(job)
            rows = (recipe.table.take(train), recipe.target.take(train), recipe.table.take(test))
            return dict.fromkeys(recipe.responses, shortcuts[job[0]].resume(columns, *rows))

        # Binned rows can't be sent to other processes.
        resumes = shortcuts[0].resumes and "margin" not in recipe.responses and not uses_own_backend()
        self._refits = dict(
            zip(jobs, run_fits(resumed if resumes else plain, jobs, recipe.model, self._workers), strict=True)
        )

    def shuffle(self, units: Sequence[Sequence[int]], donors: Ints) -> None:
        recipe, self._n_repeats = self._recipe, len(donors)
        jobs = [
            (fold, unit, repeat)
            for fold, unit, repeat in np.ndindex(len(recipe.splits), len(units), len(donors))
        ]
        outcomes = run_fits(
            lambda job: recipe.shuffled(job[0], units[job[1]], donors[job[2]]),
            jobs,
            recipe.model,
            self._workers,
        )
        self._refits = dict(zip(jobs, outcomes, strict=True))

    def folds(self, units: Ints) -> Iterator[Predictions]:
        for fold, (full, (_, test)) in enumerate(zip(self._full, self._recipe.splits, strict=True)):
            found = [
                self._refits.get((fold, unit, repeat), full)
                for unit in units
                for repeat in range(self._n_repeats)
            ]
            refits = {
                response: np.array([one[response] for one in found]).reshape(
                    len(units), self._n_repeats, *own.shape
                )
                for response, own in full.items()
            }
            yield Predictions(sample_of(self._recipe.target, test), full, refits)
