"""Held-out predictions of a model and of its refits. Drop-column, analyze and select all score these."""

from typing import Any

from varimp.forest.estimators import Forest
from varimp.methods.refits.base import Refits
from varimp.methods.refits.forest import ForestRefits
from varimp.methods.refits.learner import LearnerRefits
from varimp.models.folds import Design
from varimp.models.refitting import Recipe
from varimp.tables.table import Table
from varimp.tables.target import Target
from varimp.work import Workers


def recipe_for(
    model: Any, table: Table, target: Target, design: Design, cv: Any, seed: int, oob: bool | None = None
) -> Recipe:
    """The embedded forest is scored out of bag where the rows allow it, and anything else on folds."""
    out_of_bag = isinstance(model, Forest) and oob is not False and cv is None and design.independent
    return Recipe(model, table, target, () if out_of_bag else design.splits(cv, table, target, seed), seed)


def refits_of(recipe: Recipe, metric: Any, workers: Workers, n_planned: int = 0) -> Refits:
    """`n_planned` is how many refits will follow, for the notice on how many fits that makes."""
    if isinstance(recipe.model, Forest):
        return ForestRefits(recipe, metric, workers)
    return LearnerRefits(recipe, metric, workers, n_planned)
