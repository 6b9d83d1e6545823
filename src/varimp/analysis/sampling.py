"""Choose the rows that stand for a large table."""

from typing import Literal, NamedTuple

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.errors import whole_number

MaxRows = int | Literal["auto"] | None

SAMPLED_CELLS, FEWEST_ROWS, MOST_ROWS = 1_000_000, 5000, 100_000
VOTE_CELLS = 40_000_000  # rows x columns x classes; the forest keeps about 32 bytes for each
RARE_SHARE = 0.2  # of the sample is set aside, in equal parts, to hold each class up


class Chosen(NamedTuple):
    rows: Ints
    weight: Floats | None  # what makes them stand for all rows, unless they do so as they are


def row_limit(max_rows: MaxRows, n_rows: int, n_columns: int, n_classes: int) -> int:
    if max_rows != "auto":
        return n_rows if max_rows is None else whole_number("max_rows", max_rows, 100)
    quick = min(max(SAMPLED_CELLS // n_columns, FEWEST_ROWS), MOST_ROWS)
    return min(quick, max(VOTE_CELLS // (n_columns * (n_classes if n_classes > 2 else 1)), 500))


def choose_rows(strata: Ints, weight: Floats, size: int, seed: int) -> Chosen:
    """About `size` rising rows. A row's chance follows its weight, and is raised if its class is rare."""
    totals, counts = np.bincount(strata, weight), np.bincount(strata, weight > 0)
    fair = size * totals / totals.sum()
    wanted = np.maximum(fair, np.minimum(counts, max(RARE_SHARE * size / len(totals), 10)))
    chance = np.minimum(
        weight * np.divide(wanted, totals, out=np.zeros(len(totals)), where=totals > 0)[strata], 1
    )
    chance[(wanted >= counts)[strata] & (weight > 0)] = 1

    # Evenly spaced picks along the shuffled rows of one class after another give each its exact share.
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    picks = np.diff(np.floor(np.cumsum(chance[order]) + rng.uniform(0.01, 0.99)), prepend=0)
    rows = np.sort(order[picks > 0])
    standing = weight[rows] / chance[rows]
    return Chosen(rows, None if np.allclose(standing / standing[0], 1) else standing / standing.mean())
