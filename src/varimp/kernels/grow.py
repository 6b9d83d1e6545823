"""Grow one tree of the embedded forest, or one branch of it.

A node's key fixes its order of the columns and its children's keys. Nothing else is random, so a
branch is a function of its root's key, its rows and the columns that are dropped.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Flags, Floats, Ints, Records
from varimp.kernels.bits import Words, draw_below, is_member, mix
from varimp.kernels.jit import routine, step
from varimp.kernels.split import BIN_WORDS, SAMPLE, Histogram, NodeRows, new_histogram, try_column

LEAF = -1
NO_COLUMN = -1

NODE = np.dtype(
    [
        ("key", "u8"),
        ("gain", "f8"),
        ("weight", "f8"),
        ("column", "i4"),
        ("runner_up", "i4"),  # the column that wins without `column`, where that is known
        ("parent", "i4"),
        ("child", "i4"),  # the left one; the right one follows it
        ("depth", "i4"),
        ("start", "u4"),  # its training rows are samples[start:end]
        ("end", "u4"),
        ("held_start", "u4"),  # its held-out rows are held[held_start:held_end]
        ("held_end", "u4"),
    ],
    align=True,
)


class Data(NamedTuple):
    """Binned rows. Those past len(weight) are never trained on."""

    bins: NDArray[np.uint8]  # (columns, rows)
    categorical: Flags
    weight: Floats  # whole numbers that sum to less than 2**53 in any bootstrap sample
    target: Floats  # within [-1, 1], or the class number when there are more than two


class Rules(NamedTuple):
    n_candidates: int
    min_split: int
    min_leaf: int
    max_depth: int


class Tree(NamedTuple):
    nodes: Records
    values: Floats  # (nodes, outputs)
    left_bins: Words  # (nodes, BIN_WORDS)


class Workspace(NamedTuple):
    samples: Records
    held: NDArray[np.uint32]
    dropped: Flags  # per column
    columns: NDArray[np.uint32]  # 0, 1, 2, ... between nodes
    swaps: NDArray[np.uint32]
    pending: NDArray[np.uint32]
    histogram: Histogram
    stop: Flags  # set by another thread to abandon the work


def new_tree(n_nodes: int, n_outputs: int) -> Tree:
    return Tree(
        np.empty(n_nodes, NODE), np.empty((n_nodes, n_outputs)), np.empty((n_nodes, BIN_WORDS), np.uint64)
    )


def new_workspace(data: Data, n_outputs: int, stop: Flags) -> Workspace:
    n_columns, n_rows = data.bins.shape
    return Workspace(
        samples=np.empty(n_rows, SAMPLE),
        held=np.empty(n_rows, np.uint32),
        dropped=np.zeros(n_columns, bool),
        columns=np.arange(n_columns, dtype=np.uint32),
        swaps=np.empty(n_columns, np.uint32),
        pending=np.empty(n_rows + 1, np.uint32),
        histogram=new_histogram(n_outputs),
        stop=stop,
    )


@routine
def grow(data: Data, rules: Rules, work: Workspace, tree: Tree, root_column: int, only_held: bool) -> int:
    """Grow from tree.nodes[0], whose key, depth and rows are set, and return the number of nodes.

    `root_column` is the root's winner if that is known. With `only_held`, branches that no held-out
    row reaches are left ungrown, without a value.
    """
    n_nodes, n_pending = 1, 1
    work.pending[0] = 0
    while n_pending and not work.stop[0]:
        n_pending -= 1
        index = work.pending[n_pending]
        node = tree.nodes[index]
        rows = _summarise(work.samples[node["start"] : node["end"]], data.target, tree.values[index])
        node["weight"] = rows.weight
        node["column"] = LEAF
        if rows.impurity > 0 and len(rows.samples) >= rules.min_split and node["depth"] < rules.max_depth:
            left = tree.left_bins[index]
            _choose_split(data, rules, work, node, rows, root_column if index == 0 else NO_COLUMN, left)
            if node["column"] != LEAF:
                _make_children(data.bins[node["column"]], left, work, tree.nodes, index, n_nodes)
                for child in (n_nodes + 1, n_nodes):
                    work.pending[n_pending] = child
                    reached = tree.nodes[child]["held_end"] > tree.nodes[child]["held_start"]
                    n_pending += reached | (not only_held)
                n_nodes += 2
    return n_nodes


@step
def _summarise(samples: Records, target: Floats, means: Floats) -> NodeRows:
    """Total a node's rows and write its value into `means`."""
    weight, amount, lowest, highest = 0, 0, np.inf, -np.inf
    for i in range(len(samples)):
        weight += samples[i]["weight"]
        amount += samples[i]["amount"]
        lowest = min(lowest, target[samples[i]["row"]])
        highest = max(highest, target[samples[i]["row"]])
    impurity = 0.0
    if len(means) > 1:
        for output in range(len(means)):
            means[output] = 0
        for i in range(len(samples)):
            means[samples[i]["output"]] += samples[i]["weight"]
        for output in range(len(means)):
            means[output] /= weight
            impurity += weight * means[output] * (1 - means[output])
    else:
        means[0] = amount / weight
        if highest > lowest:
            scale = 1 / (highest - lowest)
            for i in range(len(samples)):
                deviation = (target[samples[i]["row"]] - means[0]) * scale
                impurity += np.ceil(samples[i]["weight"] * min(deviation**2, 1.0))
            impurity /= scale**2
    return NodeRows(samples, float(weight), means, impurity)


@step
def _choose_split(
    data: Data, rules: Rules, work: Workspace, node: Any, rows: NodeRows, known: int, left: Words
) -> None:
    """Take the best of the first candidates in the node's order, going on until one can split."""
    n_columns = len(work.columns)
    best, second, runner_up = -1.0, -1.0, NO_COLUMN
    n_drawn = 0
    while n_drawn < n_columns and (n_drawn < rules.n_candidates or best < 0):
        other = np.uint32(n_drawn + draw_below(node["key"], n_drawn + 2, n_columns - n_drawn))
        column = work.columns[other]
        work.columns[other] = work.columns[np.uint32(n_drawn)]
        work.swaps[np.uint32(n_drawn)] = other
        n_drawn += 1
        if work.dropped[column] or (known != NO_COLUMN and column != known):
            continue
        gain = try_column(
            data.bins[column], data.categorical[column], rows, rules.min_leaf, best, work.histogram, left
        )
        if gain > best:
            second, runner_up = best, node["column"]
            best, node["column"] = gain, column
            if gain > rows.impurity * (1 - 1e-7):  # Both sides are pure: nothing can do better.
                runner_up = NO_COLUMN
                break
        elif gain > second:
            second, runner_up = gain, column
    for i in range(n_drawn):
        work.columns[work.swaps[i]] = work.swaps[i]
    node["gain"], node["runner_up"] = best, runner_up


@step
def _make_children(bins: Ints, left: Words, work: Workspace, nodes: Records, parent: int, first: int) -> None:
    node = nodes[parent]
    node["child"] = first
    middle = node["start"] + _partition_samples(work.samples[node["start"] : node["end"]], bins, left)
    held_middle = node["held_start"] + _partition_rows(
        work.held[node["held_start"] : node["held_end"]], bins, left
    )
    for side in range(2):
        nodes[first + side] = node
        child = nodes[first + side]
        child["key"] = mix(node["key"], side)
        child["column"], child["parent"], child["depth"] = LEAF, parent, node["depth"] + 1
    nodes[first]["end"] = nodes[first + 1]["start"] = middle
    nodes[first]["held_end"] = nodes[first + 1]["held_start"] = held_middle


@step
def _partition_samples(samples: Records, bins: Ints, left: Words) -> np.uint32:
    n_left = np.uint32(0)
    for i in range(len(samples)):
        sample, other = samples[i], samples[n_left]
        weight, amount, row, output = sample["weight"], sample["amount"], sample["row"], sample["output"]
        samples[i] = other
        other["weight"], other["amount"], other["row"], other["output"] = weight, amount, row, output
        n_left = np.uint32(n_left + is_member(left, bins[row]))
    return n_left


@step
def _partition_rows(rows: Ints, bins: Ints, left: Words) -> np.uint32:
    """Move the rows that go left to the front. Always swapping is faster than a branch."""
    n_left = np.uint32(0)
    for i in range(len(rows)):
        row = rows[i]
        rows[i] = rows[n_left]
        rows[n_left] = row
        n_left = np.uint32(n_left + is_member(left, bins[row]))
    return n_left
