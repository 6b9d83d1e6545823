"""Notice when a table's rows are in time order, where shuffled folds would reward knowing the time."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from varimp.adapters.forest import ForestAdapter
from varimp.arrays import Floats
from varimp.data.coding import factorize
from varimp.data.rows import RowStructure
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.dependence.dates import date_columns, filled_dates
from varimp.evaluation.noticing import in_time
from varimp.stats.agreement import serial_correlation
from varimp.work import Workers

FEWEST_ROWS, CHECKED_ROWS = 100, 3000
SERIAL = 0.4  # the correlation of neighbouring rows' errors that counts as plain


def with_row_order(
    structure: RowStructure, offered: Table, analysed: Table, target: Target, workers: Workers
) -> RowStructure:
    """With time, if the order of the rows shows it: by a sorted date, or by neighbours that are alike."""
    rows = structure.one_of_each(len(target))
    if (name := sorted_date(offered)) is not None:
        time, finding = filled_dates(offered, name), f"Rows are in the order of {name}"
    elif target.values.shape[1] == 1 and errors_run_in_order(analysed.take(rows), target.take(rows), workers):
        time, finding = (
            np.arange(len(target), dtype=float),
            "Neighbouring rows are alike, as in a time series",
        )
    else:
        return structure
    if replace(structure, time=time).is_panel:  # Its folds are costly, so they wait for a sign of drift.
        return structure
    return in_time(structure, analysed, target, time, finding)


def sorted_date(table: Table) -> Hashable | None:
    """A column of dates that rise, or fall, down the table."""
    for name, dates in date_columns(table):
        steps = np.diff(dates)
        if abs(np.sign(steps[steps != 0]).mean()) > 0.95:
            return name
    return None


def errors_run_in_order(table: Table, target: Target, workers: Workers) -> bool:
    """Whether neighbouring rows share what a quick forest fails to explain. Sorting by y doesn't count."""
    rows = slice(max(len(table) - CHECKED_ROWS, 0), len(table))
    part = target.take(rows)
    y = part.values[:, 0]
    if len(y) < FEWEST_ROWS or serial_correlation(y) < SERIAL or _is_sorted_by(y, table.take(rows), target):
        return False
    forest = ForestAdapter.default_learner(target.task, 10).set_params(n_estimators=40, max_features=0.5)
    forest.grow(table.take(rows), part, workers)
    if not target.task.classes:
        return serial_correlation(np.nan_to_num(y - forest.oob_prediction_)) > SERIAL
    own_class = forest.oob_decision_function_[np.arange(len(y)), part.strata]
    return serial_correlation(np.nan_to_num((1 - own_class) * (y - y.mean()))) > SERIAL


def _is_sorted_by(y: Floats, table: Table, target: Target) -> bool:
    """Whether y goes only one way, within each run of rows that other columns were sorted into."""
    steps, is_inside = np.sign(np.diff(y)), np.ones(len(y) - 1, bool)
    if np.count_nonzero(steps) < 5 * len(target.task.classes):
        return True
    changes = [
        np.diff(factorize(table.column(position), name)[0]) != 0 for position, name in enumerate(table.names)
    ]
    for changed in [~is_inside, *sorted(changes, key=np.count_nonzero)]:
        is_inside &= ~changed
        moves = steps[is_inside & (steps != 0)]
        if is_inside.mean() > 0.5 and len(moves) and abs(moves.mean()) > 0.98:
            return True
    return False
