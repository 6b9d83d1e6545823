"""The time to an event, which some rows leave without having had."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from varimp.arrays import Flags, Floats
from varimp.data.coding import as_numbers
from varimp.data.tasks.base import Observed, Task
from varimp.errors import InputError

FORMS = (
    "A survival target is a structured array of (event, time), as in scikit-survival; times that are "
    "negative where censored; or two columns of bounds, whose upper one is inf or -1 where censored."
)


@dataclass(frozen=True)
class Survival(Task):
    """It is encoded as (time, event)."""

    predicts_time: bool = False  # and not a risk, which is higher where the time is shorter

    predicts = "survival"
    working_name = "martingale residuals, which are the events less those expected by then"

    @property
    def default_metrics(self) -> tuple[str, ...]:
        return ("c_index",)

    @property
    def description(self) -> str:
        return "the time to an event" if self.predicts_time else "the risk of an event"

    def encode(self, y: Any) -> Floats:
        time, event = _time_and_event(y)
        if not np.isfinite(time).all() or (time < 0).any():
            raise InputError("Survival times must be finite and not negative in every row.")
        return np.column_stack([time, event])

    def one_hot(self, values: Floats) -> Floats:
        """Only its order counts."""
        return values[:, :1] if self.predicts_time else 1 / (1 + values[:, :1])

    def guess(self, rows: Observed) -> Floats:
        return np.ones(1)

    def working(self, rows: Observed) -> tuple[Floats, Floats]:
        """By the Nelson-Aalen estimate of the hazard."""
        time, event = rows.values.T
        place = np.unique(time, return_inverse=True)[1]
        at_risk = np.bincount(place, rows.weight)[::-1].cumsum()[::-1]
        hazard = np.bincount(place, rows.weight * event) / np.where(at_risk > 0, at_risk, 1)
        return (event - hazard.cumsum()[place])[:, None], rows.weight

    def check_learnable(self, values: Floats) -> None:
        if not values[:, 1].any():
            raise InputError("Every row is censored, so there is no event to predict.")


def _time_and_event(y: Any) -> tuple[Floats, Flags]:
    if y.dtype.names:
        if len(y.dtype.names) != 2 or not np.isin(y[y.dtype.names[0]], (0, 1)).all():
            raise InputError(FORMS)
        event, time = y.dtype.names
        return as_numbers(y[time], "y"), y[event].astype(bool)
    if y.ndim == 1:
        signed = as_numbers(y, "y")
        return np.abs(signed), signed > 0
    lower, upper = (as_numbers(bound, "y") for bound in y.T[[0, -1]])
    if y.shape[1] != 2 or not ((upper == lower) | np.isin(upper, (np.inf, -1))).all():
        raise InputError(FORMS)
    return lower, upper == lower


def as_records(time: Floats, event: Any) -> Any:
    """scikit-survival's form."""
    records = np.empty(len(time), [("event", bool), ("time", float)])
    records["event"], records["time"] = event, time
    return records


def as_signed(values: Floats) -> Floats:
    """The boosters' form for Cox's model. An event at time 0 must still be above 0."""
    time, event = values.T
    return np.asarray(np.where(event > 0, time.clip(min=np.finfo(np.float32).tiny), -time))


def as_bounds(values: Floats, never: float) -> Floats:
    """The boosters' form for a model of the log of the time, so 0 becomes half the shortest other time."""
    time, event = values.T
    time = np.where(time > 0, time, time[time > 0].min(initial=np.inf) / 2)
    return np.column_stack([time, np.where(event > 0, time, never)])
