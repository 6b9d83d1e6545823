"""Labelled parts of the rows, each of which gets figures of its own."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from varimp.arrays import Flags, Ints
from varimp.data.coding import as_codes, sorted_levels
from varimp.data.rows import per_row
from varimp.data.table import Table
from varimp.errors import InputError, option

MOST_SEGMENTS, MISSING = 50, "(missing)"


@dataclass(frozen=True, eq=False)
class Segments:
    labels: tuple[Hashable, ...]
    codes: Ints  # each row's place among them

    def __iter__(self) -> Iterator[tuple[Hashable, Flags]]:
        return ((label, self.codes == code) for code, label in enumerate(self.labels))

    def take(self, rows: Ints) -> Segments:
        return Segments(self.labels, self.codes[rows])


def read_segments(table: Table, given: Any) -> Segments | None:
    if given is None:
        return None
    column = pd.Series(per_row(table, given, "segments"))
    levels = sorted_levels(column)
    if not 2 <= len(levels) + column.hasnans <= MOST_SEGMENTS:
        raise InputError(
            f"{option('segments')} must have 2 to {MOST_SEGMENTS} labels, not {len(levels):,}. Cut numbers "
            "into bands."
        )
    codes = np.nan_to_num(as_codes(column, "segments", levels), nan=len(levels)).astype(np.intp)
    labels = [
        level if isinstance(level, str | int | float) else str(level).removesuffix(" 00:00:00")
        for level in levels
    ]
    return Segments((*labels, *[MISSING] * column.hasnans), codes)
