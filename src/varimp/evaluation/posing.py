"""Settle the target: its task, from the model, y and the options; and what else follows its rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from varimp.adapters.base import ModelAdapter
from varimp.arrays import Floats, Ints
from varimp.data.coding import as_numbers
from varimp.data.rows import as_groups, per_row
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.data.tasks.base import Task
from varimp.data.tasks.counts import Counts
from varimp.data.tasks.ranking import Ranking
from varimp.data.tasks.regression import Regression
from varimp.data.tasks.survival import Survival
from varimp.errors import InputError, option
from varimp.models.fitted import FittedModel

LEAST_RATE = 0.01  # of the mean rate
ADDED = 0.9  # of the squared error that is left otherwise
NEEDS_QUERY = "This model ranks rows within queries. Say which rows those are with {}."


def read_offset(table: Table, given: Any) -> Floats | None:
    if given is None:
        return None
    offset = as_numbers(per_row(table, given, "offset"), "offset")
    if n_unfit := np.count_nonzero(~np.isfinite(offset)):
        raise InputError(
            f"offset is missing or infinite in {n_unfit:,} rows, as the log of an exposure of 0 is. Leave "
            "them out."
        )
    return offset


def read_query(table: Table, given: Any) -> Ints | None:
    """Numbered in the order in which a ranker gets them: as they stand, or sorted if their rows are mixed."""
    if given is None:
        return None
    query = as_groups(labels := per_row(table, given, "query"), len(table), "query")
    return query if (np.diff(query) >= 0).all() else pd.factorize(labels, sort=True, use_na_sentinel=False)[0]


def posed(task: Task, y: Any, offset: Floats | None, has_query: bool, takes_offset: bool) -> Task:
    """A plain regressor takes on the task that y, a query or an offset poses."""
    if y.dtype.names and not isinstance(task, Survival):
        if task.estimator_type == "classifier":
            raise InputError("y holds events and times, but the model is a classifier.")
        return Survival()
    if has_query and isinstance(task, Regression) and offset is None:
        return Ranking()
    if offset is None or type(task) is not Regression or takes_offset or y.shape != offset.shape:
        return task
    return Counts() if _is_log_exposure(offset, as_numbers(y, "y")) else task


def _is_log_exposure(offset: Floats, y: Floats) -> bool:
    """A learner of squared error has no link to say so. It is, unless y plainly follows it as it stands."""
    if not y.min() >= 0:
        return False
    exposure = np.exp(offset - offset.max())
    in_proportion = y - exposure * (exposure @ y) / (exposure @ exposure)
    is_added = np.var(y - offset) < ADDED * min(np.var(y), np.mean(in_proportion**2))
    return not is_added


def with_offset(target: Target, offset: Floats | None, learner: ModelAdapter | None) -> Target:
    """`learner` is the model that learns in the end, if there is one."""
    task = target.task
    if offset is not None:
        if isinstance(task, Survival) or target.values.shape[1] > 1 or len(task.classes) > 2:
            raise InputError(f"{option('offset')} needs one number or two classes as the target.")
        target = replace(target, offset=offset)
    if not isinstance(task, Counts):
        return target
    if offset is not None and target.values.min() < 0:
        raise InputError(
            f"With {option('offset')}, this model predicts a rate, so the target can't be negative."
        )
    if learner is None or isinstance(learner.objective, Counts):
        return target
    return replace(target, task=replace(task, least_rate=LEAST_RATE * float(target.guess[0])))


def offset_for(model: FittedModel, target: Target) -> Target:
    """With the offset that gives the predictions of a model that the user fitted."""
    if target.offset is None or not model.adapter.offset_keyword:
        return target
    ensemble = model.imported and model.imported.ensemble
    if model.parts.altered or (ensemble and (ensemble.link, ensemble.steepness) != (target.task.link, 1)):
        raise InputError(
            "varimp can add an offset only behind an identity, log or logit link, and this model has another."
        )
    return replace(target, offset=target.offset - model.adapter.replaced_intercept)


def check_fittable(target: Target, learner: ModelAdapter) -> None:
    if target.offset is not None and target.task.classes and not learner.knows(target):
        raise InputError(
            f"A {type(learner.model).__name__} can't be fitted with an offset. LightGBM, XGBoost and "
            "CatBoost can."
        )
    if isinstance(learner.learns, Ranking) and target.query is None:
        raise InputError(NEEDS_QUERY.format(option("query")))
