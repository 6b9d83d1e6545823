"""Read the `metric` option: one of ours, a scikit-learn scorer or its name, or a plain function."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, get_scorer, get_scorer_names, make_scorer, r2_score
from sklearn.utils.metaestimators import available_if

from varimp.arrays import Floats
from varimp.errors import InputError, listing, nearest
from varimp.stats.estimate import Estimate, Sample
from varimp.stats.metrics import BRIER, METRICS, MSE, OWN_METRICS, R2, RMSE, MeanMetric, Metric, Response
from varimp.tables.table import Table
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

    def __init__(self, prediction: Floats, target: Target, X: Any, offers: Collection[Response]) -> None:
        self.prediction, self.target, self.X, self.offers = prediction, target, X, offers
        self.asked: set[Response] = set()
        if target.classes is not None:
            self.classes_ = np.array(target.classes, dtype=target.given.dtype)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.target.classes is None else "classifier"
        return tags

    def _recall(self, X: Any, response: Response) -> Floats:
        if X is not self.X:
            raise InputError("A scorer must predict on the very X that it is given.")
        self.asked.add(response)
        return self.prediction

    def predict(self, X: Any) -> Any:
        if self.target.classes is None:
            return self._recall(X, "number").reshape(self.target.given.shape)
        prediction = self._recall(X, "label")
        if prediction.shape[1] == 1 and "margin" in self.offers:
            return self.classes_[(prediction[:, 0] > 0).astype(int)]
        return self.classes_[per_class(prediction, len(self.classes_)).argmax(axis=1)]

    @available_if(lambda self: "probability" in self.offers)
    def predict_proba(self, X: Any) -> Floats:
        return per_class(self._recall(X, "probability"), len(self.classes_))

    @available_if(lambda self: "margin" in self.offers)
    def decision_function(self, X: Any) -> Floats:
        margins = self._recall(X, "margin")
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        usual = r2_score if self.target.classes is None else accuracy_score
        return float(usual(y, self.predict(X), sample_weight=sample_weight))


@dataclass(frozen=True)
class Scorer(Metric):
    """A scorer that is shown predictions, and the table's rows as they were before any change.

    It says nothing about single rows, so it has no intervals.
    """

    scorer: Callable[..., float]
    table: Table | None = None
    coded: bool = False  # whether two classes are shown as 0 and 1, so that the second is the positive one

    def replay(self, prediction: Floats, target: Target, X: Any, offered: Response) -> _Replay:
        return _Replay(
            prediction,
            replace(target, given=target.codes, classes=(0, 1)) if self.coded else target,
            X,
            [offered],
        )

    def call(self, model: _Replay) -> float:
        weights = {"sample_weight": model.target.weight} if model.target.weighted else {}
        try:
            return float(self.scorer(model, model.X, model.target.given, **weights))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"The metric {self.name} failed: {error}") from error

    def measure(self, prediction: Floats, sample: Sample) -> Estimate:
        X = self.table and self.table.take(sample.rows).data
        values = np.empty(prediction.shape[:-2])
        for index in np.ndindex(values.shape):
            values[index] = self.call(self.replay(prediction[index], sample.target, X, self.response))
        return Estimate(values, np.full((*values.shape, sample.n_rows), np.nan))


def _listed(metric: Any) -> list[Any]:
    """Not any iterable: a set has no first metric, and a mapping's keys would stand in for its scorers."""
    return list(metric) if isinstance(metric, list | tuple) else [metric]


def asks_for_classes(metric: Any) -> bool:
    return any(
        one in METRICS and METRICS[one].response != "number"
        for one in _listed(metric)
        if isinstance(one, str)
    )


def read_metrics(
    metric: Any,
    target: Target,
    table: Table | None = None,
    default: Metric | None = None,
    has_probabilities: bool = True,
) -> list[Metric]:
    """The metrics asked for, each checked against the target."""
    if metric is None:
        return [default or (MSE if target.classes is None else BRIER)]
    metrics = [
        _read_metric(one, target, partial(_probe, target, table, has_probabilities))
        for one in _listed(metric)
    ]
    if not metrics or len({one.name for one in metrics}) < len(metrics):
        raise InputError(f"metric must list at least one metric, and none twice, not {metric!r}.")
    return metrics


def _read_metric(metric: Any, target: Target, probe: Callable[[str, Any], Scorer]) -> Metric:
    if str(getattr(metric, "__module__", "")).startswith("sklearn."):
        metric = _FUNCTIONS.get(getattr(metric, "__name__", ""), metric)
    if callable(metric):
        return probe(getattr(metric, "__name__", repr(metric)), _as_scorer(metric))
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
        return probe(metric, get_scorer(metric))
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


def _probe(target: Target, table: Table | None, has_probabilities: bool, name: str, scorer: Any) -> Scorer:
    """Find what a scorer asks for and which way it points, by showing it right and wrong predictions."""
    coded = name in get_scorer_names() and len(target.classes or ()) == 2 and 1 not in (target.classes or ())
    trial = Scorer(name, "number", True, False, scorer, table, coded)
    X = table and table.data
    mixed_up = np.random.default_rng(0).permutation(target.ideal)

    def shown(offered: Response) -> Scorer:
        shift = 0.5 if offered == "margin" and target.classes else 0
        right, wrong = (
            trial.replay(values - shift, target, X, offered) for values in (target.ideal, mixed_up)
        )
        best, worse = trial.call(right), trial.call(wrong)
        response = offered if offered in right.asked else "label" if target.classes else "number"
        return replace(
            trial, response=response, higher_is_better=best >= worse, is_loss=abs(best) < 1e-9 * abs(worse)
        )

    try:
        return shown("probability" if has_probabilities else "margin")
    except InputError as first:
        try:
            return shown("margin" if has_probabilities else "probability")
        except InputError:
            raise first from first.__cause__
