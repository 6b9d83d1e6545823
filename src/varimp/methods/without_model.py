"""The problem of a method that grows its own trees, and so takes no model."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

from varimp.data.table import as_table
from varimp.data.target import as_column, as_target
from varimp.data.tasks.labels import Labels, are_labels
from varimp.data.tasks.regression import Regression
from varimp.evaluation.posing import posed, read_offset
from varimp.evaluation.problem import Options, Problem, make_problem
from varimp.evaluation.task_choice import named_task, reconsidered, settle_task
from varimp.evaluation.trials import Trial
from varimp.forest.parts import with_parts


def problem_without_model(
    X: Any, y: Any, task: Literal["classification", "regression"] | None, options: Options
) -> Problem:
    """Without a `task`, it is told from y."""
    values, offset, query = as_column(y), options.offset, options.query
    named = named_task(task)
    if values.ndim == 1 and not values.dtype.names and offset is None and query is None:
        settled = settle_task(values, "y", named)
    else:
        settled = posed(
            Labels() if are_labels(values) else named or Regression(),
            values,
            read_offset(as_table(X), offset),
            query is not None,
            False,
        )
    problem = make_problem(None, X, y, options, refit=True, task=settled)
    if task is None and problem.target.task.classes:
        target = problem.target
        trials = partial(Trial.of, problem.table, target.weight, problem.structure.groups, problem.workers)
        better, notes = reconsidered(target.task, values, "y", trials)
        if isinstance(better, Regression):
            target = as_target(values, len(values), better, options.sample_weight)
        problem = replace(problem, target=target, notes=notes)
    return problem


def with_all_parts(problem: Problem) -> Problem:
    """The same features, with the columns that the trees need to read dates and many levels in full."""
    table, parts = with_parts(problem.table)
    if not parts:
        return problem
    names = problem.table.names
    groups = {
        feature: [part for column in columns for part in parts.get(names[column], [names[column]])]
        for feature, columns in problem.features.items()
    }
    return replace(problem, table=table, groups=groups, wanted=list(groups))
