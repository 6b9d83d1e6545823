"""Metrics that give an estimate with its sampling error."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from varimp.arrays import Floats
from varimp.data.tasks.base import Response
from varimp.errors import InputError
from varimp.stats import losses
from varimp.stats.estimate import Estimate, Sample

type Spread = Callable[[], Estimate]  # gives the variance of the target


@dataclass(frozen=True)
class Metric(ABC):
    name: str
    response: Response
    higher_is_better: bool
    is_loss: bool  # whether 0 is perfect, so that a ratio means something

    def shortfall(self, score: Any) -> Any:
        """How far a score is from perfect: from 0 for a loss, and otherwise from 1."""
        return (not self.is_loss) - score if self.higher_is_better else score

    def measure(self, prediction: Floats, sample: Sample) -> Estimate:
        """Score a model's predictions (..., rows, outputs)."""
        return self.of_finished(sample.target.finished(prediction), sample)

    @abstractmethod
    def of_finished(self, prediction: Floats, sample: Sample) -> Estimate:
        """Score predictions that have their offsets."""


def _as_it_is(mean_loss: Estimate, spread: Spread) -> Estimate:
    return mean_loss


def _root(mean_loss: Estimate, spread: Spread) -> Estimate:
    return mean_loss.sqrt()


def _one_minus(mean_loss: Estimate, spread: Spread) -> Estimate:
    return mean_loss.mapped(1 - mean_loss.value, -1)


def _share_explained(mean_loss: Estimate, spread: Spread) -> Estimate:
    if (variance := spread()).value == 0:
        raise InputError("r2 has no value on rows that all have the same target. Use metric='mse'.")
    return _one_minus(mean_loss / variance, spread)


@dataclass(frozen=True)
class MeanMetric(Metric):
    """A function of the mean of a per-row loss. These are the metrics that can be permuted exactly."""

    row_loss: Callable[[Floats, Floats], Floats]
    from_mean: Callable[[Estimate, Spread], Estimate] = _as_it_is
    negated: bool = False
    balanced: bool = False
    power: float | None = None  # if it is a deviance

    @property
    def is_squared(self) -> bool:
        return self.row_loss in (losses.squared, losses.brier)

    @property
    def is_plain_loss(self) -> bool:
        """Whether it is just the mean of a loss that a blend of predictions has too."""
        return self.from_mean is _as_it_is and not self.balanced and self.response != "label"

    def losses(self, prediction: Floats, one_hot: Floats) -> Floats:
        with np.errstate(all="ignore"):  # Callers refuse a result that isn't finite.
            return self.row_loss(prediction, one_hot)

    def shares(self, totals: Any) -> Floats:
        """What a unit of weight counts for in `mean`, in each stratum, given their total weights."""
        present = totals > 0
        return np.asarray(
            present / (np.where(present, totals, 1) * present.sum() if self.balanced else totals.sum())
        )

    def mean(self, per_row: Floats, sample: Sample) -> Estimate:
        """The mean that this metric takes over rows."""
        if not self.balanced:
            return sample.mean(per_row, sample.target.weight)
        classes = [np.flatnonzero(sample.target.strata == code) for code in np.unique(sample.target.strata)]
        means = [sample.take(rows).mean(per_row[..., rows], sample.target.weight[rows]) for rows in classes]
        total = sum(means[1:], means[0])
        return total.mapped(total.value / len(means), 1 / len(means))

    def finish(self, mean_loss: Estimate, spread: Spread) -> Estimate:
        result = self.from_mean(mean_loss, spread)
        return result.mapped(-result.value, -1) if self.negated else result

    def of_finished(self, prediction: Floats, sample: Sample) -> Estimate:
        return self.finish(self.mean(self.losses(prediction, sample.target.one_hot), sample), sample.spread)


@dataclass(frozen=True)
class AreaUnderCurve(Metric):
    """ROC AUC, with DeLong's influences. With many classes, the mean of each against the rest."""

    def of_finished(self, prediction: Floats, sample: Sample) -> Estimate:
        target, n_outputs = sample.target, prediction.shape[-1]
        classes = target.task.classes
        if not (present := np.bincount(target.strata, target.weight, len(classes)) > 0).all():
            raise InputError(
                f"{self.name} needs every class, but some rows to be scored together have none of class "
                f"{classes[present.argmin()]!r}. Use fewer or stratified folds, or metric='brier'."
            )
        value, influence = np.zeros(prediction.shape[:-2]), np.zeros(prediction.shape[:-1])
        for output, positive in enumerate(target.one_hot.T):
            ups, downs = (
                share / share.sum() for share in (positive * target.weight, (1 - positive) * target.weight)
            )
            for index in np.ndindex(value.shape):
                area, effect = _area(prediction[index][:, output], ups, downs)
                value[index] += area / n_outputs
                influence[index] += effect / n_outputs
        return sample.estimate(value, influence)


def _area(score: Floats, ups: Floats, downs: Floats) -> tuple[float, Floats]:
    """`ups` and `downs` are each row's share of the positive and of the negative weight."""
    rank = np.unique(score, return_inverse=True)[1]
    ups_at, downs_at = np.bincount(rank, ups), np.bincount(rank, downs)
    downs_below = np.cumsum(downs_at) - downs_at / 2
    ups_above = 1 - np.cumsum(ups_at) + ups_at / 2
    area = float((ups_at * downs_below).sum())
    return area, ups * (downs_below[rank] - area) + downs * (ups_above[rank] - area)


def loss_metric(name: str, response: Response, row_loss: Callable[[Floats, Floats], Floats]) -> MeanMetric:
    return MeanMetric(name, response, higher_is_better=False, is_loss=True, row_loss=row_loss)


def deviance_metric(name: str, power: float) -> MeanMetric:
    return replace(loss_metric(name, "number", partial(losses.deviance, power)), power=power)


def _negated(name: str, metric: MeanMetric) -> MeanMetric:
    return replace(metric, name=name, higher_is_better=True, negated=True)


MSE = loss_metric("mse", "number", losses.squared)
RMSE = replace(MSE, name="rmse", from_mean=_root)
MAE = loss_metric("mae", "number", losses.absolute)
R2 = MeanMetric("r2", "number", True, False, losses.squared, _share_explained)
BRIER = loss_metric("brier", "probability", losses.brier)
LOG_LOSS = loss_metric("log_loss", "probability", losses.log_loss)
ACCURACY = MeanMetric("accuracy", "label", True, False, losses.mistake, _one_minus)
ROC_AUC = AreaUnderCurve("roc_auc", "score", True, False)
POISSON = deviance_metric("poisson", 1)
GAMMA = deviance_metric("gamma", 2)
OWN_METRICS = (MSE, RMSE, MAE, R2, BRIER, LOG_LOSS, ACCURACY, ROC_AUC, POISSON, GAMMA)

_MSLE = loss_metric("msle", "number", losses.squared_log)

# scikit-learn's scorers that have a closed form here. The rest are called as they are.
_SCORERS = (
    _negated("neg_mean_squared_error", MSE),
    _negated("neg_root_mean_squared_error", RMSE),
    _negated("neg_mean_absolute_error", MAE),
    _negated("neg_mean_absolute_percentage_error", replace(MAE, row_loss=losses.relative)),
    _negated("neg_mean_squared_log_error", _MSLE),
    _negated("neg_root_mean_squared_log_error", replace(_MSLE, from_mean=_root)),
    _negated("neg_mean_poisson_deviance", POISSON),
    _negated("neg_mean_gamma_deviance", GAMMA),
    _negated("neg_brier_score", BRIER),
    _negated("neg_log_loss", LOG_LOSS),
    replace(ACCURACY, name="balanced_accuracy", balanced=True),
    replace(ROC_AUC, name="roc_auc_ovr"),
)
METRICS: dict[str, Metric] = {metric.name: metric for metric in (*OWN_METRICS, *_SCORERS)}
