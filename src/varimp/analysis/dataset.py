"""From a table and the name of a target to the rows and columns that get analysed."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from varimp.adapters import adapter_for
from varimp.analysis.choices import TaskName
from varimp.analysis.ordering import with_row_order
from varimp.analysis.sampling import MaxRows, gap_in_sample, sample_rows
from varimp.analysis.scales import Scale, on_best_scale
from varimp.analysis.sequences import channels_of, with_channels
from varimp.analysis.targets import Outcome, as_list, read_outcome, target_names
from varimp.arrays import Ints
from varimp.data.coding import as_numbers, factorize, is_date
from varimp.data.fit_params import FitParams
from varimp.data.rows import RowStructure, among, as_groups, is_given, is_name, per_row, read_structure
from varimp.data.screening import Profile, profile
from varimp.data.table import Table, several
from varimp.data.target import Target, as_target
from varimp.data.tasks.base import Task
from varimp.data.tasks.classification import Classification
from varimp.data.tasks.counts import Counts
from varimp.data.tasks.labels import Labels
from varimp.data.tasks.regression import Regression
from varimp.data.tasks.survival import Survival
from varimp.dependence.lags import CHECKED_ROWS
from varimp.dependence.relations import MAX_COLUMNS
from varimp.errors import InputError, option
from varimp.evaluation.noticing import noticed
from varimp.evaluation.posing import posed, with_offset
from varimp.evaluation.problem import Options
from varimp.evaluation.task_choice import named_task, reconsidered, settle_task, task_for_metric
from varimp.evaluation.trials import Trial
from varimp.io.settings import Reading
from varimp.io.sources import TableSource
from varimp.models.learner import task_of
from varimp.models.wrappers import inner_learner
from varimp.stats.scorers import asks_for_classes

GROUPS = "groups the rows"
MIN_ROWS = 20


@dataclass(frozen=True, eq=False)
class Dataset:
    target_name: Hashable
    offered: Table  # every column but the target
    table: Table  # those that weren't set aside
    sequences: Table | None  # If the rows are sequences: all their channels, of which `table` has a digest
    in_order: Table  # the same columns in neighbouring rows, which a sample has lost
    target: Target
    options: Options  # for these rows, and with arrays in place of columns' names
    profiles: dict[Hashable, Profile]  # of the offered columns
    n_rows_without_target: int
    scale: Scale
    notes: tuple[str, ...]
    warnings: tuple[str, ...]  # the notes that change what the answer means

    @property
    def set_aside(self) -> dict[Hashable, str]:
        """Why each column that was offered isn't analysed."""
        return {name: seen.objection for name, seen in self.profiles.items() if name not in self.table.names}


def dataset_for_command(source: Any, target: Any, model: str | None, given: dict[str, Any]) -> Dataset:
    """`given` mixes the shared options with those of `load_dataset`."""
    options = Options.among(given | {"progress": True})
    others = {name: value for name, value in given.items() if not hasattr(options, name)}
    return load_dataset(source, target, model, options, **others)


def load_dataset(
    source: Any,
    target: Any,
    model: Any,
    options: Options,
    *,
    max_rows: MaxRows = "auto",
    task: TaskName | None = None,
    event: Hashable | None = None,
    exposure: Any = None,
    keep: Iterable[Hashable] = (),
    ignore: Iterable[Hashable] = (),
    **reading: Any,
) -> Dataset:
    own_model, workers = None if isinstance(model, str) else model, options.workers
    source, target, sequences = with_channels(source, target)
    ignore, keep = several(ignore), several(keep)
    per_row_options = (
        options.sample_weight,
        options.cv_groups,
        options.time,
        options.query,
        options.offset,
        exposure,
        options.segments,
    )
    needed = [*as_list(target), event, *keep, *filter(is_name, per_row_options)]
    whole = TableSource(
        source, Reading.of(workers, [name for name in ignore if name not in needed], **reading)
    )
    header, names = whole.header, target_names(whole.header, target)
    kept = {header.names[position] for position in header.positions(keep)}
    roles = {header.names[position]: "ignored" for position in header.positions(ignore)}
    if sequences:
        roles |= {name: "isn't a sequence" for name in header.names if name not in channels_of(sequences)}
    if len(header.names) - len(roles) > MAX_COLUMNS:
        raise InputError(
            f"The table has {len(header.names):,} columns, and up to {MAX_COLUMNS:,} can be analysed. "
            "Ignore some, or fit a model yourself and use permutation."
        )
    sample_weight = options.sample_weight
    if is_name(sample_weight):
        roles[sample_weight] = "weighs the rows"
        sample_weight = as_numbers(whole.column(sample_weight), sample_weight)

    def of_rows(given: Any, rows: Ints) -> Any:
        return np.asarray(given)[rows] if np.shape(given) == (len(whole),) else given

    found = read_outcome(
        whole, names, list(map(whole.target, names)), event, options.offset, exposure, MIN_ROWS
    )
    given_task = _given_task(found, named_task(task), model, options, exposure is not None)
    settled = (
        given_task
        if isinstance(given_task, Labels | Survival)
        else settle_task(found.y, found.name, given_task)
    )
    strata = (
        factorize(found.y, found.name)[0]
        if isinstance(settled, Classification)
        else np.zeros(len(found.y), np.intp)
    )
    query = of_rows(
        np.asarray(whole.column(options.query)) if is_name(options.query) else options.query, found.rows
    )
    query = None if query is None else as_groups(query, len(found.rows), "query")
    weight = of_rows(sample_weight, found.rows)
    n_columns = max(len(header.names) - 1, 1)
    sample = sample_rows(strata, weight, query, max_rows, n_columns, own_model, options.seed)
    rows, is_sampled = found.rows[sample.rows], len(sample.rows) < len(found.rows)
    offset = None if found.offset is None else found.offset[sample.rows]
    query = None if query is None else query[sample.rows]
    table, cv_groups, time = whole.take(rows), of_rows(options.cv_groups, rows), of_rows(options.time, rows)
    for given, role in ((cv_groups, GROUPS), (time, "orders the rows")):
        # A date stays, for its cycles.
        if is_name(given) and (own_model is not None or not is_date(table.column(table.position(given)))):
            roles[table.names[table.position(given)]] = role
    roles |= found.used | ({options.query: "names the query"} if is_name(options.query) else {})

    offered = table.without({name for name, role in found.used.items() if not role})
    profiles = _profiles(offered, rows, roles, is_sampled)
    analysed = _without_objections(offered, profiles, kept, found.name)
    outcome = as_target(found.y_of(sample.rows), len(table), settled, sample.weight)
    outcome = replace(with_offset(outcome, offset, None), query=query)
    if isinstance(settled, Survival):
        settled.check_learnable(outcome.values)

    gap = gap_in_sample(options.gap, len(rows) / len(found.rows))
    structure = replace(read_structure(table, time, 0, cv_groups)[0], gap=gap).with_queries(query)
    cv = among(options.cv, rows, len(whole))
    structure, ids = noticed(structure, analysed, outcome, cv, cv_groups, time)
    profiles |= {name: replace(profiles[name], objection=GROUPS) for name in ids}
    analysed = _without_objections(offered, profiles, kept, found.name)
    outcome, task_notes, scale = _by_evidence(
        outcome, found.name, analysed, structure, options, given_task, own_model
    )
    if (
        time is None
        and options.cv is None
        and structure.time is None
        and not is_given(cv_groups)
        and query is None
    ):
        structure = with_row_order(structure, offered, analysed, outcome.working, workers)
    if structure.groups is not None and structure.notes:
        structure.splits(cv, table, outcome, options.seed)  # Any refusal then says what was noticed.
    for_rows: dict[str, Any] = {
        "time": False if structure.time is None else structure.time,
        "cv_groups": False if structure.groups is None else structure.groups,
        "gap": gap,
        "offset": offset,
        "query": query,
        "segments": None
        if options.segments is None
        else per_row(table, of_rows(options.segments, rows), "segments"),
        "fit_params": FitParams.of(options.fit_params, len(whole)).take(rows).keywords,
    }
    head = whole.take(found.rows[:CHECKED_ROWS]) if is_sampled else analysed
    return Dataset(
        target_name=found.name,
        offered=offered,
        table=analysed,
        sequences=sequences and sequences.take(rows),
        in_order=head.select(head.positions(analysed.names)),
        target=outcome,
        options=replace(options, sample_weight=sample.weight, cv=cv, **for_rows),
        profiles=profiles,
        n_rows_without_target=len(whole) - len(found.rows),
        scale=scale,
        warnings=(*structure.notes * (structure.time is not None), *filter(None, [scale.description])),
        notes=(*sample.notes, *found.notes, *whole.notes, *structure.notes, *task_notes),
    )


def _given_task(
    found: Outcome, named: Task | None, model: Any, options: Options, is_exposure: bool
) -> Task | None:
    """What the options or the user's own model settle. None leaves it to the target's values."""
    is_own = model is not None and not isinstance(model, str)
    own, y = task_of(model) if is_own else task_for_metric(options.metric), np.asarray(found.y)
    if y.ndim > 1:
        return Labels()
    if isinstance(own, Survival) and not y.dtype.names and as_numbers(found.y, found.name).min() >= 0:
        raise InputError(
            f"A survival model needs {option('event')}, the column that says which times are censored."
        )
    task = own if named is None or (own and own.estimator_type == named.estimator_type) else named
    if not y.dtype.names and found.offset is None and options.query is None:
        return task
    if is_exposure and not isinstance(task, Counts):
        if task is not None and type(task) is not Regression:
            raise InputError(
                f"{option('exposure')} is for the mean of a count or amount. Give this model "
                f"{option('offset')}."
            )
        task = Counts()
    takes_offset = is_own and bool(adapter_for(inner_learner(model)[0]).offset_keyword)
    return posed(task or Regression(), y, found.offset, options.query is not None, takes_offset)


def _by_evidence(
    target: Target,
    name: Hashable,
    table: Table,
    structure: RowStructure,
    options: Options,
    given_task: Task | None,
    own_model: Any,
) -> tuple[Target, list[str], Scale]:
    """The target with the task and the scale that a quick forest finds best, where those are left open."""
    task, y, notes, scale = target.task, target.given, list[str](), Scale(target.given)
    trials = partial(Trial.of, table, target.weight, structure.groups, options.workers)
    if given_task is None and (options.metric is None or not asks_for_classes(options.metric)):
        task, notes = reconsidered(task, y, name, trials)
    if type(task) is Regression and target.offset is None and options.metric is None:
        scale = on_best_scale(as_numbers(y, name), name, trials, may_bend=own_model is None)
        y, notes = scale.values, notes + [scale.description] * bool(scale.description)
    if task is target.task and y is target.given:
        return target, notes, scale
    return as_target(y, len(y), task, target.weight if target.weighted else None), notes, scale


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
