"""The values at which a column's effect is worked out. Each is a real row's, so any model can take it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from varimp.arrays import Floats, Ints
from varimp.data.coding import as_numbers, factorize, is_categorical, is_date

FEWEST_ROWS = 5  # A point stands for at least this many, so that it gives no row away.
LEEWAY = 1.6  # Up to this many times the points asked for, each value gets its own.
OTHER = "(other)"
_PERIODS = ("min", "h", "D", "M", "Q", "Y")

type Kind = Literal["number", "ordered", "level"]


@dataclass(frozen=True, eq=False)
class Points:
    kind: Kind
    values: Sequence[Any]  # None, the last, stands for missing
    of_row: Ints  # the point that stands for each row
    upper: Ints  # the first point at or above each row's value
    examples: Ints  # for each point, a row with its value, or -1 if it pools many values

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_known(self) -> int:
        return len(self) - (self.values[-1] is None)

    @property
    def counts(self) -> Ints:
        return np.bincount(self.of_row, minlength=len(self))

    def donors(self, rows: Ints, wanted: Ints) -> Ints:
        """The rows whose values put `rows` at the points `wanted` (..., rows)."""
        if (self.examples >= 0).all():
            return self.examples[wanted]
        # In a pool, a row keeps its own value, or else takes any member's.
        counts, members = self.counts, np.argsort(self.of_row, kind="stable")
        draws = np.random.default_rng(0).integers(2**31, size=len(members))[rows]
        drawn = members[(np.cumsum(counts) - counts)[wanted] + draws % counts[wanted]]
        pooled = np.where(self.of_row[rows] == wanted, rows, drawn)
        return np.where(self.examples[wanted] < 0, pooled, self.examples[wanted])


def points_of(column: Any, name: Hashable, n_points: int, n_levels: int, as_levels: bool = False) -> Points:
    """About `n_points` numbers or periods, or up to `n_levels` levels, and then one for missing values."""
    column = pd.Series(column)
    is_missing = column.isna().to_numpy()
    known = np.flatnonzero(~is_missing)
    if not len(known):
        first = np.zeros(len(column), np.intp)
        return Points("level", [None], first, first, first[:1])
    present = column.iloc[known] if is_missing.any() else column
    if is_date(present):
        found = _periods(present, n_points)
    elif as_levels or is_categorical(present) or pd.api.types.infer_dtype(present) == "boolean":
        found = _levels(present, name, n_levels)
    else:
        found = _numbers(as_numbers(present, name), n_points)
    if not is_missing.any():
        return found
    of_row, upper = np.full((2, len(column)), len(found))
    of_row[known], upper[known] = found.of_row, found.upper
    examples = np.append(np.where(found.examples < 0, -1, known[found.examples]), is_missing.argmax())
    return Points(found.kind, [*found.values, None], of_row, upper, examples)


def _numbers(numbers: Floats, n_points: int) -> Points:
    """The median of each bin."""
    finite = numbers[np.isfinite(numbers)]
    clipped = numbers.clip(finite.min(), finite.max()) if len(finite) else np.zeros(len(numbers))
    order = np.lexsort([numbers != clipped, clipped]) if len(finite) < len(numbers) else np.argsort(numbers)
    rising = clipped[order]
    starts = _bin_starts(rising, n_points)
    middles = np.searchsorted(rising, rising[(starts + np.append(starts[1:], len(rising)) - 1) // 2])
    values, of_row, upper = rising[middles], *np.empty((2, len(numbers)), np.intp)
    of_row[order] = np.arange(len(starts)).repeat(np.diff(starts, append=len(rising)))
    upper[order] = np.searchsorted(values[:-1], rising)
    return Points("number", values.tolist(), of_row, upper, order[middles])


def _bin_starts(rising: Floats, n_bins: int) -> Ints:
    """Bins of about equal size. A very common value fills only one, which leaves the rest for the others."""
    firsts = np.flatnonzero(np.append(True, rising[1:] != rising[:-1]))
    counts, size = np.diff(firsts, append=len(rising)), float(FEWEST_ROWS)
    if len(counts) > LEEWAY * n_bins:
        taken = np.append(0, np.cumsum(-np.sort(-counts)[: n_bins - 1]))
        size = max(((len(rising) - taken) / np.arange(n_bins, 0, -1)).min(), size)
    filled = np.minimum(counts, size)
    bins = (np.cumsum(filled) - filled / 2) // size
    starts = [0]
    for start in firsts[np.flatnonzero(np.diff(bins)) + 1].tolist():
        if min(start - starts[-1], len(rising) - start) >= FEWEST_ROWS:
            starts.append(start)
    return np.array(starts)


def _periods(dates: pd.Series, n_points: int) -> Points:
    """Of the shortest length that doesn't give too many."""
    clock = pd.to_datetime(dates.astype(object) if dates.dtype.kind != "M" else dates, utc=True)
    clock = clock.dt.tz_convert(getattr(dates.dtype, "tz", "UTC")).dt.tz_localize(None)
    for length in _PERIODS:
        codes, periods = pd.factorize(clock.dt.to_period(length), sort=True)
        if len(periods) <= LEEWAY * n_points and (length != "min" or (clock != clock.dt.floor("h")).any()):
            break
    rising = np.sort(codes)
    firsts = rising[_bin_starts(rising.astype(float), n_points)]
    names = periods.astype(str).str.removesuffix(" 00:00" if (clock == clock.dt.normalize()).all() else "")
    spans = zip(names[firsts], names[np.append(firsts[1:], len(periods)) - 1], strict=True)
    labels = [first if first == last else f"{first} to {last}" for first, last in spans]
    of_row = np.searchsorted(firsts, codes, "right") - 1
    return Points("ordered", labels, of_row, of_row, np.full(len(labels), -1))


def _levels(column: pd.Series, name: Hashable, n_levels: int) -> Points:
    """The rare ones are pooled."""
    codes, levels = factorize(column, name)
    counts, firsts = np.bincount(codes), np.unique(codes, return_index=True)[1]
    common = np.argsort(-counts, kind="stable")[: n_levels - (len(levels) > n_levels)]
    kept = common[counts[common] >= FEWEST_ROWS].tolist()
    is_ordered = getattr(column.dtype, "ordered", False)
    if is_ordered:
        kept.sort(key=lambda code: column.cat.categories.get_loc(levels[code]))
    else:
        kept.sort(
            key=lambda code: (
                (0, levels[code]) if isinstance(levels[code], int | float) else (1, str(levels[code]))
            )
        )
    place = np.full(len(levels), len(kept))
    place[kept] = np.arange(len(kept))
    values, examples = [levels[code] for code in kept], firsts[kept]
    if len(kept) < len(levels):
        values, examples, is_ordered = [*values, OTHER], np.append(examples, -1), False
    return Points("ordered" if is_ordered else "level", values, place[codes], place[codes], examples)
