"""Score one column's best split of a node's rows.

The rows become items: the rows themselves if they are few, and otherwise a histogram's cells. Each
item stands for the cut that sends it, and all items with lower keys, to the left, so all cuts are scored
at once in vector lanes. Weights and amounts are whole numbers. Their sums are exact, so a split never
depends on the order of the rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Ints, Records
from varimp.kernels.jit import step
from varimp.kernels.lanes import (
    N_LANES,
    Lanes,
    as_floats,
    as_ints,
    bits_of,
    choose,
    filled,
    lane_numbers,
    largest,
    load,
    load_fields,
    running_total,
    store,
    total,
)

N_BINS = 256
MISSING_BIN = N_BINS - 1
MOST_ITEMS = N_BINS + N_LANES
WHOLE = 2.0**30  # a node's weight

# A row's amount is its weight times its target. With many classes it goes to the output of its class.
TERM = np.dtype([("weight", "i4"), ("amount", "i4"), ("row", "u4"), ("output", "u4")], align=True)
COUNT, WEIGHT, AMOUNT = 0, 1, 2  # the rows of a table of items; each further output has one more
CELL = 4  # a histogram cell's numbers: count, weight, amount and one unused

# A score is the bits of a gain, with the last eight given over to 255 minus the bin of the cut.
NO_SPLIT = -1
BIN_BITS = 255


class NodeRows(NamedTuple):
    """The training rows in a node, and their totals."""

    terms: Records
    weight: int
    means: NDArray[np.float32]  # for each output that is in use
    impurity: float  # the most that a split can gain
    min_leaf: int


class Found(NamedTuple):
    """A column's best split."""

    score: int
    missing_left: bool  # for numbers
    n_keys: int  # for a category
    trust: float  # the share of its gain that counts


class Items(NamedTuple):
    """The first three are tables of (2 + outputs, items)."""

    rows: NDArray[np.int32]
    levels: NDArray[np.int32]  # the cells that aren't empty
    sums: NDArray[np.int32]  # for each item, those of the items at or below it
    bins: NDArray[np.int32]  # 0, 1, 2, ...
    level_bins: NDArray[np.int32]


def new_items(n_outputs: int) -> Items:
    rows, levels, sums = np.zeros((3, AMOUNT + n_outputs, MOST_ITEMS), np.int32)
    return Items(rows, levels, sums, np.arange(MOST_ITEMS, dtype=np.int32), np.zeros(MOST_ITEMS, np.int32))


@step
def list_rows(node: NodeRows, rows: Ints) -> None:
    for output in range(1, len(node.means)):
        for i in range(len(node.terms)):
            rows[AMOUNT + output, i] = 0
    for i in range(len(node.terms)):
        term = node.terms[i]
        rows[COUNT, i], rows[WEIGHT, i], rows[AMOUNT, i] = 1, term["weight"], 0
        rows[AMOUNT + term["output"], i] = term["amount"]


@step
def score_numbers(
    node: NodeRows, by_cells: bool, cells: Ints, row_bins: Ints, column: Any, items: Items
) -> Found:
    """It reads `cells` or else `row_bins`."""
    n_items, keys = (column["n_bins"], items.bins) if by_cells else (len(node.terms), row_bins)
    if by_cells:
        _sum_in_order(cells, n_items, len(node.means), items.sums)
    else:
        _sum_by_key(items.rows, keys, n_items, len(node.means), False, items.sums)
    score = _best_cut(node, items.sums, keys, n_items)
    if not column["has_missing"]:
        return Found(score, False, 0, 1.0)

    for place in range(AMOUNT + len(node.means)):
        missing = _cell(cells, MISSING_BIN, place, len(node.means)) if by_cells else 0
        for start in range(0, 0 if by_cells else n_items, N_LANES):
            is_missing = (load(keys, start) == MISSING_BIN) & (lane_numbers() < n_items - start)
            missing += total(choose(is_missing, load(items.rows, (place, start)), 0))
        if missing == 0 and place == COUNT:
            return Found(score, False, 0, 1.0)
        for start in range(0, n_items, N_LANES):
            store(items.sums, (place, start), load(items.sums, (place, start)) + missing)
    other = _best_cut(node, items.sums, keys, n_items)
    missing_left = other | BIN_BITS > score | BIN_BITS
    return Found(other if missing_left else score, missing_left, 0, 1.0)


@step
def score_levels(
    node: NodeRows, by_cells: bool, cells: Ints, row_bins: Ints, column: Any, items: Items, keys: Ints
) -> Found:
    """With the levels in the order of their mean target, which is written to `keys`.

    L levels that mean nothing still explain (L - 1) / (rows - 1) of a node's impurity. One of those
    degrees of freedom is granted, as it is to any two-valued column. The rest is discounted.
    """
    table, level_sums, bins, n_items = items.rows, items.sums, row_bins, len(node.terms)
    if by_cells:
        table, level_sums, bins = items.levels, items.levels, items.level_bins
        n_items = _list_levels(cells, column, len(node.means), items)
    else:
        _sum_by_key(table, bins, n_items, len(node.means), True, level_sums)
    n_levels, explained = _order_levels(node, table, level_sums, bins, n_items, keys)
    _sum_by_key(table, keys, n_items, len(node.means), False, items.sums)
    score = _best_cut(node, items.sums, keys, n_items)
    if n_levels <= 2 or score == NO_SPLIT:
        return Found(score, False, n_items, 1.0)
    trust = 1 - (n_levels - 2) / ((len(node.terms) - 1) * explained)
    gain = np.float32(np.int32(score).view(np.float32) * trust)
    score = int(gain.view(np.int32) & ~BIN_BITS | score & BIN_BITS) if trust > 0 else NO_SPLIT
    return Found(score, False, n_items, trust)


@step
def _sum_by_key(table: Ints, keys: Ints, n_items: int, n_outputs: int, only_equal: bool, sums: Ints) -> None:
    """For each item, total those whose key is equal to its own or lower. With few, that beats sorting."""
    for start in range(0, n_items, N_LANES):
        own = load(keys, start)
        count = weight = amount = filled(0)
        for i in range(n_items):
            joins = own == keys[i] if only_equal else own >= keys[i]
            count = choose(joins, count + table[COUNT, i], count)
            weight = choose(joins, weight + table[WEIGHT, i], weight)
            amount = choose(joins, amount + table[AMOUNT, i], amount)
        store(sums, (COUNT, start), count)
        store(sums, (WEIGHT, start), weight)
        store(sums, (AMOUNT, start), amount)
        for place in range(AMOUNT + 1, AMOUNT + n_outputs):
            amount = filled(0)
            for i in range(n_items):
                amount = choose(
                    own == keys[i] if only_equal else own >= keys[i], amount + table[place, i], amount
                )
            store(sums, (place, start), amount)


@step
def _sum_in_order(cells: Ints, n_bins: int, n_outputs: int, sums: Ints) -> None:
    for start in range(0, n_bins, N_LANES):
        count = weight = filled(0)
        for output in range(n_outputs):
            own_count, own_weight, amount = load_fields(cells, (output, CELL * start))
            count, weight = count + own_count, weight + own_weight
            _store_running(sums, AMOUNT + output, start, amount)
        _store_running(sums, COUNT, start, count)
        _store_running(sums, WEIGHT, start, weight)


@step
def _store_running(sums: Ints, place: int, start: int, values: Lanes) -> None:
    store(sums, (place, start), running_total(values) + (sums[place, np.uint32(start - 1)] if start else 0))


@step
def _cell(cells: Ints, bin_: int, place: int, n_outputs: int) -> int:
    """One of a bin's sums, by its row in a table of items. Each output has cells of its own."""
    found = 0
    for output in range(n_outputs):
        if place < AMOUNT or place == AMOUNT + output:
            found += cells[output, np.uint32(CELL * bin_ + min(place, AMOUNT))]
    return found


@step
def _best_cut(node: NodeRows, sums: Ints, keys: Ints, n_items: int) -> int:
    """The largest drop in squared error. Ties go to the lowest bin."""
    best = filled(NO_SPLIT)
    for start in range(0, n_items, N_LANES):
        count, weight = load(sums, (COUNT, start)), load(sums, (WEIGHT, start))
        left, right, squares = as_floats(weight), as_floats(filled(node.weight) - weight), filled(0.0)
        for output in range(len(node.means)):
            excess = as_floats(load(sums, (AMOUNT + output, start))) - left * node.means[output]
            squares += excess * excess
        score = bits_of(squares / (left * right)) & ~BIN_BITS | (
            filled(BIN_BITS) - (load(keys, start) & BIN_BITS)
        )
        allowed = (count >= node.min_leaf) & (count < len(node.terms) - node.min_leaf + 1)
        best = choose(allowed & (lane_numbers() < n_items - start) & (best < score), score, best)
    return np.int64(largest(best))  # type: ignore[return-value]


@step
def _list_levels(cells: Ints, column: Any, n_outputs: int, items: Items) -> int:
    """Copy the cells that aren't empty to `levels`."""
    n_levels = np.uint64(0)
    for position in range(column["n_bins"] + column["has_missing"]):
        bin_, count, weight = np.uint32(position if position < column["n_bins"] else MISSING_BIN), 0, 0
        for output in range(n_outputs):
            cell = cells[output, CELL * bin_ :]
            count, weight = count + cell[COUNT], weight + cell[WEIGHT]
            items.levels[AMOUNT + output, n_levels] = cell[AMOUNT]
        items.level_bins[n_levels] = bin_
        items.levels[COUNT, n_levels], items.levels[WEIGHT, n_levels] = count, weight
        n_levels += np.uint64(count > 0)
    return int(np.int64(n_levels))


@step
def _order_levels(
    node: NodeRows, table: Ints, sums: Ints, bins: Ints, n_items: int, keys: Ints
) -> tuple[int, float]:
    """Key the items by their level's mean in the output that varies most. `sums` are of each item's level.

    Returns the number of levels, and the share of the impurity that they explain.
    """
    n_levels, explained, widest, chosen = 0, 0.0, -1, 0
    for output in range(len(node.means)):
        parts = filled(0)
        for start in range(0, n_items, N_LANES):
            mean = as_floats(load(sums, (AMOUNT + output, start))) / as_floats(load(sums, (WEIGHT, start)))
            apart = mean - node.means[output]
            part = apart * apart * as_floats(load(table, (WEIGHT, start))) * (1 / (WHOLE * node.impurity))
            parts += as_ints(choose(lane_numbers() < n_items - start, part * 2.0**28, 0.0))
        explained += total(parts) / 2.0**28
        if total(parts) > widest:
            widest, chosen = total(parts), output
    for start in range(0, n_items, N_LANES):
        listed = lane_numbers() < n_items - start
        mean = as_floats(load(sums, (AMOUNT + chosen, start))) / as_floats(load(sums, (WEIGHT, start)))
        store(keys, start, as_ints(choose(listed, mean * 2.0**22, 0.0)) << 8 | load(bins, start))
        share = as_floats(load(table, (COUNT, start))) / as_floats(load(sums, (COUNT, start)))
        n_levels += total(as_ints(choose(listed, share * 1024.0, 0.0)))
    return (n_levels + 512) >> 10, explained
