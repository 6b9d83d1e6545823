"""Predictions with some columns taken from a donor row, walking again only what can change.

A row follows its own path until a node on it tests a swapped column and the donor's value goes the
other way. Only then, and only from there, is the tree walked again.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Flags, Floats, Ints, Records
from varimp.kernels.bits import ONE
from varimp.kernels.jit import kernel, short_loops, step
from varimp.kernels.trees.layout import Layout, side_taken
from varimp.kernels.trees.predict import Paths, leaf_value, move_to, start_paths

# `row` counts within the block, and `cell` is the flat position of (row, unit, repeat).
WALKER = np.dtype(
    [("node", "u4"), ("row", "u4"), ("unit", "u4"), ("donor", "u4"), ("cell", "u4")], align=True
)


class DonorSlots(NamedTuple):
    """A unit is a set of columns that are swapped together. No column is in two."""

    slots: Ints  # (all rows, slots)
    rows: NDArray[np.uint32]  # the block
    donors: NDArray[np.uint32]  # (block, units, repeats)
    unit_of: NDArray[np.uint32]  # per slot; the number of units for a column that stays


class RewalkBuffers(NamedTuple):
    paths: Paths
    left_in: NDArray[np.int32]  # per cell: the last tree in which it left its row's path
    walkers: Records  # one per cell, and one spare
    moving: NDArray[np.uint32]  # as long as `walkers`


@kernel
def rewalk(
    layout: Layout, swaps: DonorSlots, oob_mask: Flags, scratch: RewalkBuffers, changes: Floats
) -> None:
    """Add to changes[cell] how the swap moves the row's sums of leaves."""
    short_loops()
    for tree in range(len(layout.roots)):
        n_walkers = _walk_own_paths(layout, swaps, oob_mask, tree, scratch)
        _walk_swapped_paths(layout, swaps, n_walkers, scratch)
        first = layout.first_output[tree]
        for output in range(layout.value.shape[1]):
            for i in range(n_walkers):
                walker = scratch.walkers[i]
                new = leaf_value(layout, walker["node"], output)
                old = leaf_value(layout, scratch.paths.at[walker["row"]], output)
                changes[walker["cell"], np.uint32(first + output)] += new - old


@step
def _walk_own_paths(
    layout: Layout, swaps: DonorSlots, oob_mask: Flags, tree: int, scratch: RewalkBuffers
) -> np.uint64:
    """Take the block down one tree, and start a walker wherever a swap first leaves a row's path."""
    paths, (_, n_units, n_repeats) = scratch.paths, swaps.donors.shape
    n_moving, n_walkers = start_paths(layout, oob_mask, tree, paths), np.uint64(0)
    while n_moving:
        rows, n_moving = paths.moving[:n_moving], np.uint64(0)
        for i in range(len(rows)):
            row = rows[i]
            node = layout.nodes[paths.at[row]]
            side = side_taken(node, swaps.slots[swaps.rows[row]], layout.members)
            unit = swaps.unit_of[node["slot"]]
            for repeat in range(n_repeats if unit < n_units else 0):
                cell = np.uint32((row * n_units + unit) * n_repeats + repeat)
                donor = swaps.donors[row, unit, repeat]
                turns = side_taken(node, swaps.slots[donor], layout.members) != side
                walker, left_in = scratch.walkers[n_walkers], scratch.left_in[cell]
                walker["node"], walker["row"], walker["unit"] = node["child"] + 1 - side, row, unit
                walker["donor"], walker["cell"] = donor, cell
                n_walkers += np.uint64(turns & (left_in != tree))
                scratch.left_in[cell] = left_in + (tree - left_in) * turns
            n_moving = move_to(layout, row, node["child"] + side, paths, n_moving)
    return n_walkers


@step
def _walk_swapped_paths(
    layout: Layout, swaps: DonorSlots, n_walkers: np.uint64, scratch: RewalkBuffers
) -> None:
    """Move all walkers down one level at a time, reading their unit's columns from the donor."""
    n_moving = np.uint64(0)
    for i in range(n_walkers):
        scratch.moving[n_moving] = i
        n_moving += ONE if layout.nodes[scratch.walkers[i]["node"]]["child"] >= 0 else np.uint64(0)
    while n_moving:
        n_left = np.uint64(0)
        for i in range(n_moving):
            index = scratch.moving[i]
            walker = scratch.walkers[index]
            node, own, donor = layout.nodes[walker["node"]], swaps.rows[walker["row"]], walker["donor"]
            source = donor if swaps.unit_of[node["slot"]] == walker["unit"] else own
            walker["node"] = node["child"] + side_taken(node, swaps.slots[source], layout.members)
            scratch.moving[n_left] = index
            n_left += np.uint64(layout.nodes[walker["node"]]["child"] >= 0)
        n_moving = n_left
