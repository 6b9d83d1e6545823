"""One number per row, predicted by one or more of its quantiles."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from varimp.arrays import Floats
from varimp.data.tasks.base import Observed, Task
from varimp.data.tasks.regression import as_finite


@dataclass(frozen=True)
class Quantiles(Task):
    levels: tuple[float, ...] = (0.5,)  # one for each output
    metric: str = "pinball"

    working_name = "the mean, so a column that only sets the spread has none"

    @property
    def default_metrics(self) -> tuple[str, ...]:
        return (self.metric,)

    @property
    def description(self) -> str:
        return "its median" if self.levels == (0.5,) else "its quantile " + ", ".join(map(str, self.levels))

    @property
    def n_outputs(self) -> int:
        return len(self.levels)

    def encode(self, y: Any) -> Floats:
        return as_finite(y)

    def one_hot(self, values: Floats) -> Floats:
        return values.repeat(len(self.levels), axis=1)

    def guess(self, rows: Observed) -> Floats:
        values, weight = self.working(rows)
        return np.asarray(
            np.quantile(values, self.levels, axis=0, weights=weight, method="inverted_cdf")
        ).T.ravel()

    def working(self, rows: Observed) -> tuple[Floats, Floats]:
        return rows.values - (0 if rows.offset is None else rows.offset[:, None]), rows.weight


MEDIAN = Quantiles(metric="mae")
