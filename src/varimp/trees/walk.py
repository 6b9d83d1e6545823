"""An ensemble laid out over one table's rows, ready for the kernels that walk it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from varimp.arrays import Flags, Floats, Ints, frozen
from varimp.kernels import rewalk
from varimp.kernels.layout import NODE, NONE, REGION, Layout, Source, lay_out, rank_thresholds
from varimp.kernels.predict import new_paths, sum_leaves
from varimp.tables.table import Table
from varimp.trees.ensemble import Ensemble
from varimp.work import Workers, blocks

WALKS_PER_JOB = 2**16
REWALKED_ROWS = 128


@dataclass(frozen=True, eq=False)
class Walk:
    """See `varimp.kernels.layout` for steps and slots. Columns here are those that the trees use."""

    ensemble: Ensemble
    layout: Layout
    used: Ints  # each column's position in the table
    first_step: Ints  # (columns + 1,)
    slots: Ints  # (rows, 2 * columns)

    @property
    def steps(self) -> Ints:
        """(rows, columns)"""
        return self.slots[:, : 2 * len(self.used) : 2]

    @cached_property
    def step_column(self) -> Ints:
        return np.repeat(np.arange(len(self.used), dtype=np.uint32), np.diff(self.first_step))

    @property
    def n_trees(self) -> int:
        return len(self.layout.roots)

    def only(self, tree: int) -> "Walk":
        """One tree of a forest, over the same rows."""
        return replace(self, layout=self.layout._replace(roots=self.layout.roots[tree : tree + 1]))

    def row_blocks(self, n_rows: int) -> list[slice]:
        return blocks(n_rows, min(max(WALKS_PER_JOB // max(self.n_trees, 1), 32), 512))

    def voters(self, n_rows: int, voters: Flags | None) -> Flags:
        return frozen(np.ones((n_rows, self.n_trees), bool) if voters is None else voters)

    def sums(self, rows: Ints, workers: Workers, voters: Flags | None = None) -> Floats:
        """The rows' sums of leaves, over all trees or those marked in `voters` (rows, trees)."""
        sums = np.zeros((len(rows), self.ensemble.n_outputs))

        def add_block(block: slice) -> None:
            slots = self.slots[rows[block]]
            marked = self.voters(len(slots), None if voters is None else voters[block])
            sum_leaves(self.layout, slots, marked, new_paths(len(slots)), sums[block])

        list(workers.map(add_block, self.row_blocks(len(rows)), "Predicting"))
        return sums

    def predict(self, workers: Workers) -> Floats:
        return self.ensemble.finish(self.sums(np.arange(len(self.slots)), workers), self.ensemble.n_trees)

    def swap_changes(
        self, rows: Ints, voters: Flags, donors: Ints, units: Sequence[Sequence[int]], workers: Workers
    ) -> Floats:
        """(units, repeats, rows, outputs): how the sums move when a unit's columns are the donor's.

        `donors` is (repeats, rows). No two units share a column.
        """
        unit_of = np.full((self.slots.shape[1] // 2, 2), len(units), np.uint32)
        for unit, columns in enumerate(units):
            unit_of[list(columns)] = unit
        changes = np.empty((len(units), len(donors), len(rows), self.ensemble.n_outputs))

        def walk_block(block: slice) -> None:
            own, theirs = rows[block].astype(np.uint32), np.ascontiguousarray(donors[:, block].T, np.uint32)
            n_cells = len(own) * len(units) * len(donors)
            scratch = rewalk.Scratch(
                paths=new_paths(len(own)),
                left_in=np.full(n_cells, NONE, np.int32),
                walkers=np.empty(n_cells + 1, rewalk.WALKER),
                moving=np.empty(n_cells + 1, np.uint32),
            )
            found = np.zeros((n_cells, changes.shape[-1]))
            swaps = rewalk.Swaps(self.slots, own, theirs, unit_of.ravel(), len(units))
            rewalk.rewalk(self.layout, swaps, voters[block], scratch, found)
            by_row = found.reshape(len(own), *changes.shape[:2], changes.shape[-1])
            changes[:, :, block] = by_row.transpose(1, 2, 0, 3)

        list(workers.map(walk_block, blocks(len(rows), REWALKED_ROWS), "Permuting"))
        return changes


def walk_over(ensemble: Ensemble, table: Table) -> Walk:
    """Lay the trees out for a table whose columns are the ensemble's features, in order."""
    used = np.flatnonzero(ensemble.split_counts)
    categorical = ensemble.categorical_counts[used] > 0
    column_of = np.full(len(ensemble.features) + 1, NONE, np.int32)  # The last entry is for leaves.
    column_of[used] = np.arange(len(used))
    distinct, offsets, positions = _distinct_values(ensemble, table, used)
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
    rank_thresholds(source, frozen(ensemble.splits), distinct, offsets, ranks)

    begins_step = np.isnan(distinct) | np.append(np.repeat(categorical, np.diff(offsets)), True)
    begins_step[offsets] = begins_step[ranks] = True
    step_of = np.cumsum(begins_step, dtype=np.int32) - 1
    first_step = step_of[offsets].astype(np.int64)
    step_or_missing = np.where(np.isnan(distinct), -1, step_of)
    slots = np.zeros((len(table), max(len(used), 1), 2), np.int32)  # Leaves read slot 0.
    slots[:, : len(used)] = np.column_stack([step_of, step_or_missing]).take(positions.T, axis=0)

    words_per_set = np.diff(first_step) // 64 + 2
    n_words = first_step[-1] // 64 + 1 + 2 * ensemble.categorical_counts[used] @ words_per_set
    layout = Layout(
        np.empty(len(ensemble.feature), NODE),
        np.empty(len(ensemble.feature), REGION),
        np.zeros(n_words, np.uint64),
        np.empty(ensemble.n_trees, np.uint32),
        ensemble.first_output,
        ensemble.value,
    )
    stack = np.empty((2 * np.diff(ensemble.starts).max(initial=0) + 4, 2), np.int64)
    lay_out(
        source, step_of[ranks], first_step, distinct[begins_step], layout, stack, np.full(len(used), NONE)
    )
    return Walk(ensemble, layout, used, first_step, slots.reshape(len(table), -1))


def _distinct_values(ensemble: Ensemble, table: Table, used: Ints) -> tuple[Floats, Ints, Ints]:
    """Each column's sorted values and two NaNs, end to end; where each starts; and each cell's place."""
    parts, offsets = [], [0]
    positions = np.empty((len(used), len(table)), np.int32)
    for column, position in enumerate(used):
        values, inverse = np.unique(ensemble.features[position].read(table, position), return_inverse=True)
        positions[column] = offsets[-1] + inverse
        parts.append(np.append(values[~np.isnan(values)], [np.nan, np.nan]))
        offsets.append(offsets[-1] + len(parts[-1]))
    return np.concatenate([*parts, [np.nan]]), np.array(offsets), positions
