"""Turn a column into floats: its numbers, or the positions of its levels."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from varimp.arrays import Floats
from varimp.errors import InputError

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATES = {"datetime64", "datetime", "date"}


def is_date(column: Any) -> bool:
    return column.dtype.kind == "M" or (column.dtype == object and pd.api.types.infer_dtype(column) in _DATES)


def is_categorical(column: Any) -> bool:
    """Whether a column holds levels rather than numbers, dates or durations."""
    if column.dtype.kind in "biufmM":
        return False
    return pd.api.types.infer_dtype(column) not in _NUMBERS | _DATES


def as_numbers(column: Any, name: Hashable) -> Floats:
    """The column as floats, with NaN where it is missing. Dates and durations become seconds."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return np.asarray(column, dtype=np.float64)
    series = pd.Series(column)
    if is_date(series):
        series = pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC")
    if series.dtype.kind == "m":
        series = series.dt.total_seconds()
    try:
        if isinstance(series.dtype, pd.CategoricalDtype):
            series = series.astype(object)
        return series.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"Column {name!r} must hold numbers: {error}.") from error


def factorize(column: Any, name: Hashable) -> tuple[Any, list[Hashable]]:
    """Each row's level number (-1 where missing), and the levels in order of appearance."""
    try:
        codes, levels = pd.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise InputError(
            f"Column {name!r} holds values that are neither numbers nor labels: {error}."
        ) from error
    return codes, levels.tolist()


def level_text(level: Hashable) -> str:
    return str(int(level) if isinstance(level, float) and level.is_integer() else level)


def as_codes(column: Any, name: Hashable, levels: Sequence[Hashable], unseen: float = np.nan) -> Floats:
    """Each value's position in `levels`: NaN where it is missing, and `unseen` where it isn't listed."""
    codes, present = factorize(column, name)
    positions = {level: position for position, level in enumerate(levels)}
    if any(level not in positions for level in present):
        # A file doesn't say whether 1 is a number or a label, so either matches the other.
        by_text = {
            (not isinstance(level, str), level_text(level)): position for level, position in positions.items()
        }
        found = {level: by_text.get((isinstance(level, str), level_text(level)), unseen) for level in present}
        positions = found | positions  # type: ignore[assignment]
    lookup = np.array([*(positions[level] for level in present), np.nan], dtype=np.float64)
    return np.asarray(lookup[codes])


def sorted_levels(column: Any) -> list[Any]:
    """The distinct values: numbers in order, then text in order."""
    levels: list[Any] = factorize(column, "y")[1]
    return sorted(levels, key=lambda level: (isinstance(level, str), level))
