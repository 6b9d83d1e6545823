"""Check a learner, and make a fresh copy of it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from sklearn.base import is_clusterer
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from varimp.adapters import adapter_for
from varimp.data.tasks.base import Task
from varimp.data.tasks.regression import Regression
from varimp.errors import InputError
from varimp.models.wrappers import inner_learner, is_search, objective_of
from varimp.work.threads import clear_of_fork

_BY_POSITION = ("categorical_column", "cat_features", "text_features", "embedding_features")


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
    task = adapter_for(inner_learner(model)[0]).learns
    return objective_of(model) if task == Regression() else task


def with_columns_at(model: Any, positions: Sequence[int]) -> Any:
    """An unfitted copy of a bare model, for a table that has its columns at these positions."""
    learner = _unfitted(model)
    for key, value in learner.get_params(deep=False).items():
        if key in _BY_POSITION and isinstance(value, list) and all(type(one) is int for one in value):
            learner.set_params(**{key: sorted(positions[one] for one in value)})
    return learner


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
            learnt = clear_of_fork(adapter.settings_from_fit) | _fitted_inside(part)
            return copy.set_params(**learnt) if learnt else copy
    settings = {key: _unfitted(value) for key, value in part.get_params(deep=False).items()}
    return type(part)(**settings | _fitted_inside(part))


def _fitted_inside(part: Any) -> dict[str, Any]:
    """A wrapper fits a copy of its model, and only that copy knows what the fit was given."""
    if is_search(part) and hasattr(part, "best_estimator_"):
        return {"estimator": _unfitted(part.best_estimator_)}
    return (
        {"regressor": _unfitted(part.regressor_)}
        if isinstance(part, TransformedTargetRegressor) and hasattr(part, "regressor_")
        else {}
    )
