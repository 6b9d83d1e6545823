"""Read dates as people spell them, and turn them into features."""

import re
from collections.abc import Hashable
from typing import Any

import pandas as pd

from varimp.arrays import Floats
from varimp.data.coding import as_numbers
from varimp.errors import InputError, option

_TIME = r"([ T,]+\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[-+]\d\d:?\d\d)?)?"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_YEAR_LAST = re.compile(rf"(\d{{1,2}})([-/.])(\d{{1,2}})\2(\d{{4}}|\d\d){_TIME}", re.IGNORECASE)
_YEAR_FIRST = r"\d{4}([-/.])\d{1,2}\2\d{1,2}"
_NAMED = rf"([a-z]+, )?(\d{{1,2}}[-. ]+{_MONTH}|{_MONTH} \d{{1,2}}(st|nd|rd|th)?)[-, ]+(\d{{4}}|\d\d)"
_PLAIN = re.compile(rf"({_YEAR_FIRST}|{_NAMED}){_TIME}|\d{{4}}-\d\d-\d\d[ T]\d\d", re.IGNORECASE)


def as_dates(cells: list[str], name: Hashable, order: str | None) -> Any:
    """The dates, if every cell is one. `order` is "dmy" or "mdy", for those that don't show it."""
    if not all(_PLAIN.fullmatch(cell) or _YEAR_LAST.fullmatch(cell) for cell in cells):
        return None
    loose = [match for match in map(_YEAR_LAST.fullmatch, cells) if match]
    possible = {"dmy", "mdy"} if order is None else {order}
    possible -= (
        {"mdy"} if any(int(match[1]) > 12 or (match[2] == "." and not order) for match in loose) else set()
    )
    possible -= {"dmy"} if any(int(match[3]) > 12 for match in loose) else set()
    if len(possible) == 2 and (doubtful := [match[0] for match in loose if int(match[1]) != int(match[3])]):
        raise InputError(
            f"In column {name!r}, {doubtful[0]} may have the day or the month first. "
            f"Say {option('dates', 'dmy')} or {option('dates', 'mdy')}."
        )
    if not possible:
        if order is None and all(match[2] == "." for match in loose):
            return None  # version numbers, or the like
        raise InputError(f"The dates in column {name!r} don't all have the order {order or 'of the others'}.")
    # Putting the month first here keeps pandas from swapping it in the dates that start with the year.
    texts = pd.Series(cells)
    if possible == {"dmy"}:
        texts = texts.str.replace(r"^(\d{1,2})[-/.](\d{1,2})[-/.]", r"\2/\1/", regex=True)
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    dates = dates.fillna(pd.to_datetime(texts[dates.isna()], format="mixed", errors="coerce", utc=True))
    return None if dates.isna().any() else dates.dt.tz_localize(None).to_numpy()


def date_parts(column: Any, name: Hashable) -> list[Floats]:
    """The time itself, then its day of the year, month and week, and its hour, where they vary."""
    dates = pd.Series(column)
    has_clock = dates.dtype.kind == "M" and not str(dates.dtype).startswith(("date32", "date64"))
    clock = (dates if has_clock else pd.to_datetime(dates.astype(object), utc=True)).dt
    cycles = (clock.day_of_year, clock.day, clock.day_of_week, clock.hour + clock.minute / 60)
    return [as_numbers(column, name), *(as_numbers(cycle, name) for cycle in cycles if cycle.nunique() > 1)]
