"""Run whole fits side by side."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import sklearn

from varimp.adapters import adapter_for
from varimp.data.table import Table
from varimp.evaluation.problem import Problem
from varimp.models.learner import seeded_clone
from varimp.models.training import fit
from varimp.models.wrappers import last_step
from varimp.work.backends import chosen_backend, side_by_side

WORTH_PROCESSES = 6.0  # seconds of work; starting them takes a few


def fit_fold(problem: Problem, fold: int) -> Any:
    """A fresh fit to a fold's training rows."""
    return fit_rows(
        seeded_clone(problem.model, problem.seed), problem, problem.table, fold, f"on fold {fold + 1}"
    )


def fit_rows(learner: Any, problem: Problem, table: Table, fold: int, occasion: str) -> Any:
    """`table` is the problem's, with any columns changed or gone."""
    train = problem.splits[fold].train
    return fit(
        learner, table.take(train), problem.target.take(train), problem.structure.take(train), occasion
    )


def run_fits[Job, Outcome](
    function: Callable[[Problem, Job], Outcome], problem: Problem, jobs: Sequence[Job]
) -> Iterator[tuple[Job, Outcome]]:
    """Yield each job as it ends.

    Tree libraries release the GIL and get threads. Other learners may hold it or share global state, and
    get processes once the first fit shows that this would pay.
    """
    threaded, width = adapter_for(last_step(problem.model)).is_tree_learner, problem.workers.width
    function = partial(_configured, sklearn.get_config(), function)
    with problem.workers.bar(f"Fitting {len(jobs):,} models", len(jobs)) as advance:
        if not threaded and not chosen_backend():
            started = time.monotonic()
            yield from side_by_side(function, problem, jobs[:1], 1, "threads")
            advance()
            jobs = jobs[1:]
            if (time.monotonic() - started) * len(jobs) < WORTH_PROCESSES:
                width = 1
        for done in side_by_side(function, problem, jobs, width, "threads" if threaded else "processes"):
            yield done
            advance()


def _configured(config: dict[str, Any], function: Callable[..., Any], *arguments: Any) -> Any:
    """scikit-learn's settings belong to one thread, and a job may run on another."""
    with sklearn.config_context(**config):
        return function(*arguments)
