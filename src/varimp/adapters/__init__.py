"""One adapter per library."""

from typing import Any

from varimp.adapters.base import ModelAdapter
from varimp.adapters.catboost import CatBoostAdapter
from varimp.adapters.forest import ForestAdapter
from varimp.adapters.function import FunctionAdapter
from varimp.adapters.lightgbm import LightGBMAdapter
from varimp.adapters.scikit_learn import ScikitLearnAdapter
from varimp.adapters.scikit_survival import ScikitSurvivalAdapter
from varimp.adapters.xgboost import XGBoostAdapter

# By the name of its default learner.
# The first whose modules hold a model's class, or an ancestor of it, wins.
ADAPTERS: dict[str, type[ModelAdapter]] = {
    "lightgbm": LightGBMAdapter,
    "xgboost": XGBoostAdapter,
    "catboost": CatBoostAdapter,
    "forest": ForestAdapter,
    "hgb": ScikitLearnAdapter,
}
_ALL: tuple[type[ModelAdapter], ...] = (ScikitSurvivalAdapter, *ADAPTERS.values())


def adapter_for(model: Any) -> ModelAdapter:
    if isinstance(model, ModelAdapter):
        return model
    modules = [ancestor.__module__ for ancestor in type(model).__mro__]
    for adapter in _ALL:
        if any(module.startswith(adapter.modules) for module in modules):
            return adapter(model)
    is_estimator = hasattr(model, "__sklearn_tags__") or hasattr(model, "classes_")
    return ModelAdapter(model) if is_estimator else FunctionAdapter(model)
