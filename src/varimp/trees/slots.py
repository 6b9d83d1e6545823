"""A table's values as the steps of a layout. See `varimp.kernels.layout` for steps and slots."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from varimp.arrays import Floats, Ints
from varimp.kernels.layout import fill_slots
from varimp.tables.table import Table
from varimp.trees.ensemble import Feature
from varimp.work import Workers, blocks
from varimp.work.memory import require_memory

CELLS_PER_JOB = 2**16


class DenseValues:
    """The columns that the trees use, as the trees read them."""

    def __init__(self, features: Sequence[Feature], table: Table, used: Ints, workers: Workers) -> None:
        require_memory(
            28 * len(used) * len(table),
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
            fill_slots(self._values, rows.start, first_step, step_value, slots[rows])

        self._workers.run(fill, blocks(n_rows, max(4 * CELLS_PER_JOB // slots.shape[1], 64)), "Reading")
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

    def slots(self, first_step: Ints, step_value: Floats) -> "SparseSlots":
        pairs = [np.empty((len(values), 2), np.int32) for values in self._columns]
        for column, (values, found) in enumerate(zip(self._columns, pairs, strict=True)):
            fill_slots(values[None], 0, first_step[column:], step_value, found)
        stored, matrix = np.concatenate([found[:-1] for found in pairs]), self._matrix
        entries = sparse.csc_array(
            (np.arange(1, len(stored) + 1), matrix.indices, matrix.indptr), matrix.shape
        )
        return SparseSlots(entries.tocsr(), stored, np.array([found[-1] for found in pairs]))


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
        part, steps = (
            slice(*self._by_column.indptr[column : column + 2]),
            np.full(len(self), self.absent[column, 0]),
        )
        steps[self._by_column.indices[part]] = self.stored[self._by_column.data[part] - 1, 0]
        return steps
