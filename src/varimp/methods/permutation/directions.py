"""Which way the prediction moves as a column rises."""

from dataclasses import replace
from typing import Any

import numpy as np

from varimp.arrays import Floats
from varimp.data.coding import as_codes, as_numbers, is_categorical, sorted_levels
from varimp.results.importance import Importance

ONE_SIDED = 0.7  # Net over total movement: 85% of it goes one way.


def order_key(column: Any) -> Floats | None:
    """Numbers that rise with a numeric or two-level column. None for any other."""
    if not is_categorical(column):
        return as_numbers(column, "a column")
    try:
        levels = sorted_levels(column)
    except TypeError, ValueError:
        return None
    if getattr(column.dtype, "ordered", False):
        levels = [level for level in column.cat.categories if level in levels]
    return as_codes(column, "a column", levels) if len(levels) == 2 else None


def with_directions(result: Importance, moves: Floats) -> Importance:
    """`moves` is (features, outputs, 2): the movement with the column, and in either direction."""

    def words(output: int, sign: int = 1) -> tuple[str | None, ...]:
        return tuple(_word(sign * net, total) for net, total in moves[:, output])

    one_output = moves.shape[1] == 1
    classes = tuple(
        (label, replace(one, directions=words(0, 2 * code - 1) if one_output else words(code)))
        for code, (label, one) in enumerate(result.classes)
        if len(result.classes) == max(moves.shape[1], 2)
    )
    return replace(
        result,
        directions=words(0) if one_output else result.directions,
        classes=classes or result.classes,
        other_metrics=tuple(with_directions(other, moves) for other in result.other_metrics),
    )


def _word(net: float, total: float) -> str | None:
    if not np.isfinite(total) or total <= 0:
        return None
    return "raises" if net > ONE_SIDED * total else "lowers" if net < -ONE_SIDED * total else "mixed"
