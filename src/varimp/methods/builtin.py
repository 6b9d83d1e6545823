"""Importances that are read from a model's trees."""

from typing import Any

from varimp.errors import InputError, unknown
from varimp.forest.estimators import Forest
from varimp.results.importance import Importance
from varimp.trees.importances import impurity, split_count

KINDS = {"split_count": split_count, "impurity": impurity}


def builtin(model: Any, X: Any = None, y: Any = None, kind: str | None = None) -> Importance:
    """Read an importance from the trees. Columns in no split get 0."""
    if not isinstance(model, Forest) or not hasattr(model, "ensemble_"):
        raise InputError("builtin needs a fitted ForestClassifier or ForestRegressor.")
    kind = kind or "impurity"
    if kind not in KINDS:
        raise unknown("kind", kind, KINDS)
    names = tuple(feature.name for feature in model.ensemble_.features)
    return Importance.of(kind, names, KINDS[kind](model.ensemble_))
