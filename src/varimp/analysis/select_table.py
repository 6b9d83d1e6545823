"""Selection on a whole table, read and screened as analyze does it."""

from dataclasses import replace
from typing import Any

from varimp.analysis import select
from varimp.analysis.choices import Method
from varimp.analysis.dataset import dataset_for_command
from varimp.analysis.learners import problem_for
from varimp.results.selection import Selection


def select_from_table(
    source: Any, target: Any, model: str, tolerance: float, method: Method, **given: Any
) -> Selection:
    """It takes the options of `analyze`. Columns that were set aside are among those to drop."""
    dataset = dataset_for_command(source, target, model, given)
    problem = problem_for(dataset, model)
    if model == "forest":  # With a share of the columns, removing noise would also leave fewer candidates.
        problem.model.set_params(n_estimators=150, max_features=1.0)
    found = select.run(problem, tolerance, method, None if problem.table.n_steps else problem.groups)
    aside = dataset.set_aside
    return replace(
        found,
        drop=(*found.drop, *aside),
        why=(*found.why, *(f"set aside: {objection}" for objection in aside.values())),
        kept_in=(*found.kept_in, *(0.0 for _ in aside)),
        notes=(*found.notes, *dataset.notes),
    )
