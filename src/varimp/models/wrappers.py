"""Look through the estimators that only wrap another."""

from collections.abc import Iterator
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline

from varimp.adapters import adapter_for
from varimp.adapters.files import open_file
from varimp.data.tasks.base import Task
from varimp.data.tasks.quantiles import Quantiles
from varimp.data.tasks.regression import Regression
from varimp.errors import InputError
from varimp.work.threads import clear_of_fork


def opened(model: Any) -> Any:
    """The model itself, read from its file if it is a path, and checked to be fitted."""
    if isinstance(model, str | PathLike):
        return clear_of_fork(partial(open_file, model))
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class. Pass a model made from it.")
    if not callable(model) and not hasattr(model, "predict"):
        raise InputError(
            f"The model must have predict or be a function, and a {type(model).__name__} is neither."
        )
    if not is_fitted(model):
        raise InputError(
            f"This {type(model).__name__} isn't fitted. Fit it first, or pass cv to fit it per fold."
        )
    return model


def is_fitted(model: Any) -> bool:
    return not isinstance(model, type) and adapter_for(model).is_fitted


def last_step(model: Any) -> Any:
    return last_step(model.steps[-1][1]) if isinstance(model, Pipeline) else model


def inner_learner(model: Any) -> tuple[Any, str]:
    """What learns in the end, through pipelines and searches, and the prefix of its fit's keywords."""
    if isinstance(model, Pipeline):
        name, step = model.steps[-1]
        inner, prefix = inner_learner(step)
        return inner, f"{name}__{prefix}"
    return (
        inner_learner(getattr(model, "best_estimator_", model.estimator)) if is_search(model) else (model, "")
    )


def objective_of(model: Any) -> Task:
    """For any model but a classifier. A quantile stays one when the target is transformed."""
    model = inner_learner(model)[0]
    if isinstance(model, TransformedTargetRegressor) and model.regressor is not None:
        inner = objective_of(getattr(model, "regressor_", model.regressor))
        return inner if isinstance(inner, Quantiles) else Regression()
    if isinstance(model, BaggingRegressor | MultiOutputRegressor) and model.estimator is not None:
        return objective_of(model.estimator)
    return adapter_for(model).objective


def is_search(model: Any) -> bool:
    return hasattr(model, "estimator") and (
        hasattr(model, "param_grid") or hasattr(model, "param_distributions")
    )


class Unwrapped(NamedTuple):
    steps: tuple[Any, ...]  # the transformers that rows pass through
    final: Any  # the model that they reach
    altered: bool = False  # whether a wrapper changes that model's predictions
    target_steps: tuple[Any, ...] = ()  # the transformers whose inverses do so, the innermost first


def _transformers(steps: list[tuple[str, Any]]) -> Iterator[Any]:
    for _, step in steps:
        if isinstance(step, Pipeline):
            yield from _transformers(step.steps)
        elif hasattr(step, "transform"):
            yield step


def unwrap(model: Any) -> Unwrapped:
    if isinstance(model, Pipeline):
        inner = unwrap(model.steps[-1][1])
        return inner._replace(steps=(*_transformers(model.steps[:-1]), *inner.steps))
    if isinstance(model, RFE):
        inner = unwrap(model.estimator_)
        return inner._replace(steps=(model, *inner.steps))
    if isinstance(model, FrozenEstimator):
        return unwrap(model.estimator)
    if isinstance(model, TransformedTargetRegressor):
        inner = unwrap(model.regressor_)
        return inner._replace(altered=True, target_steps=(*inner.target_steps, model.transformer_))
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return unwrap(getattr(model, "estimator_", model.estimator))._replace(altered=True)
    return unwrap(model.best_estimator_) if hasattr(model, "best_estimator_") else Unwrapped((), model)
