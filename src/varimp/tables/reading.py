"""Read a file into a frame, as people really save them."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import webencodings

from varimp.errors import InputError, failing, listing, reading, unknown
from varimp.tables.headers import has_header, looks_like_figure, without_summaries
from varimp.tables.meaning import clean, decimal_mark, typed, with_meaning
from varimp.tables.settings import Reading
from varimp.tables.table import Table, as_table
from varimp.work import Workers

MAX_TEXT_BYTES = 2**32
MAX_COLUMNS = 100_000
HEAD_ROWS, HEAD_CHARACTERS = 60, 2**22
WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")


def read_source(source: Any, settings: Reading) -> tuple[Table, list[str]]:
    """A typed table from a path or a frame, and notes on what had to be decided."""
    notes: list[str] = []
    if not isinstance(source, str | PathLike):
        return with_meaning(as_table(source), settings), notes
    path = Path(source).expanduser()
    with reading(source):
        if path.suffix.lower() in PARQUET or (path.is_dir() and any(path.glob("*.parquet"))):
            path.stat()
            with failing(f"Can't read {source} as Parquet"):
                frame = pd.read_parquet(path)
            return with_meaning(as_table(frame.reset_index() if frame.index.name else frame), settings), notes
        if path.suffix.lower() in WORKBOOKS:
            text, settings = _sheet_as_text(path, settings.sheet, notes), replace(settings, separator=",")
        else:
            text = _text_of(path, settings.encoding)
    return as_table(_parse(text, settings, str(source), notes)), notes


def _only_member(path: Path, mode: str) -> Any:
    archive = zipfile.ZipFile(path)
    members = [
        name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")
    ]
    if len(members) != 1:
        raise InputError(f"{path} must hold one table, but it holds {listing(members) or 'nothing'}.")
    return archive.open(members[0])


_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def _text_of(path: Path, encoding: str | None) -> str:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            content = file.read(
                min(path.stat().st_size + 1, MAX_TEXT_BYTES)
            )  # all of it, unless it is packed
            content += b"".join(islice(iter(lambda: file.read(2**26), b""), MAX_TEXT_BYTES // 2**26))
        if len(content) >= MAX_TEXT_BYTES:
            raise InputError(f"{path} holds over {MAX_TEXT_BYTES // 2**30} GB of text. Save it as Parquet.")
        return str(webencodings.decode(content, encoding or "utf-8", errors="strict")[0])
    except (EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged or cut off: {error}.") from error
    except LookupError as error:
        raise InputError(
            f"There is no encoding {encoding!r}. Common ones are windows-1252 and shift_jis."
        ) from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path} isn't {encoding or 'UTF-8'} text (line {line:,}). "
            "Name its encoding, as in --encoding windows-1252."
        ) from error


def _sheet_as_text(path: Path, sheet: str | None, notes: list[str]) -> str:
    path.stat()
    with failing(f"Can't read {path} as a workbook"), pd.ExcelFile(path, engine="calamine") as book:
        names = list(map(str, book.sheet_names))
        if sheet is not None and sheet not in names:
            raise unknown("sheet", sheet, names)
        sheets = (
            (name, pd.read_excel(book, name, header=None, dtype=object, keep_default_na=False))
            for name in ([sheet] if sheet else names)
        )
        name, cells = next(((name, cells) for name, cells in sheets if len(cells)), (None, pd.DataFrame()))
    if sheet is None and len(names) > 1:
        notes.append(f"Read the sheet {name!r} of {listing(names)}. Choose another with --sheet.")
    return str(cells.to_csv(header=False, index=False))


def _parse(text: str, settings: Reading, source: str, notes: list[str]) -> pd.DataFrame:
    head = io.StringIO(text[:HEAD_CHARACTERS].lstrip("\r\n"), newline="")
    lines = [line for line in islice(head, 10 * HEAD_ROWS) if line.strip()]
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
    with failing(f"Can't read {source} as a table"):
        title, text, width = _without_title(text, separator)
        cells = _cells(text, separator, width, source, notes)
    if title.strip("\r\n \t" + separator):
        notes.append("Skipped the title above the table.")
    if not len(cells):
        raise InputError(f"{source} is empty.")

    with_header = has_header(cells.slice(0, 1000), source) if settings.header is None else settings.header
    titles = [column[0].as_py() if with_header else None for column in cells.columns]
    cells = without_summaries(cells.slice(int(with_header)), notes)
    if settings.header is None and not with_header:
        notes.append("The file has no header, so its columns are called column_1, column_2, ...")
    titled = zip(titles, cells.columns, strict=True)
    columns = [(title, column) for title, column in titled if title or column.null_count < len(column)]
    names = [title or f"column_{number}" for number, (title, _) in enumerate(columns, 1)]
    for name in settings.categorical:
        if name not in names:
            raise unknown("column", name, names)
    decimal = settings.decimal or decimal_mark([column for _, column in columns], separator)
    found = Workers().map(
        lambda place: typed(columns[place][1], names[place], replace(settings, decimal=decimal)),
        range(len(names)),
        "",
    )
    return pd.concat(list(found), axis=1).set_axis(names, axis=1)


def _without_title(text: str, separator: str) -> tuple[str, str, int]:
    """Any title, the table below it, and how many cells its rows have."""
    ends = [0]

    def lines() -> Iterator[str]:
        for line in io.StringIO(text[:HEAD_CHARACTERS], newline=""):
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
        start, below = (
            rows[place - 1][1] if place else 0,
            [cells for cells, _ in rows[place + 1 :] if len(cells) == width],
        )
        if count == len(row) == width - 1 > 1 and below and any(map(looks_like_figure, below[0])):
            # The rows end in a separator, or start with a label as R writes them, and the header doesn't.
            header = text[start:end].rstrip("\r\n")
            header = separator + header if any(cells[-1].strip() for cells in below) else header + separator
            return text[:start], f"{header}\n{text[end:]}", width
        words = row[margin : margin + count]
        is_title = (
            2 * count <= fullest and all(map(str.strip, words)) and not any(map(looks_like_figure, words[:1]))
        )
        if len(row) == width and not is_title:
            return text[:start], text[start:], width
    return "", text, width


def _cells(text: str, separator: str, width: int, source: str, notes: list[str]) -> Any:
    """Every cell as trimmed text, or null. Empty rows are gone, and so are remarks of a single cell."""
    remarks, uneven = list[Any](), list[Any]()

    def odd_row(row: Any) -> str:
        cells = next(csv.reader([row.text], delimiter=separator), [])
        filled = [cell for cell in cells if cell.strip()]
        (remarks if len(cells) == 1 and width > 2 else uneven).extend([row] * bool(filled))
        return "skip"

    if f'{separator} "' in text[:HEAD_CHARACTERS]:  # Arrow sees a quote only at the very start of a cell.
        tidy = io.StringIO()
        csv.writer(tidy, delimiter=separator).writerows(
            csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        )
        text = tidy.getvalue()
    labels = list(map(str, range(width)))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text.encode()),
        pyarrow.csv.ReadOptions(column_names=labels, block_size=2**24),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values='"' in text, invalid_row_handler=odd_row
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(labels, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    if uneven:
        row = min(uneven, key=lambda row: text.find(row.text))
        line = text.count("\n", 0, text.find(row.text)) + 1
        raise InputError(
            f"Line {line:,} of the table in {source} has {row.actual_columns} cells, "
            f"and most have {width}: {row.text[:60]!r}."
        )
    if remarks:
        notes.append(f"Lines skipped for having a single cell: {len(remarks):,}.")
    table = pa.table(list(Workers().map(clean, table.columns, "")), labels)
    if all(column.null_count for column in table.columns):
        any_filled = sum(column.is_valid().to_numpy().astype(int) for column in table.columns)
        table = table.filter(any_filled > 0)
    return table
