"""One or more numbers per row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from varimp.arrays import Floats
from varimp.data.coding import as_numbers
from varimp.data.tasks.base import Task
from varimp.errors import InputError


@dataclass(frozen=True)
class Regression(Task):
    def encode(self, y: Any) -> Floats:
        values = np.column_stack([as_numbers(output, "y") for output in y.reshape(len(y), -1).T])
        if n_infinite := int(np.isinf(values).sum()):
            raise InputError(
                f"The target is infinite in {n_infinite:,} rows. Correct them or leave them out."
            )
        return values
