"""Draw a node's candidate columns a few at a time, and read its rows' bins for all of those together."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Flags, Ints, Records
from varimp.kernels.bits import draw_below
from varimp.kernels.forest.split import CELL, MISSING_BIN, MOST_ITEMS, N_BINS, NodeRows
from varimp.kernels.jit import routine, step
from varimp.kernels.lanes import N_LANES, filled, store

BATCH = 8
# Comparing rows with each other beats sweeping cells up to 16 rows, and one more for every four bins.
SMALL_NODE = N_LANES + N_BINS // 4
NO_COLUMN = -1
LISTING_COST = 3  # A listed row takes as long as this many rows that are read in turn.

COLUMN = np.dtype([("n_bins", "i4"), ("categorical", "?"), ("has_missing", "?")], align=True)
RARE = np.dtype([("row", "u4"), ("bin", "u4")], align=True)
CANDIDATE = np.dtype([("column", "u4"), ("place", "u4"), ("by_cells", "?")], align=True)


class RareRows(NamedTuple):
    """For columns that are mostly one bin: the training rows in any other."""

    starts: Ints  # (columns + 1,)
    listed: Records
    commonest: Ints  # per column, or -1 if it has no list


def no_lists(n_columns: int) -> RareRows:
    return RareRows(np.zeros(n_columns + 1, np.int64), np.empty(0, RARE), np.full(n_columns, -1))


class Candidates(NamedTuple):
    dropped: Flags  # per column
    order: NDArray[np.uint32]  # the columns; 0, 1, 2, ... between nodes
    swaps: NDArray[np.uint32]
    batch: Records
    by_way: NDArray[
        np.uint32
    ]  # (3, BATCH + 1): the columns read as rows and as cells; the places read in full
    row_bins: NDArray[np.int32]  # (BATCH, a small node's rows)
    cells: NDArray[np.int32]  # (BATCH + 1, outputs, bins * CELL); the last is spare
    cell_halves: NDArray[np.int64]  # the same memory, so that one addition does count and weight
    place_of: NDArray[np.uint32]  # per row: see `_index_rows`
    totals: NDArray[np.int64]  # (outputs, 2)


def new_candidates(n_columns: int, n_rows: int, n_outputs: int) -> Candidates:
    cells = np.zeros((BATCH + 1, n_outputs, CELL * MOST_ITEMS), np.int32)
    return Candidates(
        dropped=np.zeros(n_columns, bool),
        order=np.arange(n_columns, dtype=np.uint32),
        swaps=np.empty(n_columns, np.uint32),
        batch=np.empty(BATCH, CANDIDATE),
        by_way=np.empty((3, BATCH + 1), np.uint32),
        row_bins=np.zeros((BATCH, SMALL_NODE + N_LANES), np.int32),
        cells=cells,
        cell_halves=cells.view(np.int64),
        place_of=np.zeros(n_rows, np.uint32),
        totals=np.empty((n_outputs, 2), np.int64),
    )


@step
def draw(
    found: Candidates, columns: Records, key: Any, drawn: range, known: int, n_rows: int
) -> tuple[int, int]:
    """Batch the columns at these places in the node's order, unless they are dropped or known to lose.

    Returns how many are to be read as rows, and how many as cells.
    """
    n_as_rows, n_as_cells = 0, 0
    for position in drawn:
        other = np.uint32(position + draw_below(key, position + 2, len(columns) - position))
        column = found.order[other]
        found.order[other], found.swaps[np.uint32(position)] = found.order[np.uint32(position)], other
        wanted = (not found.dropped[column]) & ((known == NO_COLUMN) | (column == known))
        by_cells = enlist(found, columns, column, n_rows, n_as_rows, n_as_cells)
        n_as_rows, n_as_cells = n_as_rows + (wanted & (not by_cells)), n_as_cells + (wanted & by_cells)
    return n_as_rows, n_as_cells


@step
def enlist(
    found: Candidates, columns: Records, column: Any, n_rows: int, n_as_rows: int, n_as_cells: int
) -> bool:
    """Write a column after those in the batch, and say whether it is to be read as cells."""
    by_cells: bool = n_rows > N_LANES + (columns[column]["n_bins"] >> 2)
    candidate = found.batch[np.uint32(n_as_rows + n_as_cells)]
    place = n_as_cells if by_cells else n_as_rows
    candidate["column"], candidate["place"], candidate["by_cells"] = column, place, by_cells
    found.by_way[np.uint32(by_cells), np.uint32(place)] = column
    return by_cells


@step
def put_back(found: Candidates, n_drawn: int) -> None:
    for i in range(n_drawn):
        found.order[found.swaps[i]] = found.swaps[i]


@step
def read_as_rows(found: Candidates, n_columns: int, node: NodeRows, by_row: Ints) -> None:
    for i in range(len(node.terms) if n_columns else 0):
        bins = by_row[node.terms[i]["row"]]
        for place in range(n_columns):
            found.row_bins[place, i] = bins[found.by_way[0, place]]


@step
def read_as_cells(found: Candidates, n_columns: int, node: NodeRows, bins: Ints, columns: Records) -> None:
    clear_cells(found, n_columns, node, columns)
    fill_cells(found, n_columns, node, bins)


@step
def clear_cells(found: Candidates, n_columns: int, node: NodeRows, columns: Records) -> None:
    """All are then listed to be read in full."""
    for place in range(n_columns):
        found.by_way[2, place] = place
        for output in range(len(node.means)):
            for start in range(
                0, CELL * (columns[found.by_way[1, place]]["n_bins"] + N_LANES - 1 & -N_LANES), N_LANES
            ):
                store(found.cells, (place, output, start), filled(0))
            store(found.cells, (place, output, CELL * (MISSING_BIN + 1) - N_LANES), filled(0))


@step
def fill_cells(found: Candidates, n_places: int, node: NodeRows, bins: Ints) -> None:
    """Filling two histograms in turn keeps rows that share a bin from waiting on each other."""
    places = found.by_way[2]
    places[n_places] = BATCH
    for first in range(0, n_places, 2):
        one = bins[found.by_way[1, places[first]]]
        other = bins[found.by_way[1, places[np.uint32(min(first + 1, n_places - 1))]]]
        cells, other_cells = found.cell_halves[places[first]], found.cell_halves[places[first + 1]]
        for i in range(len(node.terms)):
            term = node.terms[i]
            output, counted, amount = term["output"], np.int64(term["weight"]) << 32 | 1, term["amount"]
            at, other_at = np.uint32(2 * one[term["row"]]), np.uint32(2 * other[term["row"]])
            cells[output, at] += counted
            cells[output, at + 1] += amount
            other_cells[output, other_at] += counted
            other_cells[output, other_at + 1] += amount


@routine
def fill_sparse(
    found: Candidates, n_columns: int, node: NodeRows, rare: RareRows, is_indexed: bool
) -> tuple[int, bool]:
    """Read the columns with few rare rows. Gives how many are left, and whether the node is now indexed."""
    n_left = 0
    for place in range(n_columns):
        column = found.by_way[1, place]
        listed, commonest = rare.listed[rare.starts[column] : rare.starts[column + 1]], rare.commonest[column]
        if commonest < 0 or LISTING_COST * len(node.means) * len(listed) > len(node.terms):
            found.by_way[2, n_left] = place
            n_left += 1
            continue
        if not is_indexed:
            _index_rows(node, found.place_of, found.totals)
            is_indexed = True
        _fill_from_rare(found.cell_halves[place], listed, commonest, node, found.place_of, found.totals)
    return n_left, is_indexed


@step
def _index_rows(node: NodeRows, place_of: Ints, totals: Ints) -> None:
    """Note each row's place among the terms, and total them as one cell's halves (outputs, 2)."""
    for output in range(len(node.means)):
        counted, amount = np.int64(0), np.int64(0)
        for i in range(len(node.terms)):
            term = node.terms[i]
            counts = np.int64(term["output"] == output)
            counted, amount = (
                counted + counts * (np.int64(term["weight"]) << 32 | 1),
                amount + counts * term["amount"],
            )
            place_of[term["row"]] = i
        totals[output, 0], totals[output, 1] = counted, amount


@step
def _fill_from_rare(
    cells: Ints, listed: Records, commonest: int, node: NodeRows, place_of: Ints, totals: Ints
) -> None:
    """The commonest bin gets what the listed rows leave. A stale place shows by holding another row."""
    rest, last = np.uint32(2 * commonest), np.uint32(len(node.terms) - 1)
    for output in range(len(node.means)):
        all_counted, all_amount = totals[output, 0], totals[output, 1]
        for i in range(len(listed)):
            row, at = listed[i]["row"], np.uint32(2 * listed[i]["bin"])
            term = node.terms[min(place_of[row], last)]
            counts = np.int64((term["row"] == row) & (term["output"] == output))
            counted, amount = counts * (np.int64(term["weight"]) << 32 | 1), counts * term["amount"]
            cells[output, at] += counted
            cells[output, at + 1] += amount
            all_counted, all_amount = all_counted - counted, all_amount - amount
        cells[output, rest], cells[output, rest + 1] = all_counted, all_amount
