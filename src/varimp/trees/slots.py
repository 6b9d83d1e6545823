"""A table's values as the steps of a layout. See `varimp.kernels.trees.layout` for steps and slots."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from varimp.arrays import Floats, Ints, frozen
from varimp.data.table import Table
from varimp.kernels.trees.layout import bisect
from varimp.trees.ensemble import Feature
from varimp.work import Workers, blocks
from varimp.work.memory import require_memory

CELLS_PER_JOB = 2**16


def first_above(rising: Floats, starts: Ints, values: Floats, columns: Ints) -> Ints:
    """The first entry above each value in its column's stretch of `rising`, which ends in two NaNs."""
    starts = starts.astype(np.uint32)
    places = starts.take(columns)
    bisect(
        rising,
        frozen(values),
        (starts[1:] - 1).take(columns),
        int(np.diff(starts).max(initial=1)).bit_length(),
        places,
    )
    return places


def _slots_of(values: Floats, columns: Ints, first_step: Ints, step_value: Floats) -> Ints:
    """(values, 2). `step_value` has each step's lowest value."""
    slots = np.empty((len(values), 2), np.int32)
    missing = np.flatnonzero(np.isnan(values))
    slots[:, 0] = slots[:, 1] = first_above(step_value, first_step, values, columns) - 1
    slots[missing, 0], slots[missing, 1] = first_step[columns[missing] + 1] - 2, -1
    return slots


class DenseValues:
    """The columns that the trees use, as the trees read them."""

    def __init__(self, features: Sequence[Feature], table: Table, used: Ints, workers: Workers) -> None:
        require_memory(
            24 * len(used) * len(table),
            f"Walking trees over {len(table):,} rows and {len(used):,} columns",
            "Give fewer rows, or a Dask frame.",
        )
        self._values, self._workers = np.empty((len(used), len(table))), workers

        def read(columns: slice) -> list[Floats]:
            for column, position in enumerate(used[columns].tolist(), columns.start):
                self._values[column] = features[position].read(table, position)
            return list(map(np.unique, self._values[columns]))

        jobs = blocks(len(used), CELLS_PER_JOB // len(table))
        self.distinct = [values for found in workers.map(read, jobs, "Reading") for values in found]

    def slots(self, first_step: Ints, step_value: Floats) -> Ints:
        """(rows, 2 * columns)"""
        n_columns, n_rows = self._values.shape
        slots = np.zeros((n_rows, 2 * max(n_columns, 1)), np.int32)  # Leaves read slot 0.

        def fill(rows: slice) -> None:
            values = self._values[:, rows]
            columns = np.arange(n_columns).repeat(values.shape[1])
            found = _slots_of(values.ravel(), columns, first_step, step_value).reshape(*values.shape, 2)
            slots[rows].view(np.int64)[:, :n_columns] = found.view(np.int64)[..., 0].T

        self._workers.run(fill, blocks(n_rows, max(CELLS_PER_JOB // slots.shape[1], 16)), "Reading")
        return slots


class SparseValues:
    """Only each column's stored values, followed by what its absent entries mean."""

    def __init__(self, features: Sequence[Feature], table: Table, used: Ints) -> None:
        self._matrix = table.data[:, used]
        self._columns = [
            features[position].convert(np.append(stored, features[position].absent), table.names[position])
            for position, stored in zip(
                used, np.split(self._matrix.data, self._matrix.indptr[1:-1]), strict=False
            )
        ]
        self.distinct = list(map(np.unique, self._columns))

    def slots(self, first_step: Ints, step_value: Floats) -> SparseSlots:
        sizes, matrix = np.diff(self._matrix.indptr) + 1, self._matrix
        found = _slots_of(
            np.concatenate(self._columns), np.arange(len(sizes)).repeat(sizes), first_step, step_value
        )
        stored = np.delete(found, np.cumsum(sizes) - 1, axis=0)
        absent = found[np.cumsum(sizes) - 1]
        entries = sparse.csc_array(
            (np.arange(1, len(stored) + 1), matrix.indices, matrix.indptr), matrix.shape
        )
        return SparseSlots(entries.tocsr(), stored, absent)


@dataclass(frozen=True, eq=False)
class SparseSlots:
    """Indexed by rows like the dense array, and made dense only for those rows."""

    entries: Any  # (rows, columns): each stored value's row of `stored`, counted from 1
    stored: Ints  # (entries, 2)
    absent: Ints  # (columns, 2)

    def __len__(self) -> int:
        return int(self.entries.shape[0])

    def __getitem__(self, rows: Ints | slice) -> Ints:
        found = self.entries[rows].tocoo()
        slots = np.tile(self.absent, (found.shape[0], 1, 1))
        slots[found.row, found.col] = self.stored[found.data - 1]
        return slots.reshape(len(slots), -1)

    @cached_property
    def _by_column(self) -> Any:
        return self.entries.tocsc()

    def steps(self, column: int) -> Ints:
        part = slice(*self._by_column.indptr[column : column + 2])
        steps = np.full(len(self), self.absent[column, 0])
        steps[self._by_column.indices[part]] = self.stored[self._by_column.data[part] - 1, 0]
        return steps
