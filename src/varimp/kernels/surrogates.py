"""One column's surrogate at every node of a tree: its split that best agrees with the node's own."""

from typing import Any, NamedTuple

import numpy as np

from varimp.arrays import Flags, Floats, Ints, Records
from varimp.kernels.bits import ONE
from varimp.kernels.jit import kernel, step

ITEM = np.dtype([("rank", "i4"), ("leaf", "i4"), ("row", "i4")], align=True)

SURROGATE = np.dtype(
    [
        ("agreeing", "f8"),  # weight; below 0 if the column can't split the node
        ("gain", "f8"),  # the drop in the sum of squares, over the rows that have a value
        ("levels", "u8"),  # which of the first 64 levels go left
        ("below", "i4"),  # the ranks on either side of a numeric cut
        ("above", "i4"),
        ("reversed", "?"),  # whether the low values go right
    ],
    align=True,
)


class Rows(NamedTuple):
    leaf: Ints
    weight: Floats
    target: Floats  # (rows, outputs), centred


class SortedColumn(NamedTuple):
    """The rows that have a value, in its order."""

    rows: Ints
    ranks: Ints  # of their distinct values
    categorical: bool


class SortBuffers(NamedTuple):
    items: Records
    spare: Records
    spans: Ints  # (nodes, 2): each node's stretch of `items`
    goes_left: Flags  # per rank


@kernel
def find_surrogates(
    children: Ints, rows: Rows, column: SortedColumn, fewest: int, scratch: SortBuffers, found: Records
) -> None:
    """Fill `found` at the splits of one tree, whose nodes are in a layout's order and count from its root.

    A numeric cut needs `fewest` rows on each side.
    """
    n_items = 0
    for i in range(len(column.rows)):
        item, row = scratch.items[n_items], column.rows[i]
        item["rank"], item["leaf"], item["row"] = column.ranks[i], rows.leaf[row], row
        n_items += rows.weight[row] > 0
    scratch.spans[0, 0], scratch.spans[0, 1] = 0, n_items
    for node in range(len(children)):
        left = children[node]
        if left < 0:
            continue
        start, end = scratch.spans[node, 0], scratch.spans[node, 1]
        items, best = scratch.items[start:end], found[node]
        # The left branch is the left child, then every later node up to the right child's own children.
        side = (left, children[left + 1] if children[left + 1] >= 0 else len(children))
        best["agreeing"], best["gain"] = -1, 0
        if column.categorical:
            _best_levels(items, side, rows.weight, scratch.goes_left, best)
        else:
            _best_cut(items, side, rows.weight, fewest, best)
        if best["agreeing"] >= 0:
            best["gain"] = _gain(items, rows, column.categorical, best["below"], scratch)
        middle = start + _partition(items, side, scratch.spare)
        scratch.spans[left, 0], scratch.spans[left, 1] = start, middle
        scratch.spans[left + 1, 0], scratch.spans[left + 1, 1] = middle, end


@step
def _went_left(item: Any, side: tuple[int, int]) -> bool:
    return bool((item["leaf"] < side[1]) & (item["leaf"] != side[0] + 1))


@step
def _lead(item: Any, side: tuple[int, int], weight: Floats) -> float:
    """The row's weight, positive if it went left."""
    flip = np.uint64(not _went_left(item, side)) << np.uint64(63)  # Anything plainer would become a branch.
    return float(
        np.uint64(np.float64(weight[np.uint32(item["row"])]).view(np.uint64) ^ flip).view(np.float64)
    )


@step
def _best_cut(items: Records, side: tuple[int, int], weight: Floats, fewest: int, best: Any) -> None:
    """Ties go to the lowest cut."""
    total, total_lead = 0.0, 0.0
    for i in range(len(items)):
        lead = _lead(items[i], side, weight)
        total, total_lead = total + abs(lead), total_lead + lead
    lead_below, widest, place = 0.0, -1.0, -1
    for i in range(len(items) - fewest):
        lead_below += _lead(items[i], side, weight)
        margin = abs(2 * lead_below - total_lead)  # agreeing minus disagreeing, in the better direction
        if margin > widest + 1e-12 * total and i + 1 >= fewest and items[i]["rank"] != items[i + 1]["rank"]:
            widest, place, best["reversed"] = margin, i, 2 * lead_below < total_lead
    if place >= 0:
        best["agreeing"] = (total + widest) / 2
        best["below"], best["above"] = items[place]["rank"], items[place + 1]["rank"]


@step
def _best_levels(items: Records, side: tuple[int, int], weight: Floats, goes_left: Flags, best: Any) -> None:
    """Each level follows most of its rows. If all go one way, the least decided one crosses over."""
    total, margin, lead, weakest, weakest_rank, n_levels, n_left = 0.0, 0.0, 0.0, np.inf, 0, 0, 0
    levels = np.uint64(0)
    for i in range(len(items)):
        rank, own = items[i]["rank"], _lead(items[i], side, weight)
        total, lead = total + abs(own), lead + own
        if i + 1 == len(items) or items[i + 1]["rank"] != rank:
            goes_left[rank] = lead > 0
            levels |= np.uint64(lead > 0 and rank < 64) << np.uint64(rank & 63)
            if abs(lead) < weakest:
                weakest, weakest_rank = abs(lead), rank
            margin, n_levels, n_left, lead = margin + abs(lead), n_levels + 1, n_left + (lead > 0), 0.0
    if n_left == 0 or n_left == n_levels:
        goes_left[weakest_rank], margin = n_left == 0, margin - 2 * weakest
        levels ^= ONE << np.uint64(weakest_rank) if weakest_rank < 64 else np.uint64(0)
    if n_levels > 1:
        best["agreeing"], best["levels"], best["reversed"] = (total + margin) / 2, levels, False


@step
def _gain(items: Records, rows: Rows, categorical: bool, below: int, scratch: SortBuffers) -> float:
    gain = 0.0
    for output in range(rows.target.shape[1]):
        weight, weight_left, total, total_left = 0.0, 0.0, 0.0, 0.0
        for i in range(len(items)):
            row, rank = np.uint32(items[i]["row"]), items[i]["rank"]
            is_left = scratch.goes_left[rank] if categorical else rank <= below
            amount = rows.weight[row] * rows.target[row, output]
            weight, total = weight + rows.weight[row], total + amount
            weight_left, total_left = weight_left + rows.weight[row] * is_left, total_left + amount * is_left
        gain += (
            (total_left - total * weight_left / weight) ** 2 * weight / (weight_left * (weight - weight_left))
        )
    return gain


@step
def _partition(items: Records, side: tuple[int, int], spare: Records) -> int:
    """Share the items between the children, keeping their order. Returns how many went left."""
    n_left, n_right = 0, 0
    for i in range(len(items)):
        went_left = _went_left(items[i], side)
        spare[np.uint32(n_right)] = items[i]
        items[np.uint32(n_left)] = items[i]
        n_left, n_right = n_left + went_left, n_right + (not went_left)
    for i in range(n_right):
        items[np.uint32(n_left + i)] = spare[i]
    return n_left
