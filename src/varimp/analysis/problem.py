"""From a table and the name of a target to the rows and columns that get analysed."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from varimp.analysis.ordering import errors_run_in_order, sorted_date
from varimp.analysis.sampling import MaxRows, choose_rows, row_limit
from varimp.arrays import Floats, Ints
from varimp.errors import InputError, listing, unknown
from varimp.models.dependence import MAX_COLUMNS
from varimp.models.folds import Design, among, read_design
from varimp.models.refitting import check_learner, classifies, takes_weights
from varimp.tables.coding import as_numbers, factorize, is_categorical, is_date
from varimp.tables.screening import Profile, profile
from varimp.tables.settings import Reading
from varimp.tables.sources import Source
from varimp.tables.table import Table
from varimp.tables.target import Target, as_target, as_weights
from varimp.work import Workers

Task = Literal["classification", "regression"]

FORWARD = "so folds go forward in time. Turn time off to shuffle them instead."

SAMPLED = (
    "Analysed a random sample of {:,} of the {:,} rows{}. The model and the intervals are those of the sample. "
    "To use every row, say --all-rows or max_rows=None."
)
WEIGHTED = ", with rare classes and heavy rows drawn more often and weighted back"
UNWEIGHTED = ", with rare classes drawn more often (this model takes no weights to undo that)"
LEFT_OUT = "Rows left out for having no target: {:,}."
MIN_ROWS = 20
WILD_SHARE = 0.001
MAX_CLASSES = 100
MAX_NUMBERED_CLASSES = 10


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
    if task is not None and task not in get_args(Task):
        raise unknown("task", task, get_args(Task))
    is_own = model is not None and not isinstance(model, str)
    if is_own:
        check_learner(model)
    if task is None and is_own:
        task = "classification" if classifies(model) else "regression"
    whole = Source(source, Reading.of(**reading))
    header, target = whole.header, target_name(whole.header, target)
    if len(header.names) > MAX_COLUMNS + len(left_out := header.positions(ignore)):
        raise InputError(
            f"The table has {len(header.names):,} columns, and up to {MAX_COLUMNS:,} can be analysed. "
            "Ignore some, or fit a model yourself and use permutation."
        )
    kept = {header.names[position] for position in header.positions(keep)}
    roles = {header.names[position]: "ignored" for position in left_out}
    if sample_weight is not None and np.ndim(sample_weight) == 0:
        roles[sample_weight], sample_weight = (
            "weighs the rows",
            as_numbers(whole.column(sample_weight), sample_weight),
        )

    y = whole.column(target)
    labelled, row_notes = labelled_rows(y, target, MIN_ROWS)
    if np.shape(sample_weight) == (len(whole),):
        sample_weight = np.asarray(sample_weight)[labelled]
    classify, task_notes = _settle_task(y := y.take(labelled), target, task)
    rows, strata = labelled, factorize(y, target)[0] if classify else np.zeros(len(y), np.intp)
    if len(y) > (limit := row_limit(max_rows, len(y), len(header.names) - 1, strata.max() + 1)):
        was_weighted = sample_weight is not None
        chosen, sample_weight = choose_rows(strata, as_weights(sample_weight, len(y)), limit, seed)
        rows, y, how = labelled[chosen], y.take(chosen), ""
        if sample_weight is not None:
            weighs = not is_own or was_weighted or takes_weights(model)
            sample_weight, how = (sample_weight, WEIGHTED) if weighs else (None, UNWEIGHTED)
        row_notes.insert(0, SAMPLED.format(len(rows), len(labelled), how))
    table = whole.take(rows)
    cv_groups, time = (
        np.asarray(option)[rows] if np.shape(option) == (len(whole),) else option
        for option in (cv_groups, time)
    )
    may_notice, notes = time is None and cv is None, []
    if may_notice and (time := sorted_date(table)) is not None:
        notes.append(f"Rows are in the order of {time}, {FORWARD}")
    time = None if time is False else time
    for option, role in (
        (cv_groups, "groups the rows"),
        (time, "orders the rows"),
    ):
        is_named = option is not None and np.ndim(option) == 0
        if is_named and (is_own or not is_date(table.column(table.position(option)))):  # Dates have cycles.
            roles[table.names[table.position(option)]] = role

    if not classify and metric is None:
        y = _tamed(as_numbers(y, target), task_notes)
    offered = table.select([position for position, name in enumerate(table.names) if name != target])
    profiles = {
        name: profile(name, offered.column(position), rows) for position, name in enumerate(offered.names)
    }
    for name, seen in profiles.items():
        if len(rows) < len(labelled) and seen.objection in ("constant", "empty"):
            profiles[name] = replace(seen, objection=f"{seen.objection} in the sampled rows")
    profiles |= {
        name: replace(profiles[name], objection=role) for name, role in roles.items() if name != target
    }
    features = [
        position
        for position, name in enumerate(offered.names)
        if name in kept or not profiles[name].objection
    ]
    if not features:
        reasons = "".join(f" {name!r}: {found.objection}." for name, found in list(profiles.items())[:5])
        raise InputError(f"No column is left to explain {target!r}.{reasons}")
    analysed = offered.select(features)
    outcome = as_target(y, len(table), classify=classify, sample_weight=sample_weight)
    if may_notice and time is None and cv_groups is None and errors_run_in_order(analysed, outcome, workers):
        time = np.arange(len(table))
        notes.append(f"Neighbouring rows are alike, as in a time series, {FORWARD}")
    return Problem(
        target,
        offered,
        analysed,
        outcome,
        read_design(table, time, gap, cv_groups)[0],
        among(cv, rows, len(whole)),
        profiles,
        len(whole) - len(labelled),
        (*row_notes, *whole.notes, *notes, *task_notes),
    )


def target_name(table: Table, wanted: Hashable) -> Hashable:
    """The column's own name. Another letter case will do, if only one column fits."""
    alike = [name for name in table.names if str(name).casefold() == str(wanted).strip().casefold()]
    return alike[0] if len(alike) == 1 else table.names[table.position(wanted)]


def labelled_rows(y: Any, target: Hashable, fewest: int) -> tuple[Ints, list[str]]:
    """The rows that have a target, and a note on any others."""
    rows = np.flatnonzero(~pd.isna(y))
    if len(rows) < fewest:
        raise InputError(
            f"Too few rows: {len(rows)} have a value for {target!r}, and at least {fewest} are needed."
        )
    return rows, [LEFT_OUT.format(len(y) - len(rows))] * (len(rows) < len(y))


def _tamed(y: Floats, notes: list[str]) -> Floats:
    """Pull in a few wild values, such as typing errors, if they would decide every squared error."""
    low, high = np.quantile(y, [WILD_SHARE, 1 - WILD_SHARE], method="nearest")
    tamed = y.clip(low, high)
    if not 0 < tamed.var() < y.var() / 2:
        return y
    notes.append(
        f"{np.count_nonzero(tamed != y):,} extreme targets held most of the variance, so they count as "
        f"{low:,.6g} or {high:,.6g}. Name a metric to leave them as they are."
    )
    return tamed


def _settle_task(y: Any, name: Hashable, task: Task | None) -> tuple[bool, list[str]]:
    """Whether the target holds classes, and a note if that was a close call."""
    levels = factorize(y, name)[1]
    if len(levels) < 2:
        raise InputError(
            f"The target {name!r} has only one class or value, {levels[0]!r}, so there is nothing to predict."
        )
    notes = []
    if is_categorical(y):
        classify = task != "regression"
    else:
        numbers = as_numbers(y, name)
        if n_infinite := int(np.isinf(numbers).sum()):
            raise InputError(
                f"The target {name!r} is infinite in {n_infinite:,} of the rows. Correct or remove them."
            )
        few_whole = (numbers == numbers.round()).all() and len(levels) <= min(
            MAX_NUMBERED_CLASSES, len(y) / 5
        )
        classify = task == "classification" if task else len(levels) == 2 or bool(few_whole)
        if classify and not task and len(levels) > 2:
            notes.append(
                f"{name} is read as {len(levels)} classes. If it is a quantity, set the task to regression."
            )
    if classify and len(levels) > min(MAX_CLASSES, len(y) / 2):
        words = [level for level in levels if pd.isna(pd.to_numeric(str(level), errors="coerce"))]
        cause = (
            f" If it holds numbers, correct {listing(words, 3)}." if 0 < len(words) < len(levels) / 2 else ""
        )
        raise InputError(
            f"The target {name!r} has {len(levels):,} labels in {len(y):,} rows: too many for classes "
            f"(at most {MAX_CLASSES}, and one for every two rows).{cause}"
        )
    return classify, notes
