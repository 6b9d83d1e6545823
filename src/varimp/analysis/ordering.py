"""Notice when a table's rows are in time order, where shuffled folds would reward knowing the time."""

from collections.abc import Hashable

import numpy as np
from scipy.stats import rankdata

from varimp.adapters.forest import ForestAdapter
from varimp.arrays import Floats
from varimp.data.coding import as_numbers, is_date
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.work import Workers

FEWEST_DATES, FEWEST_ROWS, CHECKED_ROWS = 20, 100, 3000
SERIAL = 0.4  # the correlation of neighbouring rows' errors that counts as plain


def sorted_date(table: Table) -> Hashable | None:
    """A column of dates that rise, or fall, down the table."""
    for position, name in enumerate(table.names):
        if is_date(column := table.column(position)):
            steps = np.diff(as_numbers(column, name))
            moves = np.sign(steps[steps != 0])
            if len(moves) >= FEWEST_DATES and abs(moves.mean()) > 0.95:
                return name
    return None


def errors_run_in_order(table: Table, target: Target, workers: Workers) -> bool:
    """Whether neighbouring rows share what a quick forest fails to explain. Sorting by y doesn't count."""
    rows = slice(max(len(table) - CHECKED_ROWS, 0), len(table))
    part = target.take(rows)
    y = part.values[:, 0]
    sorted_by_y = np.count_nonzero(np.diff(y)) < 5 * len(target.task.classes) or abs(
        np.sign(np.diff(y)).mean()
    ) >= np.mean(np.diff(y) != 0)
    if len(y) < FEWEST_ROWS or sorted_by_y or _serial(y) < SERIAL:
        return False
    forest = ForestAdapter.default_learner(target.task, 10).set_params(n_estimators=40, max_features=0.5)
    forest.grow(table.take(rows), part, workers)
    if not target.task.classes:
        return _serial(np.nan_to_num(y - forest.oob_prediction_)) > SERIAL
    own_class = forest.oob_decision_function_[np.arange(len(y)), part.strata]
    return _serial(np.nan_to_num((1 - own_class) * (y - y.mean()))) > SERIAL


def _serial(values: Floats) -> float:
    centred = rankdata(values) - (len(values) + 1) / 2
    return float(centred[1:] @ centred[:-1] / (centred @ centred or 1))
