"""Fit fresh copies of a learner, side by side."""

import inspect
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import has_fit_parameter

from varimp.errors import InputError, failing, refusing
from varimp.models.folds import Split
from varimp.models.matching import as_held
from varimp.tables.table import Table
from varimp.tables.target import Target, as_target
from varimp.work import Workers
from varimp.work.backends import chosen_backend, side_by_side

WORTH_PROCESSES = 6.0  # seconds of work; starting them takes a few
TREE_LIBRARIES = (
    "lightgbm.",
    "xgboost.",
    "catboost.",
    "sklearn.tree.",
    "sklearn.ensemble._forest",
    "sklearn.ensemble._hist",
)
_RELEASES_THE_GIL = (*TREE_LIBRARIES, "varimp.")


def check_learner(model: Any) -> None:
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        what = model.__name__ + " class" if isinstance(model, type) else type(model).__name__
        raise InputError(f"A {what} can't be fitted again. Pass an estimator with fit and get_params.")
    if any(not hasattr(part, "transform") for part in _frozen_parts(model)):
        raise InputError(
            "A frozen model is never fitted again, so a fold's held-out rows may be ones that it was trained "
            "on. Pass the model without FrozenEstimator, or use permutation on other rows without cv."
        )


def _frozen_parts(model: Any) -> list[Any]:
    parts = (model, *model.get_params().values())
    return [part.estimator for part in parts if isinstance(part, FrozenEstimator)]


def target_for(model: Any, y: Any, n_rows: int, sample_weight: Any) -> Target:
    """Check that the model can be fitted, and read y as it would."""
    check_learner(model)
    order = last_step(model).get_params().get("class_names")  # CatBoost's
    target = as_target(y, n_rows, classify=classifies(model), classes=order, sample_weight=sample_weight)
    if target.classes is not None:
        with refusing():
            check_classification_targets(np.array(target.classes)[target.codes])
        if len(target.classes) < 2:
            raise InputError(f"y has only one class, {target.classes[0]!r}, so there is nothing to predict.")
    return target


def last_step(model: Any) -> Any:
    return last_step(model.steps[-1][1]) if isinstance(model, Pipeline) else model


def classifies(model: Any) -> bool:
    """Whether a learner, fitted or not, predicts classes."""
    model = last_step(model)
    tagged = hasattr(model, "__sklearn_tags__") and is_classifier(model)
    return bool(
        tagged or getattr(model, "_estimator_type", None) == "classifier" or hasattr(model, "predict_proba")
    )


def fresh(model: Any, seed: int, one_thread: bool = True) -> Any:
    """An unfitted copy. Every part of it that has no seed gets this one."""
    learner = _unfitted(model)
    shared = set(map(id, _frozen_parts(learner)))  # These are still the user's own objects.
    for part in (learner, *learner.get_params().values()):
        if isinstance(part, type) or not hasattr(part, "get_params") or id(part) in shared:
            continue
        given = part.get_params(deep=False)
        library = type(part).__module__.partition(".")[0]
        changes: dict[str, Any] = {}
        if (
            "random_state" in given
            and given["random_state"] is None
            and not given.keys() & {"seed", "random_seed"}
        ):
            changes["random_state"] = seed
        # scikit-learn's own None already means one thread.
        if one_thread and "n_jobs" in given and (library != "sklearn" or given["n_jobs"] is not None):
            changes["n_jobs"] = 1
        if library == "catboost":
            changes |= _catboost_settings(given, seed) | ({"thread_count": 1} if one_thread else {})
        if changes:
            part.set_params(**changes)
    return learner


def _unfitted(part: Any) -> Any:
    """scikit-learn's clone refuses estimators that copy their arguments, as CatBoost's do."""
    if type(part) in (list, tuple):
        return type(part)(map(_unfitted, part))
    if type(part).__module__.startswith("catboost.") and getattr(part, "is_fitted", bool)():
        named_in_fit = {"cat_features": part.get_cat_feature_indices() or None}
        return type(part)(**named_in_fit | part.get_params())
    try:
        return clone(part, safe=False)
    except RuntimeError:
        return type(part)(**{key: _unfitted(value) for key, value in part.get_params(deep=False).items()})


def _catboost_settings(given: dict[str, Any], seed: int) -> dict[str, Any]:
    """By default it logs every round and writes a folder into the working directory."""
    wanted: dict[tuple[str, ...], Any] = {
        ("silent", "verbose", "logging_level", "verbose_eval"): True,
        ("allow_writing_files", "train_dir"): False,
        ("random_seed", "random_state"): seed,
    }
    return {aliases[0]: value for aliases, value in wanted.items() if not given.keys() & set(aliases)}


def fit(learner: Any, table: Table, target: Target, occasion: str) -> Any:
    """Fit a fresh learner. `occasion` says which fit this is, should it fail."""
    weights = {_weight_keyword(learner): target.weight} if target.weighted else {}
    with failing(f"Fitting {type(learner).__name__} {occasion} failed"):
        learner.fit(as_held(table, learner), target.given, **weights)
    return learner


def takes_weights(learner: Any) -> bool:
    try:
        return bool(_weight_keyword(learner))
    except InputError:
        return False


def _weight_keyword(learner: Any) -> str:
    if isinstance(learner, Pipeline):
        name, final = learner.steps[-1]
        return f"{name}__{_weight_keyword(final)}"
    if has_fit_parameter(learner, "sample_weight"):
        return "sample_weight"
    inner = getattr(learner, "estimator", getattr(learner, "regressor", None))
    if inner is None and inspect.getfullargspec(inspect.unwrap(learner.fit)).varkw:
        return "sample_weight"
    if inner is None:
        raise InputError(f"{type(learner).__name__} takes no sample_weight when it is fitted.")
    return _weight_keyword(inner)


@dataclass(frozen=True, eq=False)
class Recipe:
    """Everything that a worker needs for any one fit. Without splits, a forest is scored out of bag."""

    model: Any
    table: Table
    target: Target
    splits: Sequence[Split]
    seed: int

    @property
    def contents(self) -> tuple[Any, ...]:
        """What a refit depends on, apart from the model."""
        weight = self.target.weight if self.target.weighted else None
        return self.table.data, self.target.given, weight, self.splits, self.seed

    def full_model(self, fold: int) -> Any:
        train, learner = self.splits[fold].train, fresh(self.model, self.seed)
        return fit(learner, self.table.take(train), self.target.take(train), f"on fold {fold + 1}")


def fit_folds(recipe: Recipe, workers: Workers) -> list[Any]:
    """A fresh fit to each fold's training rows."""
    models = dict(run_fits(Recipe.full_model, recipe, range(len(recipe.splits)), workers))
    return [models[fold] for fold in range(len(models))]


def _configured[Job, Outcome](
    config: dict[str, Any], function: Callable[[Recipe, Job], Outcome], recipe: Recipe, job: Job
) -> Outcome:
    """scikit-learn's settings belong to one thread, and a job may run on another."""
    with sklearn.config_context(**config):
        return function(recipe, job)


def run_fits[Job, Outcome](
    function: Callable[[Recipe, Job], Outcome], recipe: Recipe, jobs: Sequence[Job], workers: Workers
) -> Iterator[tuple[Job, Outcome]]:
    """Run whole fits side by side, and yield each as it ends.

    Tree libraries release the GIL and get threads. Other learners may hold it or share global state, and
    get processes once the first fit shows that this would pay.
    """
    threaded = type(last_step(recipe.model)).__module__.startswith(_RELEASES_THE_GIL)
    width = workers.width
    function = partial(_configured, sklearn.get_config(), function)
    with workers.bar(f"Fitting {len(jobs):,} models", len(jobs)) as advance:
        if not threaded and not chosen_backend():
            started = time.monotonic()
            yield from side_by_side(function, recipe, jobs[:1], 1, "threads")
            advance()
            jobs, width = jobs[1:], width if (time.monotonic() - started) * len(jobs) > WORTH_PROCESSES else 1
        for done in side_by_side(function, recipe, jobs, width, "threads" if threaded else "processes"):
            yield done
            advance()
