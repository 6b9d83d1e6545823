"""Lay trees out for fast walks over one table.

Values of a column that no split tells apart form one "step". Steps are numbered across all columns: a
column's values in rising order, then one step for missing, then an empty one that ends its ranges.
A row holds two slots per column: its step, and its step again but with missing as -1. A node reads the
slot that sends missing values its way, so every numeric split is a single comparison.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Flags, Floats, Ints, Records
from varimp.kernels.bits import Words, add_member, is_member
from varimp.kernels.jit import kernel, short_loops, step

NONE = -1

NODE = np.dtype(
    [
        ("slot", "u4"),
        ("cut", "i4"),  # the first step that goes right; ~(offset in `members`) for a category
        ("child", "i4"),  # the left one, with the right one after it; at a leaf, ~(row of `value`)
        ("region", "i4"),  # the nearest node at or above this one that a split on the same column led to
    ],
    align=True,
)

# The steps of the parent's column that can reach a node: [low, high) and `missing`, or a set of them.
REGION = np.dtype([("low", "u4"), ("high", "u4"), ("missing", "i4"), ("members", "i4")], align=True)


class TreeArrays(NamedTuple):
    """An Ensemble's arrays, with `column` counting only the columns in use."""

    starts: Ints
    column: Ints
    left: Ints
    right: Ints
    missing_left: Flags
    level_set: Ints
    set_starts: Ints
    set_bytes: NDArray[np.uint8]
    has_missing: Flags  # per column, in the table


class Layout(NamedTuple):
    nodes: Records
    regions: Records
    members: Words  # sets of steps, placed so that bit s from a set's offset is step s
    roots: Ints
    first_output: Ints
    value: Floats


@step
def side_taken(node: Any, slots: Ints, members: Words) -> np.int64:
    """0 for left and 1 for right."""
    if node["cut"] < 0:
        return is_member(members[~node["cut"] :], slots[node["slot"]])
    return np.int64(slots[node["slot"]] >= node["cut"])


@kernel
def bisect(rising: Floats, values: Floats, ends: Ints, n_bits: int, places: Ints) -> None:
    """Move each place on to the first entry above its value. rising[ends[i]] is NaN, within 2**n_bits of it.

    All values take each halving together, so that none waits for its own last comparison.
    """
    short_loops()
    for bit in range(n_bits - 1, -1, -1):
        for i in range(len(values)):
            probe = np.uint32(min(places[i] + (1 << bit) - 1, ends[i]))
            places[i] += np.int64(rising[probe] <= values[i]) << bit  # A product would become a branch.


@kernel
def lay_out(
    source: TreeArrays,
    cuts: Ints,
    first_step: Ints,
    step_value: Floats,
    layout: Layout,
    stack: Ints,
    current: Ints,
) -> None:
    """Renumber the nodes depth first with siblings side by side, and work out each one's region.

    `current` starts as NONE for every column. `stack` has two columns and two rows per node of a tree.
    """
    n_nodes, n_words = 0, first_step[-1] // 64
    for tree in range(len(layout.roots)):
        layout.roots[tree] = n_nodes
        stack[0, 0], stack[0, 1], n_pending = source.starts[tree], n_nodes, 1
        n_nodes += 1
        while n_pending:
            n_pending -= 1
            origin, index = stack[n_pending, 0], stack[n_pending, 1]
            if origin < 0:  # A branch is finished: move its parent's column on to the next region.
                current[~origin] = index
                continue
            node, column = layout.nodes[index], source.column[origin]
            if column < 0:
                node["slot"], node["cut"], node["child"], node["region"] = 0, 0, ~origin, NONE
                continue
            node["child"], node["region"] = n_nodes, current[column]
            steps = (first_step[column], first_step[column + 1] - 2)
            if source.level_set[origin] < 0:
                node["slot"], node["cut"] = 2 * column + source.missing_left[origin], cuts[origin]
                _split_range(node, steps, source.has_missing[column], layout.regions)
            else:
                n_words = _split_set(node, steps, source, origin, step_value, layout, n_words)
                node["slot"], node["cut"] = 2 * column, ~layout.regions[n_nodes + 1]["members"]
            stack[n_pending, 0], stack[n_pending, 1] = ~column, current[column]
            stack[n_pending + 1, 0], stack[n_pending + 1, 1] = source.right[origin], n_nodes + 1
            stack[n_pending + 2, 0], stack[n_pending + 2, 1] = ~column, n_nodes + 1
            stack[n_pending + 3, 0], stack[n_pending + 3, 1] = source.left[origin], n_nodes
            current[column] = n_nodes
            n_pending += 4
            n_nodes += 2


@step
def _split_range(node: Any, steps: tuple[int, int], has_missing: bool, regions: Records) -> None:
    """`steps` are the column's first step and its step for missing."""
    low, high, missing = steps[0], steps[1], steps[1] if has_missing else NONE
    if node["region"] != NONE:
        outer = regions[node["region"]]
        low, high, missing = outer["low"], outer["high"], outer["missing"]
    cut, missing_left = min(max(node["cut"], low), high), node["slot"] & 1
    left, right = regions[node["child"]], regions[node["child"] + 1]
    left["low"], left["high"], left["missing"] = low, cut, missing if missing_left else NONE
    right["low"], right["high"], right["missing"] = cut, high, NONE if missing_left else missing
    left["members"] = right["members"] = NONE


@step
def _split_set(
    node: Any,
    steps: tuple[int, int],
    source: TreeArrays,
    origin: int,
    step_value: Floats,
    layout: Layout,
    n_words: int,
) -> int:
    """Share the levels that reach a node between its children. Returns the words now in use."""
    first, missing = steps
    for side in range(2):
        region = layout.regions[node["child"] + side]
        region["low"], region["high"], region["missing"] = first, missing + 1, NONE
        region["members"] = n_words - first // 64
        n_words += missing // 64 - first // 64 + 1
    chosen = source.level_set[origin]
    left_codes = source.set_bytes[source.set_starts[chosen] : source.set_starts[chosen + 1]]
    for level in range(first, missing + 1):
        if node["region"] == NONE or is_member(
            layout.members[layout.regions[node["region"]]["members"] :], level
        ):
            goes_left = source.missing_left[origin]
            if level < missing:
                code = step_value[level]
                goes_left = -1 < code < 8 * len(left_codes) and bool(
                    (left_codes[int(code) >> 3] >> (int(code) & 7)) & 1
                )
            add_member(layout.members[layout.regions[node["child"] + 1 - goes_left]["members"] :], level)
    return n_words
