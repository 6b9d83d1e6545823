"""Per-row SHAP values of a walk's raw score."""

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.kernels.layout import NONE
from varimp.kernels.shap import Lanes, Pin, Quadrature, add_shap
from varimp.trees.walk import Walk
from varimp.work import Workers, blocks

LANES = 128
NODES_PER_CALL = 2**18  # Keeps a call short enough for Ctrl-C.


class Shapley:
    def __init__(self, walk: Walk) -> None:
        self.walk, ensemble = walk, walk.ensemble
        places, roots = walk.summary.places, walk.layout.roots.astype(np.int64)
        # Another tree's nodes follow the last root of a shortened walk, which can only add points.
        n_columns = np.maximum.reduceat(places["n_columns"], roots) if len(roots) else roots
        n_points = np.maximum((n_columns.astype(np.int64) + 1) // 2, 1)
        points, weights = np.zeros((2, n_points.max(initial=1) + 1, n_points.max(initial=1)))
        for count in np.unique(n_points):
            rule = np.polynomial.legendre.leggauss(count)
            points[count, :count], weights[count, :count] = (rule[0] + 1) / 2, rule[1] / 2
        self._rule, self._n_depths = Quadrature(points, weights, n_points), places["depth"].max(initial=0) + 2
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

    def values(self, workers: Workers, pin: Pin = Pin(NONE, False), trees: Ints | None = None) -> Floats:  # noqa: B008
        """(outputs, the walk's columns, rows), from all trees or the given ones."""
        walk = self.walk
        trees = np.arange(walk.n_trees) if trees is None else trees.astype(np.int64)
        values = np.empty((walk.ensemble.n_outputs, len(walk.used), len(walk.slots)))
        trees_per_call = NODES_PER_CALL * walk.ensemble.n_trees // max(len(walk.layout.nodes), 1)

        def one_block(rows: slice) -> None:
            slots = np.ascontiguousarray(walk.slots[rows].T)
            shape = (self._n_depths, self._rule.points.shape[1], slots.shape[1])
            lanes = Lanes(np.empty(shape[0], np.int64), np.ones(shape[::2]), np.ones(shape), np.zeros(shape))
            found = np.zeros((*values.shape[:2], slots.shape[1]))
            for part in blocks(len(trees), trees_per_call):
                add_shap(walk.layout, walk.summary.places, trees[part], self._rule, pin, slots, lanes, found)
            values[:, :, rows] = self._scale * found

        workers.run(one_block, blocks(len(walk.slots), LANES), "SHAP")
        return values
