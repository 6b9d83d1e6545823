"""Find the target column and the rows that have it."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from varimp.arrays import Ints
from varimp.data.table import Table
from varimp.errors import InputError

LEFT_OUT = "Rows left out for having no target: {:,}."


def target_name(table: Table, wanted: Hashable) -> Hashable:
    """The column's own name. Another letter case will do, if only one column fits."""
    alike = [name for name in table.names if str(name).casefold() == str(wanted).strip().casefold()]
    return alike[0] if len(alike) == 1 else table.names[table.position(wanted)]


def labelled_rows(y: Any, target: Hashable, fewest: int) -> tuple[Ints, list[str]]:
    """The rows that have a target, and a note on any others."""
    rows = np.flatnonzero(~pd.isna(y))
    if len(rows) < fewest:
        raise InputError(
            f"Too few rows: {len(rows)} have a value for {target!r}, and at least {fewest} are needed."
        )
    return rows, [LEFT_OUT.format(len(y) - len(rows))] if len(rows) < len(y) else []
