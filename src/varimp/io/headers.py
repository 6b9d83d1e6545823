"""Tell the rows of data from a header, a row of units and a row of totals."""

import re
from itertools import pairwise
from typing import Any

from varimp.errors import InputError
from varimp.io.type_inference import MISSING_NUMBERS

_FIGURE = re.compile(r"[-+$€£]*[\d.,][\d.,/: T-]*(e[-+]?\d+)?%?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|итого|合計|합계):?", re.IGNORECASE)


def without_summaries(cells: Any, notes: list[str]) -> slice:
    """The rows without a first one of words over figures, or a last one that says it is a total."""
    start, stop = 0, len(cells)
    if len(cells) < 10:
        return slice(start, stop)
    tops = [(column[0].as_py(), column[1:50].drop_null().to_pylist()) for column in cells.columns]
    over_figures = [
        first
        for first, below in tops
        if first and first.lower() not in MISSING_NUMBERS and _mostly_figures(below)
    ]
    if len(over_figures) > 1 and not any(map(_FIGURE.fullmatch, over_figures)):
        start += 1
        notes.append("Skipped the row below the header, which holds words above numbers, like units.")
    label, column = next(
        ((column[-1].as_py(), column) for column in cells.columns if column[-1].is_valid), ("", None)
    )
    if _TOTAL.fullmatch(label) and column is not None and column.index(label).as_py() == len(cells) - 1:
        stop -= 1
        notes.append(f"Skipped the last row, {label!r}.")
    return slice(start, stop)


def looks_like_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell.strip()))


def _mostly_figures(cells: list[str]) -> bool:
    real = [cell for cell in cells[:50] if cell.lower() not in MISSING_NUMBERS]
    return sum(bool(_FIGURE.fullmatch(cell)) for cell in real) > 0.9 * len(real)


def has_header(cells: Any, source: str) -> bool:
    """`cells` is an Arrow table of text. A title differs from what is below it, and a value doesn't."""
    words_over_figures, strangers, repeats, figures = 0, 0, 0, []
    for column in cells.columns:
        first, *rest = column.to_pylist()
        below = [cell for cell in rest if cell and cell.lower() not in MISSING_NUMBERS]
        if not first or not below or first.lower() in MISSING_NUMBERS:
            continue
        if _mostly_figures(below):
            if _FIGURE.fullmatch(first):
                figures.append(first)
            else:
                words_over_figures += 1
        else:
            repeats += first in below
            strangers += first not in below and 10 * len(set(below)) < len(below)
    counts_up = (
        len(figures) > 2
        and all(map(str.isdigit, figures))
        and all(int(b) == int(a) + 1 for a, b in pairwise(figures))
    )
    if words_over_figures or counts_up or not (figures or repeats) or strangers > len(figures) + repeats:
        return True
    if strangers and strangers >= repeats:
        raise InputError(
            f"Can't tell whether the first row of {source} holds names or data. Say --header or --no-header."
        )
    return False
