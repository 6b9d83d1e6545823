"""The options for a problem whose rows lie on a cluster."""

from dataclasses import replace
from typing import Any

from varimp.arrays import sampled_rows
from varimp.dependence.groups import is_auto
from varimp.dependence.relations import SAMPLED_ROWS
from varimp.evaluation.problem import NO_TARGET, Options, make_problem
from varimp.partitions import Part, Partitions


def for_workers(model: Any, parts: Partitions, options: Options) -> Options:
    """Each worker takes one thread and its own rows' weights, and all must have the same groups."""
    options = replace(options, sample_weight=None, n_jobs=1, progress=False, cache=None)
    if not is_auto(options.groups):
        return options
    rows = sampled_rows(len(parts), SAMPLED_ROWS)  # as on one machine
    return replace(options, groups=parts.on_one_worker(_named_groups, model, options, rows=rows))


def _named_groups(part: Part, model: Any, options: Options) -> Any:
    return make_problem(model, part.table, NO_TARGET, options).named_groups
