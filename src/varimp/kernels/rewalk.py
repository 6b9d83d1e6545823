"""Predictions with some columns taken from a donor row, walking again only what can change.

A row follows its own path until a node on it tests a swapped column and the donor's value goes the
other way. Only then, and only from there, is the tree walked again.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Flags, Floats, Ints, Records
from varimp.kernels.bits import ONE
from varimp.kernels.jit import kernel, step
from varimp.kernels.layout import Layout, side_taken

# `row` counts within the block, and `cell` is the flat position of (row, unit, repeat).
WALKER = np.dtype(
    [("node", "u4"), ("row", "u4"), ("unit", "u4"), ("donor", "u4"), ("cell", "u4")], align=True
)


class Swaps(NamedTuple):
    """A unit is a set of columns that are swapped together. No column is in two."""

    slots: Ints  # (all rows, slots)
    rows: NDArray[np.uint32]  # the block
    donors: NDArray[np.uint32]  # (block, repeats)
    unit_of: NDArray[np.uint32]  # per slot; `n_units` for a column that stays
    n_units: int


class Scratch(NamedTuple):
    at: NDArray[np.uint32]  # (block,): each row's place on its own path
    active: NDArray[np.uint32]  # (block + 1,)
    left_in: NDArray[np.int32]  # per cell: the last tree in which it left its row's path
    walkers: Records  # one per cell, and one spare
    moving: NDArray[np.uint32]  # as long as `walkers`


@kernel
def rewalk(layout: Layout, swaps: Swaps, voters: Flags, scratch: Scratch, changes: Floats) -> None:
    """Add to changes[cell] how the swap moves the row's sums of leaves."""
    for tree in range(len(layout.roots)):
        n_walkers = _walk_own_paths(layout, swaps, voters, tree, scratch)
        _walk_swapped_paths(layout, swaps, n_walkers, scratch)
        for i in range(n_walkers):
            walker = scratch.walkers[i]
            new = np.uint32(~layout.nodes[walker["node"]]["child"])
            old = np.uint32(~layout.nodes[scratch.at[walker["row"]]]["child"])
            change = changes[walker["cell"], layout.first_output[tree] :]
            change[0] += layout.value[new, 0] - layout.value[old, 0]
            for output in range(1, layout.value.shape[1]):
                change[output] += layout.value[new, output] - layout.value[old, output]


@step
def _walk_own_paths(layout: Layout, swaps: Swaps, voters: Flags, tree: int, scratch: Scratch) -> np.uint64:
    """Take the block down one tree, and start a walker wherever a swap first leaves a row's path."""
    n_repeats = swaps.donors.shape[1]
    n_active, n_walkers = np.uint64(0), np.uint64(0)
    for row in range(len(swaps.rows)):
        scratch.at[row], scratch.active[n_active] = layout.roots[tree], row
        n_active += np.uint64(voters[row, tree] and layout.nodes[layout.roots[tree]]["child"] >= 0)
    while n_active:
        n_left = np.uint64(0)
        for i in range(n_active):
            own = scratch.active[i]
            node = layout.nodes[scratch.at[own]]
            side, unit = (
                side_taken(node, swaps.slots[swaps.rows[own]], layout.members),
                swaps.unit_of[node["slot"]],
            )
            for repeat in range(n_repeats if unit < swaps.n_units else 0):
                cell, donor = (
                    np.uint32((own * swaps.n_units + unit) * n_repeats + repeat),
                    swaps.donors[own, repeat],
                )
                turns = side_taken(node, swaps.slots[donor], layout.members) != side
                walker = scratch.walkers[n_walkers]
                walker["node"], walker["row"], walker["unit"] = node["child"] + 1 - side, own, unit
                walker["donor"], walker["cell"] = donor, cell
                n_walkers += np.uint64(turns & (scratch.left_in[cell] != tree))
                scratch.left_in[cell] += (tree - scratch.left_in[cell]) * turns
            scratch.at[own] = node["child"] + side
            scratch.active[n_left] = own
            n_left += np.uint64(layout.nodes[scratch.at[own]]["child"] >= 0)
        n_active = n_left
    return n_walkers


@step
def _walk_swapped_paths(layout: Layout, swaps: Swaps, n_walkers: np.uint64, scratch: Scratch) -> None:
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
