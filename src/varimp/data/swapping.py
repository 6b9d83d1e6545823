"""Rows with some of their columns taken from other rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from varimp.arrays import Flags, Ints
from varimp.data.table import Table, spliced

# With more of the rows changed than this, overwriting a column beats copying just those rows.
MOSTLY, MOSTLY_IF_NARROW, NARROW = 0.5, 0.9, 32


class ColumnSwapper:
    """Some of a table's rows, the receivers, each to be paired with a donor."""

    def __init__(self, table: Table, receivers: Ints) -> None:
        self.table, self.receivers = table, receivers
        dtypes = set(table.data.dtypes) if table.is_frame else {table.data.dtype}
        self._one_dtype = table.kind != "sparse" and len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype)

    @contextmanager
    def of(self, columns: Sequence[int], donors: Ints) -> Iterator[tuple[Ints | slice, Table]]:
        """The pairs that swapping these columns may change, and their rows. Valid only inside the block."""
        changed = np.flatnonzero(np.logical_or.reduce([self._differs(column, donors) for column in columns]))
        mostly = MOSTLY_IF_NARROW if len(self.table.names) <= NARROW else MOSTLY
        if not self._one_dtype or len(changed) < mostly * len(self.receivers):
            yield changed, self.copied(columns, donors, changed)
            return
        own = self._buffer[:, columns]
        for column in columns:
            self._buffer[:, column] = np.asarray(self.table.column(column))[donors]
        self._buffer.flags.writeable = False  # A model that works in place would spoil the later columns.
        locked: Any = self._buffer.view()
        if self.table.is_frame:
            locked = pd.DataFrame(locked, columns=self.table.data.columns, dtype=locked.dtype, copy=False)
        yield slice(None), replace(self.table, data=locked)
        self._buffer.flags.writeable = True
        self._buffer[:, columns] = own

    @cached_property
    def _buffer(self) -> np.ndarray:
        return np.array(self.table.take(self.receivers).data, order="F")

    @cached_property
    def _by_row(self) -> sparse.csr_matrix:
        return self.table.data.tocsr()  # type: ignore[no-any-return]

    def _differs(self, position: int, donors: Ints) -> Flags:
        column = self.table.column(position, absent=np.nan)
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            values = np.asarray(column)
            own, other = values[self.receivers], values[donors]
            both_missing = (own != own) & (other != other)
            if self.table.kind == "sparse":  # A stored NaN isn't an absent entry.
                both_missing &= ~np.isnan(self.table.column(position)[[self.receivers, donors],]).any(axis=0)
            return np.asarray((own != other) & ~both_missing)
        try:
            codes = pd.factorize(column)[0]
        except TypeError, NotImplementedError:  # lists and the like
            codes = np.arange(len(column))
        return np.asarray(codes[self.receivers] != codes[donors])

    def copied(self, columns: Sequence[int], donors: Ints, pairs: Ints | slice = slice(None)) -> Table:
        receivers = self.receivers[pairs]
        rows = self._by_row[receivers] if self.table.kind == "sparse" else self.table.take(receivers).data
        return self.onto(replace(self.table, data=rows), columns, donors[pairs])

    def onto(self, copy: Table, columns: Sequence[int], donors: Ints) -> Table:
        """Some copied rows, which this uses up, with the donors' values in these columns."""
        rows = copy.data
        if self.table.kind == "sparse":
            rows = spliced(
                rows.tocoo(), self._by_row[donors].tocoo(), lambda part: np.isin(part.col, columns)
            )
        elif self.table.is_frame:
            rows = rows.reset_index(drop=True)
            for column in columns:
                rows.isetitem(column, self.table.column(column).iloc[donors].reset_index(drop=True))
        else:
            rows[:, columns] = self.table.data[np.ix_(donors, np.array(columns, np.intp))]
        return replace(copy, data=rows)


def shuffles(n_rows: int, n_repeats: int, seed: int) -> Ints:
    """(repeats, rows): each row's donor."""
    rng = np.random.default_rng(seed)
    return np.array([rng.permutation(n_rows) for _ in range(n_repeats)])
