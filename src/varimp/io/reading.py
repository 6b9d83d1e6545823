"""Read delimited text into a frame. Its first rows settle the layout, and Arrow parses the rest."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from varimp.arrays import Flags
from varimp.errors import InputError, failing, unknown
from varimp.io.aligned import joined, with_tabs
from varimp.io.headers import FEWEST_ROWS, read_header
from varimp.io.layout import find_separator, lines_of, top_rows
from varimp.io.settings import Reading
from varimp.io.type_inference import clean, decimal_mark, typed

HEAD_BYTES, BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN = 2**22, 2**22, 256
_EMPTY_NUMBERS = ("", "NA", "N/A", "NULL", "null", "?")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|итого|合計|합계):?", re.IGNORECASE)


def read_text(text: bytes, source: str, settings: Reading, notes: list[str]) -> pd.DataFrame:
    """A typed frame from UTF-8. What had to be decided is added to `notes`."""
    with failing(f"Can't read {source} as a table"):
        separator = find_separator(text, settings.separator, source)
        if separator == " ":
            text, separator = with_tabs(text), "\t"
        elif b'"' in (head := text[:HEAD_BYTES]) and f'{separator} "'.encode() in head:
            # Arrow sees a quote only at the very start of a cell.
            text = joined(csv.reader(lines_of(text), delimiter=separator, skipinitialspace=True), separator)
        if not (top := top_rows(text, separator, notes)):
            raise InputError(f"{source} is empty.")
        titles, n_above = read_header([row.cells for row in top], settings.header, source, notes)
        samples = [[row.cells[place] for row in top[n_above:]] for place in range(len(titles))]
        settings = replace(settings, decimal=settings.decimal or decimal_mark(samples, separator))
        types = [
            pa.float64() if _are_decimals(title, sample, settings) else pa.string()
            for title, sample in zip(titles, samples, strict=True)
        ]
        start = top[n_above - 1].end if n_above else top[0].start
        cells = _cells(text, start, separator, types, source, settings, notes)
    del text  # It is as large as the cells.
    return _typed_frame(_without_total(cells, notes), titles, settings)


def _are_decimals(title: str, sample: Sequence[str], settings: Reading) -> bool:
    """Whether Arrow may parse the column at once. Whole numbers wait: a later 007 makes them codes."""
    if settings.decimal != "." or settings.verbatim or not title or title in settings.categorical:
        return False
    filled = [cell for cell in sample if cell not in _EMPTY_NUMBERS]
    with suppress(pa.ArrowInvalid):
        pa.array(filled, pa.string()).cast(pa.float64())
        return any("." in cell for cell in filled[:100])
    return False


def _cells(
    text: bytes,
    start: int,
    separator: str,
    types: list[Any],
    source: str,
    settings: Reading,
    notes: list[str],
) -> Any:
    """An Arrow table of the rows from `start` on, without empty ones or the remarks of a single cell."""
    labels, remarks, uneven = list(map(str, range(len(types)))), list[Any](), list[Any]()
    block_size = max(BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN * len(types))  # A row must fit in a block.
    has_numbers = pa.float64() in types
    as_text = partial(_cells, text, start, separator, [pa.string()] * len(types), source, settings, notes)

    def odd_row(row: Any) -> str:
        cells = next(csv.reader([row.text], delimiter=separator), [])
        if any(map(str.strip, cells)):
            (remarks if len(cells) == 1 and len(types) > 2 else uneven).append(row)
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(memoryview(text)[start:] or b"\n"),
            pyarrow.csv.ReadOptions(
                column_names=labels, block_size=block_size, use_threads=settings.workers.threads > 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=text.find(b'"', start) >= 0,
                invalid_row_handler=odd_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(labels, types, strict=True)),
                null_values=_EMPTY_NUMBERS,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        if not has_numbers:
            raise
        return as_text()  # Further down, a column of numbers holds something else.
    if (is_empty := _empty_rows(table)).any() and has_numbers:
        return as_text()  # Only the text tells an empty row from one of NA.
    if uneven:
        place, row = min(
            ((text.find(row.text.encode(), start), row) for row in uneven), key=lambda pair: pair[0]
        )
        raise InputError(
            f"Line {text.count(b'\n', 0, place) + 1:,} of the table in {source} has {row.actual_columns} "
            f"cells, and most have {len(types)}: {row.text[:60]!r}."
        )
    if remarks:
        notes.append(f"Lines skipped for having a single cell: {len(remarks):,}.")
    return table.filter(~is_empty) if is_empty.any() else table


def _is_blank(column: Any) -> Any:
    return (column if column.type == pa.float64() else clean(column)).is_null().to_numpy()


def _empty_rows(cells: Any) -> Flags:
    is_empty = np.ones(len(cells), bool)
    for column in cells.columns:
        if is_empty.any():
            is_empty &= _is_blank(column)
    return is_empty


def _without_total(cells: Any, notes: list[str]) -> Any:
    if len(cells) < FEWEST_ROWS:
        return cells
    column = next(column for column in cells.columns if not _is_blank(column[-1:]).all())
    label = str(column[-1].as_py()).strip()
    if not _TOTAL.fullmatch(label) or clean(column).index(label).as_py() < len(cells) - 1:
        return cells
    notes.append(f"Skipped the last row, {label!r}.")
    return cells[:-1]


def _typed_frame(cells: Any, titles: list[str], settings: Reading) -> pd.DataFrame:
    kept = [place for place, title in enumerate(titles) if title or not _is_blank(cells[place]).all()]
    names = [titles[place] or f"column_{number}" for number, place in enumerate(kept, 1)]
    for name in settings.categorical:
        if name not in names:
            raise unknown("column", name, names)
    verbatim = settings.verbatim(names) if settings.verbatim else ()

    def read(number: int) -> pd.Series:
        column = cells[kept[number]]
        if names[number] in verbatim:
            return pd.Series(pc.if_else(pc.equal(column, ""), None, column).to_pandas())
        return typed(column, names[number], settings)

    found = settings.workers.map(read, range(len(names)), "")
    return pd.concat(list(found), axis=1).set_axis(names, axis=1)
