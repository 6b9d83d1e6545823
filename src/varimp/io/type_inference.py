"""Decide what a column of text holds: numbers, dates, yes or no, or labels."""

import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from varimp.data.coding import is_categorical, level_text
from varimp.data.table import Table
from varimp.io.amounts import PADDED_CODE, as_amounts, as_durations, possible_marks
from varimp.io.dates import as_dates
from varimp.io.settings import Reading

# These mean "missing" among numbers and dates. Among labels they may be real levels, and are kept.
MISSING_NUMBERS = (
    "na",
    "<na>",
    "n/a",
    "n.a.",
    "nan",
    "null",
    "none",
    "#n/a",
    "#div/0!",
    "#value!",
    "?",
    "-",
    "--",
    ".",
    "\\n",
)

SAMPLED_ROWS = 2000


def clean(cells: Any) -> Any:
    """Arrow text without the spaces around it, and null where that leaves nothing."""
    trimmed = pc.utf8_trim_whitespace(cells)
    is_empty = pc.equal(trimmed, "")
    return pc.if_else(is_empty, None, trimmed) if pc.any(is_empty).as_py() else trimmed


def real_cells(cells: Iterable[str | None]) -> list[str]:
    """Those that are filled with something other than a word for missing."""
    return [cell for cell in cells if cell and cell.lower() not in MISSING_NUMBERS]


def decimal_mark(columns: Iterable[Sequence[str | None]], separator: str) -> str | None:
    """The file's own, where some column can be read only one way. Otherwise what its separator suggests."""
    marks, usual = set[str](), "." if separator == "," else None
    for column in columns:
        cells = real_cells(islice(dict.fromkeys(column), 200))
        if len(fitting := possible_marks([cell for cell in cells if not cell.isdecimal()])) == 1:
            marks.update(fitting)
        if usual in marks:
            break
    return marks.pop() if len(marks) == 1 else usual


def typed(column: pd.Series, name: Hashable, settings: Reading) -> pd.Series:
    """A column from its text, or from the numbers that pandas has already made of it."""
    if column.dtype.kind in "if":
        return _without_markers(_as_whole(column), settings)
    # pandas swaps the warning filters to convert or align a Series. Threads run this, so they pass arrays.
    cells = pa.chunked_array(pa.array(column.array))
    if not settings.missing and (plain := _plain(cells, name, settings)) is not None:
        return plain
    # From here on, each spelling is looked at once, however many rows have it.
    tidy = clean(written := cells.unique())
    tidy = pc.if_else(pc.is_in(tidy, pa.array(settings.missing, tidy.type)), None, tidy)
    if (values := _values(tidy, name, settings)) is not None:
        rows = pc.index_in(cells, written).to_numpy()
        return pd.Series(_without_markers(values, settings).array.take(rows), copy=False)
    levels = [cell and _level(cell) for cell in tidy.to_pylist()]
    if tidy.equals(written) and len(set(levels)) == len(levels):
        return pd.Series(cells, dtype="str")
    return _as_labels(tidy, pa.array(levels, pa.string()), pc.index_in(cells, written).to_numpy())


def _values(spellings: Any, name: Hashable, settings: Reading) -> pd.Series | None:
    """What each spelling stands for, unless they are labels."""
    if (plain := _plain(spellings, name, settings)) is not None:
        return plain
    cells = spellings.to_pylist()
    if name in (*settings.categorical, *settings.unused) or not (real := real_cells(dict.fromkeys(cells))):
        return None
    for read in (
        lambda: as_amounts(real, name, settings.decimal),
        lambda: as_durations(real, name),
        lambda: _as_flags(real),
        lambda: as_dates(real, name, settings.dates),
    ):
        if (values := read()) is not None:
            return pd.Series(values, index=real).reindex(cells)
    return None


def _without_markers(column: pd.Series, settings: Reading) -> pd.Series:
    """-999 also marks -999.0."""
    if not settings.missing or column.dtype.kind not in "if":
        return column
    is_marker = column.isin(pd.to_numeric(list(settings.missing), errors="coerce"))
    return column.mask(is_marker.to_numpy())


def _cast(cells: Any, kind: Any) -> pd.Series | None:
    try:
        cells[:100].cast(kind)  # A failing cast of the whole column is slow.
        return pd.Series(cells.cast(kind).to_numpy(zero_copy_only=False), copy=False)
    except pa.ArrowInvalid:
        return None


def _plain(cells: Any, name: Hashable, settings: Reading) -> pd.Series | None:
    """Numbers and dates as a program writes them, which Arrow reads."""
    if name in settings.categorical:
        return None
    if (numbers := _cast(cells, pa.float64())) is None:
        return None if name in settings.unused else _cast(cells, pa.timestamp("us"))
    may_group = settings.decimal == "," or (
        settings.decimal is None and "," in possible_marks(real_cells(cells[:SAMPLED_ROWS].to_pylist()))
    )
    if may_group and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    if (numbers.to_numpy() > np.floor(numbers.to_numpy())).any():  # Beside a fraction, 007 is no code.
        return numbers
    if any(map(PADDED_CODE.fullmatch, cells.filter(pc.starts_with(cells, "0")).unique().to_pylist())):
        return None
    exact = _cast(cells, pa.int64()) if numbers.abs().max() >= 2**53 else None  # Floats round these.
    return _as_whole(numbers) if exact is None else exact


def _as_whole(numbers: pd.Series) -> pd.Series:
    whole = _cast(pa.array(numbers.to_numpy()), pa.int64())
    return numbers if whole is None else whole


def _as_flags(cells: list[str]) -> Any:
    words = [cell.lower() for cell in cells[:20]]
    return [word == "true" for word in words] if set(words) <= {"true", "false"} and len(cells) < 20 else None


def _level(cell: str) -> str:
    """Words that differ only in case, spacing or Unicode form are one level."""
    word = " ".join(unicodedata.normalize("NFKC", cell).split())
    return word.casefold() if len(word) > 2 or word.lower() == "no" else word


def _as_labels(spellings: Any, levels: Any, rows: Any) -> pd.Series:
    """Each level as most of its rows spell it."""
    commonest = np.argsort(-np.bincount(pc.index_in(spellings, spellings).to_numpy()[rows]), kind="stable")
    usual = spellings.take(commonest).take(pc.index_in(levels, levels.take(commonest)))
    return pd.Series(usual.take(rows), dtype="str")


def with_meaning(table: Table, settings: Reading) -> Table:
    """A frame's text columns, read as those of a file are. Other columns stay as they are."""
    categorical = table.positions(settings.categorical)
    if not table.is_frame:
        return table
    frame = table.data.copy(deep=False)
    verbatim = settings.verbatim(table.names) if settings.verbatim else ()
    for position, (name, dtype) in enumerate(zip(table.names, frame.dtypes, strict=True)):
        is_plain = dtype.kind in "biuf" and not settings.missing and position not in categorical
        if is_plain or name in verbatim:
            continue
        column = table.column(position)
        if name in settings.unused:
            column = column.astype("str") if is_categorical(column) else column
        elif column.dtype != "category" and pd.api.types.infer_dtype(column) == "string":
            column = column.astype("str")
            sample = clean(pa.array(column.array[:SAMPLED_ROWS])).to_pylist()
            decimal = settings.decimal or decimal_mark([sample], ",")
            column = typed(column, name, replace(settings, decimal=decimal))
        else:
            column = (
                column.mask(column.map(level_text).isin(settings.missing)) if settings.missing else column
            )
            column = column.astype("category") if position in categorical else column
        frame.isetitem(position, column.array)
    return replace(table, data=frame)
