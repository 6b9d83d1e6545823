"""From a table and the name of a target to the rows and columns that get analysed."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from varimp.analysis.choices import TaskName
from varimp.analysis.ordering import with_row_order
from varimp.analysis.sampling import MaxRows, gap_in_sample, sample_rows
from varimp.analysis.scales import on_best_scale
from varimp.analysis.targets import labelled_rows, target_name
from varimp.arrays import Ints
from varimp.data.coding import as_numbers, factorize, is_date
from varimp.data.rows import RowStructure, among, is_given, is_name, read_structure
from varimp.data.screening import Profile, profile
from varimp.data.table import Table, several
from varimp.data.target import Target, as_target
from varimp.data.tasks.base import Task
from varimp.data.tasks.classification import Classification
from varimp.data.tasks.regression import Regression
from varimp.dependence.lags import CHECKED_ROWS
from varimp.dependence.relations import MAX_COLUMNS
from varimp.errors import InputError
from varimp.evaluation.noticing import noticed
from varimp.evaluation.problem import Options
from varimp.evaluation.task_choice import named_task, reconsidered, settle_task
from varimp.evaluation.trials import Trial
from varimp.io.settings import Reading
from varimp.io.sources import TableSource
from varimp.models.learner import task_of
from varimp.stats.scorers import asks_for_classes

GROUPS = "groups the rows"
MIN_ROWS = 20


@dataclass(frozen=True, eq=False)
class Dataset:
    target_name: Hashable
    offered: Table  # every column but the target
    table: Table  # those that weren't set aside
    in_order: Table  # the same columns in neighbouring rows, which a sample has lost
    target: Target
    options: Options  # for these rows, and with arrays in place of columns' names
    profiles: dict[Hashable, Profile]  # of the offered columns
    n_rows_without_target: int
    notes: tuple[str, ...]


def load_dataset(
    source: Any,
    target: Hashable,
    model: Any,
    options: Options,
    *,
    max_rows: MaxRows = "auto",
    task: TaskName | None = None,
    keep: Iterable[Hashable] = (),
    ignore: Iterable[Hashable] = (),
    **reading: Any,
) -> Dataset:
    own_model = None if isinstance(model, str) else model
    own_task = None if own_model is None else task_of(own_model)
    given_task = named_task(task) or own_task
    sample_weight, cv_groups, time, workers = (
        options.sample_weight,
        options.cv_groups,
        options.time,
        options.workers,
    )
    ignore, keep = several(ignore), several(keep)
    needed = [target, *keep, *filter(is_name, (sample_weight, cv_groups, time))]
    whole = TableSource(
        source, Reading.of(workers, [name for name in ignore if name not in needed], **reading)
    )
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

    y = whole.target(target)
    labelled, row_notes = labelled_rows(y, target, MIN_ROWS)
    settled = settle_task(y := y.take(labelled), target, given_task)
    strata = factorize(y, target)[0] if isinstance(settled, Classification) else np.zeros(len(y), np.intp)
    weight = of_rows(sample_weight, labelled)
    sample = sample_rows(strata, weight, max_rows, len(header.names) - 1, own_model, options.seed)
    rows, y = labelled[sample.rows], y.take(sample.rows)
    table, cv_groups, time = whole.take(rows), of_rows(cv_groups, rows), of_rows(time, rows)
    for option, role in ((cv_groups, GROUPS), (time, "orders the rows")):
        # A date stays, for its cycles.
        if is_name(option) and (own_model is not None or not is_date(table.column(table.position(option)))):
            roles[table.names[table.position(option)]] = role

    offered = table.select([position for position, name in enumerate(table.names) if name != target])
    profiles = _profiles(offered, rows, roles, sampled=len(rows) < len(labelled))
    analysed = _without_objections(offered, profiles, kept, target)
    outcome = as_target(y, len(table), settled, sample.weight)

    gap = gap_in_sample(options.gap, len(rows) / len(labelled))
    structure = replace(read_structure(table, time, 0, cv_groups)[0], gap=gap)
    cv = among(options.cv, rows, len(whole))
    structure, ids = noticed(structure, analysed, outcome, cv, cv_groups, time)
    profiles |= {name: replace(profiles[name], objection=GROUPS) for name in ids}
    analysed = _without_objections(offered, profiles, kept, target)
    outcome, task_notes = _by_evidence(outcome, target, analysed, structure, options, given_task, own_model)
    if time is None and options.cv is None and structure.time is None and not is_given(cv_groups):
        structure = with_row_order(structure, offered, analysed, outcome, workers)
    if structure.groups is not None and structure.notes:
        structure.splits(cv, table, outcome, options.seed)  # Any refusal then says what was noticed.
    for_rows: dict[str, Any] = {
        "time": False if structure.time is None else structure.time,
        "cv_groups": False if structure.groups is None else structure.groups,
        "gap": gap,
    }
    head = whole.take(labelled[:CHECKED_ROWS]) if len(rows) < len(labelled) else analysed
    return Dataset(
        target_name=target,
        offered=offered,
        table=analysed,
        in_order=head.select(head.positions(analysed.names)),
        target=outcome,
        options=replace(options, sample_weight=sample.weight, cv=cv, **for_rows),
        profiles=profiles,
        n_rows_without_target=len(whole) - len(labelled),
        notes=(*sample.notes, *row_notes, *whole.notes, *structure.notes, *task_notes),
    )


def _by_evidence(
    target: Target,
    name: Hashable,
    table: Table,
    structure: RowStructure,
    options: Options,
    given_task: Task | None,
    own_model: Any,
) -> tuple[Target, list[str]]:
    """The target with the task and the scale that a quick forest finds best, where those are left open."""
    task, y, notes = target.task, target.given, list[str]()
    trials = partial(Trial.of, table, target.weight, structure.groups, options.workers)
    if given_task is None and (options.metric is None or not asks_for_classes(options.metric)):
        task, notes = reconsidered(task, y, name, trials)
    if isinstance(task, Regression) and options.metric is None:
        y, on_scale = on_best_scale(as_numbers(y, name), name, trials, may_bend=own_model is None)
        notes += on_scale
    if task is target.task and y is target.given:
        return target, notes
    return as_target(y, len(y), task, target.weight if target.weighted else None), notes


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
