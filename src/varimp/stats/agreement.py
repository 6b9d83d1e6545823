"""How far two rankings agree, and how alike rows are that are near or belong together."""

import numpy as np
from scipy.stats import kendalltau, pearsonr, rankdata, spearmanr

from varimp.arrays import Floats, Ints

N_HALVINGS = 200


def ranks(values: Floats) -> Floats:
    """1 for the largest value. Ties share the mean of their ranks."""
    return np.asarray(rankdata(-values), np.float64)


def spearman(first: Floats, second: Floats) -> float:
    """NaN if either has no order at all."""
    return float(spearmanr(first, second).statistic) if _ordered(first, second) else np.nan


def kendall(first: Floats, second: Floats) -> float:
    return float(kendalltau(first, second).statistic) if _ordered(first, second) else np.nan


def _ordered(first: Floats, second: Floats) -> bool:
    return bool(np.ptp(first) > 0 and np.ptp(second) > 0)


def top_overlap(first: Floats, second: Floats, top: int) -> float:
    """The share of the top places that go to the same columns. Columns that tie for a place share it."""
    return float(np.minimum(_share_of_top(first, top), _share_of_top(second, top)).sum() / top)


def _share_of_top(values: Floats, top: int) -> Floats:
    last = np.sort(values)[-top]
    above, tied = values > last, values == last
    return np.asarray(above + tied * (top - above.sum()) / tied.sum())


def reliability(halves: Floats) -> float:
    """The expected Spearman agreement of two whole runs, from that of one run's halves."""
    return spearman_brown(spearman(halves[:, 0], halves[:, 1]))


def expected_agreement(values: Floats, parts: Floats) -> float:
    """That of two whole runs, from the independent `parts` (features, parts) of one run's error.

    Turning the signs of a random half of the parts gives the values that the two halves would have had.
    """
    apart = parts @ np.random.default_rng(0).choice([-1.0, 1.0], (parts.shape[1], N_HALVINGS))
    first, second = (rankdata(values[:, None] + way * apart, axis=0) for way in (1, -1))
    if not np.ptp(first, axis=0).all() or not np.ptp(second, axis=0).all():
        return np.nan
    return spearman_brown(float(pearsonr(first, second, axis=0).statistic.mean()))


def spearman_brown(of_halves: float) -> float:
    agreement = float(np.maximum(of_halves, 0))
    return 2 * agreement / (1 + agreement)


def serial_correlation(values: Floats) -> float:
    """Of each value's rank with the next one's."""
    centred = rankdata(values) - (len(values) + 1) / 2
    return float(centred[1:] @ centred[:-1] / (centred @ centred or 1))


def share_between(values: Floats, groups: Ints) -> float:
    """The part of the variance of (rows, outputs) that lies between groups: the intraclass correlation."""
    counts = np.bincount(groups)
    means = np.column_stack([np.bincount(groups, one) for one in values.T]) / counts.clip(min=1)[:, None]
    within = np.square(values - means[groups]).sum() / max(len(groups) - np.count_nonzero(counts), 1)
    return float(max(1 - within / (values.var(axis=0, ddof=1).sum() or 1), 0))
