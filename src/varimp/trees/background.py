"""Per-row SHAP values of some trees' raw score, against background rows."""

from functools import partial

import numpy as np
from scipy.special import beta

from varimp.arrays import Flags, Floats, Ints
from varimp.kernels.background import MOST_PLAYERS, Path, Side, Tables, add_background_shap
from varimp.trees.bound import BoundEnsemble
from varimp.trees.shapley import per_leaf, quadrature
from varimp.work import Workers, blocks
from varimp.work.memory import require_memory

MOST_TABULATED = 16  # players on a path
WORK_PER_JOB = 2**23  # nodes x rows


def longest_path(trees: BoundEnsemble) -> int:
    """In distinct columns."""
    return int(trees.summary.places["n_columns"].max(initial=0))


def can_be_exact(trees: BoundEnsemble) -> bool:
    return longest_path(trees) <= MOST_PLAYERS


class BackgroundShapley:
    """The same trees over the rows and over the background. Columns with one number are one player."""

    def __init__(
        self, trees: BoundEnsemble, background: BoundEnsemble, player_of: Ints, workers: Workers
    ) -> None:
        self._trees, self._background, self._player_of = trees, background, player_of.astype(np.int64)
        self._n_depths, n_rows = int(trees.summary.places["depth"].max(initial=0)) + 2, len(background.slots)
        require_memory(
            8 * n_rows * (2 * len(trees.used) + workers.threads * self._n_depths),
            f"A background of {n_rows:,} rows",
            "Give a sample of them.",
        )
        self._slots, self._size = np.ascontiguousarray(background.slots[:].T), longest_path(trees)
        self._rule = quadrature(np.arange(1, (MOST_TABULATED + 1) // 2 + 1))
        self.raw = trees.ensemble.raw(background.sums(np.arange(n_rows), workers), trees.n_trees)

    def values(self, workers: Workers, rows: slice) -> Floats:
        """(outputs, players, rows)"""
        trees, stop = self._trees, np.zeros(1, bool)
        slots = np.ascontiguousarray(trees.slots[rows].T)
        total = np.zeros((trees.ensemble.n_outputs, self._player_of.max(initial=-1) + 1, slots.shape[1]))
        work = (slots.shape[1] + self._slots.shape[1]) * len(trees.layout.nodes) // max(trees.n_trees, 1)
        jobs = blocks(trees.n_trees, WORK_PER_JOB // max(work, 1))
        of_trees = partial(self._of_trees, slots, total.shape, stop)
        try:
            for part in workers.map(of_trees, jobs, "SHAP", long=True):
                total += part
        finally:
            stop[0] = True  # After Ctrl-C, this ends the trees that are still being walked.
        return np.asarray(total * (per_leaf(trees) / self._slots.shape[1]))

    def _of_trees(self, slots: Ints, shape: tuple[int, ...], stop: Flags, some: slice) -> Floats:
        pattern = np.uint16 if self._size <= 16 else np.uint64  # Narrow ones stay in the cache.
        own, other = (
            Side(bound.layout, by_slot, np.zeros((self._n_depths, by_slot.shape[1]), pattern))
            for bound, by_slot in ((self._trees, slots), (self._background, self._slots))
        )
        n_patterns, n_points, sizes = (
            2 ** min(self._size, MOST_TABULATED),
            self._rule.points.shape[1],
            np.arange(self._size + 1),
        )
        tables = Tables(
            self._rule,
            np.asarray(beta(sizes[:, None] + 1, sizes + 1), np.float64),
            np.empty(n_patterns * n_points),
            np.empty((3, n_patterns)),
            np.empty((3, self._size + 1, n_points)),
            np.empty((self._size + 2, -(-self._slots.shape[1] // 64)), np.uint64),
            np.empty(self._size),
        )
        path, found = Path._make(np.empty((3, self._n_depths), np.int64)), np.zeros(shape)
        add_background_shap(
            own, other, self._player_of, np.arange(some.start, some.stop), path, tables, stop, found
        )
        return found
