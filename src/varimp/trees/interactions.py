"""SHAP interaction values of the pairs that share a path."""

import threading

import numpy as np

from varimp.arrays import Ints
from varimp.kernels.trees.layout import NONE
from varimp.stats.estimate import RunningMean
from varimp.trees.bound import BoundEnsemble
from varimp.trees.shapley import LANES, Shapley, per_leaf
from varimp.work import Workers, blocks

CELLS_PER_BLOCK = 2**23  # outputs x pairs x rows
ROUNDING = 1e-12  # of the largest leaf


def mean_interactions(trees: BoundEnsemble, player_of: Ints, workers: Workers) -> tuple[Ints, RunningMean]:
    """The pairs of players (2, pairs), lower first, and their mean absolute values over outputs and rows."""
    lower, upper = np.nonzero(_on_one_path(trees))
    n_players, players = player_of.max(initial=0) + 1, np.sort(player_of[np.array([lower, upper])], axis=0)
    pairs, numbers = np.unique(players[0] * n_players + players[1], return_inverse=True)
    pair_of = np.zeros((len(trees.used),) * 2, np.int32)
    pair_of[lower, upper] = numbers
    shapley, stop = Shapley(trees), threading.Event()
    rounding = ROUNDING * np.abs(trees.ensemble.value).max(initial=0)

    def of_rows(rows: slice) -> RunningMean:
        found = shapley.block(trees.slots[rows], np.arange(trees.n_trees), stop, pair_of, len(pairs))
        sizes, mean = np.abs(found).mean(axis=0), RunningMean()
        mean.add(abs(per_leaf(trees)) * sizes * (sizes > rounding), np.ones(sizes.shape[1]))
        return mean

    n_rows = min(LANES, CELLS_PER_BLOCK // max(trees.ensemble.n_outputs * len(pairs), 1))
    try:
        total = sum(workers.map(of_rows, blocks(len(trees.slots), n_rows), "Interactions"), RunningMean())
    finally:
        stop.set()  # After Ctrl-C, this ends the blocks that are still running.
    return np.array(np.divmod(pairs, n_players)), total


def _on_one_path(trees: BoundEnsemble) -> Ints:
    """[a, b]: whether some split on column a lies below one on column b."""
    child, column = trees.layout.nodes["child"], trees.layout.nodes["slot"] >> 1
    splits, parent = np.flatnonzero(child >= 0), np.full(len(child), NONE)
    parent[child[splits]] = parent[child[splits] + 1] = splits
    found, above = np.zeros((len(trees.used),) * 2, np.int8), splits
    while len(splits):
        has_parent = parent[above] != NONE
        splits, above = splits[has_parent], parent[above][has_parent]
        found[column[splits], column[above]] = 1
    return found
