"""Read the `metric` option: one of ours, a scikit-learn scorer or its name, or a plain function."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer

from varimp.arrays import Floats
from varimp.errors import InputError, listing, nearest, refusing
from varimp.stats.estimate import Estimate, Sample
from varimp.stats.metrics import BRIER, METRICS, MSE, OWN_METRICS, R2, RMSE, MeanMetric, Metric, Response
from varimp.tables.target import Target, per_class

# scikit-learn's functions by name, and the metric that each one is.
_FUNCTIONS = {
    "mean_squared_error": "mse",
    "root_mean_squared_error": "rmse",
    "mean_absolute_error": "mae",
    "r2_score": "r2",
    "brier_score_loss": "brier",
    "log_loss": "log_loss",
    "accuracy_score": "accuracy",
    "roc_auc_score": "roc_auc",
    "average_precision_score": "average_precision",
}


class _Replay(BaseEstimator):
    """Stands in for a model before a scorer, and notes what it is asked for."""

    def __init__(self, prediction: Floats, target: Target) -> None:
        self.prediction, self.target = prediction, target
        self.asked: Response = "number"
        if target.classes is not None:
            self.classes_ = np.array(target.classes, dtype=target.given.dtype)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.target.classes is None else "classifier"
        return tags

    def predict(self, X: Any) -> Any:
        if self.target.classes is None:
            return self.prediction.reshape(self.target.given.shape)
        self.asked = "label"
        return self.classes_[per_class(self.prediction, len(self.classes_)).argmax(axis=1)]

    def predict_proba(self, X: Any) -> Floats:
        self.asked = "probability"
        return per_class(self.prediction, len(self.classes_))

    def decision_function(self, X: Any) -> Floats:
        self.asked = "score"
        return self.prediction[:, 0] if self.prediction.shape[1] == 1 else self.prediction


@dataclass(frozen=True)
class Scorer(Metric):
    """A scorer that sees only predictions. It says nothing about single rows, so it has no intervals."""

    scorer: Callable[..., float]

    def call(self, model: Any, X: Any, target: Target) -> float:
        weights = {"sample_weight": target.weight} if target.weighted else {}
        with refusing(f"The metric {self.name} failed: "):
            return float(self.scorer(model, X, target.given, **weights))

    def measure(self, prediction: Floats, sample: Sample) -> Estimate:
        values = np.empty(prediction.shape[:-2])
        for index in np.ndindex(values.shape):
            values[index] = self.call(_Replay(prediction[index], sample.target), None, sample.target)
        return Estimate(values, np.full((*values.shape, sample.n_rows), np.nan))


def read_metrics(metric: Any, target: Target, default: Metric | None = None) -> list[Metric]:
    """The metrics asked for, each checked against the target."""
    if metric is None:
        return [default or (MSE if target.classes is None else BRIER)]
    wanted = list(metric) if isinstance(metric, Iterable) and not isinstance(metric, str) else [metric]
    metrics = [_read_metric(one, target) for one in wanted]
    if not metrics or len({one.name for one in metrics}) < len(metrics):
        raise InputError(f"metric must list at least one metric, and none twice, not {metric!r}.")
    return metrics


def _read_metric(metric: Any, target: Target) -> Metric:
    if str(getattr(metric, "__module__", "")).startswith("sklearn."):
        metric = _FUNCTIONS.get(getattr(metric, "__name__", ""), metric)
    if callable(metric):
        return _probe(getattr(metric, "__name__", repr(metric)), _as_scorer(metric), target)
    if not isinstance(metric, str) or (metric not in METRICS and metric not in get_scorer_names()):
        hint = "".join(
            f" Did you mean {name!r}?" for name in nearest(metric, [*METRICS, *get_scorer_names()])
        )
        choices = listing(own.name for own in OWN_METRICS)
        raise InputError(
            f"There is no metric {metric!r}.{hint} The choices are {choices}, "
            "a scikit-learn scorer or its name, or a function of (y_true, y_pred)."
        )
    if metric not in METRICS:
        return _probe(metric, get_scorer(metric), target)
    found = METRICS[metric]
    if (found.response == "number") != (target.classes is None):
        has, needs = ("numbers", "classes") if target.classes is None else ("classes", "numbers")
        raise InputError(f"The metric {metric!r} is for {needs}, but this model predicts {has}.")
    if (
        target.values.shape[1] > 1
        and isinstance(found, MeanMetric)
        and found.from_mean in (R2.from_mean, RMSE.from_mean)
    ):
        # scikit-learn finishes these per output, so they aren't a function of one mean.
        scorer = get_scorer("neg_root_mean_squared_error" if found is RMSE else metric)
        sign = 1 if found.higher_is_better else -1
        return Scorer(
            metric, "number", found.higher_is_better, found.is_loss, lambda *a, **k: sign * scorer(*a, **k)
        )
    return found


def _as_scorer(function: Callable[..., float]) -> Callable[..., float]:
    """A function of two arguments compares y with predictions; one of three is a scorer already."""
    parameters = inspect.signature(function).parameters.values()
    n_required = sum(
        p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters
    )
    return make_scorer(function) if n_required == 2 else function


def _probe(name: str, scorer: Callable[..., float], target: Target) -> Scorer:
    """Find what a scorer asks for and which way it points, by showing it right and wrong predictions."""
    trial = Scorer(name, "number", True, False, scorer)
    right = _Replay(target.ideal, target)
    wrong = _Replay(np.random.default_rng(0).permutation(target.ideal), target)
    best, worse = trial.call(right, None, target), trial.call(wrong, None, target)
    return replace(
        trial, response=right.asked, higher_is_better=best >= worse, is_loss=abs(best) < 1e-9 * abs(worse)
    )
