"""Choose the rows on which imported trees are checked against the library's own predictions.

A random sample would miss a rare level, a rare gap or a value that lies on a threshold. So the probes also
hold every level and some missing values of each column, and send each kind of split values from both sides.
Levels are found in the table itself, since a column that was misread may not look like a category or be used.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from varimp.arrays import Floats, Ints, sampled_rows
from varimp.data.coding import is_categorical
from varimp.data.table import Table
from varimp.trees.bound import BoundEnsemble
from varimp.trees.ensemble import NUMERIC, Ensemble

SAMPLED_ROWS = 128
MISSING_ROWS = 2
MOST_CODES = 1024  # A column of up to this many whole numbers may be codes of levels.
MOST_SPLITS = 32


class Probes(NamedTuple):
    """Each is a row with a donor's value in one of the model's inputs. A row may be its own donor."""

    rows: Ints
    columns: Ints
    donors: Ints


def choose_probes(trees: BoundEnsemble, table: Table, source: Ints, inputs: Table) -> Probes:
    """`table` is `inputs` as the trees see them. `source` has the input behind each of the trees' columns."""
    sample = sampled_rows(len(inputs), SAMPLED_ROWS)
    rows = np.unique(np.concatenate([sample, *_telling_rows(inputs, sample, source)]))
    parts: list[tuple[Ints | int, ...]] = [(rows, 0, rows)]
    if table is not inputs:  # A transformer that mixed columns would show when they come from different rows.
        parts.append((sample, np.arange(len(sample)) % len(inputs.names), np.roll(sample, 1)))
    ensemble, receivers = trees.ensemble, table.take(sample)
    for node in _typical_splits(trees):
        position = int(ensemble.feature[node])
        donors = _donors(ensemble, node, ensemble.features[position].read(table, position))
        receiver = sample[_closest_row(ensemble, node, receivers)]
        parts.append((receiver, source[np.searchsorted(trees.used, position)], donors))
    return Probes(*np.concatenate([np.broadcast_arrays(*part) for part in parts], axis=1))


def _telling_rows(inputs: Table, sample: Ints, used: Ints) -> Iterator[Ints]:
    """Rows with each level of each column, and with its missing values."""
    if inputs.kind == "sparse":  # The sample is nearly all absent entries.
        starts = inputs.data.indptr
        filled = used[starts[used] < starts[used + 1]]
        yield inputs.data.indices[starts[filled[sampled_rows(len(filled), MOST_CODES)]]]
        return
    for position in range(len(inputs.names)):
        column = inputs.column(position)
        has_levels = is_categorical(column) or column.dtype == "category"
        yield np.flatnonzero(pd.isna(getattr(column, "array", column)))[:MISSING_ROWS]
        if has_levels or _looks_coded(np.asarray(column)[sample]):
            with suppress(TypeError, NotImplementedError):  # Lists and the like have no levels.
                codes, levels = pd.factorize(column, use_na_sentinel=False)
                if has_levels or len(levels) <= MOST_CODES:
                    yield _first_and_last(codes, len(levels))


def _looks_coded(values: np.ndarray) -> bool:
    if values.dtype.kind != "f":
        return True
    return bool((np.trunc(values) == values)[~np.isnan(values)].all() or 2 * len(set(values)) < len(values))


def _first_and_last(codes: Ints, n_levels: int) -> Ints:
    ends, rows = np.empty((2, n_levels), np.intp), np.arange(len(codes))
    ends[0, codes[::-1]], ends[1, codes] = rows[::-1], rows
    return ends.ravel()


def _typical_splits(trees: BoundEnsemble) -> list[int]:
    """The first that sends missing values each way: for numbers, and per category or column with gaps."""
    ensemble, splits = trees.ensemble, trees.ensemble.splits
    stands_alone = ensemble.categorical_counts > 0
    stands_alone[trees.used] |= trees.has_missing
    kind_of_feature = 2 * np.cumsum(stands_alone) * stands_alone
    kinds = kind_of_feature[ensemble.feature[splits]] + ensemble.missing_left[splits]
    first = np.full(kind_of_feature.max(initial=0) + 2, -1)
    first[kinds[::-1]] = splits[::-1]
    return first[first >= 0][:MOST_SPLITS].tolist()  # type: ignore[no-any-return]


def _donors(ensemble: Ensemble, node: int, values: Floats) -> Ints:
    """Rows with every level, or with the nearest value on each side of the threshold; and a missing one."""
    if ensemble.level_set[node] != NUMERIC:
        codes, levels = pd.factorize(values, use_na_sentinel=False)
        return _first_and_last(codes, len(levels))[: len(levels)]
    below = np.where(values <= ensemble.threshold[node], values, -np.inf)
    above = np.where(values > ensemble.threshold[node], values, np.inf)
    return np.array([below.argmax(), above.argmin(), np.isnan(values).argmax()])


def _closest_row(ensemble: Ensemble, node: int, rows: Table) -> int:
    """A row that reaches the node or, failing that, takes the fewest wrong turns on the way to it."""
    root = ensemble.starts[np.searchsorted(ensemble.starts, node, side="right") - 1]
    wrong_turns = np.zeros(len(rows), np.intp)
    while node != root:
        before = slice(root, node)
        is_parent = (ensemble.left[before] == node) | (ensemble.right[before] == node)
        parent = int(root + np.argmax(is_parent & (ensemble.feature[before] >= 0)))
        position = int(ensemble.feature[parent])
        goes_left = ensemble.goes_left(parent, ensemble.features[position].read(rows, position))
        wrong_turns += goes_left != (ensemble.left[parent] == node)
        node = parent
    return int(wrong_turns.argmin())
