"""Fit a fresh copy of any learner."""

import inspect
from collections.abc import Hashable, Iterator
from typing import Any

from sklearn.base import is_clusterer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from varimp.adapters import adapter_for
from varimp.data.coding import is_categorical
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.data.tasks.base import Task
from varimp.errors import InputError, failing, listing
from varimp.models.wrappers import last_step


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
    return adapter_for(last_step(model)).learns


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
    """scikit-learn's clone refuses estimators that copy their arguments, as CatBoost's do."""
    if type(part) in (list, tuple):
        return type(part)(map(_unfitted, part))
    try:
        return adapter_for(part).clone()
    except RuntimeError:
        return type(part)(**{key: _unfitted(value) for key, value in part.get_params(deep=False).items()})


def fit(learner: Any, table: Table, target: Target, occasion: str) -> Any:
    """Fit a fresh learner. `occasion` says which fit this is, should it fail."""
    weights = {_weight_keyword(learner): target.weight} if target.weighted else {}
    try:
        with failing(f"Fitting {type(learner).__name__} {occasion} failed"):
            learner.fit(adapter_for(learner).training_data(table), target.given, **weights)
    except InputError as error:
        if text := _refused_text(table, str(error)):
            raise InputError(
                f"{error}. There is text in {listing(text)}. Encode it in a pipeline, or leave it out."
            ) from error.__cause__
        raise
    return learner


def _refused_text(table: Table, message: str) -> list[Hashable]:
    """The text columns whose first value, or name, a library's message quotes."""
    columns = (
        (name, table.column(position)) for position, name in enumerate(table.names if table.is_frame else ())
    )
    return [
        name
        for name, column in columns
        if is_categorical(column) and (f"'{column.iloc[0]}'" in message or f"{name}: " in message)
    ]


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
