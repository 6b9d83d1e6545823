"""Turn each column into one byte per row."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Floats, Ints
from varimp.data.coding import as_codes, as_numbers, factorize, is_categorical
from varimp.kernels.forest.split import MISSING_BIN

N_VALUE_BINS = MISSING_BIN
POOLED_BIN = N_VALUE_BINS - 1


@dataclass(frozen=True, eq=False)
class NumberBins:
    """Bin b holds the values above edges[b - 1], up to and including edges[b]."""

    name: Hashable
    edges: Floats

    def apply(self, column: Any) -> NDArray[np.uint8]:
        values = as_numbers(column, self.name)
        bins = np.searchsorted(self.edges, values).astype(np.uint8)
        bins[np.isnan(values)] = MISSING_BIN
        return bins


@dataclass(frozen=True, eq=False)
class LevelBins:
    """Each common level has a bin. The rest, and levels never seen, share the last one."""

    name: Hashable
    levels: tuple[Hashable, ...]

    def apply(self, column: Any) -> NDArray[np.uint8]:
        codes = as_codes(column, self.name, self.levels, unseen=POOLED_BIN)
        return np.nan_to_num(codes, nan=MISSING_BIN).astype(np.uint8)


type Bins = NumberBins | LevelBins


def learn_bins(name: Hashable, column: Any) -> Bins:
    if not is_categorical(column):
        values = as_numbers(column, name)
        return NumberBins(name, _edges(*np.unique(values[~np.isnan(values)], return_counts=True)))
    codes, levels = factorize(column, name)
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    common = np.argsort(-counts, kind="stable")[:POOLED_BIN]
    return LevelBins(name, tuple(levels[code] for code in common))


def _edges(distinct: Floats, counts: Ints) -> Floats:
    gaps = np.arange(len(distinct) - 1)
    if len(distinct) > N_VALUE_BINS:
        # Plain quantiles would spend most bins on a value that most rows share.
        progress = np.cumsum(counts / counts.sum() + 1 / len(distinct))[:-1]
        wanted = np.linspace(0, 2, N_VALUE_BINS + 1)[1:-1]
        gaps = np.unique(np.searchsorted(progress, wanted).clip(max=len(progress) - 1))
    below, above = distinct[gaps], distinct[gaps + 1]
    with np.errstate(invalid="ignore"):
        halfway = below / 2 + above / 2
    return np.where(halfway < above, halfway, below)
