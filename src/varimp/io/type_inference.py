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
    fits = [possible_marks(real_cells(islice(dict.fromkeys(column), 200))) for column in columns]
    marks = {marks[0] for marks in fits if len(marks) == 1}
    return marks.pop() if len(marks) == 1 else "." if separator == "," else None


def typed(cells: Any, name: Hashable, settings: Reading) -> pd.Series:
    """A column from Arrow text, or from the numbers that Arrow has already made of it."""
    may_be_numbers = name not in settings.categorical
    if may_be_numbers and (plain := _plain_numbers(cells, settings.decimal)) is not None:
        return _without_markers(pd.Series(plain, copy=False), settings)
    # From here on, each spelling is looked at once, however many rows have it.
    written = pc.dictionary_encode(cells, null_encoding="encode").combine_chunks()
    tidy, rows = clean(written.dictionary), written.indices.to_numpy()
    tidy = pc.if_else(pc.is_in(tidy, pa.array(settings.missing, tidy.type)), None, tidy)
    if may_be_numbers and (plain := _plain_numbers(tidy, settings.decimal)) is not None:
        return _without_markers(pd.Series(plain[rows], copy=False), settings)
    encoded = tidy.dictionary_encode()
    distinct, codes = encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy()[rows]
    if may_be_numbers and name not in settings.unused and (real := real_cells(distinct)):
        for read in (
            lambda: as_amounts(real, name, settings.decimal),
            lambda: as_durations(real, name),
            lambda: _as_flags(real),
            lambda: as_dates(real, name, settings.dates),
        ):
            if (values := read()) is not None:
                by_text = pd.Series(values, index=real).reindex(
                    [*distinct, None] if (codes < 0).any() else distinct
                )
                return _without_markers(pd.Series(by_text.array.take(codes)), settings)
    return _as_labels(distinct, codes)


def _without_markers(column: pd.Series, settings: Reading) -> pd.Series:
    """-999 also marks -999.0."""
    markers = pd.to_numeric(pd.Series(settings.missing, dtype=object), errors="coerce").dropna()
    return column.mask(column.isin(markers)) if len(markers) and column.dtype.kind in "if" else column


def _plain_numbers(cells: Any, decimal: str | None) -> Any:
    """The quick way, for numbers as a program writes them."""
    try:
        pc.cast(cells[:100], pa.float64())  # A failing cast of the whole column is slow.
        numbers = pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    looks_whole = not (numbers[:100] > np.floor(numbers[:100])).any()
    if cells.type != pa.float64():
        may_group = decimal == "," or (
            decimal is None and "," in possible_marks(real_cells(cells[:SAMPLED_ROWS].to_pylist()))
        )
        if may_group and pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        if looks_whole and any(
            map(PADDED_CODE.fullmatch, cells.filter(pc.starts_with(cells, "0")).unique().to_pylist())
        ):
            return None
    if looks_whole and numbers.min(initial=0) > -(2**53) and numbers.max(initial=0) < 2**53:
        whole = numbers.astype(np.int64)
        return whole if (whole == numbers).all() else numbers
    return numbers


def _as_flags(cells: list[str]) -> Any:
    words = [cell.lower() for cell in cells[:20]]
    return [word == "true" for word in words] if set(words) <= {"true", "false"} and len(cells) < 20 else None


def _as_labels(distinct: list[str], codes: Any) -> pd.Series:
    """Words that differ only in case, spacing or Unicode form are one level, spelt as most rows do."""
    spelling: dict[str, int] = {}
    merged = np.empty(len(distinct) + 1, np.int64)
    counts = np.bincount(codes[codes >= 0], minlength=len(distinct))
    for code in np.argsort(-counts, kind="stable").tolist():
        word = " ".join(unicodedata.normalize("NFKC", distinct[code]).split())
        merged[code] = spelling.setdefault(
            word.casefold() if len(word) > 2 or word.lower() == "no" else word, code
        )
    merged[-1] = -1
    return pd.Series(pd.array(distinct, dtype="str").take(merged[codes], allow_fill=True))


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
            cells = pa.chunked_array([pa.array(column.to_numpy(object, na_value=None), pa.large_string())])
            decimal = settings.decimal or decimal_mark([clean(cells[:SAMPLED_ROWS]).to_pylist()], ",")
            column = typed(cells, name, replace(settings, decimal=decimal))
        else:
            column = (
                column.mask(column.map(level_text).isin(settings.missing)) if settings.missing else column
            )
            column = column.astype("category") if position in categorical else column
        frame.isetitem(position, column.array)
    return replace(table, data=frame)
