"""One adapter per library."""

from typing import Any

from varimp.adapters.base import ModelAdapter
from varimp.adapters.catboost import CatBoostAdapter
from varimp.adapters.forest import ForestAdapter
from varimp.adapters.lightgbm import LightGBMAdapter
from varimp.adapters.scikit_learn import ScikitLearnAdapter
from varimp.adapters.xgboost import XGBoostAdapter

# By the module of a model's class or of an ancestor. The first that fits wins.
_ADAPTERS: dict[str, type[ModelAdapter]] = {
    "lightgbm.": LightGBMAdapter,
    "xgboost.": XGBoostAdapter,
    "catboost.": CatBoostAdapter,
    "varimp.forest.": ForestAdapter,
    "sklearn.": ScikitLearnAdapter,
}


def adapter_for(model: Any) -> ModelAdapter:
    if isinstance(model, ModelAdapter):
        return model
    modules = [ancestor.__module__ for ancestor in type(model).__mro__]
    for prefix, adapter in _ADAPTERS.items():
        if any(module.startswith(prefix) for module in modules):
            return adapter(model)
    return ModelAdapter(model)
