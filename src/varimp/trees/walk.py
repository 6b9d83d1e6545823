"""An ensemble laid out over one table's rows, ready for the kernels that walk it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from varimp.arrays import Flags, Floats, Ints, frozen
from varimp.kernels import rewalk
from varimp.kernels.layout import NODE, NONE, REGION, Layout, Source, lay_out, rank_thresholds
from varimp.kernels.nodes import PLACE, Summary, summarise
from varimp.kernels.predict import new_paths, sum_leaves
from varimp.tables.table import Table
from varimp.trees.ensemble import Ensemble
from varimp.work import Workers, blocks

WALKS_PER_JOB = 2**17
CELLS_PER_JOB = 2**16
REWALKED_ROWS = 128


@dataclass(frozen=True, eq=False)
class Walk:
    """See `varimp.kernels.layout` for steps and slots. Columns here are those that the trees use."""

    ensemble: Ensemble
    layout: Layout
    used: Ints  # each column's position in the table
    first_step: Ints  # (columns + 1,)
    steps: Ints  # (columns, rows)
    slots: Ints  # (rows, 2 * columns)

    @cached_property
    def step_column(self) -> Ints:
        return np.repeat(np.arange(len(self.used), dtype=np.uint32), np.diff(self.first_step))

    @property
    def n_trees(self) -> int:
        return len(self.layout.roots)

    @cached_property
    def summary(self) -> Summary:
        layout = self.layout
        found = Summary(
            np.zeros(len(layout.nodes), PLACE), np.zeros((len(layout.nodes), layout.value.shape[1]))
        )
        summarise(layout, self.ensemble.cover, found)
        return found

    def first(self, n_trees: int) -> "Walk":
        """A smaller forest, over the same rows."""
        return replace(self, layout=self.layout._replace(roots=self.layout.roots[:n_trees]))

    def only(self, tree: int) -> "Walk":
        """One tree of a forest, over the same rows."""
        return replace(self, layout=self.layout._replace(roots=self.layout.roots[tree : tree + 1]))

    def row_blocks(self, n_rows: int) -> list[slice]:
        """A large tree needs many rows to repay loading it, and each row keeps a list per tree."""
        mean_size = len(self.layout.nodes) // max(self.ensemble.n_trees, 1)
        size = max(min(mean_size // 10, WALKS_PER_JOB // max(self.n_trees, 1)), 128)
        return blocks(n_rows, math.ceil(n_rows / math.ceil(n_rows / size)) if n_rows else 1)

    def voters(self, n_rows: int, voters: Flags | None) -> Flags:
        return frozen(np.ones((n_rows, self.n_trees), bool) if voters is None else voters)

    def sums(self, rows: Ints, workers: Workers, voters: Flags | None = None) -> Floats:
        """The rows' sums of leaves, over all trees or those marked in `voters` (rows, trees)."""
        sums = np.zeros((len(rows), self.ensemble.n_outputs))

        def add_block(block: slice) -> None:
            slots = self.slots[rows[block]]
            marked = self.voters(len(slots), None if voters is None else voters[block])
            sum_leaves(self.layout, slots, marked, new_paths(len(slots)), sums[block])

        workers.run(add_block, self.row_blocks(len(rows)), "Predicting")
        return sums

    def predict(self, workers: Workers) -> Floats:
        return self.ensemble.finish(self.sums(np.arange(len(self.slots)), workers), self.ensemble.n_trees)

    def swap_changes(
        self, rows: Ints, voters: Flags, donors: Ints, units: Sequence[Sequence[int]], workers: Workers
    ) -> Floats:
        """(units, repeats, rows, outputs): how the sums move when a unit's columns are the donor's.

        `donors` is (units, repeats, rows). No two units share a column.
        """
        unit_of = np.full((self.slots.shape[1] // 2, 2), len(units), np.uint32)
        for unit, columns in enumerate(units):
            unit_of[list(columns)] = unit
        changes = np.empty((*donors.shape, self.ensemble.n_outputs))

        def walk_block(block: slice) -> None:
            own, theirs = (
                rows[block].astype(np.uint32),
                np.ascontiguousarray(donors[:, :, block].transpose(2, 0, 1), np.uint32),
            )
            n_cells = theirs.size
            scratch = rewalk.Scratch(
                paths=new_paths(len(own)),
                left_in=np.full(n_cells, NONE, np.int32),
                walkers=np.empty(n_cells + 1, rewalk.WALKER),
                moving=np.empty(n_cells + 1, np.uint32),
            )
            found = np.zeros((n_cells, changes.shape[-1]))
            swaps = rewalk.Swaps(self.slots, own, theirs, unit_of.ravel())
            rewalk.rewalk(self.layout, swaps, voters[block], scratch, found)
            by_row = found.reshape(len(own), *changes.shape[:2], changes.shape[-1])
            changes[:, :, block] = by_row.transpose(1, 2, 0, 3)

        workers.run(walk_block, blocks(len(rows), REWALKED_ROWS), "Permuting")
        return changes


def walk_over(ensemble: Ensemble, table: Table, workers: Workers) -> Walk:
    """Lay the trees out for a table whose columns are the ensemble's features, in order."""
    used = np.flatnonzero(ensemble.split_counts)
    categorical = ensemble.categorical_counts[used] > 0
    column_of = np.full(len(ensemble.features) + 1, NONE, np.int32)  # The last entry is for leaves.
    column_of[used] = np.arange(len(used))
    distinct, offsets, positions = _distinct_values(ensemble, table, used, workers)
    source = Source(
        ensemble.starts,
        column_of[ensemble.feature],
        ensemble.left,
        ensemble.right,
        ensemble.threshold,
        ensemble.missing_left,
        ensemble.level_set,
        ensemble.set_starts,
        ensemble.set_bytes,
        np.isnan(distinct[positions.max(axis=1)]),
    )
    ranks = np.zeros(len(ensemble.feature), np.int64)
    parts = [frozen(ensemble.splits[part]) for part in blocks(len(ensemble.splits), CELLS_PER_JOB)]
    workers.run(lambda splits: rank_thresholds(source, splits, distinct, offsets, ranks), parts, "Reading")

    begins_step = np.isnan(distinct) | np.append(np.repeat(categorical, np.diff(offsets)), True)
    begins_step[offsets] = begins_step[ranks] = True
    step_of = np.cumsum(begins_step, dtype=np.int32) - 1
    first_step = step_of[offsets].astype(np.int64)
    steps = step_of.take(positions)
    slots = np.zeros((len(table), max(len(used), 1), 2), np.int32)  # Leaves read slot 0.
    slots[:, : len(used), 0] = steps.T
    slots[:, : len(used), 1] = np.where(steps == first_step[1:, None] - 2, -1, steps).T

    words_per_set = np.diff(first_step) // 64 + 2
    n_words = first_step[-1] // 64 + 1 + 2 * ensemble.categorical_counts[used] @ words_per_set
    layout = Layout(
        np.empty(ensemble.n_trees + 2 * len(ensemble.splits), NODE),
        np.empty(len(ensemble.feature), REGION),
        np.zeros(n_words, np.uint64),
        np.empty(ensemble.n_trees, np.uint32),
        ensemble.first_output,
        _on_a_grid(ensemble),
    )
    stack = np.empty((2 * np.diff(ensemble.starts).max(initial=0) + 4, 2), np.int64)
    lay_out(
        source, step_of[ranks], first_step, distinct[begins_step], layout, stack, np.full(len(used), NONE)
    )
    return Walk(ensemble, layout, used, first_step, steps, slots.reshape(len(table), -1))


def _on_a_grid(ensemble: Ensemble) -> Floats:
    """Leaf values without their last few bits, so that they add up exactly in any order.

    Otherwise rounding would break ties between equal predictions, which moves ranking metrics.
    """
    largest_sum = 4 * ensemble.n_trees * max(ensemble.value.max(initial=0), -ensemble.value.min(initial=0))
    magic = np.ldexp(1.5, int(np.frexp(largest_sum)[1]))  # Adding this drops the bits below the grid.
    return np.asarray(ensemble.value + magic - magic)


def _distinct_values(
    ensemble: Ensemble, table: Table, used: Ints, workers: Workers
) -> tuple[Floats, Ints, Ints]:
    """Each column's sorted values and two NaNs, end to end; where each starts; and each cell's place."""
    positions = np.empty((len(used), len(table)), np.int32)

    def sort_columns(columns: slice) -> list[Floats]:
        found = []
        for column, position in enumerate(used[columns].tolist(), columns.start):
            read = ensemble.features[position].read(table, position)
            values, positions[column] = np.unique(read, return_inverse=True)
            found.append(np.append(values[~np.isnan(values)], [np.nan, np.nan]))
        return found

    jobs = blocks(len(used), CELLS_PER_JOB // len(table))
    parts = [values for found in workers.map(sort_columns, jobs, "Reading") for values in found]
    offsets = np.cumsum([0, *map(len, parts)])
    positions += offsets[:-1, None]
    return np.concatenate([*parts, [np.nan]]), offsets, positions
