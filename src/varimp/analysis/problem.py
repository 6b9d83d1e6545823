"""From a table and the name of a target to the rows and columns that get analysed."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from varimp.analysis.choices import Task
from varimp.analysis.ordering import errors_run_in_order, sorted_date
from varimp.analysis.sampling import MaxRows, gap_in_sample, sample_rows
from varimp.analysis.targets import labelled_rows, settle_task, tamed, target_name
from varimp.arrays import Ints
from varimp.errors import InputError, unknown
from varimp.models.dependence import MAX_COLUMNS
from varimp.models.folds import Design, among, is_name, read_design
from varimp.models.refitting import check_learner, classifies
from varimp.tables.coding import as_numbers, factorize, is_date
from varimp.tables.screening import Profile, profile
from varimp.tables.settings import Reading
from varimp.tables.sources import Source
from varimp.tables.table import Table, several
from varimp.tables.target import Target, as_target
from varimp.work import Workers

FORWARD = "so folds go forward in time. Turn time off to shuffle them instead."
MIN_ROWS = 20


@dataclass(frozen=True, eq=False)
class Problem:
    target_name: Hashable
    offered: Table  # every column but the target
    table: Table  # those that weren't set aside
    target: Target
    design: Design
    cv: Any
    profiles: dict[Hashable, Profile]  # of the offered columns
    n_rows_without_target: int
    notes: tuple[str, ...]


def pose(
    source: Any,
    target: Hashable,
    model: Any,
    seed: int,
    workers: Workers,
    *,
    max_rows: MaxRows = "auto",
    task: Task | None = None,
    keep: Iterable[Hashable] = (),
    ignore: Iterable[Hashable] = (),
    sample_weight: Any = None,
    cv: Any = None,
    cv_groups: Any = None,
    time: Any = None,
    gap: int = 0,
    metric: Any = None,
    **reading: Any,
) -> Problem:
    own_model = None if isinstance(model, str) else model
    task = _task_of(own_model, task)
    ignore, keep = several(ignore), several(keep)
    needed = [target, *keep, *filter(is_name, (sample_weight, cv_groups, time))]
    whole = Source(source, Reading.of(workers, [name for name in ignore if name not in needed], **reading))
    header, target = whole.header, target_name(whole.header, target)
    kept = {header.names[position] for position in header.positions(keep)}
    roles = {header.names[position]: "ignored" for position in header.positions(ignore)}
    if len(header.names) - len(roles) > MAX_COLUMNS:
        raise InputError(
            f"The table has {len(header.names):,} columns, and up to {MAX_COLUMNS:,} can be analysed. "
            "Ignore some, or fit a model yourself and use permutation."
        )
    if is_name(sample_weight):
        roles[sample_weight] = "weighs the rows"
        sample_weight = as_numbers(whole.column(sample_weight), sample_weight)

    def of_rows(option: Any, rows: Ints) -> Any:
        return np.asarray(option)[rows] if np.shape(option) == (len(whole),) else option

    y = whole.column(target)
    labelled, row_notes = labelled_rows(y, target, MIN_ROWS)
    classify, task_notes = settle_task(y := y.take(labelled), target, task)
    strata = factorize(y, target)[0] if classify else np.zeros(len(y), np.intp)
    sample = sample_rows(
        strata, of_rows(sample_weight, labelled), max_rows, len(header.names) - 1, own_model, seed
    )
    rows, y = labelled[sample.rows], y.take(sample.rows)
    table, cv_groups, time = whole.take(rows), of_rows(cv_groups, rows), of_rows(time, rows)
    if not classify and metric is None:
        y = tamed(as_numbers(y, target), task_notes)
    outcome = as_target(y, len(table), classify=classify, sample_weight=sample.weight)

    may_notice, order_notes = time is None and cv is None, []
    if may_notice and (time := sorted_date(table)) is not None:
        order_notes.append(f"Rows are in the order of {time}, {FORWARD}")
    time = None if time is False else time
    for option, role in ((cv_groups, "groups the rows"), (time, "orders the rows")):
        # A date stays, for its cycles.
        if is_name(option) and (own_model is not None or not is_date(table.column(table.position(option)))):
            roles[table.names[table.position(option)]] = role

    offered = table.select([position for position, name in enumerate(table.names) if name != target])
    profiles = _profiles(offered, rows, roles, sampled=len(rows) < len(labelled))
    analysed = _without_objections(offered, profiles, kept, target)
    if may_notice and time is None and cv_groups is None and errors_run_in_order(analysed, outcome, workers):
        time = np.arange(len(table))
        order_notes.append(f"Neighbouring rows are alike, as in a time series, {FORWARD}")
    return Problem(
        target_name=target,
        offered=offered,
        table=analysed,
        target=outcome,
        design=read_design(table, time, gap_in_sample(gap, len(rows) / len(labelled)), cv_groups)[0],
        cv=among(cv, rows, len(whole)),
        profiles=profiles,
        n_rows_without_target=len(whole) - len(labelled),
        notes=(*sample.notes, *row_notes, *whole.notes, *order_notes, *task_notes),
    )


def _task_of(model: Any, task: Task | None) -> Task | None:
    """A user's own model says which it is."""
    if task is not None and task not in get_args(Task):
        raise unknown("task", task, get_args(Task))
    if model is None:
        return task
    check_learner(model)
    return task or ("classification" if classifies(model) else "regression")


def _profiles(
    offered: Table, rows: Ints, roles: dict[Hashable, str], sampled: bool
) -> dict[Hashable, Profile]:
    profiles = {}
    for position, name in enumerate(offered.names):
        seen = profile(name, offered.column(position), rows)
        where = " in the sampled rows" if sampled and seen.objection in ("constant", "empty") else ""
        profiles[name] = replace(seen, objection=roles.get(name, seen.objection + where))
    return profiles


def _without_objections(
    offered: Table, profiles: dict[Hashable, Profile], kept: set[Hashable], target: Hashable
) -> Table:
    names = [name for name, seen in profiles.items() if name in kept or not seen.objection]
    if not names:
        reasons = "".join(f" {name!r}: {seen.objection}." for name, seen in list(profiles.items())[:5])
        raise InputError(f"No column is left to explain {target!r}.{reasons}")
    return offered.select(offered.positions(names))
