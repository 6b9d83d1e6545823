"""Find each row's leaves."""

import numpy as np

from varimp.arrays import Flags, Floats, Ints
from varimp.kernels.jit import kernel, step
from varimp.kernels.layout import Layout, side_taken


@kernel
def sum_leaves(layout: Layout, slots: Ints, voters: Flags, sums: Floats, active: Ints, at: Ints) -> None:
    """Add up the leaves that each row reaches in the trees that vote on it.

    `slots` is (rows, slots), `voters` is (rows, trees), and `active` and `at` have one entry per row.
    """
    for tree in range(len(layout.roots)):
        n_active = 0
        for row in range(len(slots)):
            at[row], active[n_active] = layout.roots[tree], row
            n_active += voters[row, tree]
        descend(layout, slots, active, n_active, at)
        for row in range(len(slots)):
            if voters[row, tree]:
                leaf = ~layout.nodes[at[row]]["child"]
                for output in range(layout.value.shape[1]):
                    sums[row, layout.first_output[tree] + output] += layout.value[leaf, output]


@step
def descend(layout: Layout, slots: Ints, active: Ints, n_active: int, at: Ints) -> None:
    """Move the active rows down to their leaves, all one level at a time.

    A single walk waits on each load and mispredicts its end. Many short, independent steps do neither.
    """
    while n_active:
        n_left = np.uint32(0)
        for i in range(n_active):
            row = active[i]
            node = layout.nodes[at[row]]
            inner = node["child"] >= 0
            at[row] += (node["child"] + side_taken(node, slots[row], layout.members) - at[row]) * inner
            active[n_left] = row
            n_left = np.uint32(n_left + inner)
        n_active = int(n_left)
