"""The target and the row weights, checked and in the shape that predictions have."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from varimp.arrays import Floats, Ints
from varimp.data.fit_params import FitParams
from varimp.data.positive import positive_place
from varimp.data.tasks.base import Task
from varimp.data.tasks.counts import Counts
from varimp.data.tasks.regression import Regression
from varimp.errors import InputError, refusing


@dataclass(frozen=True, eq=False)
class Target:
    """What a model should predict, and all else that follows its rows into a fit."""

    given: Any  # as the user passed it, for fitting and for scorers
    values: Floats  # as the task encodes it
    weight: Floats
    task: Task
    weighted: bool
    offset: Floats | None = None  # is added to the raw score
    query: Ints | None = None  # Rows with one number are ranked together.
    fit_params: FitParams = field(default_factory=FitParams)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_strata(self) -> int:
        return max(len(self.task.classes), 1)

    @property
    def is_rate(self) -> bool:
        """Whether it is a count per unit of exposure."""
        return isinstance(self.task, Counts) and self.offset is not None

    @cached_property
    def strata(self) -> Ints:
        return self.task.strata(self.values)

    @cached_property
    def one_hot(self) -> Floats:
        """The perfect prediction."""
        return self.task.one_hot(self.values)

    def positive(self, wanted: Hashable | None) -> Hashable | None:
        """The class that directions are about, if there are classes."""
        classes = self.task.classes
        if not classes and wanted is None:
            return None
        place = positive_place(classes, np.bincount(self.strata, self.weight > 0, len(classes)), wanted)
        return classes[place]

    @property
    def guess(self) -> Floats:
        """The best prediction without any column."""
        return self.task.guess(self)

    @property
    def working(self) -> Target:
        """As numbers or classes, for a learner that knows only squared error."""
        return self._working or self

    @cached_property
    def _working(self) -> Target | None:
        if (found := self.task.working(self)) is None:
            return None
        values, weight = found
        given = values[:, 0] if values.shape[1] == 1 else values
        weighted = self.weighted or weight is not self.weight
        return Target(given, values, weight, Regression(), weighted, fit_params=self.fit_params)

    @property
    def for_regressors(self) -> Target:
        """What a user's learner is fitted to, if it doesn't know the task."""
        return self.working if self.task.fits_working else self

    def finished(
        self, prediction: Floats, rows: Ints | slice = slice(None), repeats: Ints | int = 1
    ) -> Floats:
        """A model's predictions (..., rows, outputs) as they are scored: with these rows' offsets."""
        prediction = self.task.floored(prediction)
        if self.offset is None:
            return prediction
        return self.task.shifted(prediction, self.offset[rows].repeat(repeats)[:, None])

    def take(self, rows: Ints | slice) -> Target:
        return Target(
            self.given[rows],
            self.values[rows],
            self.weight[rows],
            self.task,
            self.weighted,
            None if self.offset is None else self.offset[rows],
            None if self.query is None else self.query[rows],
            self.fit_params.take(rows),
        )


def as_column(y: Any) -> Any:
    """An array, with one axis unless it has several columns."""
    with refusing("y isn't a column of values: "):
        given = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    return given[:, 0] if given.ndim == 2 and given.shape[1] == 1 else given


def as_target(y: Any, n_rows: int, task: Task, sample_weight: Any = None) -> Target:
    """Check y against the table."""
    given = as_column(y)
    if given.ndim not in (1, 2) or len(given) != n_rows:
        raise InputError(f"X has {n_rows:,} rows, but y has shape {given.shape}.")
    if not given.dtype.names and (n_missing := int(pd.isna(given).sum())):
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
