"""Settle what gets measured: single columns, and named groups of them."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from varimp.data.table import Table, several
from varimp.errors import InputError, unknown

type Groups = Mapping[Any, Any]
type Features = dict[Hashable, list[int]]  # each column or group, and its columns' positions


def features_of(
    names: Sequence[Hashable], groups: Groups | None = None, features: Iterable[Hashable] | None = None
) -> Features:
    """Map each thing to measure to its columns' positions, in input order.

    A group stands where its first member stood. `features` may name columns and groups.
    """
    positions = {name: position for position, name in enumerate(names)}
    if groups is not None and not isinstance(groups, Mapping):
        raise InputError(f"groups must map names to columns, or be 'auto' with X given, not {groups!r}.")
    found = {name: _members(name, members, positions) for name, members in (groups or {}).items()}
    grouped = {position for members in found.values() for position in members}
    for name, position in positions.items():
        if position not in grouped:
            if name in found:
                raise InputError(f"Group {name!r} has the name of a column outside it. Rename the group.")
            found[name] = [position]
    if features is not None:
        known = {name: [position] for name, position in positions.items()} | found
        found = {}
        for name in several(features):
            if name not in known:
                raise unknown("column or group", name, known)
            found[name] = known[name]
        if not found:
            raise InputError("features is empty, so there is nothing to measure.")
    return dict(sorted(found.items(), key=lambda feature: feature[1][0]))


def features_in(table: Table, groups: Groups | None, features: Iterable[Hashable] | None) -> Features:
    """As `features_of`, with a sequence's channels in place of its columns."""
    if not (width := table.n_steps):
        return features_of(table.names, groups, features)
    channels = [table.shown(position) for position in range(0, len(table.names), width)]
    return {
        name: [channel * width + step for channel in members for step in range(width)]
        for name, members in features_of(channels, groups, features).items()
    }


def _members(group: Hashable, members: Any, positions: Mapping[Hashable, int]) -> list[int]:
    found: set[int] = set()
    for member in several(members):
        if isinstance(member, re.Pattern):
            matches = {position for name, position in positions.items() if member.search(str(name))}
            if not matches:
                raise InputError(f"No column matches the pattern {member.pattern!r} in group {group!r}.")
            found |= matches
        elif member in positions:
            found.add(positions[member])
        else:
            raise unknown("column", member, positions)
    if not found:
        raise InputError(f"Group {group!r} has no columns.")
    return sorted(found)
