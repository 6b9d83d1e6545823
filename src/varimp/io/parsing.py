"""Have pandas parse the rows below a header, and catch what it passes over: short rows, and 007 as 7."""

import csv
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from varimp.arrays import Flags
from varimp.errors import InputError
from varimp.io.layout import lines_of
from varimp.io.settings import Reading
from varimp.io.unpacking import MappedFile, Text
from varimp.work import blocks

SCANNED_BYTES = 2**19  # Larger blocks fall out of the processor's cache.
EMPTY_NUMBERS = ("", "NA", "N/A", "NULL", "null", "?")
_TEXT = pd.ArrowDtype(pa.large_string())  # pandas fills this twice as fast as its own "str".


def is_blank(column: pd.Series) -> Flags:
    return np.asarray(column.str.strip() == "" if column.dtype == _TEXT else column.isna(), bool)


@dataclass(frozen=True)
class Body:
    """The rows of a text from the byte `start` on."""

    text: Text
    start: int
    separator: str
    width: int
    settings: Reading

    def columns(self, numbers: set[int], source: str, notes: list[str]) -> list[pd.Series]:
        """Numbers at those of these places that hold nothing else, and text at all others."""
        with suppress(pd.errors.ParserError):  # A row is too long, and the walk below names it.
            if self._are_full_rows(columns := self._parsed(numbers)):
                return columns
        return replace(self, text=self._full_rows(source, notes), start=0)._parsed(numbers)

    def has_padded_codes(self) -> bool:
        """Whether any cell but the very first may be one such as 007."""
        content = np.frombuffer(self.text, np.uint8)[max(self.start - 1, 0) :]

        def is_edge(found: Any) -> Any:  # Line ends, spaces and the quote have the lowest codes.
            return (found <= ord('"')) | (found == ord(self.separator))

        def search(start: int) -> bool:
            part = content[start : start + SCANNED_BYTES + 2]
            is_lead = is_edge(part[:-2])
            is_lead &= part[1:-1] == ord("0")
            is_lead &= part[2:] - ord("0") < 10
            places = start + np.flatnonzero(is_lead) + 2
            while len(places := places + 1):  # Follow the digits: 05:30 is no code.
                if places[-1] == len(content) or is_edge(found := content[places]).any():
                    return True
                places = places[found - ord("0") < 10]
            return False

        starts = range(0, len(content), SCANNED_BYTES)
        return any(self.settings.workers.map(search, starts, ""))

    def _parsed(self, numbers: set[int]) -> list[pd.Series]:
        # pandas uses threads only on a file that it opens itself, and skips reliably only a single line.
        above = self.text[: self.start]
        is_simple = len(above.splitlines()) == above.count(b"\n") <= 1
        path = self.text.path if isinstance(self.text, MappedFile) and is_simple else None
        text_types = {place: _TEXT for place in range(self.width) if place not in numbers}
        # Settings by column are slow on a wide table.
        gaps: Any = dict.fromkeys(numbers, EMPTY_NUMBERS) if text_types else EMPTY_NUMBERS
        with (
            pd.option_context("mode.max_threads", self.settings.workers.threads),
            warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning),
        ):
            frame = pd.read_csv(
                path or pa.BufferReader(memoryview(self.text)[self.start :]),
                sep=self.separator,
                engine="c",
                names=range(self.width),
                skiprows=1 if path and above else 0,
                dtype=text_types or None,
                na_values=gaps,
                keep_default_na=False,
                decimal=self.settings.decimal or "\x01",  # While the mark is unknown, 1.234 is no number.
            )
        columns = [column for _, column in frame.items()]
        held = {place for place in numbers if columns[place].dtype.kind in "if"}
        return columns if held == numbers else self._parsed(held)

    def _are_full_rows(self, columns: list[pd.Series]) -> bool:
        """pandas reads an empty row as it does one of NA, and pads a short one with gaps."""
        is_empty = np.ones(len(columns[0]), bool)
        for column in columns:
            if is_empty.any():
                is_empty &= is_blank(column)
        if is_empty.any() or not (columns[-1].isna() | (columns[-1] == "")).any():
            return not is_empty.any()
        # Only a count of the separators tells a gap in the last column from a short row.
        content = np.frombuffer(self.text, np.uint8)[self.start :]
        parts = blocks(len(content), SCANNED_BYTES)
        n_separators = sum(int(np.count_nonzero(content[part] == ord(self.separator))) for part in parts)
        if self.text.find(b'"', self.start) >= 0:
            texts = [pa.chunked_array(column) for column in columns if column.dtype == _TEXT]
            n_separators -= sum(pc.sum(pc.count_substring(text, self.separator)).as_py() for text in texts)
        return n_separators == len(is_empty) * (self.width - 1)

    def _full_rows(self, source: str, notes: list[str]) -> bytes:
        """The text without empty rows or the remarks of a single cell."""
        lines, kept, n_remarks, first = list(lines_of(self.text[self.start :])), [], 0, 0
        for cells in (reader := csv.reader(lines, delimiter=self.separator)):
            if any(map(str.strip, cells)):
                if len(cells) == self.width:
                    kept += lines[first : reader.line_num]
                elif len(cells) == 1 and self.width > 2:
                    n_remarks += 1
                else:
                    line = len(self.text[: self.start].splitlines()) + first + 1
                    raise InputError(
                        f"Line {line:,} of the table in {source} has {len(cells)} cells, "
                        f"and most have {self.width}: {lines[first].rstrip('\r\n')[:60]!r}."
                    )
            first = reader.line_num
        if n_remarks:
            notes.append(f"Lines skipped for having a single cell: {n_remarks:,}.")
        return "".join(kept).encode()
