"""Any learner's refits, one real fit per fold and unit."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config

from varimp.arrays import Floats, Ints
from varimp.errors import InputError, failing, listing
from varimp.methods.permutation.donors import AnyRow
from varimp.methods.permutation.trials import Setup, on_folds
from varimp.methods.refits.base import Predictions, Refits
from varimp.models.fitted import PROBE_ROWS, Fitted, metrics_for
from varimp.models.narrowing import narrowed
from varimp.models.refitting import Recipe, fit, fresh, run_fits
from varimp.models.shortcuts import Resumer, can_resume, unused_columns
from varimp.stats.estimate import sample_of
from varimp.stats.metrics import RESPONSES, Response
from varimp.tables.swapping import Swaps
from varimp.work import Workers
from varimp.work.memory import require_memory

type ByResponse = dict[Response, Floats]


class Refit(NamedTuple):
    fold: int
    columns: tuple[int, ...]
    shuffle: int | None = None  # which shuffle the columns get; None drops them


class LearnerRefits(Refits):
    """The full model is scored on each fold at once, and the refits by `drop` or `shuffle`."""

    def __init__(self, recipe: Recipe, metric: Any, workers: Workers, n_planned: int = 0) -> None:
        super().__init__(recipe, metric, workers)
        if n_planned:
            require_memory(
                8 * n_planned * recipe.target.ideal.size,
                f"Keeping the predictions of {n_planned:,} refits",
                "Measure fewer columns with features or groups, or give fewer rows.",
            )
            logging.getLogger("varimp").info(
                "This takes up to %s fits.", f"{len(recipe.splits) * (n_planned + 1):,}"
            )
        self._cache = workers.cache.about(fresh(recipe.model, recipe.seed), recipe.contents, get_config())
        self._fitted: dict[int, Fitted] = {}
        self._notes = [f"Each refit is scored on {len(recipe.splits)} folds."]
        self._n_skipped = 0
        self._refits: dict[Refit, ByResponse] = {}
        self._units: list[tuple[int, ...]] = []
        self._shuffles: Sequence[int | None] = [None]
        self.metrics = []

        entries = [self._cache.about(fold) for fold in range(len(recipe.splits))]
        self._full = {
            fold: found
            for fold, entry in enumerate(entries)
            if (found := entry.load()) and found.keys() >= set(self._responses(found["offered"]))
        }
        for fold, fitted in self._fit([fold for fold in range(len(entries)) if fold not in self._full]):
            offered = np.array([response for response in RESPONSES if fitted.offers(response)])
            predictions = _predict(fitted, recipe, self._responses(offered), f"on fold {fold + 1}")
            self._full[fold] = {**predictions, "offered": offered, "unused": unused_columns(fitted)}
            entries[fold].save(self._full[fold])
        self._wanted = self._responses(self._full[0]["offered"])

    def _responses(self, offered: Any) -> tuple[Response, ...]:
        """What the metrics need. They are settled once a fitted model has shown what it can give."""
        recipe = self.recipe
        self.metrics = self.metrics or metrics_for(
            set(offered).__contains__, self._metric, recipe.target, recipe.table, self._notes
        )
        return tuple(dict.fromkeys(one.response for one in self.metrics))

    def _fit(self, folds: Sequence[int]) -> Iterator[tuple[int, Fitted]]:
        for fold, model in run_fits(Recipe.full_model, self.recipe, folds, self._workers):
            self._fitted[fold] = Fitted(model, self.recipe.table.take(self.recipe.splits[fold].test))
            yield fold, self._fitted[fold]

    def _fold_models(self, folds: Sequence[int]) -> dict[int, Fitted]:
        """The cache has their predictions but not the models, which could be kept only as pickles."""
        return self._fitted | dict(self._fit([fold for fold in folds if fold not in self._fitted]))

    @property
    def notes(self) -> list[str]:
        skipped = f"{self._n_skipped:,} refits were skipped: they would equal the full model."
        return [*self._notes, *[skipped] * bool(self._n_skipped)]

    def full_models(self) -> Setup:
        recipe, folds = self.recipe, range(len(self.recipe.splits))
        fitted = self._fold_models(folds)
        models = [fitted[fold].model for fold in folds]
        return on_folds(models, recipe.splits, recipe.table, recipe.target, self._metric, self._workers)

    def drop(self, units: Sequence[Sequence[int]]) -> None:
        planned = self._plan(units, [None])
        needed = [one for one in planned if not self._full[one.fold]["unused"][list(one.columns)].all()]
        self._n_skipped, missing = len(planned) - len(needed), self._recall(needed)
        resumers = {}
        if can_resume(self.recipe) and "margin" not in self._wanted:
            fitted = self._fold_models(sorted({one.fold for one in missing}))
            resumers = {
                fold: Resumer(one.model, one.inputs.take(slice(PROBE_ROWS)))
                for fold, one in fitted.items()
                if one.imported and not one.imported.obstacle
            }
        self._run([(one, resumers.get(one.fold)) for one in missing])

    def shuffle(self, units: Sequence[Sequence[int]], n_repeats: int) -> None:
        self._run([(one, None) for one in self._recall(self._plan(units, range(n_repeats)))])

    def _plan(self, units: Sequence[Sequence[int]], shuffles: Sequence[int | None]) -> list[Refit]:
        self._units, self._shuffles = list(map(tuple, units)), shuffles
        return [
            Refit(fold, unit, shuffle)
            for fold in range(len(self.recipe.splits))
            for unit in dict.fromkeys(self._units)
            for shuffle in shuffles
        ]

    def _recall(self, refits: Sequence[Refit]) -> list[Refit]:
        """Take what the cache has, and return the rest."""
        entries = ((one, self._cache.about(one, self._wanted).load()) for one in refits)
        self._refits = {one: found for one, found in entries if found}
        return [one for one in refits if one not in self._refits]

    def _run(self, jobs: Sequence[tuple[Refit, Resumer | None]]) -> None:
        for (refit, _), predictions in run_fits(
            partial(_refit, self._wanted), self.recipe, jobs, self._workers
        ):
            self._refits[refit] = predictions
            self._cache.about(refit, self._wanted).save(predictions)

    def folds(self, units: Ints) -> Iterator[Predictions]:
        for fold, (_, test) in enumerate(self.recipe.splits):
            full = {response: self._full[fold][response] for response in self._wanted}
            found = [
                self._refits.get(Refit(fold, self._units[unit], shuffle), full)
                for unit in units
                for shuffle in self._shuffles
            ]
            refits = {
                response: np.array([one[response] for one in found]).reshape(
                    len(units), len(self._shuffles), *own.shape
                )
                for response, own in full.items()
            }
            yield Predictions(sample_of(self.recipe.target, test), full, refits)


def _from_scratch(responses: Sequence[Response], recipe: Recipe, refit: Refit) -> ByResponse:
    train, test = recipe.splits[refit.fold]
    table = recipe.table
    target = recipe.target
    if refit.shuffle is not None:
        donors = AnyRow(len(table), refit.shuffle + 1, recipe.seed).shuffles[-1]
        learner = fresh(recipe.model, recipe.seed)
        table = Swaps(table, np.arange(len(table))).copied(refit.columns, donors)
    elif len(refit.columns) < len(table.names):
        learner, table = narrowed(recipe.model, table, set(refit.columns), recipe.seed)
    else:  # All that is left to learn is the mean.
        mean = np.average(target.ideal[train], axis=0, weights=target.weight[train])
        return dict.fromkeys(responses, np.tile(mean, (len(test), 1)))
    occasion = _occasion(recipe, refit)
    fit(learner, table.take(train), target.take(train), occasion)
    return _predict(Fitted(learner, table.take(test), just_fitted=True), recipe, responses, occasion)


def _refit(responses: Sequence[Response], recipe: Recipe, job: tuple[Refit, Resumer | None]) -> ByResponse:
    refit, resumer = job
    if resumer is None or len(refit.columns) == len(recipe.table.names):
        return _from_scratch(responses, recipe, refit)
    occasion = _occasion(recipe, refit)
    with failing(f"Fitting {type(recipe.model).__name__} {occasion} failed"):
        prediction = resumer.resume(refit.columns, recipe, recipe.splits[refit.fold])
    return _finite(dict.fromkeys(responses, prediction), occasion)


def _occasion(recipe: Recipe, refit: Refit) -> str:
    named = listing(recipe.table.names[column] for column in refit.columns)
    change = f"without {named}" if refit.shuffle is None else f"with {named} shuffled"
    return f"{change} on fold {refit.fold + 1}"


def _predict(fitted: Fitted, recipe: Recipe, responses: Sequence[Response], occasion: str) -> ByResponse:
    if fitted.classes != recipe.target.classes:
        raise InputError(f"The model fitted {occasion} has the classes {fitted.classes}, unlike y.")
    try:
        predictions = {response: fitted.predict(fitted.inputs, response) for response in responses}
    except InputError as error:
        raise InputError(f"The model fitted {occasion} failed to predict: {error}") from error
    return _finite(predictions, occasion)


def _finite(predictions: ByResponse, occasion: str) -> ByResponse:
    if not all(np.isfinite(prediction).all() for prediction in predictions.values()):
        raise InputError(f"The model fitted {occasion} predicted NaN or infinity.")
    return predictions
