"""Grow the trees of all prefixes of an order as one, and credit each feature with what adding it gains.

World k has the order's first k features. A node scores the columns in that order, so its worlds part only
where a column beats all before it, and they are always a range. A leaf adds into differences over k.

The rows are dealt into four blocks, and each block grows a tree. A row then has three trees that share no
training rows with it or with each other. The mean product of their residuals is, in expectation, the loss
of an endless forest of such trees.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Flags, Floats, Ints, Records
from varimp.kernels.bits import Words
from varimp.kernels.forest.candidates import BATCH, SMALL_NODE, enlist, read_as_cells, read_as_rows
from varimp.kernels.forest.grow import LEAF, Data, Workspace, as_terms, score_candidate, summarise_rows
from varimp.kernels.forest.sides import BIN_WORDS, mark_levels, split_at, split_by_set
from varimp.kernels.forest.split import BIN_BITS, NO_SPLIT, NodeRows, list_rows
from varimp.kernels.jit import kernel, routine, short_loops, step

N_BLOCKS = 4
N_PAIRS = (N_BLOCKS - 1) * (N_BLOCKS - 2)  # ordered pairs of a row's trees

# A node that is yet to be scored or, if it has a column, one of a node's splits that is yet to be made.
PENDING = np.dtype(
    [
        ("start", "u4"),  # its training rows are rows[start:end]
        ("end", "u4"),
        ("held_start", "u4"),
        ("held_end", "u4"),
        ("first", "i4"),  # its worlds are range(first, stop)
        ("stop", "i4"),
        ("column", "i4"),
        ("cut", "i4"),
        ("missing_left", "?"),
        ("by_level", "?"),
    ],
    align=True,
)


class Orders(NamedTuple):
    """The first `n_before` players are in every world, and the rest are added feature by feature."""

    players: Ints  # (orders, places)
    n_before: int
    credited: Flags  # (orders, places). Any other player's gains go to a spare last feature.
    starts: Ints  # A player's columns are columns[starts[player]:starts[player + 1]].
    columns: Ints  # Those of one feature are together.
    features: Ints  # for each of `columns`


class Buffers(NamedTuple):
    columns: NDArray[np.uint32]  # one order's
    world_of: NDArray[np.int32]  # for each of those, the first world that has it
    n_columns: NDArray[np.int32]  # per world
    added: NDArray[np.int32]  # per world: the feature that it adds
    pending: Records
    left_bins: Words  # (pending, BIN_WORDS)
    values: Floats  # (outputs,)
    changes: Floats  # (rows, worlds + 1, outputs + 1): in the residuals' sums, and in their squares' sum
    running: Floats  # (outputs,)


class Credit(NamedTuple):
    cell_of: Ints  # per row
    gains: Floats  # (cells, features + 1): weight times the fall in loss
    effort: Ints  # (1,): a count of the work, which unlike time is the same on any machine


def new_buffers(n_rows: int, n_columns: int, n_worlds: int, n_outputs: int) -> Buffers:
    n_pending = n_rows + n_worlds + 2
    return Buffers(
        columns=np.empty(n_columns, np.uint32),
        world_of=np.empty(n_columns, np.int32),
        n_columns=np.empty(n_worlds, np.int32),
        added=np.empty(n_worlds, np.int32),
        pending=np.empty(n_pending, PENDING),
        left_bins=np.empty((n_pending, BIN_WORDS), np.uint64),
        values=np.empty(n_outputs),
        changes=np.zeros((n_rows, n_worlds + 1, n_outputs + 1)),
        running=np.empty(n_outputs),
    )


@kernel
def credit_features(
    data: Data,
    block_of: Ints,
    min_leaf: int,
    orders: Orders,
    work: Workspace,
    buffers: Buffers,
    credit: Credit,
) -> None:
    """Every row must have weight, and every block a row. `buffers.changes` is zero before and after."""
    short_loops()
    for order in range(len(orders.players)):
        n_worlds = _spell_out(orders, order, credit.gains.shape[1] - 1, buffers)
        for block in range(N_BLOCKS):
            n_rows, n_held = 0, 0
            for row in range(len(block_of)):
                work.rows[n_rows] = work.held[n_held] = row
                n_rows, n_held = n_rows + (block_of[row] == block), n_held + (block_of[row] != block)
            root = buffers.pending[0]
            root["start"], root["end"], root["held_start"], root["held_end"] = 0, n_rows, 0, n_held
            root["first"], root["stop"], root["column"] = 0, n_worlds, LEAF
            credit.effort[0] += _grow(data, min_leaf, work, buffers)
        _add_credit(data.weight, n_worlds, buffers, credit)


@step
def _spell_out(orders: Orders, order: int, spare: int, buffers: Buffers) -> int:
    """List the order's columns and worlds, and count the worlds."""
    n_columns, world = 0, 0
    buffers.n_columns[0] = 0
    for place in range(orders.players.shape[1]):
        player = orders.players[order, place]
        for entry in range(orders.starts[player], orders.starts[player + 1]):
            is_new = entry == orders.starts[player] or orders.features[entry] != orders.features[entry - 1]
            world += is_new and place >= orders.n_before
            buffers.columns[n_columns], buffers.world_of[n_columns] = orders.columns[entry], world
            n_columns += 1
            buffers.n_columns[world] = n_columns
            buffers.added[world] = orders.features[entry] if orders.credited[order, place] else spare
    return world + 1


@routine
def _grow(data: Data, min_leaf: int, work: Workspace, buffers: Buffers) -> int:
    """From pending[0]. A split's whole branch is grown before the node's next split moves its rows again."""
    short_loops()
    n_pending, effort = np.int64(1), 0
    while n_pending and not work.stop[0]:
        n_pending -= 1
        node = buffers.pending[n_pending]
        rows, held = work.rows[node["start"] : node["end"]], work.held[node["held_start"] : node["held_end"]]
        effort += len(rows) + len(held)
        if node["column"] != LEAF:
            _make_children(data.by_row, rows, held, work, buffers, n_pending)
            n_pending += 2
        elif len(held):
            first, stop = node["first"], node["stop"]
            weight, target_range = summarise_rows(rows, work.weight, data.target, buffers.values)
            if target_range > 0 and len(rows) >= 2 * min_leaf:
                terms = as_terms(rows, data.target, work, weight, buffers.values, target_range, min_leaf)
                effort += (len(rows) + 64) * buffers.n_columns[stop - 1]
                n_splits = _find_splits(data, work, terms, buffers, n_pending)
                stop = node["first"] if n_splits else stop  # The first split has taken the node's place.
                n_pending += n_splits
            if first < stop:  # In these worlds it is a leaf.
                _vote(held, data.target, np.uint32(first), np.uint32(stop), buffers)
    return effort


@step
def _find_splits(data: Data, work: Workspace, rows: NodeRows, buffers: Buffers, at: Any) -> int:
    """Replace pending[at] by a split for each range of worlds with the same winner, and count those."""
    found, node = work.candidates, buffers.pending[at]
    first, stop, n_columns = node["first"], node["stop"], buffers.n_columns[node["stop"] - 1]
    best, n_splits, split = NO_SPLIT, 0, node
    if len(rows.terms) <= SMALL_NODE:
        list_rows(rows, work.items.rows)
    for start in range(0, n_columns, BATCH):
        n_as_rows, n_as_cells = 0, 0
        for place in range(start, min(start + BATCH, n_columns)):
            by_cells = enlist(
                found, data.columns, buffers.columns[place], len(rows.terms), n_as_rows, n_as_cells
            )
            n_as_rows, n_as_cells = n_as_rows + (not by_cells), n_as_cells + by_cells
        read_as_rows(found, n_as_rows, rows, data.by_row)
        read_as_cells(found, n_as_cells, rows, data.bins, data.columns)
        for i in range(n_as_rows + n_as_cells):
            scored = score_candidate(data, work, rows, found.batch[i], 0)
            if scored.score | BIN_BITS <= best | BIN_BITS:
                continue
            best, world = scored.score, max(buffers.world_of[start + i], first)
            if not n_splits or world > split["first"]:
                buffers.pending[at + n_splits] = split
                split["stop"] = world
                split = buffers.pending[at + n_splits]
                n_splits += 1
            split["first"], split["stop"], split["column"] = world, stop, found.batch[i]["column"]
            split["cut"], split["missing_left"] = ~best & BIN_BITS, scored.missing_left
            split["by_level"] = scored.n_keys > 0
            if scored.n_keys:
                mark_levels(
                    work.level_keys[0, : scored.n_keys], split["cut"], buffers.left_bins[at + n_splits - 1]
                )
    return n_splits


@step
def _make_children(by_row: Ints, rows: Ints, held: Ints, work: Workspace, buffers: Buffers, at: Any) -> None:
    """Replace the split at pending[at] by its two sides."""
    split, left, column = buffers.pending[at], buffers.left_bins[at], buffers.pending[at]["column"]
    if split["by_level"]:
        n_left = split_by_set(rows, by_row, column, left, work.spare)
    else:
        terms = work.terms[: len(rows)]
        for i in range(len(rows)):
            terms[i]["row"] = rows[i]
        n_left = split_at(terms, by_row, column, split["cut"], split["missing_left"], rows, left)
    n_held_left = split_by_set(held, by_row, column, left, work.spare)
    split["column"] = LEAF
    buffers.pending[at + 1] = split
    other = buffers.pending[at + 1]
    split["end"] = other["start"] = split["start"] + n_left
    split["held_end"] = other["held_start"] = split["held_start"] + n_held_left


@step
def _vote(held: Ints, target: Floats, first: Any, stop: Any, buffers: Buffers) -> None:
    """Add the leaf's residuals for its held-out rows, in the worlds from `first` up to `stop`."""
    changes, n_outputs = buffers.changes, len(buffers.values)
    for row in held:
        squares = 0.0
        for output in range(n_outputs):
            truth = target[row] if n_outputs == 1 else np.float64(target[row] == output)
            residual = truth - buffers.values[output]
            changes[row, first, output] += residual
            changes[row, stop, output] -= residual
            squares += residual * residual
        changes[row, first, n_outputs] += squares
        changes[row, stop, n_outputs] -= squares


@step
def _add_credit(weight: Floats, n_worlds: int, buffers: Buffers, credit: Credit) -> None:
    changes, sums, n_outputs = buffers.changes, buffers.running, len(buffers.running)
    for row in range(len(weight)):
        gains, share = credit.gains[credit.cell_of[row]], weight[row] / N_PAIRS
        squares, loss = 0.0, 0.0
        for world in range(n_worlds):
            squares += changes[row, world, n_outputs]
            before, loss = loss, -squares
            for output in range(n_outputs):
                sums[output] = (sums[output] if world else 0.0) + changes[row, world, output]
                loss += sums[output] * sums[output]
                changes[row, world, output] = 0
            changes[row, world, n_outputs] = 0
            if world:
                gains[np.uint32(buffers.added[world])] += share * (before - loss)
        for output in range(n_outputs + 1):
            changes[row, n_worlds, output] = 0
