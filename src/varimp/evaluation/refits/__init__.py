"""Held-out predictions of a model and of its refits. Drop-column, analyze and select all score these."""

from collections.abc import Collection, Iterable

from varimp.errors import InputError
from varimp.evaluation.problem import Problem
from varimp.evaluation.refits.base import Refits
from varimp.evaluation.refits.forest import ForestRefits
from varimp.evaluation.refits.learner import LearnerRefits
from varimp.forest.estimators import Forest


def make_refits(problem: Problem, planned: Iterable[Collection[int]] = ()) -> Refits:
    """The embedded forest is scored out of bag where the rows allow it, and anything else on folds."""
    is_forest = isinstance(problem.model, Forest)
    out_of_bag = (
        is_forest and problem.oob is not False and problem.cv is None and problem.structure.time is None
    )
    if problem.oob and (problem.oob is not True or not out_of_bag):
        raise InputError("oob here needs the embedded forest, is pooled, and can't go with cv or time.")
    kind = ForestRefits if is_forest else LearnerRefits
    return kind(problem if out_of_bag else problem.with_splits(), planned)
