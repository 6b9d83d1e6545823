"""A method's result on each segment's rows."""

from collections.abc import Callable, Hashable
from dataclasses import replace

import numpy as np

from varimp.arrays import Flags
from varimp.data.points import FEWEST_ROWS as NAMED_FROM_ROWS
from varimp.errors import InputError
from varimp.evaluation.problem import Problem
from varimp.results.importance import Importance

FEWEST_ROWS = 10


def with_segments(result: Importance, problem: Problem, on_rows: Callable[[Flags], Importance]) -> Importance:
    """`on_rows` gives the result of the same models on the marked rows."""
    found: list[tuple[Hashable, Importance]] = []
    notes = []
    for label, marked in problem.segments or ():
        try:
            if np.count_nonzero(problem.target.weight[marked]) < FEWEST_ROWS:
                raise InputError(f"It has fewer than {FEWEST_ROWS} rows.")
            own = on_rows(marked)
            if np.isnan(own.errors).all() > np.isnan(result.errors).all():
                raise InputError("It has too few independent rows.")
            found.append((label, replace(own, notes=(), buckets=np.empty(0), rows_digest="")))
        except InputError as error:
            which = f"The segment {label!r}" if marked.sum() >= NAMED_FROM_ROWS else "A segment"
            notes.append(f"{which} is left out. {error}")
    return (
        replace(result, segments=tuple(found), notes=(*result.notes, *dict.fromkeys(notes)))
        if problem.segments
        else result
    )
