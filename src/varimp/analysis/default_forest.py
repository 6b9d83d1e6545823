"""Size the embedded forest for a table: its leaves by held-out loss, and its trees by their cost."""

from dataclasses import replace

import numpy as np
from sklearn.base import clone

from varimp.evaluation.problem import Problem
from varimp.evaluation.refits import make_refits
from varimp.evaluation.refits.forest import ForestRefits
from varimp.methods import drop_column
from varimp.results.importance import Importance
from varimp.stats.losses import brier

LEAF_SIZES = (640, 320, 160, 80, 40, 20, 10, 5)
FEWEST_LEAVES = 12
WORTH_SMALLER = 0.003  # of the loss. Larger leaves give narrower intervals, and grow sooner.
TRIAL_ROWS, FEWEST_TRIAL_TREES, MOST_TRIAL_TREES = 60_000, 16, 64  # rows x trees

TREES_PER_LEAF_ROW, FEWEST_TREES, MOST_TREES = 8, 50, 300  # Trees with large leaves cost little.
FEWEST_TREE_ROWS, MOST_TREE_CELLS = 100_000, 100_000_000
SEED_ERROR_GOAL = 0.2


def with_best_leaves(problem: Problem) -> Problem:
    """With small leaves a forest fits noise, and then even a noise column changes the refit."""
    n_rows, forest = len(problem.table), problem.model
    n_trees = min(max(TRIAL_ROWS // n_rows, FEWEST_TRIAL_TREES), MOST_TRIAL_TREES)
    trial = make_refits(replace(problem, model=clone(forest).set_params(n_estimators=n_trees)))
    assert isinstance(trial, ForestRefits)
    chosen, lowest = forest.min_samples_leaf, np.inf
    surprise = np.sort(brier(problem.target.working.one_hot, problem.target.working.guess))
    has_rare_rows = (
        surprise[-(n_rows // 100 + 1) :].sum() > surprise.sum() / 2
    )  # Only small leaves find those.
    for size in (size for size in LEAF_SIZES if size * FEWEST_LEAVES <= n_rows):
        loss = _endless_loss(trial.with_leaves(size))
        if loss < (1 - WORTH_SMALLER) * lowest:
            chosen, lowest = size, loss
        elif loss > (1 + WORTH_SMALLER) * lowest and not has_rare_rows:
            break
    return replace(
        problem, model=clone(forest).set_params(min_samples_leaf=chosen), splits=trial.problem.splits
    )


def _endless_loss(refits: ForestRefits) -> float:
    """The squared error of a forest with no end of trees: the product of two halves' residuals."""
    total, weight, response = 0.0, 0.0, refits.problem.target.task.response
    for first, second in zip(refits.without([], 0), refits.without([], 1), strict=True):
        _, ours, theirs = np.intersect1d(first.sample.rows, second.sample.rows, True, return_indices=True)
        target = refits.problem.target.working.take(first.sample.rows[ours])
        products = (target.one_hot - first.full[response][ours]) * (
            target.one_hot - second.full[response][theirs]
        )
        total += float(target.weight @ products.sum(axis=1))
        weight += target.weight.sum()
    return total / (weight or 1)


def grow_enough(refits: ForestRefits, max_trees: int | None) -> tuple[Importance, float]:
    """Drop-column, and the factor by which its variance is widened for the seed error that is left.

    With `max_trees`, the trees double until that error is small.
    """
    wanted = max(TREES_PER_LEAF_ROW * refits.min_leaf, FEWEST_TREE_ROWS // len(refits.problem.table))
    usual = max(min(wanted, MOST_TREE_CELLS // refits.cells_per_tree, MOST_TREES), FEWEST_TREES) // 10 * 10
    most = max_trees or usual
    refits.n_trees = min(usual, most)
    while (
        error := _seed_error(drop_column.run(replace(refits.problem, segments=None), refits))
    ) > SEED_ERROR_GOAL and refits.n_trees < most:
        refits.n_trees = min(2 * refits.n_trees, most)
    return drop_column.run(refits.problem, refits, widening=1 + error**2), 1 + error**2


def _seed_error(result: Importance) -> float:
    """The standard error from the choice of seed as a share of that from the rows, summed over columns."""
    from_seed = np.abs(np.diff(result.halves)).sum() / 2 * np.sqrt(np.pi / 2)
    from_rows = result.errors.sum()
    return float(from_seed / from_rows) if from_rows else 0.0
