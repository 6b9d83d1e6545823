"""Settle `groups="auto"`: name the clusters of related columns."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from varimp.arrays import sampled_rows
from varimp.models.dependence import SAMPLED_ROWS, Dependence
from varimp.models.fitted import Fitted
from varimp.tables.groups import Groups, Units, units_of
from varimp.tables.partitions import Part, Partitions
from varimp.tables.table import Table
from varimp.work import Workers


def is_auto(groups: Any) -> bool:
    return isinstance(groups, str) and groups == "auto"


def group_name(members: Sequence[Hashable]) -> str:
    shown = [str(member) for member in members]
    return " + ".join(shown if len(shown) <= 3 else [*shown[:2], f"{len(shown) - 2} more"])


def settle_groups(
    groups: Any, table: Table | None, names: Sequence[Hashable], workers: Workers
) -> Groups | None:
    """The `groups` option, with "auto" turned into clusters of the table's columns, by `names`."""
    if table is None or not is_auto(groups):
        return groups  # type: ignore[no-any-return]
    found = [
        [names[position] for position in members] for members in Dependence.sampled(table, workers).clusters
    ]
    return {group_name(members): members for members in found}


def partition_groups(groups: Any, model: Any, parts: Partitions) -> Groups | None:
    """As `settle_groups`, from the same sample of rows, on a worker."""
    if not is_auto(groups):
        return groups  # type: ignore[no-any-return]
    return parts.on_one_worker(_auto_groups, model, rows=sampled_rows(len(parts), SAMPLED_ROWS))


def _auto_groups(part: Part, model: Any) -> Groups | None:
    fitted = Fitted(model, part.table)
    return settle_groups("auto", fitted.inputs, fitted.input_names, Workers(1))


def fitted_units(fitted: Fitted, groups: Any, features: Iterable[Hashable] | None, workers: Workers) -> Units:
    """What to report for a fitted model. "auto" clusters only the columns that it reads."""
    return units_of(fitted.names, settle_groups(groups, fitted.inputs, fitted.input_names, workers), features)
