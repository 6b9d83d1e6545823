"""Add trees until the ranking no longer depends on the seed."""

from dataclasses import replace

import numpy as np

from varimp.methods.contrast import Contrast
from varimp.methods.refits.forest import ForestRefits
from varimp.results.importance import Importance

SEED_ERROR_GOAL = 0.2

# Trees are cheap on a small table, so it starts with enough to settle even near ties.
FIRST_TREE_CELLS = 28_000_000
FEWEST_FIRST_TREES, MOST_FIRST_TREES = 250, 4000
MOST_TREE_CELLS, FEWEST_TREES, MOST_TREES = 400_000_000, 50, 8000


def seed_error(result: Importance) -> float:
    """The standard error from the choice of seed as a share of that from the rows, summed over columns."""
    from_seed = np.abs(np.diff(result.halves)).sum() / 2 * np.sqrt(np.pi / 2)
    from_rows = result.errors.sum()
    return float(from_seed / from_rows) if from_rows else 0.0


def stable_importance(
    refits: ForestRefits, contrast: Contrast, max_trees: int | None
) -> tuple[Importance, Contrast, list[str]]:
    """Double the trees until the seed error is small. At the limit, widen the intervals for it."""
    most = max_trees or min(
        max(MOST_TREE_CELLS // refits.cells_per_tree // 10 * 10, FEWEST_TREES), MOST_TREES
    )
    affordable = FIRST_TREE_CELLS // refits.cells_per_tree // FEWEST_FIRST_TREES * FEWEST_FIRST_TREES
    first = min(max(affordable, FEWEST_FIRST_TREES), MOST_FIRST_TREES)
    while True:
        refits.grow_to(min(2 * refits.n_trees or first, most))
        result = refits.importance(contrast)
        if (error := seed_error(result)) <= SEED_ERROR_GOAL:
            return result, contrast, []
        if refits.n_trees == most:
            widened = replace(contrast, widening=1 + error**2)
            note = (
                f"Stopped at the limit of {most:,} trees, with seed noise at {error:.0%} of the sampling "
                "error. The intervals include it. A higher max_trees would steady close ranks."
            )
            return refits.importance(widened), widened, [note]
