"""Counts and amounts, whose variance grows with their mean. An offset is the log of the exposure."""

from dataclasses import dataclass

import numpy as np

from varimp.arrays import Floats
from varimp.data.tasks.base import Observed
from varimp.data.tasks.regression import Regression

DEVIANCES = {1.0: "poisson", 2.0: "gamma"}


@dataclass(frozen=True)
class Counts(Regression):
    raw_link: str = "exp"
    power: float = 1.0  # of the mean, in the variance
    least_rate: float = 0.0  # A model without a log link can predict 0 or less, which has no deviance.

    working_name = "the rate per unit of exposure"

    @property
    def default_metrics(self) -> tuple[str, ...]:
        return (DEVIANCES.get(self.power, "tweedie"),)

    @property
    def training_metric(self) -> str:
        return self.default_metrics[0]

    def guess(self, rows: Observed) -> Floats:
        rates, weight = self.working(rows) or (rows.values, rows.weight)
        return np.asarray(np.average(rates, axis=0, weights=weight))

    def working(self, rows: Observed) -> tuple[Floats, Floats] | None:
        """With these weights, the rates have the same deviance as the counts."""
        if rows.offset is None:
            return None
        exposure = np.exp(rows.offset)
        return rows.values / exposure[:, None], rows.weight * exposure ** (2 - self.power)

    def floored(self, prediction: Floats) -> Floats:
        return np.maximum(prediction, self.least_rate) if self.least_rate else prediction


def for_power(power: float) -> Regression:
    """Tweedie's family, in which the power 0 is squared error."""
    return Counts(power=float(power)) if power > 0 else Regression()
