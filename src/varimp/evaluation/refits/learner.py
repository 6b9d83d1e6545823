"""Any learner's refits, one real fit per fold and set of columns."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config

from varimp.adapters import adapter_for
from varimp.adapters.base import WarmStart
from varimp.adapters.warm_start import unsafe_settings, unused_columns
from varimp.arrays import Floats
from varimp.data.rows import cross_fitted
from varimp.data.swapping import ColumnSwapper, shuffles
from varimp.data.tasks.base import Response
from varimp.data.tasks.ranking import Ranking
from varimp.data.tasks.survival import Survival
from varimp.errors import InputError, failing, listing, within
from varimp.evaluation.differences import Scoring
from varimp.evaluation.fitting import fit_fold, fit_rows, run_fits
from varimp.evaluation.folds import Folds, folds_of_splits
from varimp.evaluation.problem import Problem
from varimp.evaluation.refits.base import Predictions, Refits
from varimp.evaluation.soundness import guessing_score, seen_rows, unlike_notes
from varimp.models.fitted import FittedModel
from varimp.models.learner import seeded_clone
from varimp.models.narrowing import narrowed
from varimp.stats.estimate import sample_of
from varimp.stats.scorers import read_metrics
from varimp.work.memory import require_memory

type ByResponse = dict[Any, Floats]  # It also has the key "constant", if the columns were made so.

MADE_CONSTANT = "The model counts its columns, so these were made constant and not removed: {}."


class Refit(NamedTuple):
    fold: int
    columns: tuple[int, ...]
    shuffle: int | None  # which shuffle the columns get; None drops them


class LearnerRefits(Refits):
    """With `n_shuffles`, a refit has its columns shuffled instead of dropped, that many times."""

    def __init__(self, problem: Problem, planned: Iterable[Collection[int]], n_shuffles: int = 0) -> None:
        super().__init__(problem, planned)
        self._shuffles: Sequence[int | None] = range(n_shuffles) or [None]
        self._announce(len(self._planned) * len(self._shuffles))
        target = problem.target
        self._cache = problem.workers.cache.about(
            seeded_clone(problem.model, problem.seed),
            (problem.table.data, problem.table.n_steps, problem.splits, problem.seed),
            (target.given, target.weighted, target.weight, target.offset, target.query, target.task),
            (target.fit_params.keywords, problem.structure.time, problem.structure.groups),
            get_config(),
        )
        self._models: dict[int, FittedModel] = {}
        self._refits: dict[Refit, ByResponse] = {}
        self._full = self._full_predictions()

    def _announce(self, n_refits: int) -> None:
        require_memory(
            8 * n_refits * self.problem.target.one_hot.size,
            f"Keeping the predictions of {n_refits:,} refits",
            "Measure fewer columns with features or groups, or give fewer rows.",
        )
        if n_refits:
            n_fits = len(self.problem.splits) * (n_refits + 1)
            logging.getLogger("varimp").info("This takes up to %s fits.", f"{n_fits:,}")

    def _full_predictions(self) -> dict[int, dict[Any, Any]]:
        """For each fold, also the responses that its model `offered`, and its `unused` columns."""
        entries = [self._cache.about(fold) for fold in range(len(self.problem.splits))]
        full = {
            fold: found
            for fold, entry in enumerate(entries)
            if (found := entry.load()) and found.keys() >= set(self._responses(found["offered"]))
        }
        for fold, model in self._fit([fold for fold in range(len(entries)) if fold not in full]):
            predictions: dict[Any, Any] = _predict(
                model, self._responses(model.offered), f"on fold {fold + 1}"
            )
            if fold == 0 and self.problem.original:
                seen = FittedModel.of(model.whole.model, self.problem.table.take(seen_rows(self.problem)))
                predictions[self._seen] = seen.facing(self.problem.target).predict(
                    seen.inputs, self._metrics[0].response
                )
            unused = np.array(unused_columns(model.whole), np.intp)
            full[fold] = {**predictions, "offered": np.array(model.offered), "unused": unused}
            entries[fold].save(full[fold])
        return full

    @property
    def _seen(self) -> str:
        """The key of the first fold's predictions for rows that it was trained on."""
        return f"seen {self._metrics[0].response}"

    @cached_property
    def _checks(self) -> tuple[float, list[str]]:
        metric, first = self._metrics[0], self._full[0]
        warnings = (
            unlike_notes(self.problem, metric, lambda: (first[metric.response], first[self._seen]))
            if self._seen in first
            else []
        )
        return guessing_score(self.problem, metric), warnings

    def _responses(self, offered: Collection[Response]) -> tuple[Response, ...]:
        """What the metrics need. They are settled once a fitted model has shown what it can give."""
        if not hasattr(self, "_metrics"):
            problem = self.problem
            self._metrics, self._notes = read_metrics(
                problem.metric, problem.target, problem.table, set(offered)
            )
        return tuple(dict.fromkeys(metric.response for metric in self._metrics))

    def _fit(self, folds: Iterable[int]) -> Iterator[tuple[int, FittedModel]]:
        """The cache has only the full models' predictions. The models themselves would be pickles."""
        problem = self.problem
        for fold, learner in run_fits(fit_fold, problem, [one for one in folds if one not in self._models]):
            self._models[fold] = FittedModel.of(
                learner, problem.table.take(problem.splits[fold].test)
            ).facing(problem.target)
            yield fold, self._models[fold]

    @property
    def scoring(self) -> Scoring:
        splits = self.problem.splits
        notes = [f"Each refit is scored on {len(splits)} folds.", *self._notes]
        if n_skipped := sum(map(self._equals_full_model, self._each(self._planned))):
            notes.append(f"{n_skipped:,} refits were skipped: they would equal the full model.")
        guessing, warnings = self._checks
        if constant := {refit.columns for refit, found in self._refits.items() if "constant" in found}:
            names = dict.fromkeys(
                self.problem.table.shown(one) for columns in sorted(constant) for one in columns
            )
            warnings = [*warnings, MADE_CONSTANT.format(listing(names, 5))]
        return Scoring(self._metrics, notes, cross_fitted(splits), "fold", guessing, warnings)

    def folds(self) -> Folds:
        numbers = range(len(self.problem.splits))
        list(self._fit(numbers))
        return folds_of_splits(self.problem, [self._models[fold].whole.model for fold in numbers])

    def without(self, column_sets: Sequence[Collection[int]]) -> Iterator[Predictions]:
        self.plan(column_sets)
        responses = self._responses(())
        self._refit(responses)
        for fold, (_, test) in enumerate(self.problem.splits):
            full = {response: self._full[fold][response] for response in responses}
            found = [self._refits.get(refit, full) for refit in self._each(column_sets, [fold])]
            shape = (len(column_sets), len(self._shuffles))
            refits = {
                response: np.array([one[response] for one in found]).reshape(*shape, *own.shape)
                for response, own in full.items()
            }
            yield Predictions(sample_of(self.problem.target, test), full, refits)

    def _each(self, column_sets: Iterable[Collection[int]], folds: Sequence[int] = ()) -> list[Refit]:
        return [
            Refit(fold, tuple(sorted(columns)), shuffle)
            for fold in folds or range(len(self.problem.splits))
            for columns in column_sets
            for shuffle in self._shuffles
        ]

    def _equals_full_model(self, refit: Refit) -> bool:
        return refit.shuffle is None and bool(np.isin(refit.columns, self._full[refit.fold]["unused"]).all())

    def _refit(self, responses: Sequence[Response]) -> None:
        """Make all the planned refits that are neither at hand nor in the cache."""
        missing = []
        for refit in self._each(self._planned):
            if refit not in self._refits and not self._equals_full_model(refit):
                if saved := self._cache.about(refit, responses).load():
                    self._refits[refit] = saved
                else:
                    missing.append(refit)
        starts = self._warm_starts({refit.fold for refit in missing}) if "margin" not in responses else {}
        jobs = [(refit, starts.get(refit.fold)) for refit in missing]
        for (refit, _), predictions in run_fits(partial(_run, responses), self.problem, jobs):
            self._refits[refit] = predictions
            self._cache.about(refit, responses).save(predictions)

    def _warm_starts(self, folds: set[int]) -> dict[int, WarmStart | None]:
        problem = self.problem
        if (
            self._shuffles != [None]
            or problem.table.kind == "sparse"
            or isinstance(problem.target.task, Survival | Ranking)
            or problem.target.offset is not None
            or problem.target.fit_params
            or unsafe_settings(adapter_for(problem.model))
        ):
            return {}
        list(self._fit(sorted(folds)))
        return {fold: self._models[fold].whole.warm_start() for fold in folds}


def _run(responses: Sequence[Response], problem: Problem, job: tuple[Refit, WarmStart | None]) -> ByResponse:
    refit, warm_start = job
    table, target, split = problem.table, problem.target, problem.splits[refit.fold]
    named = listing(dict.fromkeys(map(table.shown, refit.columns)))
    change = f"without {named}" if refit.shuffle is None else f"with {named} shuffled"
    occasion = f"{change} on fold {refit.fold + 1}"
    if refit.shuffle is not None:
        donors = shuffles(len(table), refit.shuffle + 1, problem.seed)[-1]
        learner = seeded_clone(problem.model, problem.seed)
        table = ColumnSwapper(table, np.arange(len(table))).copied(refit.columns, donors)
    elif len(refit.columns) == len(table.names):  # All that is left to learn is the mean.
        return dict.fromkeys(responses, np.tile(target.take(split.train).guess, (len(split.test), 1)))
    elif warm_start:
        with failing(f"Fitting {type(problem.model).__name__} {occasion} failed"):
            prediction = warm_start.predict_without(refit.columns, table, target, split)
        return _finite(dict.fromkeys(responses, prediction), occasion)
    else:
        learner, table = narrowed(problem.model, table, target, set(refit.columns), problem.seed)
    fit_rows(learner, problem, table, refit.fold, occasion)
    found = _predict(
        FittedModel.of(learner, table.take(split.test), is_refit=True).facing(target), responses, occasion
    )
    is_constant = refit.shuffle is None and len(table.names) == len(problem.table.names)
    return found | {"constant": np.ones(1)} if is_constant else found


def _predict(model: FittedModel, responses: Sequence[Response], occasion: str) -> ByResponse:
    with within(f"The model fitted {occasion} failed to predict: "):
        predictions = {response: model.predict(model.inputs, response) for response in responses}
    return _finite(predictions, occasion)


def _finite(predictions: ByResponse, occasion: str) -> ByResponse:
    if not all(np.isfinite(prediction).all() for prediction in predictions.values()):
        raise InputError(f"The model fitted {occasion} predicted NaN or infinity.")
    return predictions
