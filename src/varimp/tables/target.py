"""The target and the row weights, checked and in the shape that predictions have."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from varimp.arrays import Floats, Ints
from varimp.errors import InputError, listing, refusing
from varimp.tables.coding import as_codes, as_numbers, factorize
from varimp.work.memory import require_memory


@dataclass(frozen=True, eq=False)
class Target:
    """What a model should predict.

    Predictions have one column per regression output, one column for two classes (the probability of
    the second), and one column per class for more.
    """

    given: Any  # as the user passed it, for fitting and for scorers
    values: Floats  # (rows, outputs): numbers, or one column of positions in `classes`
    weight: Floats
    classes: tuple[Hashable, ...] | None
    weighted: bool

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def codes(self) -> Ints:
        return self.values[:, 0].astype(np.intp)

    @property
    def n_strata(self) -> int:
        return len(self.classes or [None])

    @cached_property
    def strata(self) -> Ints:
        """Each row's class, with one for all rows of a regression."""
        return np.zeros(len(self), np.intp) if self.classes is None else self.codes

    @cached_property
    def ideal(self) -> Floats:
        """The perfect prediction."""
        if self.classes is None or len(self.classes) <= 2:
            return self.values
        require_memory(
            48 * len(self) * len(self.classes),
            f"Scoring {len(self):,} rows on {len(self.classes):,} classes",
            "Give fewer rows, or merge the rare classes.",
        )
        return np.asarray(self.codes[:, None] == np.arange(len(self.classes)), np.float64)

    def take(self, rows: Ints | slice) -> Target:
        return Target(self.given[rows], self.values[rows], self.weight[rows], self.classes, self.weighted)


def as_target(
    y: Any,
    n_rows: int,
    *,
    classify: bool,
    classes: Sequence[Hashable] | None = None,
    sample_weight: Any = None,
) -> Target:
    """Check y against the table. `classes` are a fitted model's; by default they are y's, sorted."""
    with refusing("y isn't a column of values: "):
        given = np.asarray(y)
    if given.ndim == 2 and given.shape[1] == 1:
        given = given[:, 0]
    if given.ndim not in (1, 2) or len(given) != n_rows:
        raise InputError(f"X has {n_rows:,} rows, but y has shape {given.shape}.")
    if n_missing := int(pd.isna(given).sum()):
        raise InputError(f"y is missing (NaN) in {n_missing:,} rows. Leave those rows out.")
    if classify and given.ndim == 1:
        classes = tuple(sorted_levels(given) if classes is None else classes)
        values = as_codes(given, "y", classes)[:, None]
        if len(strangers := pd.unique(given[np.isnan(values[:, 0])])):
            raise InputError(
                f"y holds {listing(strangers.tolist())}, but the model's classes are {listing(classes)}."
            )
    else:
        classes = None
        values = np.column_stack([as_numbers(output, "y") for output in given.reshape(n_rows, -1).T])
        if n_infinite := int(np.isinf(values).sum()):
            raise InputError(
                f"The target is infinite in {n_infinite:,} rows. Correct them or leave them out."
            )
    return Target(given, values, as_weights(sample_weight, n_rows), classes, sample_weight is not None)


def per_class(prediction: Floats, n_classes: int) -> Floats:
    """A prediction with one column for every class, as predict_proba gives it."""
    if n_classes > 2:
        return prediction
    return np.column_stack([1 - prediction, prediction])[:, :n_classes]


def sorted_levels(column: Any) -> list[Any]:
    """The distinct values: numbers in order, then text in order."""
    levels: list[Any] = factorize(column, "y")[1]
    return sorted(levels, key=lambda level: (isinstance(level, str), level))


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
