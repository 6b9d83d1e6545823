"""Find each row's leaves.

A single walk waits on each load and mispredicts its end. So here and in the other walks, a block of rows
goes down one tree a level at a time. Every write happens and a counter decides whether it is kept: there
is no branch to mispredict, and many loads are in flight at once.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Flags, Floats, Ints
from varimp.kernels.jit import kernel, step
from varimp.kernels.trees.layout import Layout, side_taken


class Paths(NamedTuple):
    """A block of rows on their own way down a tree."""

    at: NDArray[np.uint32]  # each row's node
    moving: NDArray[np.uint32]  # the rows that aren't at a leaf yet, and one spare entry


def new_paths(n_rows: int) -> Paths:
    return Paths(np.empty(n_rows, np.uint32), np.empty(n_rows + 1, np.uint32))


@step
def start_paths(layout: Layout, oob_mask: Flags, tree: int, paths: Paths) -> np.uint64:
    """Put the rows at the root, and return how many have to move."""
    root, n_moving = layout.roots[tree], np.uint64(0)
    for row in range(len(oob_mask)):
        paths.at[row], paths.moving[n_moving] = root, row
        n_moving += np.uint64(oob_mask[row, tree])
    return n_moving if layout.nodes[root]["child"] >= 0 else np.uint64(0)


@step
def move_to(layout: Layout, row: int, node: int, paths: Paths, n_moving: np.uint64) -> np.uint64:
    """Move a row, and list it for the next level unless it has arrived."""
    paths.at[row], paths.moving[n_moving] = node, row
    return n_moving + np.uint64(layout.nodes[np.uint32(node)]["child"] >= 0)


@step
def leaf_value(layout: Layout, node: int, output: int) -> float:
    return float(layout.value[np.uint32(~layout.nodes[node]["child"]), output])


@step
def add_leaves(layout: Layout, oob_mask: Flags, tree: int, paths: Paths, sums: Floats) -> None:
    first = layout.first_output[tree]
    for output in range(layout.value.shape[1]):
        for row in range(len(sums)):
            if oob_mask[row, tree]:
                sums[row, np.uint32(first + output)] += leaf_value(layout, paths.at[row], output)


@kernel
def sum_leaves(layout: Layout, slots: Ints, oob_mask: Flags, paths: Paths, sums: Floats) -> None:
    """Add up the leaves that each row reaches in the trees that vote on it. `oob_mask` is (rows, trees)."""
    for tree in range(len(layout.roots)):
        n_moving = start_paths(layout, oob_mask, tree, paths)
        while n_moving:
            rows, n_moving = paths.moving[:n_moving], np.uint64(0)
            for i in range(len(rows)):
                node = layout.nodes[paths.at[rows[i]]]
                child = node["child"] + side_taken(node, slots[rows[i]], layout.members)
                n_moving = move_to(layout, rows[i], child, paths, n_moving)
        add_leaves(layout, oob_mask, tree, paths, sums)
