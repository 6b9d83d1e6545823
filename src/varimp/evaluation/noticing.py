"""Notice that rows hang together, where the caller hasn't said how."""

from collections.abc import Hashable
from dataclasses import replace
from numbers import Integral
from typing import Any

import pandas as pd

from varimp.arrays import Floats
from varimp.data.rows import RowStructure, parts_groups
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.dependence.dates import date_columns, drifting_date, filled_dates
from varimp.dependence.repeats import find_repeats
from varimp.errors import InputError, option

TOGETHER = "{}. They stay together and count as one. To turn that off, say {}."
PARTED = "{}, and this cv parts them, so noise can look important. Give cv a number, to keep them together."
NOT_FORWARD = "{}, but the early rows lack a class or have no weight, so folds can't go forward in time."
FORWARD = "{}, so rows stay in time order and any folds go forward. To shuffle them, say {}."


def noticed(
    structure: RowStructure, table: Table, target: Target, cv: Any, cv_groups: Any, time: Any
) -> tuple[RowStructure, tuple[Hashable, ...]]:
    """The structure with what the three options leave open, and the columns that name subjects."""
    if not structure.independent:
        return structure, ()
    found = find_repeats(table, target) if cv_groups is None else None
    if not (cv is None or isinstance(cv, Integral)):
        is_parted = found and parts_groups(structure.splits(cv, table, target, 0), found.groups)
        return replace(
            structure, notes=(PARTED.format(found.description),) if found and is_parted else ()
        ), ()
    if found:
        structure = replace(
            structure,
            groups=found.groups,
            notes=(TOGETHER.format(found.description, option("cv_groups", False)),),
        )
    if (
        time is None
        and any(date_columns(table))
        and (name := _drift(structure, table, target.working)) is not None
    ):
        finding = f"The target drifts along {name}"
        structure = in_time(structure, table, target, filled_dates(table, name), finding)
    return structure, found.ids if found else ()


def _drift(structure: RowStructure, table: Table, target: Target) -> Hashable | None:
    """One subject's rows, on like dates, would look like drift. So it is sought between them, and within."""
    rows = structure.one_of_each(len(table))
    name = drifting_date(table.take(rows), target.one_hot[rows])
    if name is None and structure.groups is not None:
        within = (
            target.one_hot
            - pd.DataFrame(target.one_hot).groupby(structure.groups).transform("mean").to_numpy()
        )
        name = drifting_date(table, within)
        if name is not None and not replace(structure, time=filled_dates(table, name)).is_panel:
            return None
    return name


def in_time(
    structure: RowStructure, table: Table, target: Target, time: Floats, finding: str
) -> RowStructure:
    """Unless folds can't go forward."""
    try:
        replace(structure, time=time).splits(None, table, target, 0)
    except InputError:
        return replace(structure, notes=(*structure.notes, NOT_FORWARD.format(finding)))
    return replace(
        structure, time=time, notes=(*structure.notes, FORWARD.format(finding, option("time", False)))
    )
