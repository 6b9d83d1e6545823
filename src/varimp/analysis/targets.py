"""Find the target column, the rows that have it, and whether it holds classes."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from varimp.arrays import Floats, Ints
from varimp.data.coding import as_numbers, factorize, is_categorical
from varimp.data.table import Table
from varimp.data.tasks.base import Task
from varimp.data.tasks.classification import Classification
from varimp.data.tasks.regression import Regression
from varimp.errors import InputError, listing

LEFT_OUT = "Rows left out for having no target: {:,}."
WILD_SHARE = 0.001
MAX_CLASSES = 100
MAX_NUMBERED_CLASSES = 10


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


def winsorize(y: Floats, notes: list[str]) -> Floats:
    """Pull in a few wild values, such as typing errors, if they would decide every squared error."""
    low, high = np.quantile(y, [WILD_SHARE, 1 - WILD_SHARE], method="nearest")
    clipped = y.clip(low, high)
    if not 0 < clipped.var() < y.var() / 2:
        return y
    notes.append(
        f"{np.count_nonzero(clipped != y):,} extreme targets held most of the variance, so they count as "
        f"{low:,.6g} or {high:,.6g}. Name a metric to leave them as they are."
    )
    return clipped


def settle_task(y: Any, name: Hashable, task: Task | None) -> tuple[Task, list[str]]:
    """The task, unless one is given, and a note if that was a close call."""
    levels = factorize(y, name)[1]
    if len(levels) < 2:
        raise InputError(
            f"The target {name!r} has only one class or value, {levels[0]!r}, so there is nothing to predict."
        )
    notes = []
    if is_categorical(y):
        classify = not isinstance(task, Regression)
    else:
        numbers = as_numbers(y, name)
        if n_infinite := int(np.isinf(numbers).sum()):
            raise InputError(
                f"The target {name!r} is infinite in {n_infinite:,} of the rows. Correct or remove them."
            )
        few_whole = (numbers == numbers.round()).all() and len(levels) <= min(
            MAX_NUMBERED_CLASSES, len(y) / 5
        )
        classify = isinstance(task, Classification) if task else len(levels) == 2 or bool(few_whole)
        if classify and not task and len(levels) > 2:
            notes.append(
                f"{name} is read as {len(levels)} classes. If it is a quantity, set the task to regression."
            )
    if classify and len(levels) > min(MAX_CLASSES, len(y) / 2):
        words = [level for level in levels if pd.isna(pd.to_numeric(str(level), errors="coerce"))]
        cause = (
            f" If it holds numbers, correct {listing(words, 3)}." if 0 < len(words) < len(levels) / 2 else ""
        )
        raise InputError(
            f"The target {name!r} has {len(levels):,} labels in {len(y):,} rows: too many for classes "
            f"(at most {MAX_CLASSES}, and one for every two rows).{cause}"
        )
    return task or (Classification() if classify else Regression()), notes
