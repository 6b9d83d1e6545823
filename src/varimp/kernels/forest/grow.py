"""Grow one tree of the embedded forest, or one branch of it.

A node's key fixes its order of the columns and its children's keys. Nothing else is random, so a
branch is a function of its root's key, its rows and the columns that are dropped.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Flags, Floats, Ints, Records
from varimp.kernels.bits import Words, mix
from varimp.kernels.forest.candidates import (
    BATCH,
    COLUMN,
    LISTING_COST,
    NO_COLUMN,
    RARE,
    SMALL_NODE,
    Candidates,
    RareRows,
    clear_cells,
    draw,
    fill_cells,
    fill_sparse,
    new_candidates,
    no_lists,
    put_back,
    read_as_rows,
)
from varimp.kernels.forest.sides import BIN_WORDS, mark_levels, split_at, split_by_set
from varimp.kernels.forest.split import (
    BIN_BITS,
    MISSING_BIN,
    MOST_ITEMS,
    NO_SPLIT,
    TERM,
    WHOLE,
    Found,
    Items,
    NodeRows,
    list_rows,
    new_items,
    score_levels,
    score_numbers,
)
from varimp.kernels.jit import routine, short_loops, step

LEAF = -1

NODE = np.dtype(
    [
        ("key", "u8"),
        ("weight", "f8"),
        ("trust", "f4"),  # see `Found`
        ("column", "i4"),
        ("runner_up", "i4"),  # the column that wins without `column`, where that is known
        ("parent", "i4"),
        ("child", "i4"),  # the left one; the right one follows it
        ("depth", "i4"),
        ("start", "u4"),  # its training rows are rows[start:end]
        ("end", "u4"),
        ("held_start", "u4"),  # its held-out rows are held[held_start:held_end]
        ("held_end", "u4"),
    ],
    align=True,
)


class Data(NamedTuple):
    """Binned rows. Those past len(weight) are never trained on."""

    bins: NDArray[np.uint8]  # (columns, rows)
    by_row: NDArray[np.uint8]  # the same as (rows, columns), which suits a small node
    columns: Records
    weight: Floats  # whole numbers that sum to less than 2**53 in any bootstrap sample
    target: Floats  # within [-1, 1], or the class number when there are more than two
    rare: RareRows


def new_data(bins: NDArray[np.uint8], categorical: Flags, weight: Floats, target: Floats) -> Data:
    columns = np.zeros(len(bins), COLUMN)
    columns["n_bins"] = (bins + np.uint8(1)).max(axis=1)  # Missing wraps round to 0.
    columns["categorical"], columns["has_missing"] = categorical, bins.max(axis=1) == MISSING_BIN
    return Data(bins, np.ascontiguousarray(bins.T), columns, weight, target, no_lists(len(bins)))


def with_rare_rows(data: Data) -> Data:
    """A large node then reads a sparse column through its few filled rows."""
    trained = data.bins[:, : len(data.weight)]
    commonest = np.median(trained[:, :: len(data.weight) // 16 + 1], axis=1).astype(np.uint8)
    is_rare = trained != commonest[:, None]
    counts = np.count_nonzero(is_rare, axis=1)
    is_sparse = counts * LISTING_COST < len(data.weight)
    columns, rows = np.nonzero(is_rare[is_sparse])
    listed = np.empty(len(rows), RARE)
    listed["row"], listed["bin"] = rows, trained[np.flatnonzero(is_sparse)[columns], rows]
    starts = np.append(0, np.cumsum(counts * is_sparse))
    return data._replace(rare=RareRows(starts, listed, np.where(is_sparse, commonest.astype(np.int64), -1)))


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
    weight: Floats  # per training row, in this tree
    rows: NDArray[np.uint32]
    held: NDArray[np.uint32]
    spare: NDArray[np.uint32]
    pending: NDArray[np.uint32]
    candidates: Candidates
    level_keys: NDArray[np.int32]  # (2, items): the best candidate's so far, and the current one's
    terms: Records
    output_of: NDArray[np.uint32]  # per class: its place among those that a node has
    means: NDArray[np.float32]
    items: Items
    stop: Flags  # set by another thread to abandon the work


def new_tree(n_nodes: int, n_outputs: int) -> Tree:
    return Tree(
        np.empty(n_nodes, NODE), np.empty((n_nodes, n_outputs)), np.empty((n_nodes, BIN_WORDS), np.uint64)
    )


def new_workspace(data: Data, n_outputs: int, stop: Flags) -> Workspace:
    n_columns, n_rows = data.bins.shape
    return Workspace(
        weight=np.empty(len(data.weight)),
        rows=np.empty(n_rows, np.uint32),
        held=np.empty(n_rows, np.uint32),
        spare=np.empty(n_rows, np.uint32),
        pending=np.empty(n_rows + 1, np.uint32),
        candidates=new_candidates(n_columns, n_rows, n_outputs),
        level_keys=np.zeros((2, MOST_ITEMS), np.int32),
        terms=np.empty(n_rows, TERM),
        output_of=np.empty(n_outputs, np.uint32),
        means=np.empty(n_outputs, np.float32),
        items=new_items(n_outputs),
        stop=stop,
    )


@routine
def grow(data: Data, rules: Rules, work: Workspace, tree: Tree, root_column: Any, only_held: Any) -> int:
    """Grow from tree.nodes[0], whose key, depth and rows are set, and return the number of nodes.

    `root_column` is the root's winner if that is known. With `only_held`, branches that no held-out
    row reaches are left ungrown, without a value.
    """
    short_loops()
    n_nodes, n_pending = 1, 1
    work.pending[0] = 0
    while n_pending and not work.stop[0]:
        n_pending -= 1
        index = work.pending[n_pending]
        node, values, left = tree.nodes[index], tree.values[index], tree.left_bins[index]
        rows = work.rows[node["start"] : node["end"]]
        node["weight"], target_range = summarise_rows(rows, work.weight, data.target, values)
        node["column"] = LEAF
        if target_range > 0 and len(rows) >= rules.min_split and node["depth"] < rules.max_depth:
            terms = as_terms(rows, data.target, work, node["weight"], values, target_range, rules.min_leaf)
            n_left = _split(data, rules, work, node, terms, root_column if index == 0 else NO_COLUMN, left)
            if node["column"] != LEAF:
                _make_children(data.by_row, left, work, tree.nodes, index, n_nodes, n_left)
                for child in (n_nodes + 1, n_nodes):
                    work.pending[n_pending] = child
                    reached = tree.nodes[child]["held_end"] > tree.nodes[child]["held_start"]
                    n_pending += reached | (not only_held)
                n_nodes += 2
    return n_nodes


@step
def summarise_rows(rows: Ints, weights: Floats, target: Floats, values: Floats) -> tuple[float, float]:
    """Write a node's value into `values`, and return its weight and the range of its targets."""
    weight, amount, lowest, highest = 0.0, 0.0, np.inf, -np.inf
    for i in range(len(rows)):
        own_weight, own_target = weights[rows[i]], target[rows[i]]
        weight, amount = weight + own_weight, amount + np.rint(own_weight * own_target)
        lowest, highest = min(lowest, own_target), max(highest, own_target)
    values[0] = amount / weight
    if len(values) > 1:
        for output in range(len(values)):
            values[output] = 0
        for i in range(len(rows)):
            values[np.uint32(target[rows[i]])] += weights[rows[i]]
        for output in range(len(values)):
            values[output] /= weight
    return weight, highest - lowest


@step
def as_terms(
    rows: Ints,
    target: Floats,
    work: Workspace,
    weight: float,
    values: Floats,
    target_range: float,
    min_leaf: int,
) -> NodeRows:
    """Scale the rows' weights and targets to this node, so that their sums fill 31 bits."""
    terms, per_weight, per_target = work.terms[: len(rows)], WHOLE / weight, 1 / target_range
    total_weight, total_amount, squares, n_outputs = 0, 0, 0, 0
    for output in range(len(values) if len(values) > 1 else 0):
        work.output_of[output], work.means[n_outputs] = n_outputs, values[output]
        n_outputs += values[output] > 0
    for i in range(len(rows)):
        term, row = terms[i], rows[i]
        own_weight, deviation = np.ceil(work.weight[row] * per_weight), (target[row] - values[0]) * per_target
        term["output"] = 0
        if n_outputs:
            term["output"], deviation = work.output_of[np.uint32(target[row])], 1.0
        amount = np.rint(own_weight * deviation)
        term["row"], term["weight"], term["amount"] = row, own_weight, amount
        total_weight, total_amount = total_weight + term["weight"], total_amount + term["amount"]
        squares += int(own_weight * deviation * deviation * WHOLE) + 1
    if not n_outputs:
        work.means[0], n_outputs = total_amount / total_weight, 1
    impurity = squares / WHOLE / total_weight
    for output in range(n_outputs):
        impurity -= np.float64(work.means[output]) ** 2
    return NodeRows(terms, total_weight, work.means[:n_outputs], max(impurity, 1 / WHOLE), min_leaf)


@step
def _split(
    data: Data, rules: Rules, work: Workspace, node: Any, rows: NodeRows, known: int, left: Words
) -> int:
    """Take the best of the first candidates in the node's order, going on until one can split.

    Marks the bins that go left, and returns how many of the node's rows do. They now come first.
    """
    found, n_columns = work.candidates, len(data.columns)
    perfect = np.float32(rows.impurity * (1 - 1e-4)).view(np.int32)  # Both sides are pure.
    best, winner, second, runner_up = Found(NO_SPLIT, False, 0, 1.0), LEAF, NO_SPLIT, NO_COLUMN
    spare, n_drawn, is_indexed = 0, 0, False
    if len(rows.terms) <= SMALL_NODE:
        list_rows(rows, work.items.rows)
    while n_drawn < n_columns and best.score < perfect and (n_drawn < rules.n_candidates or winner == LEAF):
        places = range(n_drawn, n_drawn + max(min(BATCH, rules.n_candidates - n_drawn), 1))
        n_as_rows, n_as_cells = draw(found, data.columns, node["key"], places, known, len(rows.terms))
        n_drawn = places.stop
        read_as_rows(found, n_as_rows, rows, data.by_row)
        clear_cells(found, n_as_cells, rows, data.columns)
        n_in_full = n_as_cells
        if n_as_cells and len(data.rare.listed):
            n_in_full, is_indexed = fill_sparse(found, n_as_cells, rows, data.rare, is_indexed)
        fill_cells(found, n_in_full, rows, data.bins)
        for i in range(n_as_rows + n_as_cells):
            column, split = found.batch[i]["column"], score_candidate(data, work, rows, found.batch[i], spare)
            if split.score | BIN_BITS > best.score | BIN_BITS:
                second, runner_up, spare = best.score, winner, 1 - spare
                best, winner = split, column
                if best.score >= perfect:
                    runner_up = NO_COLUMN
                    break
            elif split.score | BIN_BITS > second | BIN_BITS:
                second, runner_up = split.score, column
    put_back(found, n_drawn)

    node["column"], node["runner_up"], node["trust"] = winner, runner_up, best.trust
    own_rows, cut = work.rows[node["start"] : node["end"]], ~best.score & BIN_BITS
    if best.n_keys:
        mark_levels(work.level_keys[1 - spare, : best.n_keys], cut, left)
        return split_by_set(own_rows, data.by_row, winner, left, work.spare)
    return (
        0
        if winner == LEAF
        else split_at(rows.terms, data.by_row, winner, cut, best.missing_left, own_rows, left)
    )


@step
def score_candidate(data: Data, work: Workspace, rows: NodeRows, candidate: Any, spare: int) -> Found:
    column, place, by_cells = data.columns[candidate["column"]], candidate["place"], candidate["by_cells"]
    cells, row_bins = work.candidates.cells[place], work.candidates.row_bins[place]
    if column["categorical"] and column["n_bins"] + column["has_missing"] > 2:  # Two levels need no order.
        return score_levels(rows, by_cells, cells, row_bins, column, work.items, work.level_keys[spare])
    return score_numbers(rows, by_cells, cells, row_bins, column, work.items)


@step
def _make_children(
    by_row: Ints, left: Words, work: Workspace, nodes: Records, parent: int, first: int, n_left: int
) -> None:
    node = nodes[parent]
    node["child"], column = first, node["column"]
    middle = node["start"] + n_left
    held = work.held[node["held_start"] : node["held_end"]]
    held_middle = node["held_start"] + split_by_set(held, by_row, column, left, work.spare)
    for side in range(2):
        child = nodes[first + side]
        child["key"] = mix(node["key"], side)
        child["column"], child["parent"], child["depth"] = LEAF, parent, node["depth"] + 1
        child["start"], child["end"] = (middle, node["end"]) if side else (node["start"], middle)
        child["held_start"] = held_middle if side else node["held_start"]
        child["held_end"] = node["held_end"] if side else held_middle
