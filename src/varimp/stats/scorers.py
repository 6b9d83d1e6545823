"""Read the `metric` option: one of ours, a scikit-learn scorer or its name, or a plain function."""

import inspect
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics as sk
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer
from sklearn.utils.metaestimators import available_if

from varimp.arrays import Floats
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.data.tasks.base import RESPONSES, Response
from varimp.data.tasks.classification import Classification, per_class
from varimp.errors import InputError, listing, nearest
from varimp.stats.estimate import Estimate, Sample
from varimp.stats.metrics import METRICS, OWN_METRICS, R2, RMSE, MeanMetric, Metric
from varimp.stats.objectives import MAKERS, described, is_own, own_metric

NEARLY = 1e-9  # A probe keeps this far from 0, and from a probability of 1.

# scikit-learn's functions, and the metric that each one is.
_FUNCTIONS = (
    (sk.mean_squared_error, "mse"),
    (sk.root_mean_squared_error, "rmse"),
    (sk.mean_absolute_error, "mae"),
    (sk.r2_score, "r2"),
    (sk.brier_score_loss, "brier"),
    (sk.log_loss, "log_loss"),
    (sk.accuracy_score, "accuracy"),
    (sk.roc_auc_score, "roc_auc"),
    (sk.average_precision_score, "average_precision"),
)


class _Replay(BaseEstimator):
    """Stands in for a model before a scorer, and notes what it is asked for."""

    def __init__(self, prediction: Floats, target: Target, X: Any, offers: Collection[Response]) -> None:
        self.prediction, self.target, self.X, self.offers = prediction, target, X, offers
        self.asked: set[Response] = set()
        if target.task.classes:
            self.classes_: Any = np.array(target.task.classes, dtype=target.given.dtype)
        elif target.task.estimator_type == "classifier":
            self.classes_ = np.tile([0, 1], (prediction.shape[1], 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = self.target.task.estimator_type
        return tags

    def _recall(self, X: Any, response: Response) -> Floats:
        if X is not self.X:
            raise InputError("A scorer must predict on the very X that it is given.")
        self.asked.add(response)
        return self.prediction

    def predict(self, X: Any) -> Any:
        if self.target.task.response == "number":
            numbers = self._recall(X, "number")
            return numbers[:, 0] if numbers.shape[1] == 1 else numbers
        prediction = self._recall(X, "label")
        if not self.target.task.classes:
            return (prediction > 0.5).astype(int)
        if prediction.shape[1] == 1 and "margin" in self.offers:
            return self.classes_[(prediction[:, 0] > 0).astype(int)]
        return self.classes_[per_class(prediction, len(self.classes_)).argmax(axis=1)]

    @available_if(lambda self: "probability" in self.offers)
    def predict_proba(self, X: Any) -> Floats:
        chances = self._recall(X, "probability")
        return per_class(chances, len(self.classes_)) if self.target.task.classes else chances

    @available_if(lambda self: "margin" in self.offers)
    def decision_function(self, X: Any) -> Floats:
        margins = self._recall(X, "margin")
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        usual = sk.r2_score if self.target.task.response == "number" else sk.accuracy_score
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
            replace(target, given=target.strata, task=Classification((0, 1))) if self.coded else target,
            X,
            [offered],
        )

    def call(self, model: _Replay) -> float:
        weights = {"sample_weight": model.target.weight} if model.target.weighted else {}
        try:
            return float(self.scorer(model, model.X, model.target.given, **weights))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"The metric {self.name} failed: {error}") from error

    def of_finished(self, prediction: Floats, sample: Sample) -> Estimate:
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
    metric: Any, target: Target, table: Table | None = None, offered: Collection[Response] = RESPONSES
) -> tuple[list[Metric], list[str]]:
    """The metrics asked for, checked against the target and against what a model gives; and any note."""
    notes = list[str]()
    if metric is None:
        defaults = target.task.default_metrics
        served = (name for name in defaults if own_metric(name, target).response in offered)
        metric, notes = next(served, defaults[-1]), described(target.task)
        if metric != defaults[0]:
            notes.append(f"The model gives no probabilities, so the metric is {metric}.")
    if target.offset is not None and target.task.link != "sigmoid":
        how = (
            "the log of an exposure"
            if target.task.link == "exp"
            else "a part of the prediction, in its units"
        )
        notes.append(f"The offset is taken as {how}.")
    probe = partial(_probe, target, table, target.task.response in offered)
    metrics = [_read_metric(one, target, probe) for one in _listed(metric)]
    if not metrics or len({one.name for one in metrics}) < len(metrics):
        raise InputError(f"metric must list at least one metric, and none twice, not {metric!r}.")
    for one in metrics:
        if one.response not in offered:
            raise InputError(f"{one.name} needs each row's {one.response}, which this model doesn't give.")
    return metrics, notes


def _read_metric(metric: Any, target: Target, probe: Callable[[str, Any], Scorer]) -> Metric:
    metric = next((name for function, name in _FUNCTIONS if function is metric), metric)
    if callable(metric):
        return probe(getattr(metric, "__name__", repr(metric)), _as_scorer(metric))
    if not is_own(metric) and not (isinstance(metric, str) and metric in get_scorer_names()):
        hint = "".join(
            f" Did you mean {name!r}?" for name in nearest(metric, [*METRICS, *MAKERS, *get_scorer_names()])
        )
        choices = listing([*(own.name for own in OWN_METRICS), *MAKERS], 20)
        raise InputError(
            f"There is no metric {metric!r}.{hint} The choices are {choices}, "
            "a varimp.Loss, a scikit-learn scorer or its name, or a function of (y_true, y_pred)."
        )
    if not is_own(metric):
        return probe(metric, get_scorer(metric))
    found = own_metric(metric, target)
    if (
        target.values.shape[1] > 1
        and isinstance(found, MeanMetric)
        and found.from_mean in (R2.from_mean, RMSE.from_mean)
    ):
        # scikit-learn finishes these per output, so they aren't a function of one mean.
        scorer = get_scorer("neg_root_mean_squared_error" if metric == RMSE.name else metric)
        sign = 1 if found.higher_is_better else -1
        return Scorer(
            metric,
            target.task.response,
            found.higher_is_better,
            found.is_loss,
            lambda *a, **k: sign * scorer(*a, **k),
        )
    return found


def _as_scorer(function: Callable[..., float]) -> Callable[..., float]:
    """A function of two arguments compares y with predictions; one of three is a scorer already."""
    parameters = inspect.signature(function).parameters.values()
    n_required = sum(
        p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters
    )
    return partial(make_scorer(function)) if n_required == 2 else function  # It states no direction.


def _probe(target: Target, table: Table | None, has_probabilities: bool, name: str, scorer: Any) -> Scorer:
    """Find what a scorer asks for by showing it the right predictions.

    scikit-learn's scorers state that higher is better. Any other function is shown wrong predictions too.
    """
    coded = name in get_scorer_names() and len(target.task.classes) == 2 and 1 not in (target.task.classes)
    trial = Scorer(name, "number", True, False, scorer, table, coded)
    X, perfect = table and table.data, _nearly_perfect(target)

    def shown(offered: Response) -> Scorer:
        values = perfect - (0.5 if offered == "margin" and offered in target.task.responses else 0)
        best = trial.call(right := trial.replay(values, target, X, offered))
        asked = replace(trial, response=offered if offered in right.asked else target.task.responses[-1])
        if isinstance(scorer, type(get_scorer("r2"))):
            is_negated, is_known_loss = "greater_is_better=False" in repr(scorer), _is_known_loss(scorer)
            return replace(
                asked, higher_is_better=is_negated or not is_known_loss, is_loss=is_negated or is_known_loss
            )
        worse = trial.call(trial.replay(np.random.default_rng(0).permutation(values), target, X, offered))
        return replace(asked, higher_is_better=best >= worse, is_loss=abs(best) < 1e-3 * abs(worse))

    try:
        return shown("probability" if has_probabilities else "margin")
    except InputError as first:
        try:
            return shown("margin" if has_probabilities else "probability")
        except InputError:
            raise first from first.__cause__


def _is_known_loss(scorer: Any) -> bool:
    """make_scorer's default says that higher is better, even of scikit-learn's own errors."""
    found = re.match(r"make_scorer\((\w+_(error|loss|deviance))\b", repr(scorer))
    return bool(found and hasattr(sk, found[1]))


def _nearly_perfect(target: Target) -> Floats:
    """A model with a log link never predicts 0, and a deviance refuses it."""
    perfect = target.one_hot
    if target.task.response != "number":
        return perfect.clip(NEARLY, 1 - NEARLY)
    return perfect if perfect.min() < 0 else np.where(perfect == 0, NEARLY * perfect.mean(), perfect)
