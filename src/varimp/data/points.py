"""The values at which a column's effect is worked out. Each is a real row's, so any model can take it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from varimp.arrays import Floats, Ints
from varimp.data.coding import as_numbers, factorize, is_categorical, is_date

FEWEST_ROWS = 5  # A report shows nothing that stands for fewer, so that it gives no row away.
END_ROWS = 2 * FEWEST_ROWS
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


class Detail(NamedTuple):
    n_points: int  # about so many numbers or periods
    n_levels: int  # at most
    tails: bool = True  # whether numbers get more points toward their ends
    private: bool = False  # whether what only a few rows hold is pooled or rounded


def points_of(column: Any, name: Hashable, detail: Detail, as_levels: bool = False) -> Points:
    """Missing values get the last."""
    column = pd.Series(column)
    is_missing = column.isna().to_numpy()
    known = np.flatnonzero(~is_missing)
    if not len(known):
        first = np.zeros(len(column), np.intp)
        return Points("level", [None], first, first, first[:1])
    present = column.iloc[known] if is_missing.any() else column
    if is_date(present):
        found = _periods(present, detail)
    elif as_levels or is_categorical(present) or pd.api.types.infer_dtype(present) == "boolean":
        found = _levels(present, name, detail)
    else:
        found = _numbers(as_numbers(present, name), detail)
    if not is_missing.any():
        return found
    of_row, upper = np.full((2, len(column)), len(found))
    of_row[known], upper[known] = found.of_row, found.upper
    examples = np.append(np.where(found.examples < 0, -1, known[found.examples]), is_missing.argmax())
    return Points(found.kind, [*found.values, None], of_row, upper, examples)


def _numbers(numbers: Floats, detail: Detail) -> Points:
    """The median of each bin."""
    finite = numbers[np.isfinite(numbers)]
    clipped = numbers.clip(finite.min(), finite.max()) if len(finite) else np.zeros(len(numbers))
    order = np.lexsort([numbers != clipped, clipped]) if len(finite) < len(numbers) else np.argsort(numbers)
    rising = clipped[order]
    starts = _bin_starts(rising, detail)
    middles = np.searchsorted(rising, rising[(starts + np.append(starts[1:], len(rising)) - 1) // 2])
    values, of_row, upper = rising[middles], *np.empty((2, len(numbers)), np.intp)
    of_row[order] = np.arange(len(starts)).repeat(np.diff(starts, append=len(rising)))
    upper[order] = np.searchsorted(values[:-1], rising)
    if detail.private:
        is_rare = np.searchsorted(rising, values, "right") - middles < FEWEST_ROWS
        values = np.where(is_rare, _rounded(values), values)
    return Points("number", values.tolist(), of_row, upper, order[middles])


def _rounded(rising: Floats) -> Floats:
    """To as few digits as keep them apart."""
    gaps = np.diff(rising, prepend=-np.inf, append=np.inf)
    room = np.minimum(np.minimum(gaps[1:], gaps[:-1]), np.abs(rising) / 10 + 1e-300)
    digits = -np.floor(np.log10(room / 2)).astype(int)
    return np.array(
        [round(value, places) for value, places in zip(rising.tolist(), digits.tolist(), strict=True)]
    )


def _bin_starts(rising: Floats, detail: Detail) -> Ints:
    """Bins of about equal size. A very common value fills only one, which leaves the rest for the others."""
    firsts = np.flatnonzero(np.append(True, rising[1:] != rising[:-1]))
    counts, n_rows, n_bins = np.diff(firsts, append=len(rising)), len(rising), detail.n_points
    if len(counts) <= LEEWAY * n_bins and not detail.private:
        return firsts
    borders = firsts
    if len(counts) > LEEWAY * n_bins:
        taken = np.append(0, np.cumsum(-np.sort(-counts)[: n_bins - 1]))
        size = max(((n_rows - taken) / np.arange(n_bins, 0, -1)).min(), FEWEST_ROWS)
        filled = np.minimum(counts, size)
        borders = firsts[np.flatnonzero(np.diff((np.cumsum(filled) - filled / 2) // size)) + 1]
        # A model may do its most in a thin tail, which the median of a whole bin never reaches.
        if detail.tails and size > 2 * END_ROWS:
            ends = np.array([END_ROWS, *[np.sqrt(END_ROWS * size)] * bool(size > 10 * END_ROWS)], np.intp)
            inward = (
                np.searchsorted(rising, rising[ends - 1], "right"),
                np.searchsorted(rising, rising[-ends]),
            )
            borders = np.unique(np.concatenate([borders, *inward]))
    starts = [0]
    for start in borders.tolist():
        if min(start - starts[-1], n_rows - start) >= FEWEST_ROWS:
            starts.append(start)
    return np.array(starts)


def _periods(dates: pd.Series, detail: Detail) -> Points:
    """Of the shortest length that doesn't give too many."""
    clock = pd.to_datetime(dates.astype(object) if dates.dtype.kind != "M" else dates, utc=True)
    clock = clock.dt.tz_convert(
        (dates.dtype.kind == "M" and getattr(dates.dt, "tz", None)) or "UTC"
    ).dt.tz_localize(None)
    for length in _PERIODS:
        codes, periods = pd.factorize(clock.dt.to_period(length), sort=True)
        if len(periods) <= LEEWAY * detail.n_points and (
            length != "min" or (clock != clock.dt.floor("h")).any()
        ):
            break
    rising = np.sort(codes)
    firsts = rising[_bin_starts(rising.astype(float), detail._replace(tails=False))]
    names = periods.astype(str).str.removesuffix(" 00:00" if (clock == clock.dt.normalize()).all() else "")
    spans = zip(names[firsts], names[np.append(firsts[1:], len(periods)) - 1], strict=True)
    labels = [first if first == last else f"{first} to {last}" for first, last in spans]
    of_row = np.searchsorted(firsts, codes, "right") - 1
    return Points("ordered", labels, of_row, of_row, np.full(len(labels), -1))


def _levels(column: pd.Series, name: Hashable, detail: Detail) -> Points:
    """The rare ones are pooled."""
    codes, levels = factorize(column, name)
    counts, firsts = np.bincount(codes), np.unique(codes, return_index=True)[1]
    common = np.argsort(-counts, kind="stable")[: detail.n_levels - (len(levels) > detail.n_levels)]
    kept = common[counts[common] >= FEWEST_ROWS * detail.private].tolist()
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
