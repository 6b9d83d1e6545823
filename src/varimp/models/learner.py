"""Check a learner, and make a fresh copy of it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sklearn.base import is_clusterer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from varimp.adapters import adapter_for
from varimp.data.tasks.base import Task
from varimp.errors import InputError
from varimp.models.wrappers import inner_learner


def check_learner(model: Any) -> None:
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        what = model.__name__ + " class" if isinstance(model, type) else type(model).__name__
        raise InputError(f"A {what} can't be fitted again. Pass an estimator with fit and get_params.")
    if any(map(_is_predictor, _frozen_parts(model))):
        raise InputError(
            "A frozen model is never fitted again, so a fold's held-out rows may be ones that it was trained "
            "on. Pass the model without FrozenEstimator, or use permutation on other rows without cv."
        )


def _frozen_parts(part: Any) -> Iterator[Any]:
    """Also those in a search's grid."""
    if isinstance(part, FrozenEstimator):
        yield part.estimator
    elif hasattr(part, "get_params") and not isinstance(part, type):
        yield from _frozen_parts(part.get_params(deep=False))
    elif isinstance(part, list | tuple | dict):
        for member in part.values() if isinstance(part, dict) else part:
            yield from _frozen_parts(member)


def _is_predictor(part: Any) -> bool:
    """A clusterer has `predict` too, but has never seen a target."""
    return hasattr(part, "predict") and not (hasattr(part, "__sklearn_tags__") and is_clusterer(part))


def task_of(model: Any) -> Task:
    """What a learner would be fitted for, once it is checked to be one."""
    check_learner(model)
    return adapter_for(inner_learner(model)[0]).learns


def seeded_clone(model: Any, seed: int, one_thread: bool = True) -> Any:
    """An unfitted copy. Every part of it that has no seed gets this one."""
    learner = _unfitted(model)
    shared = set(map(id, _frozen_parts(learner)))  # These are still the user's own objects.
    for part in (learner, *learner.get_params().values()):
        is_estimator = hasattr(part, "get_params") and not isinstance(part, type) and id(part) not in shared
        if is_estimator and (changes := adapter_for(part).refit_settings(seed, one_thread)):
            part.set_params(**changes)
    return learner


def _unfitted(part: Any) -> Any:
    """With what each fitted part was given. scikit-learn's clone refuses CatBoost's estimators."""
    if type(part) in (list, tuple):
        return type(part)(map(_unfitted, part))
    if not isinstance(part, Pipeline):
        with suppress(RuntimeError):
            copy = (adapter := adapter_for(part)).clone()
            return copy.set_params(**learnt) if (learnt := adapter.settings_from_fit()) else copy
    return type(part)(**{key: _unfitted(value) for key, value in part.get_params(deep=False).items()})
