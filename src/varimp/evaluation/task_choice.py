"""Tell from a target's values which task it poses."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from varimp.data.coding import as_numbers, factorize, is_categorical
from varimp.data.tasks import TASKS
from varimp.data.tasks.base import Task
from varimp.data.tasks.classification import Classification
from varimp.data.tasks.counts import for_power
from varimp.data.tasks.quantiles import Quantiles
from varimp.data.tasks.regression import Regression
from varimp.errors import InputError, listing, option, unknown
from varimp.evaluation.trials import Trials, explained
from varimp.stats.objectives import USUAL_POWER, split_name

MAX_CLASSES = 100
MAX_NUMBERED_CLASSES = 10
SEPARATE, AS_MUCH, N_RANGES = 0.5, 0.8, 8
CHANCE = 6  # Luck seldom explains more than this many rows' worth of the variance.


def settle_task(y: Any, name: Hashable, task: Task | None) -> Task:
    """The task, unless one is given. A few whole numbers are classes, until `reconsidered`."""
    levels = factorize(y, name)[1]
    if len(levels) < 2:
        raise InputError(
            f"The target {name!r} has only one class or value, {levels[0]!r}, so there is nothing to predict."
        )
    if is_categorical(y):
        classify = task is None or isinstance(task, Classification)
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
    if classify and len(levels) > min(MAX_CLASSES, len(y) / 2):
        words = [level for level in levels if pd.isna(pd.to_numeric(str(level), errors="coerce"))]
        cause = (
            f" If it holds numbers, correct {listing(words, 3)}." if 0 < len(words) < len(levels) / 2 else ""
        )
        raise InputError(
            f"The target {name!r} has {len(levels):,} labels in {len(y):,} rows: too many for classes "
            f"(at most {MAX_CLASSES}, and one for every two rows).{cause}"
        )
    return task or (Classification() if classify else Regression())


def reconsidered(task: Task, y: Any, name: Hashable, trials: Trials) -> tuple[Task, list[str]]:
    """Numbered classes are a quantity if they overlap, and one predicted number tells as much about them."""
    if (
        not isinstance(task, Classification)
        or is_categorical(y)
        or len(np.unique(y := as_numbers(y, name))) < 3
    ):
        return task, []
    trial = trials(y)
    classes = trial.target(y, task)
    as_classes = explained(classes, trial.predict(classes))
    if as_classes < SEPARATE:
        numbers = trial.target(y, Regression())
        score = trial.predict(numbers)
        ranges = (rankdata(score[:, 0]) * N_RANGES / (len(score) + 1)).astype(np.intp)
        cells = pd.DataFrame(classes.one_hot).groupby(ranges)
        from_others = (cells.transform("sum") - classes.one_hot) / (
            np.bincount(ranges)[ranges, None] - 1
        ).clip(min=1)
        has_signal = explained(numbers, score) > CHANCE / len(score)
        if has_signal and explained(classes, from_others.to_numpy()) >= AS_MUCH * as_classes - CHANCE / len(
            score
        ):
            return Regression(), [
                f"{name} is read as a quantity, which predicts as well as classes do. If its numbers are "
                f"only codes, say {option('task', 'classification')}."
            ]
    return task, [
        f"{name} is read as {len(np.unique(y))} classes. "
        f"If it is a quantity, say {option('task', 'regression')}."
    ]


def named_task(name: str | None) -> Task | None:
    if name is not None and name not in TASKS:
        raise unknown("task", name, TASKS)
    return None if name is None else TASKS[name]


def task_for_metric(metric: Any) -> Task | None:
    """What one of varimp's own learners must be fitted for, to be scored fairly by the first metric."""
    first = metric[0] if isinstance(metric, list | tuple) and metric else metric
    if not isinstance(first, str):
        return None
    kind, number = split_name(first)
    if kind == "pinball":
        return Quantiles(levels=(number or 0.5,))
    powers = {"poisson": 1.0, "gamma": 2.0, "tweedie": USUAL_POWER if number is None else number}
    return for_power(powers[kind]) if kind in powers else None
