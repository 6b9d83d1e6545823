"""Tell the rows of data from a header, a survey's second header and a row of units."""

import re
from collections.abc import Sequence
from itertools import pairwise

from varimp.errors import InputError, option
from varimp.io.type_inference import real_cells

type Rows = Sequence[list[str]]

FEWEST_ROWS, COMPARED_ROWS = 10, 1000
_FIGURE = re.compile(r"[-+$€£]*[\d.,][\d.,/: T-]*(e[-+]?\d+)?%?", re.IGNORECASE)
_ANSWER_KINDS = ("Response", "Open-Ended Response")


def read_header(rows: Rows, header: bool | None, source: str, notes: list[str]) -> tuple[list[str], int]:
    """Each column's title, if it has one, and the number of rows above the data."""
    if header is not False and len(rows) > 2 and all(cell.startswith('{"ImportId"') for cell in rows[2]):
        notes.append("Skipped the two rows below the header, which describe a survey's questions.")
        return rows[0], 3
    if header is not False and _is_second_header(rows[1:]):
        notes.append("The second row, which describes a survey's answers, is part of the header.")
        return _survey_titles(rows[0], rows[1]), 2
    if header is None and not (header := _has_header(rows[:COMPARED_ROWS], source)):
        notes.append("The file has no header, so its columns are called column_1, column_2, ...")
    titles, n_above = (rows[0], 1) if header else ([""] * len(rows[0]), 0)
    if _holds_units(rows[n_above:]):
        notes.append("Skipped the row below the header, which holds words above numbers, like units.")
        n_above += 1
    return titles, n_above


def looks_like_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell))


def has_survey_marks(row: list[str]) -> bool:
    """Unlike a header that names one column Response, this row repeats the word or starts with a gap."""
    n_kinds = sum(cell in _ANSWER_KINDS for cell in row)
    return n_kinds > 1 or (n_kinds == 1 and not row[0])


def _is_second_header(rows: Rows) -> bool:
    if len(rows) < 2 or not set(rows[0]) & set(_ANSWER_KINDS):
        return False
    is_answer = any(first in _ANSWER_KINDS and first in below for first, *below in zip(*rows, strict=True))
    return not is_answer and (has_survey_marks(rows[0]) or not any(map(looks_like_figure, rows[0])))


def _survey_titles(questions: list[str], parts: list[str]) -> list[str]:
    """A question with several columns is written only above the first of them."""
    titles, question = [], ""
    for own, part in zip(questions, parts, strict=True):
        question = own or question
        titles.append(own if part in ("", *_ANSWER_KINDS) else f"{question}: {part}".removeprefix(": "))
    return titles


def _holds_units(rows: Rows) -> bool:
    if len(rows) < FEWEST_ROWS:
        return False
    n_units = 0
    for first, *below in zip(*rows[:50], strict=True):
        if real_cells([first]) and _mostly_figures(below):
            if looks_like_figure(first):
                return False
            n_units += 1
    return n_units > 1 or n_units == len(real_cells(rows[0])) == 1


def _mostly_figures(cells: list[str]) -> bool:
    real = real_cells(cells[:50])
    return sum(map(looks_like_figure, real)) > 0.9 * len(real)


def _has_header(rows: Rows, source: str) -> bool:
    """A title differs from what is below it, and a value doesn't."""
    strangers, repeats, figures = 0, 0, []
    for first, *rest in zip(*rows, strict=True):
        if not real_cells([first]) or not (below := real_cells(rest)):
            continue
        if not _mostly_figures(below):
            repeats += first in below
            strangers += first not in below and 10 * len(set(below)) < len(below)
        elif looks_like_figure(first):
            figures.append(first)
        else:
            return True
    counts_up = (
        len(figures) > 2
        and all(map(str.isdigit, figures))
        and all(int(b) == int(a) + 1 for a, b in pairwise(figures))
    )
    if counts_up or not (figures or repeats) or strangers > len(figures) + repeats:
        return True
    if strangers and strangers >= repeats:
        raise InputError(
            f"Can't tell whether the first row of {source} holds names or data. "
            f"Say {option('header', True)} or {option('header', False)}."
        )
    return False
