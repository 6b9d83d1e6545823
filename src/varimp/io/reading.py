"""Read delimited text into a frame. Its first rows settle the layout, and pandas parses the rest."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from mmap import mmap

import pandas as pd

from varimp.errors import InputError, failing, unknown
from varimp.io.aligned import joined, with_tabs
from varimp.io.headers import FEWEST_ROWS, read_header
from varimp.io.layout import find_separator, lines_of, top_rows
from varimp.io.parsing import EMPTY_NUMBERS, Body, is_blank
from varimp.io.settings import Reading
from varimp.io.type_inference import decimal_mark, typed
from varimp.io.unpacking import Text

HEAD_BYTES, PROBED_CELLS = 2**22, 30
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|итого|合計|합계):?", re.IGNORECASE)


def read_text(text: Text, source: str, settings: Reading, notes: list[str]) -> pd.DataFrame:
    """A typed frame from UTF-8. What had to be decided is added to `notes`."""
    with failing(f"Can't read {source} as a table"):
        separator, head = find_separator(text, settings.separator, source), text[:HEAD_BYTES]
        if separator == " ":
            text, separator = with_tabs(text), "\t"
        elif b"\n" not in head or (b'"' in head and f'{separator} "'.encode() in head):
            # pandas loses cells among bare carriage returns, and sees a quote only at the start of a cell.
            text = joined(csv.reader(lines_of(text), delimiter=separator, skipinitialspace=True), separator)
        if not (top := top_rows(text, separator, notes)):
            raise InputError(f"{source} is empty.")
        titles, n_above = read_header([row.cells for row in top], settings.header, source, notes)
        samples = list(zip(*(row.cells for row in top[n_above:]), strict=True))
        settings = replace(settings, decimal=settings.decimal or decimal_mark(samples, separator))
        start = top[n_above - 1].end if n_above else top[0].start
        body = Body(
            text, source, start, separator, len(titles), settings, source if isinstance(text, mmap) else None
        )
        numbers = set() if settings.verbatim else _number_places(body, titles, samples)
        columns = body.columns(numbers, notes)
    return _typed_frame(_without_total(columns, notes), titles, settings)


def _number_places(body: Body, titles: list[str], samples: Sequence[Sequence[str]]) -> set[int]:
    """The columns that start with numbers as a program writes them, which pandas may parse as such."""
    mark = re.escape(body.settings.decimal or "")
    plain = re.compile(rf"(?!0\d)[-+]?\d+({mark}\d+)?([eE][-+]?\d+)?")
    places, whole = set[int](), set[int]()
    for place, sample in enumerate(samples):
        cells = list(islice((cell for cell in sample if cell not in EMPTY_NUMBERS), PROBED_CELLS))
        if cells and all(map(plain.fullmatch, cells)) and titles[place] not in body.settings.categorical:
            (places if mark and re.search(mark, "".join(cells)) else whole).add(place)
    return places if whole and body.has_padded_codes() else places | whole


def _without_total(columns: list[pd.Series], notes: list[str]) -> list[pd.Series]:
    if len(columns[0]) < FEWEST_ROWS:
        return columns
    column = next((column for column in columns if not is_blank(column[-1:]).all()), columns[0])
    label = str(column.iloc[-1]).strip()
    if not _TOTAL.fullmatch(label) or (column[:-1].str.strip() == label).any():
        return columns
    notes.append(f"Skipped the last row, {label!r}.")
    return [column[:-1] for column in columns]


def _typed_frame(columns: list[pd.Series], titles: list[str], settings: Reading) -> pd.DataFrame:
    kept = [place for place, title in enumerate(titles) if title or not is_blank(columns[place]).all()]
    names = [titles[place] or f"column_{number}" for number, place in enumerate(kept, 1)]
    for name in settings.categorical:
        if name not in names:
            raise unknown("column", name, names)
    verbatim = settings.verbatim(names) if settings.verbatim else ()

    def read(number: int) -> pd.Series:
        column = columns[kept[number]]
        if names[number] in verbatim:
            return column.mask(column.array == "")
        return typed(column, names[number], settings)

    found = settings.workers.map(read, range(len(names)), "")
    return pd.concat(list(found), axis=1).set_axis(names, axis=1)
