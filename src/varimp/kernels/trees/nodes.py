"""Figures per node of a layout, and per row along its path."""

from typing import NamedTuple

import numpy as np

from varimp.arrays import Flags, Floats, Ints, Records
from varimp.kernels.jit import kernel
from varimp.kernels.trees.layout import NONE, Layout, side_taken

PLACE = np.dtype(
    [
        ("cover", "f8"),
        ("share", "f8"),  # of its parent's cover
        ("reach", "f8"),  # the product of `share` over the path's splits on its parent's column
        ("depth", "i4"),
        ("n_columns", "i4"),  # distinct ones on its path
    ],
    align=True,
)


class Summary(NamedTuple):
    places: Records
    means: Floats  # (nodes, width): the mean leaf value, by cover


@kernel
def summarise(layout: Layout, leaf_cover: Floats, summary: Summary) -> None:
    """Fill a summary that starts as zeros. `leaf_cover` is in the order of `layout.value`."""
    places, means = summary
    for index in range(len(places) - 1, -1, -1):
        child = layout.nodes[index]["child"]
        if child < 0:
            places[index]["cover"] = leaf_cover[~child]
            for output in range(means.shape[1]):
                means[index, output] = layout.value[~child, output]
            continue
        cover = places[index]["cover"] = places[child]["cover"] + places[child + 1]["cover"]
        for below in range(child, child + 2):
            share = places[below]["share"] = places[below]["cover"] / cover if cover > 0 else 0.0
            for output in range(means.shape[1]):
                means[index, output] += share * means[below, output]
    for index in range(len(places)):
        child, region = layout.nodes[index]["child"], layout.nodes[index]["region"]
        for side in range(2 if child > 0 else 0):
            place = places[child + side]
            place["reach"] = place["share"] * (1.0 if region == NONE else places[region]["reach"])
            place["depth"] = places[index]["depth"] + 1
            place["n_columns"] = places[index]["n_columns"] + (region == NONE)


@kernel
def credit_paths(
    layout: Layout,
    means: Floats,
    slots: Ints,
    oob_mask: Flags,
    tree_weight: Floats,
    targets: Floats,
    credit: Floats,
) -> None:
    """Add to credit[row, column] each step of the row's paths: the change in value times the row's target."""
    for tree in range(len(layout.roots)):
        for row in range(len(slots)):
            at = np.int64(layout.roots[tree])
            while oob_mask[row, tree] and layout.nodes[at]["child"] >= 0:
                node = layout.nodes[at]
                child = node["child"] + side_taken(node, slots[row], layout.members)
                for output in range(means.shape[1]):
                    change = means[child, output] - means[at, output]
                    credit[row, node["slot"] >> 1] += tree_weight[tree] * change * targets[row, output]
                at = child


@kernel
def find_leaves(layout: Layout, tree: int, slots: Ints, leaves: Ints) -> None:
    for row in range(len(slots)):
        at = np.int64(layout.roots[tree])
        while layout.nodes[at]["child"] >= 0:
            at = layout.nodes[at]["child"] + side_taken(layout.nodes[at], slots[row], layout.members)
        leaves[row] = at
