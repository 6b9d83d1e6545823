"""Which columns matter, and whether to believe the ranking.

Public names load on first use, so that importing varimp costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from varimp.analysis.analyze import analyze as analyze
    from varimp.analysis.select import select as select
    from varimp.analysis.transformers import Selector as Selector
    from varimp.analysis.transformers import WithImportance as WithImportance
    from varimp.errors import InputError as InputError
    from varimp.forest.estimators import ForestClassifier as ForestClassifier
    from varimp.forest.estimators import ForestRegressor as ForestRegressor
    from varimp.methods.builtin import builtin as builtin
    from varimp.methods.compare import compare as compare
    from varimp.methods.conditional import conditional as conditional
    from varimp.methods.difference import difference as difference
    from varimp.methods.drop_column import drop_column as drop_column
    from varimp.methods.effects.method import effects as effects
    from varimp.methods.interactions import interactions as interactions
    from varimp.methods.permutation.method import permutation as permutation
    from varimp.methods.shap import shap as shap
    from varimp.methods.share import share as share
    from varimp.methods.surrogate import surrogate as surrogate
    from varimp.results.analysis import Analysis as Analysis
    from varimp.results.comparison import Comparison as Comparison
    from varimp.results.effects import Effects as Effects
    from varimp.results.importance import Importance as Importance
    from varimp.results.loading import load as load
    from varimp.results.selection import Selection as Selection
    from varimp.stats.objectives import Loss as Loss

_HOMES = {
    "analyze": "analysis.analyze",
    "builtin": "methods.builtin",
    "compare": "methods.compare",
    "difference": "methods.difference",
    "effects": "methods.effects.method",
    "Effects": "results.effects",
    "drop_column": "methods.drop_column",
    "permutation": "methods.permutation.method",
    "conditional": "methods.conditional",
    "select": "analysis.select",
    "Selector": "analysis.transformers",
    "WithImportance": "analysis.transformers",
    "Selection": "results.selection",
    "surrogate": "methods.surrogate",
    "share": "methods.share",
    "shap": "methods.shap",
    "interactions": "methods.interactions",
    "load": "results.loading",
    "Analysis": "results.analysis",
    "Comparison": "results.comparison",
    "Importance": "results.importance",
    "ForestClassifier": "forest.estimators",
    "ForestRegressor": "forest.estimators",
    "InputError": "errors",
    "Loss": "stats.objectives",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'varimp' has no attribute {name!r}")
    return getattr(import_module(f"varimp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
