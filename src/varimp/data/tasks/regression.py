"""One or more numbers per row, predicted by their mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from varimp.arrays import Floats
from varimp.data.coding import as_numbers
from varimp.data.tasks.base import Observed, Task
from varimp.errors import InputError

MATCHING_STEPS = 25


@dataclass(frozen=True)
class Regression(Task):
    @property
    def training_metric(self) -> str:
        return "rmse"

    def encode(self, y: Any) -> Floats:
        return as_finite(y)

    def guess(self, rows: Observed) -> Floats:
        if rows.offset is None or self.link == "identity":
            return super().guess(rows)
        return matching_total(self, rows)

    def working(self, rows: Observed) -> tuple[Floats, Floats] | None:
        if rows.offset is None:
            return None
        if self.link == "identity":
            return rows.values - rows.offset[:, None], rows.weight
        return rows.values - self.shifted(self.guess(rows), rows.offset[:, None]), rows.weight


def as_finite(y: Any) -> Floats:
    values = np.column_stack([as_numbers(output, "y") for output in y.reshape(len(y), -1).T])
    if n_infinite := int(np.isinf(values).sum()):
        raise InputError(f"The target is infinite in {n_infinite:,} rows. Correct them or leave them out.")
    return values


def matching_total(task: Task, rows: Observed) -> Floats:
    """The one prediction that, once each row's offset has shifted it, adds up to the targets."""
    assert rows.offset is not None
    wanted = rows.weight @ rows.values
    guess = wanted / rows.weight.sum()
    for _ in range(MATCHING_STEPS if wanted.all() else 0):
        found = rows.weight @ task.shifted(guess, rows.offset[:, None])
        guess = task.shifted(guess, np.log(wanted / found))
    return np.asarray(guess)
