"""Each row's relevance, of which only the order within its query counts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from varimp.arrays import Floats
from varimp.data.tasks.base import Observed, Task
from varimp.data.tasks.regression import as_finite
from varimp.errors import InputError

MOST_DOUBLINGS = 31  # as in the libraries


@dataclass(frozen=True)
class Ranking(Task):
    doubling: bool = False  # whether a row's gain is 2 ** relevance - 1, and not its relevance
    gains: tuple[float, ...] = ()  # those of the relevances 0, 1, ..., if the model lists them

    working_name = "relevance, less its query's mean"
    fits_working = False

    @property
    def default_metrics(self) -> tuple[str, ...]:
        return ("ndcg",)

    @property
    def description(self) -> str:
        return "a ranking within queries"

    def settled(self, y: Any) -> Task:
        return replace(self, doubling=False) if as_finite(y).max(initial=0) > MOST_DOUBLINGS else self

    def encode(self, y: Any) -> Floats:
        if y.ndim > 1:
            raise InputError(f"A ranking takes one column of relevance, but y has {y.shape[1]}.")
        return as_finite(y)

    def gain_of(self, relevance: Floats) -> Floats:
        if self.gains:
            return np.asarray(np.interp(relevance, range(len(self.gains)), self.gains))
        return 2**relevance - 1 if self.doubling else relevance.copy()

    def guess(self, rows: Observed) -> Floats:
        return np.asarray(np.average(rows.values, axis=0, weights=rows.weight))

    def working(self, rows: Observed) -> tuple[Floats, Floats] | None:
        if rows.query is None:
            return None
        totals = np.bincount(rows.query, rows.weight)
        means = np.bincount(rows.query, rows.weight * rows.values[:, 0]) / np.where(totals > 0, totals, 1)
        return rows.values - means[rows.query, None], rows.weight
