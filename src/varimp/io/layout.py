"""Find what separates the cells of a text, and the row where its table begins."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import clevercsv
import pyarrow as pa

from varimp.errors import InputError, option
from varimp.io.headers import has_survey_marks, looks_like_figure
from varimp.io.type_inference import SAMPLED_ROWS
from varimp.io.unpacking import Text

MAX_COLUMNS = 100_000
HEAD_ROWS, SAMPLED_CELLS = 60, 500_000
_NAMED_SEPARATORS = {"\\t": "\t", "tab": "\t", "space": " "}


class Row(NamedTuple):
    cells: list[str]  # trimmed
    start: int  # in bytes
    end: int


def lines_of(text: Text) -> Iterator[str]:
    return io.TextIOWrapper(pa.BufferReader(text), "utf-8", newline="")


def find_separator(text: Text, given: str | None, source: str) -> str:
    lines = list(islice(filter(str.strip, lines_of(text)), HEAD_ROWS))
    if not lines:
        raise InputError(f"{source} is empty.")
    separator = _NAMED_SEPARATORS.get(given, given) if given else _sniffed(lines)
    if len(separator) != 1:
        raise InputError(
            f"Can't tell what separates the columns of {source}. "
            f"Give one character with {option('separator')}."
        )
    return separator


def _sniffed(lines: list[str]) -> str:
    dialect = clevercsv.Sniffer().sniff("".join(lines)[:30_000], delimiters=",;\t|")
    separator = str(dialect.delimiter) if dialect else ""
    n_words = [len(line.split()) for line in lines]
    if not separator:
        return " " if 2 * n_words.count(1) < len(lines) else ""
    # The commas in an aligned table's numbers pass for separators, but its header has none.
    is_aligned = min(n_words) == max(n_words) > 1 and any("  " in line for line in lines)
    return " " if is_aligned and separator == "," and "," not in lines[0] else separator


def top_rows(text: Text, separator: str, notes: list[str]) -> list[Row]:
    """The table's first filled rows, all equally wide, from its header if it has one."""
    rows = list(_filled_rows(text, separator))
    if not rows:
        return []
    head = rows[: 10 * HEAD_ROWS]
    widths = Counter(len(row.cells) for row in head if _n_filled(row) > 1)
    width = widths.most_common(1)[0][0] if widths else len(rows[0].cells)
    if width > MAX_COLUMNS:
        raise InputError(f"The table has {width:,} columns, and varimp reads up to {MAX_COLUMNS:,}.")
    place, rows[place] = _first_row(head, width)
    if place:
        notes.append("Skipped the title above the table.")
    return [row for row in rows[place:] if len(row.cells) == width]


def _filled_rows(text: Text, separator: str) -> Iterator[Row]:
    start = end = n_rows = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in lines_of(text):
            end += len(line.encode())
            yield line

    for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
        if any(trimmed := list(map(str.strip, cells))):
            yield Row(trimmed, start, end)
            n_rows += 1
            if n_rows > SAMPLED_ROWS or (n_rows >= HEAD_ROWS and n_rows * len(cells) > SAMPLED_CELLS):
                return
        start = end


def _n_filled(row: Row) -> int:
    return len(row.cells) - row.cells.count("")


def _first_row(rows: list[Row], width: int) -> tuple[int, Row]:
    """The first that is no title, and its place."""
    fullest = max(map(_n_filled, rows))
    margin = min(next(place for place, cell in enumerate(row.cells) if cell) for row in rows)
    for place, row in enumerate(rows):
        cells, count = row.cells, _n_filled(row)
        below = [other.cells for other in rows[place + 1 :] if len(other.cells) == width]
        if count == len(cells) == width - 1 > 1 and below and any(map(looks_like_figure, below[0])):
            # The rows end in a separator, or start with a label as R writes them, and the header doesn't.
            has_labels = any(other[-1] for other in below)
            return place, row._replace(cells=["", *cells] if has_labels else [*cells, ""])
        words = cells[margin : margin + count]
        is_title = 2 * count <= fullest and all(words) and not looks_like_figure(words[0])
        if len(cells) == width and (not is_title or (count > 1 and below and has_survey_marks(below[0]))):
            return place, row
    return 0, rows[0]
