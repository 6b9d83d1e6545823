"""How each tree's leaf would change if one of a row's columns had another value.

The row walks down the tree. At each node, a second walker takes the other child with that node's column
left free, and forks wherever it meets the column again. Each leaf that it reaches is what the tree would
give for one region of the column: a jump away from the row's own leaf, over a range of steps.
"""

from typing import Any, NamedTuple

import numpy as np

from varimp.arrays import Flags, Floats, Ints, Records
from varimp.kernels.bits import ONE, Words, lowest_bit
from varimp.kernels.jit import kernel, routine, step
from varimp.kernels.trees.layout import NONE, Layout, side_taken
from varimp.kernels.trees.predict import Paths, add_leaves, leaf_value, move_to, start_paths

# `region` is the last node that the walker's free column led it to.
WALKER = np.dtype([("node", "u4"), ("region", "u4"), ("row", "u4")], align=True)

# `low` and `high` are step * outputs + output.
JUMP = np.dtype([("low", "u4"), ("high", "u4"), ("size", "f8")], align=True)


class Walkers(NamedTuple):
    """All the same length."""

    started: Records
    moving: Ints  # positions in `started`
    arrived: Ints


class Jumps(NamedTuple):
    sums: Floats  # (rows, outputs): each row's own sums of leaves, which the jumps start from
    of_row: Records  # (rows, room)
    counts: Ints  # A count may pass the room. Then that row's list is incomplete.


@kernel
def find_jumps(
    layout: Layout,
    measured: Flags,
    slots: Ints,
    oob_mask: Flags,
    paths: Paths,
    walkers: Walkers,
    jumps: Jumps,
) -> bool:
    """List a block of rows' jumps along the `measured` slots. False if the walkers ran out of room."""
    n_outputs = jumps.sums.shape[1]
    for tree in range(len(layout.roots)):
        n_moving = start_paths(layout, oob_mask, tree, paths)
        n_walkers = _walk_own_paths(layout, measured, slots, paths, n_moving, walkers.started)
        n_arrived = _walk_free_paths(layout, slots, n_walkers, walkers)
        if n_arrived < 0:
            return False
        add_leaves(layout, oob_mask, tree, paths, jumps.sums)
        if n_outputs == 1:  # With constants here, the arithmetic on outputs compiles away.
            _list_jumps(layout, walkers.started, walkers.arrived[:n_arrived], paths.at, 0, 1, 1, jumps)
        else:
            first, width = layout.first_output[tree], layout.value.shape[1]
            _list_jumps(
                layout, walkers.started, walkers.arrived[:n_arrived], paths.at, first, width, n_outputs, jumps
            )
    return True


@routine
def _walk_own_paths(
    layout: Layout, measured: Flags, slots: Ints, paths: Paths, n_moving: np.uint64, queue: Records
) -> np.uint64:
    """Take the rows to their leaves, and start a free walker beside every node on the way."""
    n_walkers = np.uint64(0)
    while n_moving:
        if n_walkers + n_moving >= len(queue):
            return np.uint64(len(queue))
        rows, n_moving = paths.moving[:n_moving], np.uint64(0)
        for i in range(len(rows)):
            row = rows[i]
            node = layout.nodes[paths.at[row]]
            child = node["child"]
            side = side_taken(node, slots[row], layout.members)
            wanted = measured[node["slot"]]
            _place(queue[n_walkers], child + 1 - side, child + 1 - side, row)
            n_walkers += np.uint64(wanted)
            n_moving = move_to(layout, row, child + side, paths, n_moving)
    return n_walkers


@step
def _walk_free_paths(layout: Layout, slots: Ints, n_walkers: np.uint64, walkers: Walkers) -> int:
    """Run the walkers and their forks. Returns how many arrived at leaves, or -1 if room ran out."""
    started, head, tail, n_arrived = walkers.started, np.uint64(0), n_walkers, np.uint64(0)
    while head < tail:
        if tail + np.uint64(2) * (tail - head) >= len(started):
            return -1
        _descend(layout.nodes, layout.members, slots, started[head:tail], walkers.moving)
        first, head = head, tail
        for i in range(first, head):
            child, row = layout.nodes[started[i]["node"]]["child"], started[i]["row"]
            walkers.arrived[n_arrived] = i
            n_arrived += np.uint64(child < 0)
            _place(started[tail], child, child, row)
            _place(started[tail + ONE], child + 1, child + 1, row)
            tail += np.uint64(2 * (child >= 0))
    return int(np.int64(n_arrived))


@routine
def _descend(nodes: Records, members: Words, slots: Ints, walkers: Records, moving: Ints) -> None:
    """Move each walker down until it meets a leaf or its own column."""
    n_moving = np.uint64(0)
    for i in range(len(walkers)):
        moving[n_moving] = i
        n_moving += _goes_on(nodes[walkers[i]["node"]], walkers[i]["region"])
    while n_moving:
        n_left = np.uint64(0)
        for i in range(n_moving):
            index = moving[i]
            walker = walkers[index]
            node, region = nodes[walker["node"]], walker["region"]
            walker["node"] = child = np.uint32(
                node["child"] + side_taken(node, slots[walker["row"]], members)
            )
            moving[n_left] = index
            n_left += _goes_on(nodes[child], region)
        n_moving = n_left


@step
def _goes_on(node: Any, region: int) -> np.uint64:
    return np.uint64((node["child"] >= 0) & (np.uint32(node["region"]) != region))


@step
def _place(walker: Any, node: int, region: int, row: int) -> None:
    walker["node"], walker["region"], walker["row"] = node, region, row


@step
def _list_jumps(
    layout: Layout,
    walkers: Records,
    arrived: Ints,
    own: Ints,
    first: int,
    width: int,
    n_outputs: int,
    jumps: Jumps,
) -> None:
    for i in range(len(arrived)):
        walker = walkers[arrived[i]]
        row, region = walker["row"], layout.regions[walker["region"]]
        for output in range(width):
            size = leaf_value(layout, walker["node"], output) - leaf_value(layout, own[row], output)
            place = (first + output, n_outputs)
            if region["members"] == NONE:
                _append(jumps, row, region["low"], region["high"], size, place)
                if region["missing"] != NONE:
                    _append(jumps, row, region["missing"], region["missing"] + 1, size, place)
                continue
            for index in range(region["low"] >> 6, ((region["high"] - 1) >> 6) + 1):
                word = layout.members[region["members"] + index] if size else np.uint64(0)
                while word:
                    level = 64 * index + lowest_bit(word)
                    _append(jumps, row, level, level + 1, size, place)
                    word &= word - ONE


@step
def _append(jumps: Jumps, row: int, low: int, high: int, size: float, place: tuple[int, int]) -> None:
    (output, n_outputs), count = place, jumps.counts[row]
    jump = jumps.of_row[row, np.uint32(min(count, jumps.of_row.shape[1] - 1))]
    jump["low"], jump["high"], jump["size"] = low * n_outputs + output, high * n_outputs + output, size
    jumps.counts[row] = count + ((size != 0) & (low < high))
