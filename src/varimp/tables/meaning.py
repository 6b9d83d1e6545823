"""Decide what a column of text holds."""

import pandas as pd

from varimp.tables.table import Table

# These mean "missing" among numbers. Among labels they may be real levels, and are kept.
MISSING_NUMBERS = ("na", "n/a", "nan", "null", "none", "#n/a", "?", "-", ".")


def with_meaning(table: Table) -> Table:
    return table


def typed(cells: "pd.Series[str]", decimal_comma: bool = False) -> pd.Series:
    """Numbers if every cell that is filled holds one, else labels. Empty cells are missing."""
    labels = cells.where(cells != "")
    filled = labels.where(~labels.str.lower().isin(MISSING_NUMBERS))
    if filled.isna().all() or filled.str.fullmatch(r"0\d+", na=False).any():  # 020 is a code
        return labels
    try:
        return pd.to_numeric(filled.str.replace(",", ".") if decimal_comma else filled)
    except ValueError:
        return labels
