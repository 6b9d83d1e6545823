"""Further columns for what one byte per row can't tell a tree: a date's cycles, and rarer levels."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from varimp.data.coding import factorize, is_categorical, is_date
from varimp.data.table import Table, as_table
from varimp.forest.binning import POOLED_BIN
from varimp.io.dates import date_parts
from varimp.work import blocks

MOST_PARTS, FEWEST_ROWS = 16, 3  # A level with fewer rows teaches a tree next to nothing.
LEAST_GAINED = 0.05  # of the rows


def with_parts(table: Table) -> tuple[Table, dict[Hashable, list[Hashable]]]:
    """The table with the parts at its end, and the groups that tie them to their columns."""
    extra: dict[str, Any] = {}
    groups = {}
    for position, name in enumerate(table.names if table.is_frame else ()):
        column = table.column(position)
        found = date_parts(column, name)[1:] if is_date(column) else _rarer_levels(column, name)
        if parts := {f"column part {place}": part for place, part in enumerate(found, len(extra))}:
            extra |= parts
            groups[name] = [name, *parts]
    if not extra:
        return table, {}
    return as_table(pd.concat([table.data.reset_index(drop=True), pd.DataFrame(extra)], axis=1)), groups


def _rarer_levels(column: Any, name: Hashable) -> list[Any]:
    """Each part tells apart the next most common levels, and pools all others."""
    if not is_categorical(column):
        return []
    codes = factorize(column, name)[0]
    counts = np.bincount(codes[codes >= 0])
    by_count = np.argsort(-counts, kind="stable")
    rarer = by_count[counts[by_count] >= FEWEST_ROWS][POOLED_BIN:]
    if counts[rarer].sum() < LEAST_GAINED * len(codes):
        return []
    return [
        pd.Categorical(np.where(np.isin(codes, rarer[part]), codes, -1))
        for part in blocks(len(rarer), POOLED_BIN - 1)[:MOST_PARTS]
    ]
