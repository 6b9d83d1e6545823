"""Add trees until the ranking no longer depends on the seed."""

import numpy as np

from varimp.methods.contrast import Contrast
from varimp.methods.refits.forest import ForestRefits
from varimp.results.importance import Importance

SEED_ERROR_GOAL = 0.2

# Trees are cheap on a small table, so it starts with enough to settle even near ties.
FIRST_TREE_CELLS = 40_000_000
FEWEST_FIRST_TREES, MOST_FIRST_TREES = 250, 4000


def seed_error(result: Importance) -> float:
    """The standard error from the choice of seed as a share of that from the rows, summed over columns."""
    from_seed = np.abs(np.diff(result.halves)).sum() / 2 * np.sqrt(np.pi / 2)
    from_rows = result.errors.sum()
    return float(from_seed / from_rows) if from_rows else 0.0


def stable_importance(
    refits: ForestRefits, contrast: Contrast, max_trees: int
) -> tuple[Importance, list[str]]:
    """Double the trees until the seed error is small or there are `max_trees`, and note the latter."""
    affordable = (
        FIRST_TREE_CELLS
        // (len(refits.recipe.table) * len(refits.recipe.table.names) * len(refits.recipe.splits or [0]))
        // FEWEST_FIRST_TREES
        * FEWEST_FIRST_TREES
    )
    first = min(max(affordable, FEWEST_FIRST_TREES), MOST_FIRST_TREES)
    while True:
        refits.grow_to(min(2 * refits.n_trees or first, max_trees))
        result = refits.importance(contrast)
        if (error := seed_error(result)) <= SEED_ERROR_GOAL:
            return result, []
        if refits.n_trees == max_trees:
            return result, [
                f"Stopped at the limit of {max_trees:,} trees, with seed noise at {error:.0%} of the "
                "sampling error. More trees would steady close ranks."
            ]
