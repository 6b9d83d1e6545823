"""Selection on a whole table, read and screened as analyze does it."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from varimp.analysis.choices import Method
from varimp.analysis.learners import choose_learner
from varimp.analysis.problem import pose
from varimp.analysis.select import select_columns
from varimp.results.selection import Selection
from varimp.work import Seed, Workers, seed_from
from varimp.work.cache import Cache, Folder


def select_from_table(
    source: Any,
    target: Hashable,
    model: str,
    tolerance: float,
    method: Method,
    *,
    metric: Any = None,
    cache: Folder = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    **options: Any,
) -> Selection:
    """`options` are those of `analyze`. Columns that were set aside are among those to drop."""
    seed, workers = seed_from(random_state), Workers(n_jobs, True, Cache.at(cache))
    problem = pose(source, target, model, seed, workers, metric=metric, **options)
    learner = choose_learner(model, problem.offered, problem.table, problem.target, seed, split_dates=False)
    if model == "forest":  # Shares follow the number of columns as it falls.
        learner.model.set_params(n_estimators=300, max_features=0.5)
    names = problem.table.names
    found = select_columns(
        learner.model,
        learner.table,
        learner.target,
        names,
        problem.design,
        tolerance,
        method,
        metric,
        None,
        problem.cv,
        seed,
        workers,
    )
    aside = {
        name: f"set aside: {seen.objection}" for name, seen in problem.profiles.items() if name not in names
    }
    return replace(
        found,
        drop=(*found.drop, *aside),
        why=(*found.why, *aside.values()),
        notes=(*found.notes, *problem.notes),
    )
