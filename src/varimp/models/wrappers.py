"""Look through the estimators that only wrap another."""

from collections.abc import Iterator
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from varimp.adapters.files import open_file
from varimp.errors import InputError
from varimp.work.threads import clear_of_fork


def opened(model: Any) -> Any:
    """The model itself, read from its file if it is a path, and checked to be fitted."""
    if isinstance(model, str | PathLike):
        return clear_of_fork(partial(open_file, model))
    if isinstance(model, type):
        raise InputError(f"{model.__name__} is a class. Pass a model made from it.")
    if not is_fitted(model):
        raise InputError(
            f"This {type(model).__name__} isn't fitted. Fit it first, or pass cv to fit it per fold."
        )
    return model


def is_fitted(model: Any) -> bool:
    if isinstance(model, type):
        return False
    if callable(getattr(model, "is_fitted", None)):
        return bool(model.is_fitted())
    if not hasattr(model, "__sklearn_tags__") or not hasattr(model, "fit"):
        return True
    try:
        check_is_fitted(model)
    except NotFittedError:
        # A user's own estimator may keep its state anywhere.
        return type(model).__module__.partition(".")[0] not in ("sklearn", "lightgbm", "xgboost", "varimp")
    return True


class Unwrapped(NamedTuple):
    steps: tuple[Any, ...]  # the transformers that rows pass through
    final: Any  # the model that they reach
    altered: bool = False  # whether a wrapper changes that model's predictions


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
        return unwrap(model.regressor_)._replace(altered=True)
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return unwrap(getattr(model, "estimator_", model.estimator))._replace(altered=True)
    return unwrap(model.best_estimator_) if hasattr(model, "best_estimator_") else Unwrapped((), model)


def target_transformers(model: Any) -> list[Any]:
    """Those whose inverses turn the final model's predictions into the whole model's, the innermost first."""
    if isinstance(model, TransformedTargetRegressor):
        return [*target_transformers(model.regressor_), model.transformer_]
    if isinstance(model, Pipeline):
        return target_transformers(model.steps[-1][1])
    inner = model.estimator if isinstance(model, FrozenEstimator) else getattr(model, "best_estimator_", None)
    return [] if inner is None else target_transformers(inner)
