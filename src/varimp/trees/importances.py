"""Importances that are read from the trees alone."""

import numpy as np

from varimp.arrays import Floats
from varimp.trees.ensemble import Ensemble


def split_count(ensemble: Ensemble) -> Floats:
    return ensemble.split_counts.astype(np.float64)


def impurity(ensemble: Ensemble) -> Floats:
    """Mean decrease in impurity: each tree's gains are scaled to total 1, and so is their sum."""
    assert ensemble.gain is not None
    gain, tree = ensemble.gain[ensemble.splits], ensemble.tree_of_split
    tree_total = np.bincount(tree, gain, ensemble.n_trees)
    shares = gain / np.where(tree_total > 0, tree_total, 1)[tree]
    totals = np.bincount(ensemble.feature[ensemble.splits], shares, len(ensemble.features))
    return np.asarray(totals / (totals.sum() or 1))
