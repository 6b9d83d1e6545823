"""Find rows that belong together: copies of one row, and one subject's rows."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from varimp.arrays import Ints
from varimp.data.coding import as_numbers, is_categorical
from varimp.data.screening import is_named_as_id
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.errors import listing, option
from varimp.stats.agreement import serial_correlation, share_between
from varimp.work.memory import require_memory

FEWEST_GROUPS, FEWEST_UNNAMED = 20, 60
COPIED_SHARE, FEWEST_COPIED = 0.02, 5  # of one class's rows; distinct rows
ALONE_SHARE = 0.85  # of the repeated rows have no near twin, which chance would give them
MANY_VALUED = 0.05  # the greatest chance that two rows agree in such a column
REPEATED_SHARE, CONSTANT, HINT, SMOOTH = 0.1, 0.95, 0.1, 0.8
OFTEN_EQUAL = 0.1
MOST_CANDIDATES, MOST_KEYS, LONGEST_KEY, MOST_PAIRS = 40, 5, 4, 2000


class Repeats(NamedTuple):
    groups: Ints
    description: str
    ids: tuple[Hashable, ...] = ()  # the columns that name the subjects


@dataclass(frozen=True, eq=False)
class _Column:
    name: Hashable
    values: Any
    codes: Ints  # Missing is 0.

    @cached_property
    def n_distinct(self) -> int:
        return int(np.count_nonzero(np.bincount(self.codes)))

    @property
    def is_many_valued(self) -> bool:
        return bool(np.square(np.bincount(self.codes) / len(self.codes)).sum() <= MANY_VALUED)


def find_repeats(table: Table, target: Target) -> Repeats | None:
    if table.kind == "sparse":
        return None
    require_memory(
        len(table) * (4 * len(table.names) + 100),
        f"Looking for copies among {len(table):,} rows",
        f"Give fewer rows or, if they are independent, {option('cv_groups', False)}.",
    )
    columns = []
    for position, name in enumerate(table.names):
        with suppress(
            TypeError, NotImplementedError
        ):  # A model may take cells that aren't labels, such as lists.
            values = table.column(position)
            columns.append(_Column(name, values, pd.factorize(values)[0].astype(np.int32) + 1))
    return (_subjects(columns, target) or _copies(columns, target)) if columns else None


def _joined(codes: Sequence[Ints]) -> Ints:
    """One number for each distinct combination."""
    weights = np.random.default_rng(0).integers(2**62, size=len(codes))
    digests = np.asarray(sum(weight * one for weight, one in zip(weights, codes, strict=True)))
    return np.asarray(pd.factorize(digests)[0])


def _copies(columns: Sequence[_Column], target: Target) -> Repeats | None:
    """Rows repeat by chance only where rows that are nearly the same are common too."""
    finest = max(columns, key=lambda column: column.n_distinct)
    if len(target) - finest.n_distinct < FEWEST_COPIED:
        return None
    codes, outputs = [column.codes for column in columns], [pd.factorize(one)[0] for one in target.values.T]
    groups = _joined([*codes, *outputs])
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    copied = np.bincount(target.strata[firsts], sizes - 1) / np.bincount(target.strata).clip(min=1)
    if len(sizes) < FEWEST_GROUPS or np.sum(sizes > 1) < FEWEST_COPIED or copied.max() < COPIED_SHARE:
        return None

    def is_alone(key: Sequence[Ints]) -> Any:
        found = _joined([one[firsts] for one in key])
        return np.bincount(found)[found][sizes > 1] == 1

    # Near twins differ in the target, or in a few neighbouring columns, such as one category's indicators.
    width = max(len(codes) // 4, 1)
    starts = range(0, len(codes), max(width // 2, 1))
    keys = [codes, *([*codes[:start], *codes[start + width :], *outputs] for start in starts)]
    by_all = np.all([is_alone(key) for key in keys], axis=0).mean()
    by_finest = is_alone([finest.codes]).mean() if len(columns) > 1 else 0
    if max(by_all, by_finest) < ALONE_SHARE:
        return None
    return Repeats(groups, f"{len(groups) - len(sizes):,} rows are copies of others")


def _subjects(columns: Sequence[_Column], target: Target) -> Repeats | None:
    """Two unrelated many-valued columns that are constant within a group would give it away."""
    repeating = [
        column
        for column in columns
        if column.n_distinct <= (1 - REPEATED_SHARE) * len(target) and column.is_many_valued
    ]
    candidates = sorted(repeating, key=lambda column: -column.n_distinct)[:MOST_CANDIDATES]
    for key in _keys(candidates):
        groups = _joined([column.codes for column in key])
        firsts = np.unique(groups, return_index=True)[1]
        if len(firsts) > (1 - REPEATED_SHARE) * len(target):
            continue
        pairs = _pairs(groups)
        constant = [column for column in candidates if _agreement(column, pairs) >= CONSTANT]
        ids = [column for column in constant if _names_the_groups(column, len(firsts))]
        if len(firsts) < FEWEST_UNNAMED and not any(is_named_as_id(column.name) for column in ids):
            continue  # A few states or products with their looked-up facts are an ordinary category.
        numbered = [column for column in ids if not is_categorical(column.values)]
        others = [column for column in constant if column not in ids]
        companions = [column for column in _unrelated([*numbered, *others], firsts) if column in others]
        # A key's own columns are constant within it, and so is their product or ratio.
        if len(companions) >= (len(key) + 2 if len(key) > 1 else 2):
            if (between := share_between(target.working.one_hot, groups)) > 1 - 1e-9 and all(
                _agreement(column, pairs) == 1 for column in columns
            ):
                continue  # These are copies.
            named = f"by {ids[0].name}" if ids else f"by {listing((one.name for one in companions), 3)}"
            description = (
                f"The rows belong to {len(firsts):,} subjects, known {named}, and {between:.0%} of the "
                "target's variance lies between subjects"
            )
            return Repeats(groups, description, tuple(column.name for column in ids))
    return None


def _keys(candidates: Sequence[_Column]) -> Iterator[Sequence[_Column]]:
    """Single columns, and then pairs, within which some other candidate tends to be constant."""
    if len(candidates) < 2:
        return
    paired = (_pairs(column.codes) for column in candidates)
    within = np.array([[_agreement(other, pairs) for other in candidates] for pairs in paired])
    np.fill_diagonal(within, 0)
    for place in np.flatnonzero(within.max(axis=1) >= CONSTANT)[::-1]:  # The widest groups come first.
        yield [candidates[place]]
    # A rounded column alone joins several subjects. The likeliest pairs grow until they no longer do.
    within = np.triu(np.maximum(within, within.T))
    for place in np.argsort(-within, axis=None)[:MOST_KEYS]:
        key, agreement = [candidates[one] for one in divmod(place, len(candidates))], within.flat[place]
        while agreement >= HINT and len(key) < min(LONGEST_KEY + 1, len(candidates)):
            yield key
            pairs = _pairs(_joined([column.codes for column in key]))
            others = {column: _agreement(column, pairs) for column in candidates if column not in key}
            closest = max(others, key=others.__getitem__)
            key, agreement = [*key, closest], others[closest]


def _pairs(groups: Ints) -> Ints:
    """(2, pairs): rows, each with the last row of its group."""
    rows, last = np.arange(len(groups)), np.zeros(groups.max() + 1, np.intp)
    np.maximum.at(last, groups, rows)
    rows = rows[last[groups] != rows]
    rows = rows[:: len(rows) // MOST_PAIRS + 1]
    return np.array([rows, last[groups[rows]]])


def _agreement(column: _Column, pairs: Ints) -> float:
    return np.count_nonzero(column.codes[pairs[0]] == column.codes[pairs[1]]) / max(pairs.shape[1], 1)


def _names_the_groups(column: _Column, n_groups: int) -> bool:
    if column.n_distinct < n_groups:
        return False
    if is_categorical(column.values) or is_named_as_id(column.name):
        return True
    values = as_numbers(column.values, column.name)
    return bool((values == values.round()).all() and np.ptp(values) < n_groups)


def _unrelated(columns: Sequence[_Column], firsts: Ints) -> list[_Column]:
    """Without those that follow smoothly from an earlier one, as a year of birth does from an age."""
    kept: list[_Column] = []
    for column in columns:
        if not any(_follows(column, other, firsts) or _follows(other, column, firsts) for other in kept):
            kept.append(column)
    return kept


def _follows(column: _Column, other: _Column, rows: Ints) -> bool:
    if is_categorical(column.values) or is_categorical(other.values):
        return bool(
            _joined([column.codes[rows], other.codes[rows]]).max() < min(column.n_distinct, other.n_distinct)
        )
    values, order = (np.nan_to_num(as_numbers(one.values, one.name)[rows]) for one in (column, other))
    is_smooth = serial_correlation(values[np.argsort(order, kind="stable")]) > SMOOTH
    return is_smooth or bool(np.mean(values == order) > OFTEN_EQUAL)
