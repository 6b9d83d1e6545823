"""Intervals, p-values and their adjustment for many columns."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, stdtr, stdtrit
from scipy.stats import false_discovery_control

from varimp.arrays import Floats
from varimp.errors import unknown

LEVEL = 0.05

# See `infer`. Theory caps these at 1. They were set by simulation, with a margin.
PERMUTATION_OVERLAP = 0.7
REFIT_OVERLAP = 0.5
SHARE_OVERLAP = 0.5
LASTING_OVERLAP = 0.1
MOST_GROWTH = 1.5  # of the variance from training, between a value and the far end of its interval


class Inference(NamedTuple):
    errors: Floats
    low: Floats
    high: Floats
    p_values: Floats


def infer(
    values: Floats, variance: Floats, n_rows: int, *, null: float = 0.0, overlap: float = 0.0
) -> Inference:
    """95% intervals and one-sided tests of `values > null`.

    Out of bag and under cross-validation each row helps to fit the models that score the others. The
    part of the variance that comes from fitting noise then counts up to twice, and the per-row formula
    sees it once. That part is everything for a useless column and little for a strong one. `overlap` is
    the share to add for a useless column. The interval holds the values that its own test would accept.
    """
    freedom = max(n_rows - 1, 1)
    plain = np.sqrt(variance * n_rows / freedom) if n_rows > 2 else np.full_like(variance, np.nan)

    def error_if(truth: Floats) -> Floats:
        strength = np.maximum(truth - null, 0) / np.where(plain > 0, plain, 1)
        return np.asarray(
            plain * np.sqrt(1 + overlap * (LASTING_OVERLAP + (1 - LASTING_OVERLAP) / (1 + strength)))
        )

    quantile, low, high = stdtrit(freedom, 1 - LEVEL / 2), values, values
    for _ in range(20 if overlap else 1):  # Each round shrinks the gap to the fixed point by a third or more.
        low, high = values - quantile * error_if(low), values + quantile * error_if(high)
    p_values = p_above(values - null, error_if(np.full_like(values, null)), n_rows)
    return Inference(error_if(values), low, high, p_values)


def with_training(found: Inference, values: Floats, training: Floats, null: float, n_rows: int) -> Inference:
    """Allow for other training rows too, which add the variance `training` at the values themselves.

    That variance grows with the importance, and a test of a useless column already allows for its own. So
    each bound takes the part that a true value there would have, and the p-values stay.
    """
    quantile, excess = stdtrit(max(n_rows - 1, 1), 1 - LEVEL / 2), values - null
    # Each row moves the model as it moves the score, so the two errors are taken to add up in full.
    added = (training + 2 * np.sqrt(training) * found.errors) * (found.errors > 0)
    slope = added / np.maximum(np.abs(excess), np.where(found.errors > 0, quantile * found.errors, 1e-300))

    def reach(gap: Floats, way: int) -> Floats:
        """The distance d with d ** 2 = gap ** 2 + quantile ** 2 * slope * |excess + way * d|."""
        start, half = way * excess, quantile**2 * slope / 2
        inward = np.sqrt(np.maximum(half**2 + gap**2 - 2 * half * start, 0)) - half
        outward = np.sqrt(np.maximum(half**2 + gap**2 + 2 * half * start, 0)) + half
        most = np.sqrt(gap**2 + quantile**2 * MOST_GROWTH * added)
        return np.asarray(np.where(start + gap < 0, inward, np.minimum(outward, most)))

    low, high = values - reach(values - found.low, -1), values + reach(found.high - values, 1)
    return Inference(np.sqrt(found.errors**2 + added), low, high, found.p_values)


def p_unequal(values: Floats, errors: Floats, sizes: Floats) -> Floats:
    """Welch's test that several independent estimates (groups, features) have one mean."""
    n_groups, least = len(values), 1e-6 * errors.max(axis=0)
    weights = 1 / np.square(np.where(least > 0, np.maximum(errors, least), 1))
    shares = weights / weights.sum(axis=0)
    spread = (weights * np.square(values - (shares * values).sum(axis=0))).sum(axis=0) / (n_groups - 1)
    doubt = (np.square(1 - shares) / np.maximum(sizes - 1, 1)[:, None]).sum(axis=0) / (n_groups**2 - 1)
    p_values = fdtrc(n_groups - 1, 1 / (3 * doubt), spread / (1 + 2 * (n_groups - 2) * doubt))
    return np.where(np.isnan(least), np.nan, p_values)


def p_above(values: Floats, errors: Floats, n_rows: int) -> Floats:
    """One-sided p-values for `values > 0`. A value of exactly 0 with no error gets 1."""
    with np.errstate(divide="ignore", invalid="ignore"):
        p_values = stdtr(max(n_rows - 1, 1), -values / errors)
    return np.where((values == 0) & (errors == 0), 1.0, p_values)


def adjust(p_values: Floats, method: str) -> Floats:
    """Holm's step-down or Benjamini and Hochberg's step-up adjustment. NaN stays NaN and isn't counted."""
    if method not in ("holm", "fdr"):
        raise unknown("adjustment", method, ("holm", "fdr"))
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    rising, adjusted = p_values[order], np.full(len(p_values), np.nan)
    if method == "holm":
        adjusted[order] = np.maximum.accumulate(rising * np.arange(len(order), 0, -1))
    else:
        adjusted[order] = false_discovery_control(rising)
    return adjusted.clip(max=1)
