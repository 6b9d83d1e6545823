"""Importances that are read from the trees alone. Each is a figure per split, added up per column."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.trees.ensemble import LEAF, Ensemble
from varimp.trees.importers.base import Imported


def _count(model: Imported, ensemble: Ensemble) -> Floats:
    """A symmetric tree's level is one split, however many nodes it spans."""
    return np.ldexp(1.0, -_levels(ensemble)) if ensemble.symmetric else np.ones(len(ensemble.splits))


def _levels(ensemble: Ensemble) -> Ints:
    return np.asarray(np.frexp(ensemble.splits - ensemble.starts[ensemble.tree_of_split] + 1)[1] - 1)


def _gain(model: Imported, ensemble: Ensemble) -> Floats:
    assert ensemble.gain is not None
    return ensemble.gain[ensemble.splits]


def _cover(model: Imported, ensemble: Ensemble) -> Floats:
    return ensemble.cover[ensemble.splits]


def _impurity(model: Imported, ensemble: Ensemble) -> Floats:
    """scikit-learn's forests give every tree the same total. Its boosting divides by the root's weight."""
    gain, tree = _gain(model, ensemble), ensemble.tree_of_split
    per_tree = model.impurity == "per_tree"
    divisor = np.bincount(tree, gain, ensemble.n_trees) if per_tree else ensemble.cover[ensemble.starts[:-1]]
    return np.asarray(gain / np.where(divisor > 0, divisor, 1)[tree])


def _prediction_change(model: Imported, ensemble: Ensemble) -> Floats:
    """The weighted squared distance between the two sides of each split, as CatBoost defines it."""
    if ensemble.symmetric:
        return _symmetric_prediction_change(ensemble)
    value, weight = node_values(ensemble)
    left, right = ensemble.left[ensemble.splits], ensemble.right[ensemble.splits]
    return _distance(value[left], weight[left], value[right], weight[right])


def _symmetric_prediction_change(ensemble: Ensemble) -> Floats:
    """Compare the leaves that differ only at one level, and credit that level's first node."""
    change, sizes = np.zeros(len(ensemble.feature)), np.diff(ensemble.starts)
    for size in np.unique(sizes):
        roots, n_leaves = ensemble.starts[:-1][sizes == size], (size + 1) // 2
        leaves = roots[:, None] + np.arange(n_leaves - 1, size)
        for level in range(int(n_leaves).bit_length() - 1):
            first, second = leaves.reshape(len(roots), 2**level, 2, -1).transpose(2, 0, 1, 3)
            apart = _distance(
                ensemble.value[first], ensemble.cover[first], ensemble.value[second], ensemble.cover[second]
            )
            change[roots + 2**level - 1] = apart.sum(axis=(1, 2))
    return change[ensemble.splits]


def _distance(first: Floats, first_weight: Floats, second: Floats, second_weight: Floats) -> Floats:
    total = first_weight + second_weight
    return np.asarray(
        first_weight * second_weight / np.where(total > 0, total, 1) * np.square(first - second).sum(axis=-1)
    )


def node_values(ensemble: Ensemble) -> tuple[Floats, Floats]:
    """Every node's mean leaf value and total leaf cover. The libraries' own inner values can't be trusted."""
    levels, nodes = [], ensemble.starts[:-1]
    while len(nodes := nodes[ensemble.feature[nodes] != LEAF]):
        levels.append(nodes)
        nodes = np.concatenate([ensemble.left[nodes], ensemble.right[nodes]])
    value, weight = ensemble.value.copy(), ensemble.cover.copy()
    for nodes in reversed(levels):
        left, right = ensemble.left[nodes], ensemble.right[nodes]
        weight[nodes] = weight[left] + weight[right]
        share = np.divide(weight[left], weight[nodes], out=np.full(len(nodes), 0.5), where=weight[nodes] > 0)
        value[nodes] = value[right] + share[:, None] * (value[left] - value[right])
    return value, weight


@dataclass(frozen=True)
class Kind:
    per_split: Callable[[Imported, Ensemble], Floats]
    averaged: bool = False  # over the column's splits
    total: float | None = None  # what the columns are scaled to add up to


KINDS = {
    "split_count": Kind(_count),
    "total_gain": Kind(_gain),
    "mean_gain": Kind(_gain, averaged=True),
    "total_cover": Kind(_cover),
    "mean_cover": Kind(_cover, averaged=True),
    "impurity": Kind(_impurity, total=1),
    "prediction_change": Kind(_prediction_change, total=100),
}


def kinds_of(model: Imported) -> list[str]:
    """The kinds that have a meaning for this model."""
    if model.ensemble is None:
        return [kind for kind in KINDS if kind in model.own_figures]
    lacking = {
        "total_gain": model.ensemble.gain is None,
        "mean_gain": model.ensemble.gain is None,
        "impurity": model.impurity is None,
        "prediction_change": not model.constant_leaves,
    }
    return [kind for kind in KINDS if not lacking.get(kind)]


def totals(model: Imported, kind: str, by_output: bool = False) -> tuple[Floats, Floats | None]:
    """Sums per (output, column), and for an averaged kind the counts to divide them by.

    Without `by_output` there is a single row, for all trees together.
    """
    ensemble, how = model.ensemble, KINDS[kind]
    if ensemble is None:
        return np.asarray(model.own_figures[kind](), np.float64)[None], None
    shape = (ensemble.n_outputs if by_output else 1, model.n_features)
    cell = ensemble.feature[ensemble.splits].astype(np.int64)
    if by_output:
        cell += ensemble.first_output[ensemble.tree_of_split].astype(np.int64) * model.n_features

    def added(per_split: Floats) -> Floats:
        return np.bincount(cell, per_split, shape[0] * shape[1]).astype(np.float64).reshape(shape)

    sums = added(how.per_split(model, ensemble))
    if how.total is not None:
        whole = sums.sum(axis=1, keepdims=True)
        sums *= how.total / np.where(whole > 0, whole, 1)
    return sums, added(_count(model, ensemble)) if how.averaged else None
