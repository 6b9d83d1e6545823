"""Add trees until the ranking no longer depends on the seed."""

import numpy as np

from varimp.evaluation.refits.forest import ForestRefits
from varimp.methods import drop_column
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


def stable_importance(refits: ForestRefits, max_trees: int | None) -> tuple[Importance, float, list[str]]:
    """Double the trees until the seed error is small. At the limit, widen the variance for it."""
    most = max_trees or min(
        max(MOST_TREE_CELLS // refits.cells_per_tree // 10 * 10, FEWEST_TREES), MOST_TREES
    )
    affordable = FIRST_TREE_CELLS // refits.cells_per_tree // FEWEST_FIRST_TREES * FEWEST_FIRST_TREES
    refits.n_trees = min(max(affordable, FEWEST_FIRST_TREES), MOST_FIRST_TREES, most)
    while (error := seed_error(result := drop_column.run(refits.problem, refits))) > SEED_ERROR_GOAL:
        if refits.n_trees == most:
            note = (
                f"Stopped at the limit of {most:,} trees, with seed noise at {error:.0%} of the sampling "
                "error. The intervals include it. A higher max_trees would steady close ranks."
            )
            return drop_column.run(refits.problem, refits, widening=1 + error**2), 1 + error**2, [note]
        refits.n_trees = min(2 * refits.n_trees, most)
    return result, 1.0, []
