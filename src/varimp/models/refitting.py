"""Fit fresh copies of a learner."""

from collections.abc import Sequence
from typing import Any

from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from varimp.errors import InputError
from varimp.models.folds import Split
from varimp.tables.table import Table
from varimp.tables.target import Target, as_target
from varimp.work import Workers


def target_for(model: Any, y: Any, n_rows: int, sample_weight: Any) -> Target:
    """Check that the model can be fitted, and read y as it would."""
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        what = model.__name__ + " class" if isinstance(model, type) else type(model).__name__
        raise InputError(f"A {what} can't be fitted again. Pass an estimator with fit and get_params.")
    return as_target(y, n_rows, classify=classifies(model), sample_weight=sample_weight)


def classifies(model: Any) -> bool:
    """Whether a learner, fitted or not, predicts classes."""
    if isinstance(model, Pipeline):
        return classifies(model.steps[-1][1])
    tagged = hasattr(model, "__sklearn_tags__") and is_classifier(model)
    return bool(
        tagged or getattr(model, "_estimator_type", None) == "classifier" or hasattr(model, "predict_proba")
    )


def fresh(model: Any, seed: int) -> Any:
    """An unfitted copy. Every part of it that has no seed gets this one."""
    learner = _unfitted(model)
    settings = learner.get_params()
    unseeded = [key for key, value in settings.items() if key.endswith("random_state") and value is None]
    if unseeded:
        learner.set_params(**dict.fromkeys(unseeded, seed))
    for part in (learner, *settings.values()):
        if type(part).__module__.startswith("catboost.") and hasattr(part, "fit"):
            _quieten_catboost(part, seed)
    return learner


def _unfitted(part: Any) -> Any:
    """scikit-learn's clone refuses estimators that copy their arguments, as CatBoost's do."""
    if type(part) in (list, tuple):
        return type(part)(map(_unfitted, part))
    try:
        return clone(part, safe=False)
    except RuntimeError:
        return type(part)(**{key: _unfitted(value) for key, value in part.get_params(deep=False).items()})


def _quieten_catboost(learner: Any, seed: int) -> None:
    """By default it logs every round and writes a folder into the working directory."""
    given = learner.get_params().keys()
    if not given & {"verbose", "silent", "logging_level", "verbose_eval"}:
        learner.set_params(silent=True)
    if not given & {"allow_writing_files", "train_dir"}:
        learner.set_params(allow_writing_files=False)
    if not given & {"random_seed", "random_state"}:
        learner.set_params(random_seed=seed)


def fit(learner: Any, table: Table, target: Target, occasion: str) -> Any:
    """Fit a fresh learner. `occasion` says which fit this is, should it fail."""
    weights = {_weight_keyword(learner): target.weight} if target.weighted else {}
    data = table.data.tocsr() if table.kind == "sparse" else table.data
    try:
        learner.fit(data, target.given, **weights)
    except Exception as error:
        raise InputError(f"Fitting {type(learner).__name__} {occasion} failed: {error}") from error
    return learner


def fit_folds(
    model: Any, table: Table, target: Target, splits: Sequence[Split], seed: int, workers: Workers
) -> list[Any]:
    """A fresh fit to each fold's training rows."""
    models = []
    with workers.bar("Fitting the folds", len(splits)) as advance:
        for number, (train, _) in enumerate(splits, 1):
            models.append(fit(fresh(model, seed), table.take(train), target.take(train), f"on fold {number}"))
            advance()
    return models


def _weight_keyword(learner: Any) -> str:
    if isinstance(learner, Pipeline):
        name, final = learner.steps[-1]
        return f"{name}__{_weight_keyword(final)}"
    if has_fit_parameter(learner, "sample_weight"):
        return "sample_weight"
    inner = getattr(learner, "estimator", None) or getattr(learner, "regressor", None)
    if inner is None:
        raise InputError(f"{type(learner).__name__} takes no sample_weight when it is fitted.")
    return _weight_keyword(inner)
