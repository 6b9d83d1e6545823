"""Find a column of dates along which the target drifts, in whatever order the rows come."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from scipy.stats import rankdata

from varimp.arrays import Flags, Floats
from varimp.data.coding import as_numbers, is_categorical, is_date
from varimp.data.table import Table
from varimp.stats.agreement import serial_correlation, spearman

FEWEST_DATES, MOST_BLANK, FEWEST_ROWS = 20, 0.05, 100
TREND_DEGREE, MOST_ERAS = 5, 12
TARGET_SERIAL, COLUMN_SERIAL, SAME_ORDER = 0.1, 0.5, 0.98
JUMPY, ROWS_PER_COLUMN = 0.6, 10  # the most serial correlation of such a column, and the rows to fit one
LEFT_OVER = 1 / 3  # of the wandering, once such columns have had their say


def filled_dates(table: Table, name: Hashable) -> Floats:
    """A blank takes the date of the row above."""
    return np.asarray(pd.Series(as_numbers(table.column(table.position(name)), name)).ffill().bfill())


def date_columns(table: Table) -> Iterator[tuple[Hashable, Floats]]:
    """Those that could order the rows."""
    for position, name in enumerate(table.names if table.is_frame else ()):
        column = table.column(position)
        if is_date(column) and column.nunique() >= FEWEST_DATES and column.isna().mean() <= MOST_BLANK:
            yield name, filled_dates(table, name)


def drifting_date(table: Table, one_hot: Floats) -> Hashable | None:
    """A smooth effect of a date, as of a date of birth, isn't drift unless some column wanders with it."""
    if len(table) < FEWEST_ROWS:
        return None
    least = max(TARGET_SERIAL, 4 / np.sqrt(len(table)))
    for name, dates in date_columns(table):
        # Ties are shuffled, so that the order of the file has no say.
        order = np.lexsort([np.random.default_rng(0).random(len(dates)), dates])
        outputs = [one for one in one_hot[order].T if serial_correlation(one) > least]
        if not outputs:
            continue
        numbers = [
            np.nan_to_num(as_numbers(column, other))[order]
            for position, other in enumerate(table.names)
            if (column := table.column(position)).dtype.kind in "biuf"
        ]
        eras = [values for values in numbers if 0 < np.count_nonzero(np.diff(values)) < MOST_ERAS]
        trends = np.column_stack(
            [legvander(np.linspace(-1, 1, len(order)), TREND_DEGREE), *map(_indicators, eras)]
        )
        # Rows of a kind may come in batches. That isn't drift if columns that jump about tell the kind.
        jumpy = [rankdata(one) for one in numbers if serial_correlation(rankdata(one)) < JUMPY]
        if len(jumpy) < len(order) / ROWS_PER_COLUMN:
            kinds = np.column_stack([np.ones(len(order)), *jumpy])
            outputs = [
                one for one in outputs if _wandering(one, kinds, True) > LEFT_OVER * serial_correlation(one)
            ]
        if any(_wandering(one, trends) > least for one in outputs) or (
            outputs
            and any(
                _wandering(values, trends) > COLUMN_SERIAL
                and abs(spearman(values, dates[order])) < SAME_ORDER
                for values in numbers
            )
        ):
            return name
    return None


def clocks(table: Table, time: Floats | None) -> list[int]:
    """The positions of the columns that only tell the time."""
    found = []
    for position, name in enumerate(table.names):
        if time is not None and not is_categorical(column := table.column(position)):
            known = ~np.isnan(values := as_numbers(column, name))
            if known.any() and abs(spearman(rankdata(values[known]), time[known])) > SAME_ORDER:
                found.append(position)
    return found


def _indicators(values: Floats) -> Flags:
    return np.asarray(values[:, None] == np.unique(values))


def _wandering(values: Floats, trends: Floats, of_whole: bool = False) -> float:
    """The correlation of neighbours, less the `trends`: smooth ones, and eras that a column marks.

    With `of_whole`, it is a share of all the variance, and not of what the trends leave.
    """
    ranks = rankdata(values)
    left = ranks - trends @ np.linalg.lstsq(trends, ranks)[0]
    whole = ranks - ranks.mean() if of_whole else left
    return float(left[1:] @ left[:-1] / (whole @ whole + 1))
