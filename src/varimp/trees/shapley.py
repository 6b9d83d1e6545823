"""Per-row SHAP values of a walk's raw score."""

import threading

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.errors import InputError
from varimp.kernels.layout import NONE
from varimp.kernels.nodes import find_leaves
from varimp.kernels.shap import Lanes, Pin, Quadrature, add_shap
from varimp.trees.walk import Walk
from varimp.work import Workers, blocks

MAX_DEPTH = 1000
NO_PIN = Pin(NONE, False)
LANES, SHARED_ROWS = 128, 8192
NODES_PER_CALL = 2**18  # Keeps a call short enough for Ctrl-C.


class Shapley:
    def __init__(self, walk: Walk) -> None:
        self.walk, ensemble = walk, walk.ensemble
        places, roots = walk.summary.places, walk.layout.roots.astype(np.int64)
        # Another tree's nodes follow the last root of a shortened walk, which can only add points.
        n_columns = np.maximum.reduceat(places["n_columns"], roots) if len(roots) else roots
        if (depth := places["depth"].max(initial=0)) > MAX_DEPTH:
            raise InputError(
                f"A tree is {depth:,} levels deep, and SHAP takes up to {MAX_DEPTH:,}. Use permutation."
            )
        n_points = np.maximum((n_columns.astype(np.int64) + 1) // 2, 1)
        points, weights = np.zeros((2, n_points.max(initial=1) + 1, n_points.max(initial=1)))
        for count in np.unique(n_points):
            rule = np.polynomial.legendre.leggauss(count)
            points[count, :count], weights[count, :count] = (rule[0] + 1) / 2, rule[1] / 2
        self._rule, self._n_depths = Quadrature(points, weights, n_points), depth + 2
        self._scale = ensemble.scale / (
            walk.n_trees * ensemble.value.shape[1] / ensemble.n_outputs if ensemble.average else 1
        )

    @property
    def base(self) -> Floats:
        """The mean raw score, by cover."""
        walk, totals = self.walk, np.zeros(self.walk.ensemble.n_outputs)
        means = walk.summary.means[walk.layout.roots]
        np.add.at(totals, walk.layout.first_output[: walk.n_trees, None] + np.arange(means.shape[1]), means)
        return np.asarray(walk.ensemble.base + self._scale * totals)

    def values(
        self, workers: Workers, pin: Pin = NO_PIN, trees: Ints | None = None, rows: slice = slice(None)
    ) -> Floats:
        """(outputs, the walk's columns, rows), from all trees or the given ones."""
        walk = self.walk.over(rows)
        trees = np.arange(walk.n_trees) if trees is None else trees.astype(np.int64)
        values = np.zeros((walk.ensemble.n_outputs, len(walk.used), len(walk.slots)))

        stop = threading.Event()

        def all_rows(rows: slice) -> None:
            values[:, :, rows] = self._block(walk.slots[rows], trees, pin, stop)

        def one_row_per_leaf(rows: slice) -> None:
            """A symmetric tree asks all rows the same questions, so rows in a leaf share their values."""
            slots, leaves = walk.slots[rows], np.empty(rows.stop - rows.start, np.int32)
            for tree in trees.tolist():
                find_leaves(walk.layout, tree, slots, leaves)
                places = leaves - leaves.min()
                example = np.zeros(places.max() + 1, np.intp)
                example[places] = np.arange(len(places))
                found = self._block(slots[example], np.array([tree]), pin, stop)
                for output, column in zip(*np.nonzero(found.any(axis=2)), strict=True):
                    values[output, column, rows] += found[output, column].take(places)

        shared = walk.ensemble.symmetric and len(walk.slots) > 8 * np.diff(walk.ensemble.starts).max(
            initial=0
        )
        jobs = blocks(len(walk.slots), SHARED_ROWS if shared else LANES)
        try:
            workers.run(one_row_per_leaf if shared else all_rows, jobs, "SHAP")
        finally:
            stop.set()  # After Ctrl-C, this ends the blocks that are still running.
        return np.asarray(self._scale * values)

    def _block(self, slots: Ints, trees: Ints, pin: Pin, stop: threading.Event) -> Floats:
        walk, shape = self.walk, (self._n_depths, self._rule.points.shape[1], len(slots))
        lanes = Lanes(np.empty(shape[0], np.int64), np.ones(shape[::2]), np.ones(shape), np.zeros(shape))
        found = np.zeros((walk.ensemble.n_outputs, len(walk.used), len(slots)))
        by_slot = np.ascontiguousarray(slots.T)
        trees_per_call = NODES_PER_CALL * walk.ensemble.n_trees // max(len(walk.layout.nodes), 1)
        for part in blocks(len(trees), trees_per_call):
            if stop.is_set():
                break
            add_shap(walk.layout, walk.summary.places, trees[part], self._rule, pin, by_slot, lanes, found)
        return found
