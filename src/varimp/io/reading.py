"""Read delimited text or a workbook into a frame, as people really save them."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from varimp.errors import InputError, failing, unknown
from varimp.io.headers import has_header, looks_like_figure, without_summaries
from varimp.io.settings import Reading
from varimp.io.type_inference import clean, decimal_mark, typed
from varimp.io.unpacking import WORKBOOKS, sheet_as_text, text_of

MAX_COLUMNS = 100_000
HEAD_ROWS, HEAD_BYTES = 60, 2**22


def read_file(path: Path, settings: Reading, notes: list[str]) -> pd.DataFrame:
    """A typed frame. What had to be decided is added to `notes`."""
    if path.suffix.lower() in WORKBOOKS:
        text = sheet_as_text(path, settings.sheet, notes)
        settings = replace(settings, separator=",")
    else:
        text = text_of(path, settings.encoding)
    head, source = text[:HEAD_BYTES].decode(errors="ignore"), str(path)
    separator = _separator(head, settings, source)
    with failing(f"Can't read {source} as a table"):
        title, header, body, width = _layout(head, separator)
        if head[:title].strip("\r\n \t" + separator):
            notes.append("Skipped the title above the table.")
        if body:
            text = header.encode() + memoryview(text)[len(head[:body].encode()) :]
        columns = _cells(text, separator, width, source, notes, settings.workers.threads > 1)
    del text  # It is as large as the cells, and trimming may copy those.
    return _typed_frame(*_cleaned(columns, settings), settings, separator, source, notes)


def _separator(head: str, settings: Reading, source: str) -> str:
    lines = [
        line for line in islice(io.StringIO(head.lstrip("\r\n"), newline=""), 10 * HEAD_ROWS) if line.strip()
    ]
    if not lines:
        raise InputError(f"{source} is empty.")
    if any("\0" in line for line in lines):
        raise InputError(
            f"{source} holds NUL bytes, so it isn't text. If it is UTF-16, say --encoding utf-16."
        )
    separator = "\t" if settings.separator in ("\\t", "tab") else settings.separator or ""
    if not separator:
        with failing(f"Can't read {source} as a table"):
            dialect = clevercsv.Sniffer().sniff("".join(lines[:HEAD_ROWS])[:30_000], delimiters=",;\t|")
        separator = str(dialect.delimiter) if dialect else ""
    if len(separator) != 1:
        raise InputError(
            f"Can't tell what separates the columns of {source}. Give one character with --separator."
        )
    return separator


def _typed_frame(
    cells: Any, written: Any, settings: Reading, separator: str, source: str, notes: list[str]
) -> pd.DataFrame:
    if not len(cells):
        raise InputError(f"{source} is empty.")

    with_header = has_header(cells.slice(0, 1000), source) if settings.header is None else settings.header
    titles = [column[0].as_py() if with_header else None for column in cells.columns]
    body = without_summaries(cells.slice(int(with_header)), notes)
    body = slice(with_header + body.start, with_header + body.stop)
    cells, written = cells[body], written[body]
    if settings.header is None and not with_header:
        notes.append("The file has no header, so its columns are called column_1, column_2, ...")
    kept = [
        place
        for place, column in enumerate(cells.columns)
        if titles[place] or column.null_count < len(column)
    ]
    names = [titles[place] or f"column_{number}" for number, place in enumerate(kept, 1)]
    for name in settings.categorical:
        if name not in names:
            raise unknown("column", name, names)
    decimal = settings.decimal or decimal_mark([cells[place] for place in kept], separator)
    verbatim = settings.verbatim(names) if settings.verbatim else ()

    def read(number: int) -> pd.Series:
        if names[number] in verbatim:
            return pd.Series(written[kept[number]].to_pandas())
        return typed(cells[kept[number]], names[number], replace(settings, decimal=decimal))

    found = settings.workers.map(read, range(len(names)), "")
    return pd.concat(list(found), axis=1).set_axis(names, axis=1)


def _layout(text: str, separator: str) -> tuple[int, str, int, int]:
    """Where any title ends, any mended header, where the rest begins, and how many cells the rows have."""
    ends = [0]

    def lines() -> Iterator[str]:
        for line in io.StringIO(text, newline=""):
            ends.append(ends[-1] + len(line))
            yield line

    rows = [
        (row, ends[-1])
        for row in islice(csv.reader(lines(), delimiter=separator, skipinitialspace=True), 10 * HEAD_ROWS)
    ]
    filled = [sum(bool(cell.strip()) for cell in row) for row, _ in rows]
    widths = Counter(len(row) for (row, _), count in zip(rows, filled, strict=True) if count > 1)
    width, fullest = widths.most_common(1)[0][0] if widths else 1, max(filled)
    if width > MAX_COLUMNS:
        raise InputError(f"The table has {width:,} columns, and varimp reads up to {MAX_COLUMNS:,}.")
    margin = min((place for row, _ in rows for place, cell in enumerate(row) if cell.strip()), default=0)
    for place, ((row, end), count) in enumerate(zip(rows, filled, strict=True)):
        start = rows[place - 1][1] if place else 0
        below = [cells for cells, _ in rows[place + 1 :] if len(cells) == width]
        if count == len(row) == width - 1 > 1 and below and any(map(looks_like_figure, below[0])):
            # The rows end in a separator, or start with a label as R writes them, and the header doesn't.
            header = text[start:end].rstrip("\r\n")
            header = separator + header if any(cells[-1].strip() for cells in below) else header + separator
            return start, f"{header}\n", end, width
        words = row[margin : margin + count]
        is_title = (
            2 * count <= fullest and all(map(str.strip, words)) and not any(map(looks_like_figure, words[:1]))
        )
        if len(row) == width and not is_title:
            return start, "", start, width
    return 0, "", 0, width


def _cells(
    text: bytes, separator: str, width: int, source: str, notes: list[str], use_threads: bool
) -> list[Any]:
    """Each column as Arrow text, without the remarks of a single cell."""
    remarks, uneven = list[Any](), list[Any]()

    def odd_row(row: Any) -> str:
        cells = next(csv.reader([row.text], delimiter=separator), [])
        if any(map(str.strip, cells)):
            (remarks if len(cells) == 1 and width > 2 else uneven).append(row)
        return "skip"

    if f'{separator} "'.encode() in text[:HEAD_BYTES]:  # Arrow sees a quote only at the very start of a cell.
        tidy = io.StringIO()
        csv.writer(tidy, delimiter=separator).writerows(
            csv.reader(io.StringIO(text.decode(), newline=""), delimiter=separator, skipinitialspace=True)
        )
        text = tidy.getvalue().encode()
    labels = list(map(str, range(width)))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(column_names=labels, block_size=2**24, use_threads=use_threads),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=b'"' in text, invalid_row_handler=odd_row
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(labels, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    if uneven:
        row = min(uneven, key=lambda row: text.find(row.text.encode()))
        line = text.count(b"\n", 0, text.find(row.text.encode())) + 1
        raise InputError(
            f"Line {line:,} of the table in {source} has {row.actual_columns} cells, "
            f"and most have {width}: {row.text[:60]!r}."
        )
    if remarks:
        notes.append(f"Lines skipped for having a single cell: {len(remarks):,}.")
    return list(table.columns)


def _cleaned(columns: list[Any], settings: Reading) -> tuple[Any, Any]:
    """Tables without empty rows: of trimmed text or nulls, and of the cells as written if those are wanted.

    The list is changed in place, to save memory.
    """
    labels = list(map(str, range(len(columns))))
    written = pa.table(columns, labels) if settings.verbatim else None

    def trim(place: int) -> None:
        columns[place] = clean(columns[place])

    settings.workers.run(trim, range(len(columns)), "")
    table = pa.table(columns, labels)
    if all(column.null_count for column in table.columns):
        filled = np.logical_or.reduce([column.is_valid().to_numpy() for column in table.columns])
        table, written = table.filter(filled), written and written.filter(filled)
    return table, written or table
