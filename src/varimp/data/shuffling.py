"""Shuffle rows so that a column loses its tie to the target, but still hangs together as it did."""

import numpy as np
import pandas as pd

from varimp.arrays import Floats, Ints
from varimp.data.rows import TIME_BLOCKS, RowStructure, stretches_of

TIMES_PER_STRETCH = 4  # at least, so that something is left to vary within it


class Shuffler:
    """Rows move in units: a group, or else the rows of one time. Each takes a partner's rows."""

    def __init__(self, structure: RowStructure, n_rows: int) -> None:
        self._in_time, self._is_panel = structure.time is not None, structure.is_panel
        time = np.arange(n_rows, dtype=float) if structure.time is None else structure.time
        by_time = np.argsort(time, kind="stable")
        units = pd.factorize((time if structure.groups is None else structure.groups)[by_time])[0]
        self._rows, self._units = by_time[np.argsort(units, kind="stable")], np.sort(units)
        self._sizes = np.bincount(units)
        self._starts = np.cumsum(self._sizes) - self._sizes
        self.stretches = np.zeros(n_rows, np.intp) if structure.time is None else _stretches(time)

    def donors(self, rng: np.random.Generator) -> Ints:
        """For each row, the row whose values it gets."""
        units, n_units = self._units, len(self._sizes)
        # Each stretch has its own shift. With one for all, a cycle's copy would say as much as the cycle.
        shifts = rng.random(TIME_BLOCKS)[self.stretches[self._rows]]
        if self._in_time and not self._is_panel:
            partners = (np.arange(n_units) + (shifts[self._starts] * n_units).astype(np.intp)) % n_units
        else:
            # Among units of like size, so that few rows are repeated to fill a larger one.
            scale, partners = np.log2(self._sizes).astype(np.intp), np.empty(n_units, np.intp)
            partners[np.argsort(scale, kind="stable")] = np.lexsort((rng.random(n_units), scale))
        # A panel's groups turn together, so that what they share at one time they still share.
        turns = shifts if self._is_panel else rng.random(n_units)[units]
        sizes = self._sizes[partners[units]]
        places = np.arange(len(units)) - self._starts[units] + (turns * sizes).astype(np.intp)
        donors = np.empty(len(units), np.intp)
        donors[self._rows] = self._rows[self._starts[partners[units]] + places % sizes]
        return donors


def _stretches(time: Floats) -> Ints:
    """Each row's stretch of time, numbered from 0 without gaps."""
    n_stretches = min(max(len(np.unique(time)) // TIMES_PER_STRETCH, 1), TIME_BLOCKS)
    return np.unique(stretches_of(time, n_stretches), return_inverse=True)[1]
