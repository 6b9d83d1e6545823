"""Decide what a column of text holds: numbers, dates, yes or no, or labels."""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from varimp.data.coding import is_categorical, level_text
from varimp.data.table import Table
from varimp.errors import InputError, listing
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

_GAPS = "' \u00a0\u202f\u2019"
_STYLES = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{other}{_GAPS}]\d{{3}})+)(\{mark}\d*)?|\{mark}\d+)(e[-+]?\d+)?|[-+]?inf(inity)?"
    )
    for mark, other in ((".", ","), (",", "."))
}
_UNITS = re.compile(r"^([-+]?)[$€£¥]\s*|\s*[$€£¥%]$")
_CODE = re.compile(r"0\d+")
FEW_STRAYS, MANY_NUMBERS, SAMPLED_ROWS = 3, 20, 2000


def clean(cells: Any) -> Any:
    """Arrow text without the spaces around it, and null where that leaves nothing."""
    trimmed = pc.utf8_trim_whitespace(cells)
    is_empty = pc.equal(trimmed, "")
    return pc.if_else(is_empty, None, trimmed) if pc.any(is_empty).as_py() else trimmed


def _bare(text: str) -> str:
    """A figure without its currency or percent sign, and with a plain minus."""
    text = text.lower().replace("\u2212", "-")
    return _UNITS.sub(r"\1", f"-{text[1:-1]}" if text[0] == "(" and text[-1] == ")" else text)


def _is_written(cells: Sequence[str], mark: str) -> bool:
    return all(_STYLES[mark].fullmatch(_bare(cell)) for cell in cells)


def decimal_mark(columns: Sequence[Any], separator: str) -> str | None:
    """The file's own, where some column can be read only one way. Otherwise what its separator suggests."""
    marks = set()
    for column in columns:
        cells = [
            cell
            for cell in column[:SAMPLED_ROWS].drop_null().unique()[:200].to_pylist()
            if cell.lower() not in MISSING_NUMBERS
        ]
        if len(fits := [mark for mark in _STYLES if _is_written(cells, mark)]) == 1:
            marks.add(fits[0])
    return marks.pop() if len(marks) == 1 else "." if separator == "," else None


def typed(cells: Any, name: Hashable, settings: Reading) -> pd.Series:
    """A column from cleaned Arrow text."""
    if settings.missing:
        cells = pc.if_else(pc.is_in(cells, pa.array(settings.missing, cells.type)), None, cells)
    if name not in settings.categorical and (plain := _plain_numbers(cells, settings.decimal)) is not None:
        return _without_markers(pd.Series(plain, copy=False), settings)
    encoded = pa.chunked_array(cells).combine_chunks().dictionary_encode()
    distinct = encoded.dictionary.to_pylist()
    codes = encoded.indices.fill_null(-1).to_numpy()
    if name not in (*settings.categorical, *settings.unused):
        real = [cell for cell in distinct if cell.lower() not in MISSING_NUMBERS]
        for read in (
            (_as_numbers, _as_flags, lambda *given: as_dates(real, name, settings.dates)) if real else ()
        ):
            if (values := read(real, name, settings)) is not None:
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
        numbers = pc.cast(cells, pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    may_group = decimal == "," or (
        decimal is None and _is_written(cells[:SAMPLED_ROWS].drop_null().to_pylist(), ",")
    )
    if may_group and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    if not (numbers[:100] > np.floor(numbers[:100])).any():
        if pc.any(
            pc.match_substring_regex(cells.filter(pc.starts_with(cells, "0")).unique(), f"^{_CODE.pattern}$")
        ).as_py():
            return None
        if (
            cells.null_count == 0
            and (numbers == numbers.round()).all()
            and np.abs(numbers).max(initial=0) < 2**53
        ):
            return numbers.astype(np.int64)
    return numbers


def _as_numbers(cells: list[str], name: Hashable, settings: Reading) -> Any:
    if not any(_is_written([cell], mark) for cell in cells[: FEW_STRAYS + 1] for mark in _STYLES) or any(
        map(_CODE.fullmatch, cells)
    ):
        return None
    strays = {mark: [cell for cell in cells if not _is_written([cell], mark)] for mark in _STYLES}
    readings = {mark: _parsed(cells, mark) for mark in _STYLES if not strays[mark]}
    if not readings:
        if len(fewest := min(strays.values(), key=len)) <= FEW_STRAYS and len(cells) >= MANY_NUMBERS:
            raise InputError(
                f"Column {name!r} holds numbers, but also {listing(fewest)}. If that means missing, say "
                f"--missing {fewest[0]!r}. If these are labels, say --categorical {name!r}."
            )
        return None
    if settings.decimal in readings:
        return readings[settings.decimal]
    if len(readings) == 2 and not np.array_equal(*readings.values()):
        example = next(cell for cell in cells if re.search("[.,]", cell))
        raise InputError(
            f"In column {name!r}, {example} may hold a decimal or a thousands mark. "
            "Say --decimal . or --decimal ,"
        )
    return next(iter(readings.values()))


def _parsed(cells: list[str], mark: str) -> Any:
    table = str.maketrans({mark: "."} | dict.fromkeys(_GAPS + ("," if mark == "." else ".")))
    return np.array([float(_bare(cell).translate(table)) for cell in cells])


def _as_flags(cells: list[str], name: Hashable, settings: Reading) -> Any:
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
            cells = clean(
                pa.chunked_array([pa.array(column.to_numpy(object, na_value=None), pa.large_string())])
            )
            column = typed(
                cells, name, replace(settings, decimal=settings.decimal or decimal_mark([cells], ","))
            )
        else:
            column = (
                column.mask(column.map(level_text).isin(settings.missing)) if settings.missing else column
            )
            column = column.astype("category") if position in categorical else column
        frame.isetitem(position, column.array)
    return replace(table, data=frame)
