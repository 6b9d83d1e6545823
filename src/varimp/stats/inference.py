"""Intervals, p-values and their adjustment for many columns."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from varimp.arrays import Floats
from varimp.errors import unknown

LEVEL = 0.05


class Inference(NamedTuple):
    errors: Floats
    low: Floats
    high: Floats
    p_values: Floats


def infer(
    values: Floats, variance: Floats, n_rows: int, *, null: float = 0.0, shared_training: bool
) -> Inference:
    """95% intervals and one-sided tests of `values > null`."""
    freedom = max(n_rows - 1, 1)
    errors = np.sqrt(variance * n_rows / freedom)
    if shared_training:
        errors = errors * 1.2
    reach = stdtrit(freedom, 1 - LEVEL / 2) * errors
    return Inference(errors, values - reach, values + reach, p_above(values - null, errors, n_rows))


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
    rising, rank = p_values[order], np.arange(1, len(order) + 1)
    adjusted = np.full(len(p_values), np.nan)
    if method == "holm":
        adjusted[order] = np.maximum.accumulate(rising * rank[::-1])
    else:
        adjusted[order] = np.minimum.accumulate((rising * len(order) / rank)[::-1])[::-1]
    return np.minimum(adjusted, 1)
