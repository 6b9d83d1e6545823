"""Have pandas parse the rows below a header, and catch what it passes over: short rows, and 007 as 7."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from varimp.arrays import Flags
from varimp.errors import InputError
from varimp.io.layout import lines_of
from varimp.io.settings import Reading
from varimp.io.unpacking import Text

SCANNED_BYTES = 2**19  # Larger blocks fall out of the processor's cache.
BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN = 2**22, 2**14  # Each column of each block has a fixed cost.
EMPTY_NUMBERS = ("", "NA", "N/A", "NULL", "null", "?")
HEAD_BYTES, MOST_TYPED = 2**17, 500
_ARROW_TEXT = pd.ArrowDtype(pa.large_string())  # pandas fills this twice as fast as its own "str".
_INK = re.compile(r"[^\W_]")


def is_blank(column: pd.Series) -> Flags:
    return np.asarray(column.str.strip() == "" if column.dtype == "str" else column.isna(), bool)


class _OpenQuoteError(InputError):
    """The text, or only a block of it, ends inside a quoted cell."""


@dataclass(frozen=True)
class Body:
    """The rows of a text from the byte `start` on."""

    text: Text
    source: str
    start: int
    separator: str
    width: int
    settings: Reading
    path: str | None = None  # of a file that holds just this text

    def columns(self, numbers: set[int], notes: list[str]) -> list[pd.Series]:
        """Numbers at those of these places that hold nothing else, and text at all others."""
        if (clean := self._at_once(numbers)) is not None:
            return [column for _, column in clean.items()]
        blocks, workers = self._blocks(), self.settings.workers
        try:
            read = list(workers.map(lambda block: self._read(block, numbers), blocks, ""))
        except _OpenQuoteError:  # A quote that opens no cell, as in 5" nail, may have misplaced a cut.
            read = [self._read(slice(self.start, None), numbers)]
        frames, remarks = zip(*read, strict=True)
        columns = [column for _, column in pd.concat(frames, ignore_index=True).items()]
        if others := {place for place in numbers if columns[place].dtype.kind not in "if"}:
            return self.columns(numbers - others, notes)
        if any(remarks):
            notes.append(f"Lines skipped for having a single cell: {sum(remarks):,}.")
        return columns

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

    def _at_once(self, numbers: set[int]) -> pd.DataFrame | None:
        """pandas is quickest on a file that it opens itself, with all cores. None if anything is odd."""
        above = self.text[: self.start]
        is_plain = self.path and len(above.splitlines()) == above.count(b"\n") <= 1
        if (
            not is_plain
            or len(self.text) < BLOCK_BYTES
            or self.width > MOST_TYPED
            or self.settings.workers.n_jobs is not None
        ):
            return None
        head = self.text[self.start : self.text.find(b"\n", self.start + HEAD_BYTES) + 1]
        with suppress(ValueError, OverflowError):
            kinds = self._parsed(head, numbers).dtypes
            if all(kinds[place].kind in "if" for place in numbers):
                # Without a type for each column, pandas would warn of mixed ones and not refuse them.
                types = {place: kind if place in numbers else _ARROW_TEXT for place, kind in enumerate(kinds)}
                frame = self._frame(self.path, numbers, skiprows=int(bool(above)), dtype=types)
                frame = frame.astype(dict.fromkeys(types.keys() - numbers, "str"))
                if frame.shape[1] == self.width and self._are_full_rows(frame, self.text, self.start):
                    return frame
        return None

    def _blocks(self) -> list[slice]:
        """Runs of whole rows for our threads. Only a process-wide option limits those of pandas."""
        size = max(BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN * self.width)
        blocks, start, end, n_quotes = [], self.start, self.start, 0
        while cut := self.text.find(b"\n", max(start + size, end)) + 1:
            if self.text.find(b'"', end, cut) >= 0:
                n_quotes += self.text[end:cut].count(b'"')
            end = cut
            if n_quotes % 2 == 0 or end > start + 2 * size:
                blocks.append(slice(start, end))
                start, n_quotes = end, 0
        return [*blocks, slice(start, None)]

    def _read(self, block: slice, numbers: set[int]) -> tuple[pd.DataFrame, int]:
        """A block's rows, and how many remarks lay among them."""
        text = self.text[block]
        with suppress(pd.errors.ParserError):  # A row is too long or a quote is open, which is named below.
            if self._are_full_rows(frame := self._parsed(text, numbers), text):
                return frame, 0
        text, n_remarks = self._full_rows(block)
        return self._parsed(text, numbers), n_remarks

    def _parsed(self, text: bytes, numbers: set[int]) -> pd.DataFrame:
        # A made-up first row sets the width and types. With `dtype`, pandas swaps the warning filters.
        pattern = self.separator.join("0" if place in numbers else '"x"' for place in range(self.width))
        return self._frame(io.BytesIO(f"{pattern}\n".encode() + text), numbers, low_memory=False)[1:]

    def _frame(self, source: Any, numbers: set[int], **options: Any) -> pd.DataFrame:
        # Settings by column are slow on a wide table.
        gaps: Any = dict.fromkeys(numbers, EMPTY_NUMBERS) if len(numbers) < self.width else EMPTY_NUMBERS
        frame: pd.DataFrame = pd.read_csv(
            source,
            sep=self.separator,
            engine="c",
            header=None,
            na_values=gaps,
            keep_default_na=False,
            decimal=self.settings.decimal or "\x01",  # While the mark is unknown, 1.234 is no number.
            **options,
        )
        return frame

    def _are_full_rows(self, frame: pd.DataFrame, text: Text, start: int = 0) -> bool:
        """pandas reads an empty row as it does one of NA, and pads a short one with gaps."""
        is_empty, last = np.ones(len(frame), bool), frame[self.width - 1]
        for _, column in frame.items():
            is_empty &= is_blank(column)
            if not is_empty.any():
                break
        if is_empty.any() or not (last.isna() | (last == "")).any():
            return not is_empty.any()
        # Only a count of the separators tells a gap in the last column from a short row.
        n_separators = int(np.count_nonzero(np.frombuffer(text, np.uint8)[start:] == ord(self.separator)))
        if text.find(b'"', start) >= 0:
            texts = [pa.array(column.array) for _, column in frame.items() if column.dtype == "str"]
            n_separators -= sum(pc.sum(pc.count_substring(text, self.separator)).as_py() for text in texts)
        return n_separators == len(frame) * (self.width - 1)

    def _full_rows(self, block: slice) -> tuple[bytes, int]:
        """The block without empty rows or the remarks of a single cell, and the count of those."""
        lines, n_remarks, end = list(lines_of(self.text[block])), 0, 0

        def fault(what: str) -> str:
            number = len(self.text[: block.start].splitlines()) + first + 1
            return f"Line {number:,} of the table in {self.source} {what}: {line.rstrip('\r\n')[:60]!r}."

        for first, line in enumerate(lines):
            is_plain = line.count(self.separator) == self.width - 1 and '"' not in line and _INK.search(line)
            if is_plain or first < end:  # Lines before `end` lie within a quoted cell.
                continue
            # Only an open quote makes the reader take the added line.
            rest = chain(map(lines.__getitem__, range(first, len(lines))), [""])
            reader = csv.reader(rest, delimiter=self.separator)
            try:
                cells = next(reader)
            except csv.Error as error:
                raise InputError(fault("has a quote that is never closed, or too long a cell")) from error
            if (end := first + reader.line_num) > len(lines):
                raise _OpenQuoteError(fault("has a quote that is never closed"))
            is_filled = any(map(str.strip, cells))
            if is_filled and len(cells) == self.width:
                continue
            if is_filled and (len(cells) > 1 or self.width <= 2):
                raise InputError(fault(f"has {len(cells)} cells, and most have {self.width}"))
            n_remarks += is_filled
            lines[first:end] = [""] * (end - first)
        return "".join(lines).encode(), n_remarks
