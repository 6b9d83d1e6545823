"""Find columns that are one series, moved up or down the table by some rows."""

from collections import defaultdict

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from varimp.data.coding import as_numbers
from varimp.data.table import Table

CHECKED_ROWS = 2000
WINDOW, FEWEST_VALUES = 12, 5  # A stretch this long and varied doesn't recur by chance.
LONGEST_LAG, MOST_WINDOWS = 400, 200_000
SAME_SHARE = 0.8  # Several series may follow one another down the table, each with gaps at its start.


def find_lags(table: Table) -> list[tuple[int, int]]:
    """Pairs of positions. The rows must follow each other as they did in the series."""
    head = table.take(slice(CHECKED_ROWS))
    numbers = {
        position: as_numbers(column, name)
        for position, name in enumerate(head.names)
        if (column := head.column(position)).dtype.kind in "iuf"
    }
    middle = len(head) // 2
    reach = min(LONGEST_LAG, MOST_WINDOWS // max(len(numbers), 1), middle - WINDOW)
    if reach < 1:
        return []
    owners = defaultdict(list)
    for position, values in numbers.items():
        if (
            len(set(window := values[middle : middle + WINDOW])) >= FEWEST_VALUES
            and not np.isnan(window).any()
        ):
            owners[window.tobytes()].append(position)
    pairs = []
    for position, values in numbers.items():
        for lag, window in enumerate(
            sliding_window_view(values[middle + 1 : middle + reach + WINDOW], WINDOW), 1
        ):
            for other in owners.get(window.tobytes(), ()):
                if other != position and np.mean(values[lag:] == numbers[other][:-lag]) > SAME_SHARE:
                    pairs.append((other, position))
    return pairs
