"""An ensemble laid out over one table's rows, ready for the kernels that walk it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from varimp.arrays import Flags, Floats, Ints, frozen
from varimp.data.table import Table
from varimp.kernels.permutation import rewalk
from varimp.kernels.reveal import STAGES, Chains, reveal
from varimp.kernels.trees.layout import NODE, NONE, REGION, Layout, TreeArrays, lay_out
from varimp.kernels.trees.nodes import PLACE, Summary, summarise
from varimp.kernels.trees.predict import new_paths, sum_leaves
from varimp.trees.ensemble import Ensemble
from varimp.trees.slots import CELLS_PER_JOB, DenseValues, SparseSlots, SparseValues, first_above
from varimp.work import Workers, blocks
from varimp.work.memory import require_memory

WALKS_PER_JOB = 2**17
REWALKED_CELLS = 2**17  # rows x units x repeats


@dataclass(frozen=True, eq=False)
class BoundEnsemble:
    """See `varimp.kernels.trees.layout` for steps and slots. Columns here are those that the trees use."""

    ensemble: Ensemble
    layout: Layout
    used: Ints  # each column's position in the table
    first_step: Ints  # (columns + 1,)
    slots: Ints | SparseSlots  # (rows, 2 * columns)
    has_missing: Flags  # per column

    def steps(self, column: int) -> Ints:
        """Every row's."""
        return self.slots.steps(column) if isinstance(self.slots, SparseSlots) else self.slots[:, 2 * column]

    @cached_property
    def step_counts(self) -> Floats:
        """How many rows are in each step."""
        counts = np.zeros(self.first_step[-1])
        for rows in blocks(len(self.slots), max(CELLS_PER_JOB, len(counts)) * 16 // max(len(self.used), 1)):
            counts += np.bincount(
                self.slots[rows][:, : 2 * len(self.used) : 2].ravel(), minlength=len(counts)
            )
        return counts

    def over(self, rows: Ints | slice) -> Self:
        """The same trees over some of the rows."""
        part = replace(self, slots=self.slots[rows])
        vars(part)["summary"] = self.summary
        return part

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

    def first(self, n_trees: int) -> Self:
        """A smaller forest, over the same rows."""
        return replace(self, layout=self.layout._replace(roots=self.layout.roots[:n_trees]))

    def only(self, tree: int) -> Self:
        """One tree of a forest, over the same rows."""
        return replace(self, layout=self.layout._replace(roots=self.layout.roots[tree : tree + 1]))

    def row_blocks(self, n_rows: int, most: int = WALKS_PER_JOB) -> list[slice]:
        """A large tree needs many rows to repay loading it, and each row keeps a list per tree."""
        mean_size = len(self.layout.nodes) // max(self.ensemble.n_trees, 1)
        size = max(min(mean_size // 10, WALKS_PER_JOB // max(self.n_trees, 1), most), 128)
        return blocks(n_rows, math.ceil(n_rows / math.ceil(n_rows / size)) if n_rows else 1)

    def block_mask(self, block: slice, oob_mask: Flags | None) -> Flags:
        """(the block's rows, trees). By default every tree votes."""
        return frozen(
            np.ones((block.stop - block.start, self.n_trees), bool) if oob_mask is None else oob_mask[block]
        )

    def sums(self, rows: Ints, workers: Workers, oob_mask: Flags | None = None) -> Floats:
        """The rows' sums of leaves, over all trees or those marked in `oob_mask` (rows, trees)."""
        sums = np.zeros((len(rows), self.ensemble.n_outputs))

        def add_block(block: slice) -> None:
            slots = self.slots[rows[block]]
            marked = self.block_mask(block, oob_mask)
            sum_leaves(self.layout, slots, marked, new_paths(len(slots)), sums[block])

        workers.run(add_block, self.row_blocks(len(rows)), "Predicting")
        return sums

    def predict(self, workers: Workers) -> Floats:
        return self.ensemble.finish(self.sums(np.arange(len(self.slots)), workers), self.ensemble.n_trees)

    def revealed(
        self,
        rows: Ints,
        oob_mask: Flags | None,
        donors: Ints,
        known_from: Ints,
        n_stages: int,
        workers: Workers,
    ) -> Floats:
        """(rows, stages, outputs): sums with the donor's value in each column, until it is `known_from`."""
        changes = np.zeros((len(rows), n_stages + 1, self.ensemble.n_outputs))

        def walk_block(block: slice) -> None:
            own, donated = self.slots[rows[block]], self.slots[donors[block]]
            chains = Chains(
                own,
                donated,
                np.ascontiguousarray(known_from[block], np.uint32),
                self.block_mask(block, oob_mask),
            )
            reveal(self.layout, chains, np.empty((3, len(own) * n_stages + 2), STAGES), changes[block])

        workers.run(walk_block, self.row_blocks(len(rows), 1024), "Revealing columns")
        return np.cumsum(changes[:, :-1], axis=1)

    def swap_changes(
        self,
        rows: Ints,
        oob_mask: Flags | None,
        donors: Ints,
        units: Sequence[Sequence[int]],
        workers: Workers,
    ) -> Floats:
        """(units, repeats, rows, outputs): how the sums move when a unit's columns are the donor's.

        `donors` is (units, repeats, rows). No two units share a column.
        """
        unit_of = np.full((max(len(self.used), 1), 2), len(units), np.uint32)
        for unit, columns in enumerate(units):
            unit_of[list(columns)] = unit
        changes = np.empty((*donors.shape, self.ensemble.n_outputs))

        def walk_block(block: slice) -> None:
            own = rows[block].astype(np.uint32)
            theirs = np.ascontiguousarray(donors[:, :, block].transpose(2, 0, 1), np.uint32)
            n_cells, slots = theirs.size, self.slots
            if isinstance(slots, SparseSlots):
                needed = np.union1d(own, theirs)
                own, theirs = (np.searchsorted(needed, part).astype(np.uint32) for part in (own, theirs))
                slots = slots[needed]
            scratch = rewalk.RewalkBuffers(
                paths=new_paths(len(own)),
                left_in=np.full(n_cells, NONE, np.int32),
                walkers=np.empty(n_cells + 1, rewalk.WALKER),
                moving=np.empty(n_cells + 1, np.uint32),
            )
            found = np.zeros((n_cells, changes.shape[-1]))
            swaps = rewalk.DonorSlots(slots, own, theirs, unit_of.ravel())
            rewalk.rewalk(self.layout, swaps, self.block_mask(block, oob_mask), scratch, found)
            by_row = found.reshape(len(own), *changes.shape[:2], changes.shape[-1])
            changes[:, :, block] = by_row.transpose(1, 2, 0, 3)

        workers.run(
            walk_block,
            self.row_blocks(len(rows), REWALKED_CELLS // max(donors[:, :, 0].size, 1)),
            "Permuting",
        )
        return changes


def bind_ensemble(ensemble: Ensemble, table: Table, workers: Workers) -> BoundEnsemble:
    """Lay the trees out for a table whose columns are the ensemble's features, in order."""
    used = np.flatnonzero(ensemble.split_counts)
    categorical = ensemble.categorical_counts[used] > 0
    column_of = np.full(len(ensemble.features) + 1, NONE, np.int32)  # The last entry is for leaves.
    column_of[used] = np.arange(len(used))
    values = (
        SparseValues(ensemble.features, table, used)
        if table.kind == "sparse" and len(used)
        else DenseValues(ensemble.features, table, used, workers)
    )
    has_missing = np.array([np.isnan(column[-1]) for column in values.distinct], bool)
    distinct, offsets = _end_to_end(values.distinct)
    source = TreeArrays(
        ensemble.starts,
        column_of[ensemble.feature],
        ensemble.left,
        ensemble.right,
        ensemble.missing_left,
        ensemble.level_set,
        ensemble.set_starts,
        ensemble.set_bytes,
        has_missing,
    )
    ranks = np.zeros(len(ensemble.feature), np.int64)

    def rank(part: slice) -> None:
        splits = ensemble.splits[part]
        ranks[splits] = first_above(distinct, offsets, ensemble.threshold[splits], source.column[splits])

    workers.run(rank, blocks(len(ensemble.splits), CELLS_PER_JOB // 4), "Reading")
    begins_step = np.isnan(distinct) | np.append(np.repeat(categorical, np.diff(offsets)), True)
    begins_step[offsets] = begins_step[ranks] = True
    step_of = np.cumsum(begins_step, dtype=np.int32) - 1
    first_step = step_of[offsets].astype(np.int64)
    step_value = distinct[begins_step]

    words_per_set = np.diff(first_step) // 64 + 2
    n_words = first_step[-1] // 64 + 1 + 2 * ensemble.categorical_counts[used] @ words_per_set
    require_memory(
        8 * n_words, "Laying out this model's category splits", "Pool the rare levels and fit again."
    )
    layout = Layout(
        np.empty(ensemble.n_trees + 2 * len(ensemble.splits), NODE),
        np.empty(len(ensemble.feature), REGION),
        np.zeros(n_words, np.uint64),
        np.empty(ensemble.n_trees, np.uint32),
        ensemble.first_output,
        _on_a_grid(ensemble),
    )
    stack = np.empty((2 * np.diff(ensemble.starts).max(initial=0) + 4, 2), np.int64)
    lay_out(source, step_of[ranks], first_step, step_value, layout, stack, np.full(len(used), NONE))
    return BoundEnsemble(
        ensemble, layout, used, first_step, values.slots(first_step, step_value), has_missing
    )


def _on_a_grid(ensemble: Ensemble) -> Floats:
    """Leaf values without their last few bits, so that they add up exactly in any order.

    Otherwise rounding would break ties between equal predictions, which moves ranking metrics.
    """
    largest_sum = 4 * ensemble.n_trees * max(ensemble.value.max(initial=0), -ensemble.value.min(initial=0))
    magic = np.ldexp(1.5, int(np.frexp(largest_sum)[1]))  # Adding this drops the bits below the grid.
    return np.asarray(ensemble.value + magic - magic)


def _end_to_end(columns: list[Floats]) -> tuple[Floats, Ints]:
    """Move each column's sorted values out of the list, followed by two NaNs. Also where each starts."""
    offsets = np.cumsum([0, *(len(values) + 2 - np.isnan(values[-1]) for values in columns)])
    distinct = np.full(offsets[-1] + 1, np.nan)
    for start in offsets[-2::-1]:
        values = columns.pop()
        distinct[start : start + len(values)] = values
    return distinct, offsets
