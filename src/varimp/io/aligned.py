"""Turn text whose columns are set apart by spaces into text with tabs."""

import csv
import io
import re
from collections.abc import Iterable
from itertools import pairwise

from varimp.io.headers import looks_like_figure
from varimp.io.layout import lines_of
from varimp.io.unpacking import Text

_RULE = re.compile(r"[-= ]*[-=]{3}[-= ]*")
_MERGED_CELLS = re.compile(r".*  .*|[-+\d.,]+( [-+\d.,]+)+")


def with_tabs(text: Text) -> bytes:
    lines = [line for line in map(str.rstrip, lines_of(text)) if line and not _RULE.fullmatch(line)]
    words = list(csv.reader(map(str.strip, lines), delimiter=" ", skipinitialspace=True))
    if _are_even(words):
        return joined(words, "\t")
    # Some cells are empty or hold spaces. Either each space is a separator, or the places tell the cells.
    cells = [row for row in csv.reader(lines_of(text), delimiter=" ") if row]
    is_separated = _are_even(cells) and all(cells[0][1:])
    return joined(cells if is_separated else _by_place(lines) or words, "\t")


def joined(rows: Iterable[list[str]], separator: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue().encode()


def _are_even(rows: list[list[str]]) -> bool:
    return len(set(map(len, rows))) <= 1


def _by_place(lines: list[str]) -> list[list[str]]:
    """The cells between the gaps that run through every line, or nothing if those make no table."""
    ink = {place for line in lines for place, letter in enumerate(line) if letter != " "}
    outline = "".join("x" if place in ink else " " for place in range(max(ink) + 1))
    spans = [match.span() for match in re.finditer("x+", outline)]
    while (place := _false_gap(lines, spans)) is not None:
        spans[place : place + 2] = [(spans[place][0], spans[place + 1][1])]
    rows = [[line[start:end].strip() for start, end in spans] for line in lines]
    is_table = len(spans) > 1 and all(rows[0][1:])
    return rows if is_table and not any(_MERGED_CELLS.fullmatch(cell) for row in rows for cell in row) else []


def _false_gap(lines: list[str], spans: list[tuple[int, int]]) -> int | None:
    """The span after which a gap is only the space in "New York": one side lacks a title, or all cells."""
    columns = [[line[start:end].strip() for line in lines] for start, end in spans]
    for place, (left, right) in enumerate(pairwise(columns)):
        if spans[place + 1][0] - spans[place][1] > 1:
            continue
        splits_title = not any(left[1:]) or (place == len(spans) - 2 and not any(right[1:]))
        has_figures = any(all(map(looks_like_figure, filter(None, side[1:]))) for side in (left, right))
        if splits_title or not (has_figures or (left[0] and right[0])):
            return place
    return None
