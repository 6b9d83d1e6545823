"""From a table and the name of a target to the rows and columns that get analysed."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from os import PathLike
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from varimp.arrays import Ints
from varimp.errors import InputError, listing, unknown
from varimp.tables.coding import as_numbers, factorize, is_categorical
from varimp.tables.reading import read_frame
from varimp.tables.screening import Profile, profile
from varimp.tables.table import Table, as_table
from varimp.tables.target import Target, as_target

Task = Literal["classification", "regression"]

MIN_ROWS = 20
MAX_CLASSES = 100
MAX_NUMBERED_CLASSES = 10


@dataclass(frozen=True, eq=False)
class Problem:
    table: Table  # the columns that weren't set aside
    target: Target
    profiles: dict[Hashable, Profile]  # every column but the target
    n_rows_without_target: int
    notes: tuple[str, ...]


def pose(
    source: Any, target: Hashable, task: Task | None, keep: Iterable[Hashable], sample_weight: Any
) -> Problem:
    if task is not None and task not in get_args(Task):
        raise unknown("task", task, get_args(Task))
    whole = read_source(source)
    target_position, kept = whole.position(target), whole.positions(keep)
    labelled, left_out = labelled_rows(whole, target, MIN_ROWS)
    if np.shape(sample_weight) == (len(whole),):
        sample_weight = np.asarray(sample_weight)[labelled]
    table = whole.take(labelled)
    y = table.column(target_position)
    classify, notes = _settle_task(y, target, task)

    others = [position for position in range(len(table.names)) if position != target_position]
    profiles = {
        table.names[position]: profile(table.names[position], table.column(position)) for position in others
    }
    features = [
        position for position in others if position in kept or not profiles[table.names[position]].objection
    ]
    if not features:
        reasons = "".join(f" {name!r}: {found.objection}." for name, found in list(profiles.items())[:5])
        raise InputError(f"No column is left to explain {target!r}.{reasons}")
    return Problem(
        table.select(features),
        as_target(y, len(table), classify=classify, sample_weight=sample_weight),
        profiles,
        len(whole) - len(labelled),
        (*notes, *left_out),
    )


def read_source(source: Any) -> Table:
    return as_table(read_frame(source) if isinstance(source, str | PathLike) else source)


def labelled_rows(table: Table, target: Hashable, fewest: int) -> tuple[Ints, list[str]]:
    """The rows that have a target, and a note on any others."""
    rows = np.flatnonzero(~pd.isna(table.column(table.position(target))))
    if len(rows) < fewest:
        raise InputError(
            f"Too few rows: {len(rows)} have a value for {target!r}, and at least {fewest} are needed."
        )
    return rows, [f"Rows left out for having no target: {len(table) - len(rows):,}."] * (
        len(rows) < len(table)
    )


def _settle_task(y: Any, name: Hashable, task: Task | None) -> tuple[bool, list[str]]:
    """Whether the target holds classes, and a note if that was a close call."""
    levels = factorize(y, name)[1]
    if len(levels) < 2:
        raise InputError(
            f"The target {name!r} has only one class or value, {levels[0]!r}, so there is nothing to predict."
        )
    notes = []
    if is_categorical(y):
        classify = task != "regression"
    else:
        numbers = as_numbers(y, name)
        if n_infinite := int(np.isinf(numbers).sum()):
            raise InputError(
                f"The target {name!r} is infinite in {n_infinite:,} of the rows. Correct or remove them."
            )
        few_whole = (numbers == numbers.round()).all() and len(levels) <= min(
            MAX_NUMBERED_CLASSES, len(y) / 5
        )
        classify = task == "classification" if task else len(levels) == 2 or bool(few_whole)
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
    return classify, notes
