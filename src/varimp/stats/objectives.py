"""The metrics that depend on the task: on its quantile, its power, its queries or its labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from varimp.arrays import Floats
from varimp.data.target import Target
from varimp.data.tasks import TASKS
from varimp.data.tasks.base import Task
from varimp.data.tasks.counts import Counts
from varimp.data.tasks.labels import Labels
from varimp.data.tasks.quantiles import Quantiles
from varimp.data.tasks.ranking import Ranking
from varimp.data.tasks.survival import Survival
from varimp.errors import InputError, failing, option
from varimp.stats import losses
from varimp.stats.metrics import METRICS, MSE, MeanMetric, Metric, deviance_metric, loss_metric
from varimp.stats.orderings import Concordance, DiscountedGain

USUAL_POWER = 1.5

_OF_LABELS: dict[Any, Callable[[Floats, Floats], Floats]] = {
    losses.mistake: losses.any_label_wrong,
    losses.log_loss: losses.label_log_loss,
    losses.brier: losses.squared,
}


@dataclass(frozen=True)
class Loss:
    """A metric from your own loss for each row. It has intervals, and is exact on trees.

    Parameters
    ----------
    function
        Takes y and the predictions, and gives one loss per row. A classifier's predictions are the second
        class's probability or, for more classes, a column for each. It is called on many made-up pairs of a
        target and a prediction, so a row's loss must depend on nothing else.

    Examples
    --------
    >>> from varimp import permutation
    >>> shortage = Loss(lambda y, prediction: np.maximum(y - prediction, 0), name="shortage")
    >>> permutation(lambda X: X[:, 0], np.eye(2), [1, 0], metric=shortage).metric
    'shortage'
    """

    function: Callable[[Any, Any], Any]
    name: str = "cost"

    def for_task(self, task: Task) -> Metric:
        return loss_metric(self.name, task.response, partial(self._per_row, task))

    def _per_row(self, task: Task, prediction: Floats, one_hot: Floats) -> Floats:
        n_outputs = prediction.shape[-1]
        y = np.broadcast_to(one_hot, prediction.shape).reshape(-1, n_outputs)
        if task.classes:
            y = np.array(task.classes)[y.argmax(axis=1) if n_outputs > 1 else y[:, 0].astype(np.intp)]
        elif task.n_outputs == n_outputs:
            y = y[:, 0]
        predicted = prediction.reshape((-1, n_outputs) if n_outputs > 1 else -1)
        with failing(f"The loss {self.name} failed"):
            found = np.asarray(self.function(y.copy(), predicted.copy()), np.float64)
        if found.shape != (len(y),):
            raise InputError(
                f"The loss {self.name} must give one number per row, not the shape {found.shape}."
            )
        return found.reshape(prediction.shape[:-1])


def _tweedie(name: str, power: float | None, target: Target) -> Metric:
    task = target.task
    power = (task.power if isinstance(task, Counts) else USUAL_POWER) if power is None else power
    if 0 < power < 1:
        raise InputError(f"No Tweedie deviance has a power between 0 and 1, as {name!r} does.")
    return deviance_metric(name, power) if power else replace(MSE, name=name)


def _pinball(name: str, level: float | None, target: Target) -> Metric:
    if level is not None and not 0 < level < 1:
        raise InputError(f"The quantile in {name!r} must be between 0 and 1.")
    own = target.task.levels if isinstance(target.task, Quantiles) else (0.5,)
    return loss_metric(name, "number", partial(losses.pinball, own if level is None else (level,)))


def _c_index(name: str, _: float | None, target: Target) -> Metric:
    if target.one_hot.shape[1] > 1:
        raise InputError(f"{name} needs one prediction per row.")
    predicts_time = not isinstance(target.task, Survival) or target.task.predicts_time
    return Concordance(name, "number", True, False, predicts_time)


def _ndcg(name: str, depth: float | None, target: Target) -> Metric:
    if target.query is None or target.one_hot.shape[1] > 1:
        raise InputError(f"{name} needs {option('query')}, and one prediction per row.")
    if depth is not None and not depth >= 1:
        raise InputError(f"The number of places in {name!r} must be at least 1.")
    task = target.task if isinstance(target.task, Ranking) else Ranking()
    return DiscountedGain(
        name, "score" if target.task.classes else "number", True, False, task, depth or np.inf
    )


MAKERS = {"tweedie": _tweedie, "pinball": _pinball, "c_index": _c_index, "ndcg": _ndcg}


def is_own(metric: Any) -> bool:
    return isinstance(metric, Loss) or (
        isinstance(metric, str) and (metric in METRICS or metric.partition(":")[0] in MAKERS)
    )


def split_name(metric: str) -> tuple[str, float | None]:
    """A name may end in a number, as "pinball:0.9" does."""
    kind, has_number, number = metric.partition(":")
    with failing(f"The metric {metric!r} must end in a number"):
        return kind, float(number) if has_number else None


def own_metric(metric: str | Loss, target: Target) -> Metric:
    task = target.task
    if isinstance(metric, Loss):
        found = metric.for_task(task)
    elif metric in METRICS:
        found = METRICS[metric]
    else:
        kind, number = split_name(metric)
        found = MAKERS[kind](metric, number, target)
    if isinstance(task, Labels) and isinstance(found, MeanMetric) and not found.balanced:
        response = task.response if found.response == "number" else found.response
        return replace(found, response=response, row_loss=_OF_LABELS.get(found.row_loss, found.row_loss))
    if isinstance(task, Survival) and not isinstance(found, Concordance):
        raise InputError(f"The metric {found.name!r} can't score censored times. Use c_index, or a scorer.")
    if found.response not in task.responses or (isinstance(task, Labels) and isinstance(found, MeanMetric)):
        needs = next(other.predicts for other in TASKS.values() if found.response in other.responses)
        raise InputError(
            f"The metric {found.name!r} is for {needs}, but this model predicts {task.predicts}."
        )
    return found


def described(task: Task) -> list[str]:
    """A note on a default metric that follows the model."""
    name = task.default_metrics[0]
    if name in ("mse", "brier"):
        return []
    if name == "pinball" and isinstance(task, Quantiles):
        name += " loss at the quantile " + ", ".join(map(str, task.levels))
    elif isinstance(task, Counts):
        name += " deviance" + (f" with the power {task.power:g}" if name == "tweedie" else "")
    return [f"The metric is {name}, to suit what the model is for."]
