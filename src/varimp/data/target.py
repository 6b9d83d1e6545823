"""The target and the row weights, checked and in the shape that predictions have."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from varimp.arrays import Floats, Ints
from varimp.data.tasks.base import Task
from varimp.errors import InputError, refusing


@dataclass(frozen=True, eq=False)
class Target:
    """What a model should predict."""

    given: Any  # as the user passed it, for fitting and for scorers
    values: Floats  # as the task encodes it
    weight: Floats
    task: Task
    weighted: bool

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_strata(self) -> int:
        return max(len(self.task.classes), 1)

    @cached_property
    def strata(self) -> Ints:
        return self.task.strata(self.values)

    @cached_property
    def one_hot(self) -> Floats:
        """The perfect prediction."""
        return self.task.one_hot(self.values)

    @property
    def mean(self) -> Floats:
        """The best guess without any column."""
        return np.asarray(np.average(self.one_hot, axis=0, weights=self.weight))

    def take(self, rows: Ints | slice) -> Target:
        return Target(self.given[rows], self.values[rows], self.weight[rows], self.task, self.weighted)


def as_target(y: Any, n_rows: int, task: Task, sample_weight: Any = None) -> Target:
    """Check y against the table."""
    with refusing("y isn't a column of values: "):
        given = np.asarray(y)
    if given.ndim == 2 and given.shape[1] == 1:
        given = given[:, 0]
    if given.ndim not in (1, 2) or len(given) != n_rows:
        raise InputError(f"X has {n_rows:,} rows, but y has shape {given.shape}.")
    if n_missing := int(pd.isna(given).sum()):
        raise InputError(f"y is missing (NaN) in {n_missing:,} rows. Leave those rows out.")
    task = task.settled(given)
    return Target(
        given, task.encode(given), as_weights(sample_weight, n_rows), task, sample_weight is not None
    )


def as_weights(sample_weight: Any, n_rows: int) -> Floats:
    if not (weight := checked_weights(sample_weight, n_rows)).any():
        raise no_weight()
    return weight


def no_weight() -> InputError:
    return InputError("Every sample weight is zero. At least one must be above zero.")


def checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    """For part of a table, which may have no weight at all."""
    if sample_weight is None:
        return np.ones(n_rows)
    with refusing("sample_weight must hold numbers: "):
        weight = np.array(np.asarray(sample_weight), dtype=np.float64)
    if weight.shape != (n_rows,):
        raise InputError(f"X has {n_rows:,} rows, but sample_weight has shape {weight.shape}.")
    if not np.isfinite(weight).all() or (weight < 0).any():
        raise InputError("sample_weight must be finite and not negative in every row.")
    return weight
