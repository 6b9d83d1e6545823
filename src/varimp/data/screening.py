"""Spot the columns that can't be features: constants, identifiers and free text."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.data.coding import as_numbers, factorize, is_categorical, is_date

_ID_NAME = re.compile(r"(^|[^A-Za-z])(?i:id|key|uuid)$|[a-z]Id$|(^[A-Z]?|[a-z])ID$")
OLDEST, YEARS = 110, range(1700, 2101)


@dataclass(frozen=True)
class Profile:
    read_as: str
    n_distinct: int
    n_missing: int
    objection: str  # why the column should be set aside, or empty


def profile(name: Hashable, column: Any, rows: Ints) -> Profile:
    """`rows` says where the values stood in the whole table."""
    codes, levels = factorize(column, name)
    n_missing = int(np.count_nonzero(codes < 0))
    read_as = "category" if is_categorical(column) else "date" if is_date(column) else "number"
    if len(levels) + bool(n_missing) < 2:
        objection = "constant" if levels else "empty"
    elif read_as == "category":
        objection = _against_labels(levels, np.bincount(codes[codes >= 0]))
    elif read_as == "number" and not n_missing:
        objection = _against_numbers(as_numbers(column, name), len(levels), rows)
    else:
        objection = ""
    if not objection and is_named_as_id(name) and len(levels) >= max(len(codes) / 3, 10):
        measured = read_as == "number" and np.nanmax(as_numbers(column, name) % 1) > 0
        objection = "" if measured else "identifier: by its name"
    return Profile(read_as, len(levels), n_missing, objection)


def is_named_as_id(name: Hashable) -> bool:
    return bool(_ID_NAME.search(str(name)))


def _against_labels(levels: list[Hashable], counts: Any) -> str:
    if len(levels) < 10:
        return ""
    share_alone = np.count_nonzero(counts == 1) / counts.sum()
    mean_words = np.mean([len(str(level).split()) for level in levels[:1000]])
    if mean_words >= 4 and share_alone > 0.5:
        return "free text"
    return "identifier: labels hardly repeat" if share_alone > 0.9 else ""


def _against_numbers(values: Floats, n_distinct: int, rows: Ints) -> str:
    n_rows = len(values)
    if not np.isfinite(values).all() or (values != values.round()).any():
        return ""
    is_age = n_distinct < n_rows and values.min() >= 0 and values.max() <= OLDEST
    if is_age or (int(values.min()) in YEARS and int(values.max()) in YEARS):
        return ""
    # A counter may restart or skip rows. Hours and months also count up, but have few values.
    if (
        n_distinct >= max(n_rows / 3, 25)
        and np.mean(((rise := np.diff(values)) == 1) | (rise == np.diff(rows))) > 0.8
    ):
        return "identifier: counts the rows"
    if n_distinct < n_rows:
        return ""
    # Measurements this densely packed would have about this many ties.
    expected_ties = n_rows**2 / (2 * (np.ptp(values) + 1))
    return "identifier: no value repeats" if expected_ties >= 9 else ""
