"""Per-row SHAP values of some trees' raw score."""

import threading

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.errors import InputError
from varimp.kernels.shap import Lanes, Quadrature, add_shap
from varimp.kernels.trees.nodes import find_leaves
from varimp.trees.bound import BoundEnsemble
from varimp.work import Workers, blocks

MAX_DEPTH = 1000
NO_PAIRS = np.zeros((0, 0), np.int32)
LANES, SHARED_ROWS = 256, 8192
NODES_PER_CALL = 2**18  # Keeps a call short enough for Ctrl-C.


def quadrature(n_points: Ints) -> Quadrature:
    """Gauss-Legendre rules on [0, 1], for each number of points that occurs."""
    points, weights = np.zeros((2, n_points.max(initial=1) + 1, n_points.max(initial=1)))
    for count in np.unique(n_points):
        rule = np.polynomial.legendre.leggauss(count)
        points[count, :count], weights[count, :count] = (rule[0] + 1) / 2, rule[1] / 2
    return Quadrature(points, weights, n_points)


def per_leaf(trees: BoundEnsemble) -> float:
    """What a unit of a leaf's value adds to the raw score."""
    ensemble = trees.ensemble
    return ensemble.scale / (
        trees.n_trees * ensemble.value.shape[1] / ensemble.n_outputs if ensemble.average else 1
    )


class Shapley:
    def __init__(self, trees: BoundEnsemble) -> None:
        self.trees = trees
        places, roots = trees.summary.places, trees.layout.roots.astype(np.int64)
        # Another tree's nodes follow the last root of a shortened forest, which can only add points.
        n_columns = np.maximum.reduceat(places["n_columns"], roots) if len(roots) else roots
        if (depth := places["depth"].max(initial=0)) > MAX_DEPTH:
            raise InputError(
                f"A tree is {depth:,} levels deep, and SHAP takes up to {MAX_DEPTH:,}. Use permutation."
            )
        self._rule, self._n_depths = (
            quadrature(np.maximum((n_columns.astype(np.int64) + 1) // 2, 1)),
            depth + 2,
        )
        self._scale = per_leaf(trees)

    @property
    def base(self) -> Floats:
        """The mean raw score, by cover."""
        trees, totals = self.trees, np.zeros(self.trees.ensemble.n_outputs)
        means = trees.summary.means[trees.layout.roots]
        np.add.at(totals, trees.layout.first_output[: trees.n_trees, None] + np.arange(means.shape[1]), means)
        return np.asarray(trees.ensemble.base + self._scale * totals)

    def values(self, workers: Workers, rows: slice) -> Floats:
        """(outputs, the trees' columns, rows)"""
        trees, every_tree = self.trees.over(rows), np.arange(self.trees.n_trees)
        values = np.zeros((trees.ensemble.n_outputs, len(trees.used), len(trees.slots)))

        stop = threading.Event()

        def all_rows(rows: slice) -> None:
            values[:, :, rows] = self.block(trees.slots[rows], every_tree, stop)

        def one_row_per_leaf(rows: slice) -> None:
            """A symmetric tree asks all rows the same questions, so rows in a leaf share their values."""
            slots, leaves = trees.slots[rows], np.empty(rows.stop - rows.start, np.int32)
            for tree in range(trees.n_trees):
                find_leaves(trees.layout, tree, slots, leaves)
                places = leaves - leaves.min()
                example = np.zeros(places.max() + 1, np.intp)
                example[places] = np.arange(len(places))
                found = self.block(slots[example], np.array([tree]), stop)
                for output, column in zip(*np.nonzero(found.any(axis=2)), strict=True):
                    values[output, column, rows] += found[output, column].take(places)

        shared = trees.ensemble.symmetric and len(trees.slots) > 8 * np.diff(trees.ensemble.starts).max(
            initial=0
        )
        jobs = blocks(len(trees.slots), SHARED_ROWS if shared else LANES)
        try:
            workers.run(one_row_per_leaf if shared else all_rows, jobs, "SHAP")
        finally:
            stop.set()  # After Ctrl-C, this ends the blocks that are still running.
        return np.asarray(self._scale * values)

    def block(
        self, slots: Ints, chosen: Ints, stop: threading.Event, pair_of: Ints = NO_PAIRS, n_pairs: int = 0
    ) -> Floats:
        """(outputs, columns or pairs, rows), from the chosen trees, in units of their leaves."""
        trees, shape = self.trees, (self._n_depths, self._rule.points.shape[1], len(slots))
        lanes = Lanes(
            np.empty(shape[0], np.int64),
            np.ones(shape[::2]),
            np.empty(shape[::2]),
            np.ones(shape),
            np.empty((shape[0], 2, *shape[1:])),
            np.zeros(shape[1:]),
        )
        n_credits = n_pairs if pair_of.size else len(trees.used)
        found = np.zeros((trees.ensemble.n_outputs, n_credits, len(slots)))
        by_slot = np.ascontiguousarray(slots.T)
        trees_per_call = NODES_PER_CALL * trees.ensemble.n_trees // max(len(trees.layout.nodes), 1)
        for part in blocks(len(chosen), trees_per_call):
            if stop.is_set():
                break
            add_shap(
                trees.layout, trees.summary.places, chosen[part], self._rule, pair_of, by_slot, lanes, found
            )
        return found
