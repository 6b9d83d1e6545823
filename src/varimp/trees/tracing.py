"""Rows' predictions along every value of each column, in batches small enough to stay in cache."""

import threading
from collections.abc import Iterator

import numpy as np

from varimp.arrays import Flags, Ints
from varimp.errors import InputError
from varimp.kernels.permutation.jumps import JUMP, WALKER, Jumps, Walkers, find_jumps
from varimp.kernels.permutation.pieces import Differences, Pieces, trace_curves
from varimp.kernels.trees.predict import new_paths
from varimp.trees.bound import BoundEnsemble

PIECES_PER_BATCH = 2**14


def _new_walkers(room: int) -> Walkers:
    return Walkers(np.empty(room, WALKER), np.empty(room, np.uint32), np.empty(room, np.uint32))


class Tracer(threading.local):
    """Traces along the trees' `measured` columns. Each thread gets its own buffers, which grow as needed."""

    def __init__(self, trees: BoundEnsemble, measured: Ints) -> None:
        n_steps, n_outputs = int(trees.first_step[-1]), trees.ensemble.n_outputs
        if n_steps * n_outputs >= 2**32:
            raise InputError(
                "This model has too many thresholds and classes to permute exactly. Set n_repeats."
            )
        self._trees = trees
        self._measured = np.isin(np.arange(2 * max(len(trees.used), 1)) // 2, measured)
        self._column_end = (trees.first_step[1:] - 1).astype(np.uint32)[trees.step_column]
        self._walkers, self._jumps = _new_walkers(2**18), np.empty(0, JUMP)
        self._room = int(6 * np.log2(np.diff(trees.ensemble.starts).max(initial=1)) * trees.n_trees) | 1
        self._differences = Differences(
            np.zeros(n_steps * n_outputs), np.zeros(n_steps // 64 + 1, np.uint64), np.zeros(n_outputs)
        )
        capacity = n_steps + PIECES_PER_BATCH // n_outputs
        self._bounds = np.empty((2, capacity), np.uint32)
        self._sums = np.empty((capacity, n_outputs))

    def curves(self, jumps: Jumps) -> Iterator[tuple[slice, Pieces]]:
        """Yield the pieces of a few of the rows at a time. Each batch overwrites the last."""
        (low, high), start = self._bounds, 0
        buffer = Pieces(low, high, self._sums, np.empty(len(jumps.sums), np.int64))
        while start < len(jumps.sums):
            rest = Jumps._make(part[start:] for part in jumps)
            per_row = buffer.per_row[: trace_curves(rest, self._column_end, self._differences, buffer)]
            filled = slice(per_row.sum())
            yield (
                slice(start, start + len(per_row)),
                Pieces(low[filled], high[filled], self._sums[filled], per_row),
            )
            start += len(per_row)

    def jumps(self, slots: Ints, oob_mask: Flags) -> Jumps:
        """Valid until this thread's next call."""
        trees, paths = self._trees, new_paths(len(slots))
        while True:
            if len(self._jumps) < len(slots) * self._room:
                self._jumps = np.empty(len(slots) * self._room, JUMP)
            lists = self._jumps[: len(slots) * self._room].reshape(len(slots), -1)
            jumps = Jumps(
                np.zeros((len(slots), trees.ensemble.n_outputs)), lists, np.zeros(len(slots), np.int64)
            )
            if not find_jumps(trees.layout, self._measured, slots, oob_mask, paths, self._walkers, jumps):
                self._walkers = _new_walkers(4 * len(self._walkers.started))
            elif jumps.counts.max() >= self._room:
                # An odd stride spreads the rows over the cache.
                self._room = int(1.5 * jumps.counts.max()) | 1
            else:
                return jumps
