"""Each row's prediction as a step function of each column, all other columns held fixed.

A row's jumps from all trees add up in a difference array, which one sweep turns into constant pieces.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Floats, Ints, Records
from varimp.kernels.bits import ONE, Words, add_member, lowest_bit
from varimp.kernels.jit import kernel, step
from varimp.kernels.permutation.jumps import Jumps


class Pieces(NamedTuple):
    """Over steps low[i]:high[i] of one column, the leaves sum to sums[i]. In order of row, then step."""

    low: NDArray[np.uint32]
    high: NDArray[np.uint32]
    sums: Floats  # (pieces, outputs)
    per_row: Ints


class Differences(NamedTuple):
    """Zero between rows."""

    at: Floats  # (steps * outputs,)
    touched: Words  # the steps that have one
    level: Floats  # (outputs,): their running sum


@kernel
def trace_curves(jumps: Jumps, column_end: Ints, differences: Differences, pieces: Pieces) -> int:
    """Write pieces for as many rows as surely fit, and return how many rows that was.

    `column_end` has the last step of each step's column. Steps at which nothing changes may have no piece.
    """
    sums, n_pieces = jumps.sums, 0
    for row in range(len(sums)):
        if n_pieces + len(column_end) > len(pieces.low):
            return row
        listed = jumps.of_row[row, : jumps.counts[row]]
        if sums.shape[1] == 1:  # With a constant here, the loops over outputs compile away.
            last = _sweep(listed, sums[row], column_end, differences, pieces, n_pieces, 1)
        else:
            last = _sweep(listed, sums[row], column_end, differences, pieces, n_pieces, sums.shape[1])
        pieces.per_row[row], n_pieces = last - n_pieces, last
    return len(sums)


@step
def _sweep(
    jumps: Records,
    own_sums: Floats,
    column_end: Ints,
    differences: Differences,
    pieces: Pieces,
    first: int,
    n_outputs: int,
) -> int:
    """Turn one row's jumps into pieces from `first` on, and return where they end."""
    for i in range(len(jumps)):
        low, high, size = jumps[i]["low"], jumps[i]["high"], jumps[i]["size"]
        differences.at[low] += size
        differences.at[high] -= size
        add_member(differences.touched, low // np.uint32(n_outputs))
        add_member(differences.touched, high // np.uint32(n_outputs))
    last = np.uint64(first)
    for index in range(len(differences.touched)):
        word = differences.touched[index]
        differences.touched[index] = 0
        while word:
            pieces.low[last] = 64 * index + lowest_bit(word)
            last += ONE
            word &= word - ONE
    level = 0.0  # The first output's level stays in a register. Sums are exact, so each column ends at 0.
    for piece in range(np.uint64(first), last):
        low = pieces.low[piece]
        pieces.high[piece] = min(pieces.low[piece + ONE], column_end[low]) if piece + ONE < last else low
        at = differences.at[np.uint64(low * n_outputs) :]
        level += at[0]
        pieces.sums[piece, 0], at[0] = own_sums[0] + level, 0
        for output in range(1, n_outputs):
            differences.level[output] += at[output]
            pieces.sums[piece, output], at[output] = own_sums[output] + differences.level[output], 0
    return int(np.int64(last))
