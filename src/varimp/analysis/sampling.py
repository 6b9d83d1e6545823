"""Choose the rows that stand for a large table."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.data.target import as_weights
from varimp.errors import option, whole_number
from varimp.models.training import takes_weights

type MaxRows = int | Literal["auto"] | None

SAMPLED_CELLS, FEWEST_ROWS, MOST_ROWS = 1_000_000, 5000, 100_000
VOTE_CELLS = 40_000_000  # rows x columns x classes; the forest keeps about 32 bytes for each
RARE_SHARE = 0.2  # of the sample is set aside, in equal parts, to hold each class up


SAMPLED = (
    "Analysed a random sample of {:,} of the {:,} rows{}. The model and the intervals are those of the "
    "sample. To use every row, say {}."
)
WEIGHTED = ", with rare classes and heavy rows drawn more often and weighted back"
UNWEIGHTED = ", with rare classes drawn more often (this model takes no weights to undo that)"


class Chosen(NamedTuple):
    rows: Ints
    weight: Floats | None  # what makes them stand for all rows, unless they do so as they are
    notes: tuple[str, ...] = ()


def sample_rows(
    strata: Ints,
    weight: Any,
    query: Ints | None,
    max_rows: MaxRows,
    n_columns: int,
    own_model: Any,
    seed: int,
) -> Chosen:
    """All the rows or, if they are too many, a sample. `strata` has each row's class."""
    limit = _row_limit(max_rows, len(strata), n_columns, strata.max() + 1)
    if len(strata) <= limit:
        return Chosen(np.arange(len(strata)), weight)
    if query is not None:  # Whole queries are drawn.
        order = np.random.default_rng(seed).permutation(query.max() + 1)
        rows: Ints = np.flatnonzero(
            np.isin(query, order[: np.searchsorted(np.bincount(query)[order].cumsum(), limit) + 1])
        )
        note = SAMPLED.format(len(rows), len(strata), ", in whole queries", option("max_rows", None))
        return Chosen(rows, None if weight is None else as_weights(weight, len(strata))[rows], (note,))
    rows, standing = choose_rows(strata, as_weights(weight, len(strata)), limit, seed)
    how = "" if standing is None else WEIGHTED
    if how and weight is None and own_model is not None and not takes_weights(own_model):
        standing, how = None, UNWEIGHTED
    return Chosen(rows, standing, (SAMPLED.format(len(rows), len(strata), how, option("max_rows", None)),))


def gap_in_sample(gap: int, share: float) -> int:
    """How many rows of a sample with this share of the table all but surely span `gap` of its rows."""
    expected = whole_number("gap", gap, 0) * share
    return min(gap, math.ceil(expected + 3 * math.sqrt(expected)))


def _row_limit(max_rows: MaxRows, n_rows: int, n_columns: int, n_classes: int) -> int:
    if max_rows != "auto":
        return n_rows if max_rows is None else whole_number("max_rows", max_rows, 100)
    quick = min(max(SAMPLED_CELLS // n_columns, FEWEST_ROWS), MOST_ROWS)
    return min(quick, max(VOTE_CELLS // (n_columns * (n_classes if n_classes > 2 else 1)), 500))


def _chances(weight: Floats, size: float) -> Floats:
    """They follow the weights and add up to `size`. What would pass 1 goes to the lighter rows."""
    certain = (weight > 0) & (np.count_nonzero(weight) <= size)
    while True:
        chance = np.where(certain, 1, weight * (size - certain.sum()) / (weight[~certain].sum() or 1))
        if chance.max() <= 1:
            return chance
        certain = chance >= 1


def choose_rows(strata: Ints, weight: Floats, size: int, seed: int) -> tuple[Ints, Floats | None]:
    """About `size` rising rows. A row's chance follows its weight, and is raised if its class is rare."""
    chance, n_classes = _chances(weight, size), strata.max() + 1
    fewest = max(RARE_SHARE * size / n_classes, 10)
    for rare in np.flatnonzero(np.bincount(strata, chance) < fewest):
        chance[strata == rare] = _chances(weight[strata == rare], fewest)
    # Evenly spaced picks along the shuffled rows of one class after another give each its exact share.
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(strata))
    order = order[np.argsort(strata[order], kind="stable")]
    picks = np.diff(np.floor(np.cumsum(chance[order]) + rng.uniform(0.01, 0.99)), prepend=0)
    rows = np.sort(order[picks > 0])
    standing = weight[rows] / chance[rows]
    return rows, None if np.allclose(standing / standing[0], 1) else standing / standing.mean()
