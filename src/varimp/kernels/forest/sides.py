"""Turn a node's winning cut into the set of bins that go left, and share its rows out."""

import numpy as np

from varimp.arrays import Ints, Records
from varimp.kernels.bits import ONE, Words, add_member, is_member
from varimp.kernels.forest.split import BIN_BITS, MISSING_BIN, N_BINS
from varimp.kernels.jit import step

BIN_WORDS = N_BINS // 64


@step
def mark_range(n_bins: int, missing_left: bool, left: Words) -> None:
    for index in range(BIN_WORDS):
        n_bits = min(max(n_bins - 64 * index, 0), 64)
        left[index] = ((ONE << np.uint64(n_bits & 63)) - ONE) | (np.uint64(0) - np.uint64(n_bits >> 6))
    left[BIN_WORDS - 1] |= np.uint64(missing_left) << np.uint64(63)


@step
def split_at(
    terms: Records, by_row: Ints, column: int, cut: int, missing_left: bool, rows: Ints, left: Words
) -> int:
    """Put the rows at or below the cut first in `rows`, count them, and mark the bins that go left.

    Those reach halfway to the other side. Missing values, if the node has none, follow the heavier side.
    """
    first, last, above, highest = np.uint32(0), np.uint32(len(terms) - 1), np.uint8(255), np.uint8(0)
    shift, limit = np.uint8(missing_left), np.uint8(cut + missing_left)  # A shift wraps missing round to 0.
    for i in range(len(terms)):
        rows[first] = rows[last] = row = terms[i]["row"]
        bin_ = by_row[row, np.uint32(column)]
        goes_left = np.uint8(bin_ + shift) <= limit
        first, last = np.uint32(first + goes_left), np.uint32(last + goes_left - 1)
        above, highest = min(above, np.uint8(bin_ - cut - 1)), max(highest, bin_)
    n_bins = MISSING_BIN if cut + 1 + above >= MISSING_BIN else cut + 1 + (above >> 1)
    mark_range(int(n_bins), missing_left or bool(highest != MISSING_BIN and 2 * first > len(terms)), left)
    return int(first)


@step
def mark_levels(keys: Ints, cut: int, left: Words) -> None:
    """Unseen levels are most like the rare ones, so they join the side with more levels, or the rarer."""
    last = commonest = keys[0]
    for key in keys:
        last = key if key & BIN_BITS == cut else last
        commonest = key if key & BIN_BITS < commonest & BIN_BITS else commonest
    for index in range(BIN_WORDS):
        left[index] = 0
    lead = 0  # how many more levels go left than right
    for key in keys:
        lead += (1 - is_member(left, key & BIN_BITS)) * (2 * (key <= last) - 1)
        add_member(left, key & BIN_BITS)
    unseen_left = lead + (commonest > last) > 0
    for index in range(BIN_WORDS):
        left[index] = ~np.uint64(0) * np.uint64(unseen_left) | left[index]
    for key in keys:
        left[np.uint32(key & BIN_BITS) >> 6] &= ~(np.uint64(key > last) << np.uint64(key & 63))


@step
def split_by_set(rows: Ints, by_row: Ints, column: int, left: Words, spare: Ints) -> int:
    """Move the rows that go left to the front, and count them. Writing to both sides spares a branch."""
    n_left = np.uint32(0)
    for i in range(len(rows)):
        rows[n_left] = spare[np.uint32(i - n_left)] = row = rows[i]
        n_left = np.uint32(n_left + is_member(left, by_row[row, np.uint32(column)]))
    for i in range(len(rows) - n_left):
        rows[np.uint32(n_left + i)] = spare[i]
    return int(n_left)
