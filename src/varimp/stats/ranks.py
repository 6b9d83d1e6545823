"""Ranges of ranks that hold together, from the differences of all pairs."""

import numpy as np
from scipy.special import stdtrit

from varimp.arrays import Floats, Ints
from varimp.stats.buckets import N_BUCKETS, beyond
from varimp.stats.inference import LEVEL
from varimp.work import blocks

MOST_PAIRED, PAIRS_PER_BLOCK = 10_000, 2**17


def rank_ranges(values: Floats, errors: Floats, buckets: Floats, n_independent: int) -> tuple[Ints, Ints]:
    """The best and the worst rank of each, 1 being the top. Bonferroni's bound covers every pair at once.

    What the buckets don't hold of two errors is taken to go opposite ways, which is the worst case.
    """
    n_values, is_paired = len(values), bool(buckets.size) and len(values) <= MOST_PAIRED
    freedom = (min(n_independent, N_BUCKETS) if is_paired else n_independent) - 1
    quantile = -stdtrit(max(freedom, 1), LEVEL / max(n_values * (n_values - 1), 1))
    if not is_paired:
        low, high = values - quantile * errors, values + quantile * errors
        n_above = n_values - np.searchsorted(np.sort(low), high, side="right")
        return 1 + n_above, n_values - np.searchsorted(np.sort(high), low)
    rest, own = beyond(buckets, errors), np.square(buckets).sum(axis=1)
    n_above, n_below = np.zeros((2, n_values), np.intp)
    for part in blocks(n_values, PAIRS_PER_BLOCK // n_values):
        paired = np.maximum(own[part, None] + own - 2 * buckets[part] @ buckets.T, 0)
        margin = quantile * np.sqrt(paired + np.square(rest[part, None] + rest))
        is_ahead = values[part, None] - values > margin + 1e-12 * np.abs(values[part, None])
        n_below[part] = is_ahead.sum(axis=1)
        n_above += is_ahead.sum(axis=0)
    return 1 + n_above, n_values - n_below


def settled_tops(high: Ints) -> list[int]:
    """Each k, short of all, for which it is sure which columns make the top k."""
    places = np.arange(1, len(high))
    return places[np.sort(high)[:-1] <= places].tolist()  # type: ignore[no-any-return]
