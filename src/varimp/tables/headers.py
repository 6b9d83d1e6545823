"""Tell a header from a first row of data."""

import re
from itertools import pairwise
from typing import Any

from varimp.errors import InputError
from varimp.tables.meaning import MISSING_NUMBERS

_FIGURE = re.compile(r"[-+$€£]*[\d.,][\d.,/: T-]*(e[-+]?\d+)?%?", re.IGNORECASE)


def has_header(cells: Any, source: str) -> bool:
    """`cells` is an Arrow table of text. A title differs from what is below it, and a value doesn't."""
    words_over_figures, strangers, repeats, figures = 0, 0, 0, []
    for column in cells.columns:
        first, *rest = column.to_pylist()
        below = [cell for cell in rest if cell and cell.lower() not in MISSING_NUMBERS]
        if not first or not below or first.lower() in MISSING_NUMBERS:
            continue
        if sum(bool(_FIGURE.fullmatch(cell)) for cell in below[:50]) > 0.9 * len(below[:50]):
            figures += [first] * bool(_FIGURE.fullmatch(first))
            words_over_figures += not _FIGURE.fullmatch(first)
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
