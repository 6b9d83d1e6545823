"""One type for every kind of table that users bring."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from varimp.arrays import Flags, Ints
from varimp.errors import InputError, listing, refusing, unknown

MAX_ROWS, MAX_COLUMNS = 2_000_000_000, 10_000_000


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, held as a pandas frame, a NumPy array or a sparse matrix. Never written to."""

    data: Any
    names: tuple[Hashable, ...]
    kind: str  # what the user passed: "numpy", "sparse" or a frame's library
    n_steps: int = 0  # For an array of (rows, steps, channels): each channel is this many columns in a row.

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.data, self.names, self.kind, self.n_steps)

    def __len__(self) -> int:
        return int(self.data.shape[0])

    @property
    def is_frame(self) -> bool:
        return isinstance(self.data, pd.DataFrame)

    @property
    def width(self) -> int:
        """The cells that a row takes up."""
        return int(self.data.nnz // len(self) + 1) if self.kind == "sparse" else len(self.names)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def _column_at(self) -> Callable[[int], Any]:
        frame = self.data
        return cache(lambda position: frame.iloc[:, position])

    def position(self, name: Hashable) -> int:
        if not isinstance(name, Hashable) or name not in self._positions:
            raise unknown("column", name, self.names)
        return self._positions[name]

    def positions(self, names: Iterable[Hashable] | Hashable) -> list[int]:
        """Where the named columns are."""
        return [self.position(name) for name in several(names)]

    def shown(self, position: int) -> Hashable:
        """The name that the user knows a column by: its own, or its channel's."""
        return str(self.names[position]).partition("[")[0] if self.n_steps else self.names[position]

    def without(self, names: Collection[Hashable]) -> Table:
        return self.select([position for position, name in enumerate(self.names) if name not in names])

    def column(self, position: int, absent: float = 0.0) -> Any:
        """A pandas series or a NumPy vector. A sparse matrix's absent entries read as `absent`."""
        if self.is_frame:
            return self._column_at(position)
        if self.kind != "sparse":
            return self.data[:, position]
        stored = slice(*self.data.indptr[position : position + 2])
        values = np.full(len(self), absent, np.float64)
        values[self.data.indices[stored]] = self.data.data[stored]
        return values

    def take(self, rows: Ints | slice) -> Table:
        return replace(self, data=self.data.iloc[rows] if self.is_frame else self.data[rows])

    def recombined(self, donors: Ints) -> Table:
        """A table whose cell (i, j) is row donors[i, j] of column j."""
        if self.is_frame:
            columns = [self.column(j).iloc[rows].reset_index(drop=True) for j, rows in enumerate(donors.T)]
            return replace(self, data=pd.concat(columns, axis=1))
        cells = np.take_along_axis(
            self.data.toarray() if self.kind == "sparse" else self.data, donors, axis=0
        )
        return replace(self, data=sparse.csc_matrix(cells) if self.kind == "sparse" else cells)

    def with_cells(self, rows: Ints, columns: Ints, donors: Ints) -> Table:
        """A copy of `rows`, in each of which one column holds a donor's value."""
        changed = np.flatnonzero(rows != donors)
        data = self.take(rows).data
        if self.is_frame:
            data = data.reset_index(drop=True)
            for column in np.unique(columns[changed]).tolist():
                cells = self.column(column).iloc[np.where(columns == column, donors, rows)]
                data.isetitem(column, cells.reset_index(drop=True))
        elif self.kind == "sparse":
            data = spliced(
                data.tocoo(), self.data[donors].tocoo(), lambda part: part.col == columns[part.row]
            )
        else:
            data[changed, columns[changed]] = self.data[donors[changed], columns[changed]]
        return replace(self, data=data)

    def flattened(self, positions: Sequence[int]) -> Table:
        """The same table with one value throughout each of these columns."""
        if self.kind == "sparse":
            data = sparse.csc_matrix(self.data.multiply(~np.isin(np.arange(len(self.names)), positions)))
            data.eliminate_zeros()
            return replace(self, data=data)
        donors = np.repeat(np.arange(len(self))[:, None], len(self.names), axis=1)
        donors[:, positions] = [np.argmin(pd.isna(self.column(position))) for position in positions]
        return self.recombined(donors)

    def with_categories(self, positions: Sequence[int]) -> Table:
        """The same table, in which a frame's columns at these positions have the category dtype."""
        if not positions or not self.is_frame:
            return self
        return replace(
            self, data=self.data.astype({self.names[position]: "category" for position in positions})
        )

    def select(self, positions: Sequence[int]) -> Table:
        positions = list(positions)
        if positions == list(range(len(self.names))):
            return self
        data = self.data.iloc[:, positions] if self.is_frame else self.data[:, positions]
        return Table(data, tuple(self.names[position] for position in positions), self.kind, self.n_steps)


def spliced(own: Any, other: Any, is_swapped: Callable[[Any], Flags]) -> Any:
    """A sparse matrix with the entries of `own`, except that those in swapped cells come from `other`."""
    kept, given = ~is_swapped(own), is_swapped(other)
    values, rows, columns = (
        np.concatenate([getattr(own, part)[kept], getattr(other, part)[given]])
        for part in ("data", "row", "col")
    )
    return sparse.csc_matrix((values, (rows, columns)), own.shape)


def several(names: Any) -> list[Any]:
    """A lone name stands for a list of one."""
    return [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)


def default_names(n_columns: int) -> tuple[Hashable, ...]:
    return tuple(f"x{position}" for position in range(n_columns))


def as_table(source: Any) -> Table:
    """Wrap a frame that narwhals knows, a NumPy array, a list of rows or a SciPy sparse matrix."""
    if isinstance(source, Table):
        return source
    if hasattr(source, "__dask_graph__"):
        raise InputError(
            "Only permutation and shap take a Dask table, and only as a frame. Here, pass X.compute() or a "
            "sample of it. Refits spread over a cluster inside joblib.parallel_config(backend='dask')."
        )
    if isinstance(source, pa.RecordBatch):
        source = pa.table(source)
    if isinstance(source, pd.DataFrame):
        table = Table(source, tuple(source.columns), "pandas")
    elif nw.dependencies.is_into_dataframe(source):
        with refusing():
            frame = nw.from_native(source, eager_only=True)
        data = frame.to_pandas()
        table = Table(data, tuple(data.columns), frame.implementation.value)
    else:
        table = _from_matrix(source)
    if repeated := [name for name, count in Counter(table.names).items() if count > 1]:
        raise InputError(f"More than one column is named {listing(repeated)}. Give each its own name.")
    if len(table) > MAX_ROWS:
        raise InputError(
            f"The table has {len(table):,} rows, and one machine takes {MAX_ROWS:,}. Give a Dask frame."
        )
    if not len(table) or not table.names:
        raise InputError(f"The table is empty: it has {len(table)} rows and {len(table.names)} columns.")
    return table


def _from_matrix(source: Any) -> Table:
    with refusing("X isn't a table: "):
        matrix: Any = source if sparse.issparse(source) else np.asarray(source)
    if matrix.ndim == 3 and matrix.size and isinstance(matrix, np.ndarray):
        n_rows, n_steps, n_channels = matrix.shape
        names = tuple(f"{name}[{step}]" for name in default_names(n_channels) for step in range(n_steps))
        return Table(matrix.transpose(0, 2, 1).reshape(n_rows, -1), names, "numpy", n_steps)
    if matrix.ndim != 2:
        raise InputError(f"X must be a table, not a {type(source).__name__} of shape {matrix.shape}.")
    if matrix.shape[1] > MAX_COLUMNS:
        raise InputError(f"X has {matrix.shape[1]:,} columns, and varimp takes up to {MAX_COLUMNS:,}.")
    if not isinstance(matrix, np.ndarray):
        by_column = sparse.csc_matrix(matrix, copy=True)
        by_column.sum_duplicates()
        return Table(by_column, default_names(matrix.shape[1]), "sparse")
    if matrix.dtype.kind in "US" and not isinstance(source, np.ndarray):
        matrix = np.asarray(source, dtype=object)  # Rows that mix text and numbers keep their numbers.
    return Table(matrix, default_names(matrix.shape[1]), "numpy")
