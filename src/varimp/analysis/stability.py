"""Add trees until the ranking no longer depends on the seed."""

import numpy as np

from varimp.forest.refits import Refits
from varimp.methods.contrast import Contrast
from varimp.methods.drop_column import out_of_bag_importance
from varimp.results.importance import Importance

FIRST_TREES = 500
SEED_ERROR_GOAL = 0.2


def seed_error(result: Importance) -> float:
    """The error from the choice of seed as a share of that from the choice of rows, over all columns."""
    varies = result.errors > 0
    from_seed = np.diff(result.halves[varies]).ravel() / 2
    return float(np.sqrt(np.mean(np.square(from_seed / result.errors[varies])))) if varies.any() else 0.0


def stable_importance(refits: Refits, contrast: Contrast, max_trees: int) -> tuple[Importance, list[str]]:
    """Double the trees until the seed error is small or there are `max_trees`, and note the latter."""
    refits.grow_to(min(FIRST_TREES, max_trees))
    while (error := seed_error(result := out_of_bag_importance(refits, contrast))) > SEED_ERROR_GOAL:
        if refits.n_trees == max_trees:
            return result, [
                f"Stopped at the limit of {max_trees:,} trees, with seed noise still {error:.0%} of the sampling "
                "error. Raise the limit (max_trees) to steady close ranks."
            ]
        refits.grow_to(min(2 * refits.n_trees, max_trees))
    return result, []
