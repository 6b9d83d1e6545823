"""Which way the prediction moves as a column rises."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from varimp.arrays import Floats
from varimp.data.coding import as_codes, as_numbers, is_categorical, level_text, sorted_levels
from varimp.data.table import Table
from varimp.results.effect import ONE_SIDED
from varimp.results.importance import Importance

FLIPPED = {"raises": "lowers", "lowers": "raises"}


def order_key(column: Any) -> Floats | None:
    """Numbers that rise with a numeric or two-level column. None for any other."""
    if not is_categorical(column):
        return as_numbers(column, "a column")
    return as_codes(column, "a column", levels) if (levels := two_levels(column)) else None


def two_levels(column: Any) -> list[Any]:
    """The lower and the higher, if the column holds just two labels."""
    try:
        levels = sorted_levels(column) if is_categorical(column) else []
    except TypeError, ValueError:
        return []
    if getattr(column.dtype, "ordered", False):
        levels = [level for level in column.cat.categories if level in levels]
    return levels if len(levels) == 2 else []


def higher_levels(table: Table, column_sets: Iterable[Sequence[int]]) -> tuple[str, ...]:
    """For each set that is one column of two labels, the higher. Empty if there is no such set."""
    each = (
        two_levels(table.column(one[0])) if len(one) == 1 and table.is_frame else [] for one in column_sets
    )
    texts = tuple(level_text(levels[1]) if levels else "" for levels in each)
    return texts if any(texts) else ()


def with_directions(
    result: Importance, moves: Floats, labels: Sequence[Hashable], higher: tuple[str, ...]
) -> Importance:
    """`moves` is (features, outputs, 2): the movement with the column, and in either direction."""

    def about(one: Importance, place: int) -> Importance:
        output, sign = (0, 2 * place - 1) if moves.shape[1] == 1 else (place, 1)
        words = tuple(_word(sign * net, total) for net, total in moves[:, output])
        return replace(
            one, directions=words, positive=labels[place] if labels else None, higher_levels=higher
        )

    return replace(
        about(result, 1) if moves.shape[1] == 1 else result,
        classes=tuple((label, about(one, labels.index(label))) for label, one in result.classes),
        other_metrics=tuple(with_directions(one, moves, labels, higher) for one in result.other_metrics),
    )


def toward(result: Importance, positive: Hashable | None) -> Importance:
    """With its directions about this class."""
    if positive in result.by_class:
        own = result.by_class[positive]
        result = replace(
            result, directions=own.directions, positive=own.positive, higher_levels=own.higher_levels
        )
    elif result.positive not in (None, positive):
        words = tuple(word and FLIPPED.get(word, word) for word in result.directions)
        result = replace(result, directions=words, positive=positive)
    return replace(
        result,
        other_metrics=tuple(toward(one, positive) for one in result.other_metrics),
        segments=tuple((label, toward(one, positive)) for label, one in result.segments),
    )


def _word(net: float, total: float) -> str | None:
    if not np.isfinite(total) or total <= 0:
        return None
    return "raises" if net > ONE_SIDED * total else "lowers" if net < -ONE_SIDED * total else "mixed"
