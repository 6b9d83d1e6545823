"""Each row's prediction as a step function of each column, all other columns held fixed.

The row walks down every tree. At each node, a second walker takes the other child with that node's
column left free, and forks wherever it meets the column again. Each leaf that it reaches is what the
tree would give for one region of the column. Those changes add up in a difference array, which one
sweep turns into pieces of constant prediction.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Flags, Floats, Ints, Records
from varimp.kernels.bits import ONE, Words, add_member, lowest_bit
from varimp.kernels.jit import kernel, step
from varimp.kernels.layout import NONE, Layout, side_taken

# `region` is the last node that the walker's free column led it to.
WALKER = np.dtype([("node", "u4"), ("region", "u4")], align=True)


class Pieces(NamedTuple):
    """Over steps low[i]:high[i] of one column, the leaves sum to sums[i]. In order of row, then step."""

    low: NDArray[np.uint32]
    high: NDArray[np.uint32]
    sums: Floats  # (pieces, outputs)
    per_row: Ints


class Columns(NamedTuple):
    measured: Flags  # per slot
    end: NDArray[np.uint32]  # per step: the empty step that ends its column


class Scratch(NamedTuple):
    """A row meets no node twice, so the walker arrays need at most one entry per node, and two spare."""

    own: Ints  # (trees,): the row's own walkers
    own_leaf: Ints  # (trees,)
    walkers: Records
    arrived: Records
    jumps: Floats  # (steps * outputs,), zero between rows
    touched: Words  # the steps with a jump
    level: Floats  # (outputs,)


@kernel
def trace_curves(
    layout: Layout,
    columns: Columns,
    slots: Ints,
    voters: Flags,
    sums: Floats,
    scratch: Scratch,
    pieces: Pieces,
) -> int:
    """Write pieces for as many rows as surely fit, and return how many rows that was.

    `sums` holds the rows' own sums of leaves. Steps at which nothing changes may have no piece.
    """
    n_pieces = 0
    for row in range(len(slots)):
        if n_pieces + len(columns.end) > len(pieces.low):
            return row
        n_walkers = _walk_own_paths(layout, columns.measured, slots[row], voters[row], scratch)
        arrived = scratch.arrived[: _walk_free_paths(layout, slots[row], n_walkers, scratch)]
        if sums.shape[1] == 1:  # With constant widths the loops over outputs compile away.
            _add_jumps(layout, arrived, scratch, 1, 1)
            last = _sweep(columns, sums[row], scratch, pieces, n_pieces, 1)
        else:
            _add_jumps(layout, arrived, scratch, layout.value.shape[1], sums.shape[1])
            last = _sweep(columns, sums[row], scratch, pieces, n_pieces, sums.shape[1])
        pieces.per_row[row], n_pieces = last - n_pieces, last
    return len(slots)


@step
def _walk_own_paths(
    layout: Layout, measured: Flags, slots: Ints, voters: Flags, scratch: Scratch
) -> np.uint64:
    """Find the row's leaf in each voting tree, and start a free walker beside every node on the way.

    Here and below, every write happens and a counter decides whether it is kept: there is no branch to
    mispredict, and the loads of many walkers are in flight at once.
    """
    n_own, n_walkers = np.uint64(0), np.uint64(0)
    for tree in range(len(layout.roots)):
        scratch.own[n_own] = layout.roots[tree]
        n_own += np.uint64(voters[tree] and layout.nodes[layout.roots[tree]]["child"] >= 0)
    while n_own:
        n_left = np.uint64(0)
        for i in range(n_own):
            node = layout.nodes[scratch.own[i]]
            if node["child"] < 0:
                scratch.own_leaf[np.uint32(node["cut"])] = ~node["child"]
                continue
            side = side_taken(node, slots, layout.members)
            scratch.own[n_left] = node["child"] + side
            n_left += ONE
            _place(scratch.walkers[n_walkers], node["child"] + 1 - side, node["child"] + 1 - side)
            n_walkers += np.uint64(measured[node["slot"]])
        n_own = n_left
    return n_walkers


@step
def _walk_free_paths(layout: Layout, slots: Ints, n_walkers: np.uint64, scratch: Scratch) -> np.uint64:
    """Run the queue of free walkers, and return how many arrived at leaves."""
    head, tail, n_arrived = np.uint64(0), n_walkers, np.uint64(0)
    while head < tail:
        index, region = scratch.walkers[head]["node"], scratch.walkers[head]["region"]
        head += ONE
        node = layout.nodes[index]
        child, forks = node["child"], node["region"] == region
        side = side_taken(node, slots, layout.members)
        _place(scratch.arrived[n_arrived], index, region)
        n_arrived += np.uint64(child < 0)
        _place(scratch.walkers[tail], child + side, child + side if forks else region)
        tail += np.uint64(child >= 0)
        _place(scratch.walkers[tail], child + 1 - side, child + 1 - side)
        tail += np.uint64(forks)
    return n_arrived


@step
def _place(walker: Any, node: int, region: int) -> None:
    walker["node"], walker["region"] = node, region


@step
def _add_jumps(layout: Layout, arrived: Records, scratch: Scratch, width: int, n_outputs: int) -> None:
    for i in range(len(arrived)):
        leaf, region = layout.nodes[arrived[i]["node"]], layout.regions[arrived[i]["region"]]
        tree = np.uint32(leaf["cut"])
        first = layout.first_output[tree] if n_outputs > 1 else 0
        for output in range(width):
            change = (
                layout.value[np.uint32(~leaf["child"]), output] - layout.value[scratch.own_leaf[tree], output]
            )
            if region["members"] == NONE:
                _add_range(region["low"], region["high"], change, first + output, n_outputs, scratch)
                if region["missing"] != NONE:
                    _add_range(
                        region["missing"], region["missing"] + 1, change, first + output, n_outputs, scratch
                    )
                continue
            for index in range(region["low"] >> 6, ((region["high"] - 1) >> 6) + 1):
                word = layout.members[region["members"] + index]
                while word:
                    level = 64 * index + lowest_bit(word)
                    _add_range(level, level + 1, change, first + output, n_outputs, scratch)
                    word &= word - ONE


@step
def _add_range(low: int, high: int, change: float, output: int, n_outputs: int, scratch: Scratch) -> None:
    scratch.jumps[np.uint64(low * n_outputs + output)] += change
    scratch.jumps[np.uint64(high * n_outputs + output)] -= change
    add_member(scratch.touched, low)
    add_member(scratch.touched, high)


@step
def _sweep(
    columns: Columns, own_sums: Floats, scratch: Scratch, pieces: Pieces, first: int, n_outputs: int
) -> int:
    """Turn the jumps into pieces from `first` on, clear them, and return where the pieces end."""
    last = np.uint64(first)
    for index in range(len(scratch.touched)):
        word = scratch.touched[index]
        scratch.touched[index] = 0
        while word:
            pieces.low[last] = 64 * index + lowest_bit(word)
            last += ONE
            word &= word - ONE
    column_end = np.uint32(0)
    for piece in range(np.uint64(first), last):
        low = pieces.low[piece]
        if low >= column_end:  # Start each column afresh, so that no rounding carries over.
            column_end = columns.end[low]
            for output in range(n_outputs):
                scratch.level[output] = 0
        pieces.high[piece] = min(pieces.low[piece + ONE], column_end) if piece + ONE < last else low
        for output in range(n_outputs):
            scratch.level[output] += scratch.jumps[np.uint64(low * n_outputs + output)]
            scratch.jumps[np.uint64(low * n_outputs + output)] = 0
            pieces.sums[piece, output] = own_sums[output] + scratch.level[output]
    return int(np.int64(last))
