"""Predictions along every step of every column, for 64 rows at once. It suits trees with few leaves.

A set of rows is one word. Going down a tree, each node notes which rows have turned away from it on one
column, and which on two. With a column left free, a leaf is reached by the rows that have turned away on
no other. Its value joins their curves where its region of that column begins, and leaves where it ends.
Those terms are sorted by step, so each column's curves are one running sum.
"""

from typing import Any, NamedTuple

import numpy as np

from varimp.arrays import Flags, Floats, Ints, Records
from varimp.kernels.bits import ONE, Words, is_member
from varimp.kernels.jit import kernel, step
from varimp.kernels.lanes import N_ROWS, add_to_rows, no_sums, store
from varimp.kernels.trees.layout import NONE, Layout

# Rows that have turned away: on the column of the node's parent, on some column, and on two or more.
MARK = np.dtype([("here", "u8"), ("once", "u8"), ("twice", "u8")], align=True)
# `region` is the last node on the leaf's path that the free column led to.
TERM = np.dtype([("leaf", "u4"), ("region", "u4"), ("value", "f8")], align=True)
REACHED = np.dtype([("rows", "u8"), ("value", "f8")], align=True)


class Terms(NamedTuple):
    """One more step, after all the columns', has the leaves with no column free."""

    ends: Ints  # (outputs, steps + 2): a step's terms are those from its entry to the next
    listed: Records
    idle: Flags  # per step


@kernel
def list_terms(
    layout: Layout, first_step: Ints, measured: Flags, parent: Ints, seen: Ints, terms: Terms
) -> None:
    """Put each term at ends[output, step + 1] and move that on. With no room, this only counts them."""
    for tree in range(len(layout.roots)):
        root = index = np.int64(layout.roots[tree])
        end = root + 1
        while index < end:
            child = layout.nodes[index]["child"]
            if child >= 0:
                parent[child], parent[child + 1], end = index, index, max(end, child + 2)
            else:
                _add_term(layout, tree, index, root, first_step[-1], 1, terms)
                below = index
                while below != root:
                    column = layout.nodes[parent[below]]["slot"] >> 1
                    if measured[column] and seen[column] != index:
                        _add_region(layout, tree, index, below, terms)
                    seen[column], below = index, parent[below]
            index += 1


@step
def _add_region(layout: Layout, tree: int, leaf: Any, node: Any, terms: Terms) -> None:
    region, inside = layout.regions[node], 0
    if region["members"] != NONE:
        for level in range(region["low"], region["high"] + 1):
            member = is_member(layout.members[region["members"] :], level) if level < region["high"] else 0
            if member != inside:
                _add_term(layout, tree, leaf, node, level, member - inside, terms)
            inside = member  # type: ignore[assignment]
        return
    if region["low"] < region["high"]:
        _add_term(layout, tree, leaf, node, region["low"], 1, terms)
        if region["high"] != region["missing"]:
            _add_term(layout, tree, leaf, node, region["high"], -1, terms)
    if region["missing"] != NONE and not region["low"] < region["high"] == region["missing"]:
        _add_term(layout, tree, leaf, node, region["missing"], 1, terms)


@step
def _add_term(layout: Layout, tree: int, leaf: Any, region: Any, at: Any, sign: Any, terms: Terms) -> None:
    """A term is left out where it would shift a whole curve, which is anchored later, or only empty steps."""
    for output in range(0 if terms.idle[at] else layout.value.shape[1]):
        ends = terms.ends[layout.first_output[tree] + output]
        if len(terms.listed):
            term = terms.listed[ends[at + 1]]
            term["leaf"], term["region"] = leaf, region
            term["value"] = sign * layout.value[~layout.nodes[leaf]["child"], output]
        ends[at + 1] += 1


@kernel
def mark_rows(
    layout: Layout, first_step: Ints, slots: Ints, oob_mask: Flags, from_step: Words, marks: Records
) -> None:
    """Mark every node for up to 64 rows. `from_step` gets the rows at or past each step of a column."""
    for at in range(len(from_step)):
        from_step[at] = 0
    for column in range(len(first_step) - 1):
        for row in range(len(slots)):
            from_step[np.uint32(slots[row, 2 * column])] |= ONE << np.uint64(row)
        later = np.uint64(0)
        for at in range(first_step[column + 1] - 1, first_step[column] - 1, -1):
            from_step[np.uint32(at)] = later = later | from_step[np.uint32(at)]
    for tree in range(len(layout.roots)):
        index, absent = np.uint64(layout.roots[tree]), np.uint64(0)
        for row in range(len(oob_mask)):
            absent |= np.uint64(not oob_mask[row, tree]) << np.uint64(row)
        marks[index]["here"], marks[index]["once"], marks[index]["twice"], end = 0, 0, absent, index + ONE
        while index < end:
            node = layout.nodes[index]
            if node["child"] >= 0:
                left, right = np.uint64(node["child"]), _going_right(layout, node, first_step, from_step)
                before = marks[np.uint32(layout.roots[tree] if node["region"] == NONE else node["region"])][
                    "here"
                ]
                _turn_away(marks[index], before, right, marks[left])
                _turn_away(marks[index], before, ~right, marks[left + ONE])
                end = max(end, left + ONE + ONE)
            index += ONE


@step
def _going_right(layout: Layout, node: Any, first_step: Ints, from_step: Words) -> Any:
    column = node["slot"] >> 1
    missing = first_step[column + 1] - 2
    if node["cut"] >= 0:
        return from_step[np.uint32(node["cut"])] & ~(
            from_step[np.uint32(missing)] * np.uint64(node["slot"] & 1)
        )
    rows = np.uint64(0)
    for level in range(first_step[column], missing + 1):
        rows |= (from_step[level] ^ from_step[level + 1]) * np.uint64(
            is_member(layout.members[~node["cut"] :], level)
        )
    return rows


@step
def _turn_away(parent: Any, before: Any, others: Any, child: Any) -> None:
    """`before` had turned away on this column already, and `others` go to the other child."""
    child["here"], child["once"] = before | others, parent["once"] | others
    child["twice"] = parent["twice"] | (parent["once"] & others & ~before)


@kernel
def sum_terms(terms: Terms, marks: Records, first_step: Ints, reached: Records, curves: Floats) -> None:
    """Fill curves[output, step, row] with running sums for each column, with steps from first_step[0] on.

    `reached` has room for any one step's terms, and one more.
    """
    for output in range(len(curves)):
        ends = terms.ends[output]
        for column in range(len(first_step) - 1):
            sums = no_sums()
            for at in range(first_step[column], first_step[column + 1]):
                for i in range(_keep_reached(terms.listed[ends[at] : ends[at + 1]], marks, reached)):
                    sums = add_to_rows(sums, reached[i]["rows"], reached[i]["value"])
                store(curves, (output, at - first_step[0], 0), sums)


@step
def _keep_reached(listed: Records, marks: Records, reached: Records) -> np.uint64:
    """Most leaves are small, and none of the rows comes near them."""
    n_kept = np.uint64(0)
    for i in range(len(listed)):
        leaf = marks[listed[i]["leaf"]]
        rows = ~leaf["twice"] & (~leaf["once"] | marks[listed[i]["region"]]["here"])
        reached[n_kept]["rows"], reached[n_kept]["value"] = rows, listed[i]["value"]
        n_kept += np.uint64(rows != 0)
    return n_kept


@kernel
def anchor(first_step: Ints, own_steps: Ints, own: Floats, shift: Floats, curves: Floats) -> None:
    """Shift each curve to pass through own[output, row] at own_steps[column, row]."""
    for output in range(len(curves)):
        for column in range(len(first_step) - 1):
            for row in range(N_ROWS):
                shift[row] = (
                    own[output, row] - curves[output, np.uint32(own_steps[column, row] - first_step[0]), row]
                )
            for at in range(first_step[column] - first_step[0], first_step[column + 1] - first_step[0]):
                values = curves[output, at]
                for row in range(len(values)):
                    values[row] += shift[row]
