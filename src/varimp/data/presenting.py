"""The kinds of table that a model may want its rows as."""

import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, cast

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from varimp.data.coding import as_codes, is_categorical
from varimp.data.table import Table

type Converter = Callable[[Table], Any]


def as_given(rows: Table) -> Any:
    """The user's own kind."""
    if rows.is_frame and rows.kind != "pandas":
        arrow = pa.Table.from_pandas(rows.data, preserve_index=False)
        frame = nw.from_arrow(arrow, backend=cast(Any, rows.kind))
        # pandas holds polars' Enum as an ordered category.
        enums = [
            nw.col(name).cast(nw.String).cast(nw.Enum(dtype.categories))
            for name, dtype in rows.data.dtypes.items()
            if rows.kind == "polars" and getattr(dtype, "ordered", False)
        ]
        return (frame.with_columns(enums) if enums else frame).to_native()
    return as_held(rows)


def as_held(rows: Table) -> Any:
    """As varimp holds them, with a pandas frame for any frame."""
    if rows.n_steps:
        return np.ascontiguousarray(rows.data.reshape(len(rows), -1, rows.n_steps).transpose(0, 2, 1))
    return rows.data.tocsr() if rows.kind == "sparse" else rows.data


def as_array(rows: Table) -> Any:
    if not rows.is_frame:
        return rows.data.toarray() if rows.kind == "sparse" else rows.data
    nullable = any(not isinstance(dtype, np.dtype) for dtype in rows.data.dtypes)
    if nullable and not any(is_categorical(rows.column(position)) for position in range(len(rows.names))):
        return rows.data.to_numpy(dtype=np.float64, na_value=np.nan)
    return rows.data.to_numpy()


def as_frame(
    names: Sequence[Hashable] | None, levels: Mapping[int, Sequence[Hashable] | pd.Index]
) -> Converter:
    """A pandas frame with the model's own names, and its own levels in the category columns.

    Levels in an `Index` keep its dtype. A value that isn't among them becomes missing.
    """
    labels = None if names is None else pd.Index(list(names), tupleize_cols=False)

    def convert(rows: Table) -> pd.DataFrame:
        frame: pd.DataFrame = (
            rows.data if rows.is_frame else pd.DataFrame(as_array(rows), copy=False).infer_objects()
        )
        frame = frame.set_axis(list(rows.names) if labels is None else labels, axis=1)
        for position, known in levels.items():
            column = rows.column(position)
            categories = known if isinstance(known, pd.Index) else pd.Index(list(known))
            codes = np.nan_to_num(as_codes(column, rows.names[position], list(known)), nan=-1)
            frame.isetitem(position, pd.Categorical.from_codes(codes.astype(int), categories))
        return frame

    return convert


def as_copy(form: Converter) -> Converter:
    """For a model that writes to its input."""
    return lambda rows: copy.deepcopy(form(rows))
