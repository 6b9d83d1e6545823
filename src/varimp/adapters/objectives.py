"""The task that each booster's objective poses, and the objective that a task calls for."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from varimp.data.tasks.base import Task
from varimp.data.tasks.counts import Counts
from varimp.data.tasks.quantiles import MEDIAN, Quantiles
from varimp.data.tasks.ranking import Ranking
from varimp.data.tasks.regression import Regression
from varimp.data.tasks.survival import Survival

_PROPORTIONS = Regression(raw_link="sigmoid")
_LIGHTGBM_RANKERS = ("lambdarank", "rank_xendcg", "xendcg", "xe_ndcg", "xe_ndcg_mart", "xendcg_mart")
_CATBOOST_RANKERS = ("YetiRank", "PairLogit", "LambdaMart", "Query", "Stochastic", "GroupQuantile")
_NAMED: dict[str, Task] = {
    **dict.fromkeys(("poisson", "count:poisson", "Poisson"), Counts()),
    **dict.fromkeys(("gamma", "reg:gamma"), Counts(power=2.0)),
    **dict.fromkeys(
        ("regression_l1", "l1", "mae", "mean_absolute_error", "reg:absoluteerror", "MAE"), MEDIAN
    ),
    **dict.fromkeys(("cross_entropy", "xentropy", "reg:logistic", "binary:logistic"), _PROPORTIONS),
    **dict.fromkeys(("survival:cox", "Cox"), Survival()),
    **dict.fromkeys(("survival:aft", "SurvivalAft"), Survival(predicts_time=True)),
}


def lightgbm_task(settings: Mapping[str, Any]) -> Task:
    aliases = ("objective", "objective_type", "app", "application", "loss")
    name = next((str(settings[key]) for key in aliases if settings.get(key)), "").partition(" ")[0]
    if name in _LIGHTGBM_RANKERS:
        gains = settings.get("label_gain", ())
        listed = filter(None, gains.split(",")) if isinstance(gains, str) else gains
        return Ranking(doubling=True, gains=tuple(map(float, listed)))
    if name == "quantile":
        return Quantiles(levels=(float(settings.get("alpha", 0.9)),))
    if name == "tweedie":
        return Counts(power=float(settings.get("tweedie_variance_power", 1.5)))
    return _NAMED.get(name, Regression())


def xgboost_task(name: Any, settings: Mapping[str, Any]) -> Task:
    """A fitted model's settings are all text."""
    if name == "reg:quantileerror":
        levels = settings.get("quantile_alpha", 0.5)
        levels = np.atleast_1d(json.loads(levels) if isinstance(levels, str) else levels)
        return Quantiles(levels=tuple(sorted(round(float(level), 6) for level in levels)))
    if name == "reg:tweedie":
        return Counts(power=round(float(settings.get("tweedie_variance_power", 1.5)), 6))
    if str(name).startswith("rank:"):
        return Ranking(doubling=settings.get("ndcg_exp_gain", True) not in ("0", False))
    return _NAMED.get(str(name), Regression())


def xgboost_stored_task(objective: Mapping[str, Any]) -> Task:
    """From a document's `objective`, or that of a booster's configuration."""
    parts = (part for part in objective.values() if isinstance(part, dict))
    return xgboost_task(objective["name"], {key: value for part in parts for key, value in part.items()})


def catboost_task(name: str, settings: Mapping[str, str]) -> Task:
    if name in ("Quantile", "MultiQuantile"):
        return Quantiles(levels=tuple(map(float, settings.get("alpha", "0.5").split(","))))
    if name == "Tweedie":
        return Counts(power=float(settings.get("variance_power", 1.5)))
    return Ranking() if name.startswith(_CATBOOST_RANKERS) else _NAMED.get(name, Regression())


def lightgbm_settings(task: Task) -> dict[str, Any]:
    if isinstance(task, Counts):
        return {"objective": task.default_metrics[0]} | _power("tweedie_variance_power", task)
    return {"objective": "quantile", "alpha": task.levels[0]} if isinstance(task, Quantiles) else {}


def xgboost_settings(task: Task) -> dict[str, Any]:
    if isinstance(task, Counts):
        name = "count:poisson" if task.power == 1 else f"reg:{task.default_metrics[0]}"
        return {"objective": name} | _power("tweedie_variance_power", task)
    return (
        {"objective": "reg:quantileerror", "quantile_alpha": task.levels[0]}
        if isinstance(task, Quantiles)
        else {}
    )


def catboost_settings(task: Task) -> dict[str, Any]:
    """It has no gamma loss, but comes close."""
    if isinstance(task, Counts):
        return {
            "loss_function": "Poisson"
            if task.power == 1
            else f"Tweedie:variance_power={min(task.power, 1.99)}"
        }
    return {"loss_function": f"Quantile:alpha={task.levels[0]}"} if isinstance(task, Quantiles) else {}


def _power(key: str, task: Counts) -> dict[str, float]:
    return {key: task.power} if task.default_metrics[0] == "tweedie" else {}
