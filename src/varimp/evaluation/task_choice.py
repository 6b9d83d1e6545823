"""Tell from a target's values which task it poses."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from varimp.data.coding import as_numbers, factorize, is_categorical
from varimp.data.tasks import TASKS
from varimp.data.tasks.base import Task
from varimp.data.tasks.classification import Classification
from varimp.data.tasks.regression import Regression
from varimp.errors import InputError, listing, unknown

MAX_CLASSES = 100
MAX_NUMBERED_CLASSES = 10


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


def named_task(name: str | None) -> Task | None:
    if name is not None and name not in TASKS:
        raise unknown("task", name, TASKS)
    return None if name is None else TASKS[name]
