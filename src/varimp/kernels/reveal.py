"""Sums of leaves while a donor's values give way to a row's own, one player after another.

A walker stands for a range of those stages. It goes on whole where the row and the donor go the same way, and
otherwise parts at the stage that reveals the node's player. As in `predict`, a block goes a level at a time.
"""

from typing import Any, NamedTuple

import numpy as np

from varimp.arrays import Flags, Floats, Ints, Records
from varimp.kernels.jit import kernel, routine, step
from varimp.kernels.trees.layout import Layout, side_taken

STAGES = np.dtype([("node", "u4"), ("chain", "u4"), ("first", "u4"), ("end", "u4")], align=True)


class Chains(NamedTuple):
    own: Ints  # (chains, slots)
    donated: Ints  # (chains, slots)
    known_from: Ints  # (chains, the trees' columns): the first stage that has the row's own value
    oob_mask: Flags  # (chains, trees)


@kernel
def reveal(layout: Layout, chains: Chains, walkers: Records, changes: Floats) -> None:
    """Add to changes[chain, stage, output] how the sums differ from the stage before. The last is spare.

    `walkers` has three lists, each with room for one per chain and stage.
    """
    n_stages = changes.shape[1] - 1
    for tree in range(len(layout.roots)):
        root, n_moving, n_arrived, level = layout.roots[tree], np.uint64(0), np.uint64(0), 0
        is_split = layout.nodes[root]["child"] >= 0
        start = walkers[0 if is_split else 2]
        for chain in range(len(changes)):
            _put(start[n_moving], root, chain, 0, n_stages)
            n_moving += np.uint64(chains.oob_mask[chain, tree])
        if not is_split:
            n_moving, n_arrived = n_arrived, n_moving
        while n_moving:
            moving = walkers[level & 1, :n_moving]
            n_moving, n_arrived = _descend(layout, chains, moving, walkers[~level & 1], walkers[2], n_arrived)
            level += 1
        for output in range(layout.value.shape[1]):
            place = np.uint32(layout.first_output[tree] + output)
            for i in range(n_arrived):
                walker = walkers[2, i]
                value = layout.value[np.uint32(~layout.nodes[walker["node"]]["child"]), output]
                changes[walker["chain"], walker["first"], place] += value
                changes[walker["chain"], walker["end"], place] -= value


@routine
def _descend(
    layout: Layout, chains: Chains, moving: Records, below: Records, arrived: Records, n_arrived: np.uint64
) -> tuple[np.uint64, np.uint64]:
    n_below = np.uint64(0)
    for i in range(len(moving)):
        chain, first, end = moving[i]["chain"], moving[i]["first"], moving[i]["end"]
        node = layout.nodes[moving[i]["node"]]
        own = np.uint32(node["child"] + side_taken(node, chains.own[chain], layout.members))
        other = np.uint32(node["child"] + side_taken(node, chains.donated[chain], layout.members))
        turn = np.uint32(
            min(max(chains.known_from[chain, node["slot"] >> 1] * np.uint32(own != other), first), end)
        )
        n_below, n_arrived = _send(layout, other, chain, first, turn, below, n_below, arrived, n_arrived)
        n_below, n_arrived = _send(layout, own, chain, turn, end, below, n_below, arrived, n_arrived)
    return n_below, n_arrived


@step
def _send(
    layout: Layout,
    node: Any,
    chain: Any,
    first: Any,
    end: Any,
    below: Records,
    n_below: np.uint64,
    arrived: Records,
    n_arrived: np.uint64,
) -> tuple[np.uint64, np.uint64]:
    """It is written to both lists, and kept by one, unless it has no stages."""
    is_leaf, has_stages = layout.nodes[node]["child"] < 0, first < end
    _put(below[n_below], node, chain, first, end)
    _put(arrived[n_arrived], node, chain, first, end)
    return n_below + np.uint64(has_stages & (not is_leaf)), n_arrived + np.uint64(has_stages & is_leaf)


@step
def _put(walker: Any, node: Any, chain: Any, first: Any, end: Any) -> None:
    walker["node"], walker["chain"], walker["first"], walker["end"] = node, chain, first, end
