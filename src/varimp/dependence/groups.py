"""Settle `groups="auto"`: name the clusters of related columns."""

from collections.abc import Hashable, Sequence
from typing import Any

from varimp.data.features import Groups
from varimp.data.table import Table
from varimp.dependence.relations import Dependence
from varimp.work import Workers


def is_auto(groups: Any) -> bool:
    return isinstance(groups, str) and groups == "auto"


def group_name(members: Sequence[Hashable]) -> str:
    shown = [str(member) for member in members]
    return " + ".join(shown if len(shown) <= 3 else [*shown[:2], f"{len(shown) - 2} more"])


def auto_groups(table: Table, workers: Workers) -> Groups:
    clusters = Dependence.sampled(table, workers).clusters
    found = [[table.names[position] for position in members] for members in clusters]
    return {group_name(members): members for members in found}
