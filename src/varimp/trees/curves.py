"""Whole curves of 64 rows at a time, where that is quicker than following each row's own jumps."""

import threading
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from varimp.arrays import Flags, Floats, Ints, frozen
from varimp.kernels.lanes import N_ROWS
from varimp.kernels.permutation.masks import (
    MARK,
    REACHED,
    TERM,
    Terms,
    anchor,
    list_terms,
    mark_rows,
    sum_terms,
)
from varimp.trees.bound import BoundEnsemble
from varimp.work import blocks

# Rough nanoseconds for one row: per term and per step of the curves, and per level of a walk down a tree.
TERM_COST, STEP_COST, LEVEL_COST = 0.07, 1.5, 20.0
LISTING_ROWS = 150  # Listing the terms costs as much as summing them for this many rows.
STEPS_PER_STRETCH = 1024  # few enough to stay in cache
ROWS_PER_JOB = 8 * N_ROWS


class Stretch(NamedTuple):
    """The sums of leaves along some neighbouring columns."""

    columns: slice
    first_step: Ints  # (columns + 1,)
    own_steps: Ints  # (columns, 64)
    sums: Floats  # (steps, 64, outputs)


def terms_if_quicker(
    trees: BoundEnsemble, measured: Ints, n_rows: int, oob_mask: Flags | None
) -> Terms | None:
    """The terms along the trees' `measured` columns, unless the trees are too large for that to pay."""
    layout, n_steps, ensemble = trees.layout, int(trees.first_step[-1]), trees.ensemble
    size, width = len(layout.nodes) / max(ensemble.n_trees, 1), layout.value.shape[1]
    levels = np.log2(size + 1) * trees.n_trees
    by_walking = LEVEL_COST * levels * (1 if oob_mask is None else oob_mask[:N_ROWS].mean()) * (1 + width) / 2

    def pays(n_terms: float) -> bool:
        return bool(
            TERM_COST * n_terms * (1 + LISTING_ROWS / max(n_rows, 1))
            + STEP_COST * n_steps * ensemble.n_outputs
            < by_walking
        )

    if not len(measured) or not pays(size / 4 * levels * width):
        return None
    wanted = np.isin(np.arange(len(trees.used)), measured)
    ends = np.zeros((ensemble.n_outputs, n_steps + 2), np.int64)

    idle, missing = np.zeros(n_steps + 1, bool), trees.first_step[1:] - 2
    idle[missing] = trees.step_counts[missing] == 0
    idle[trees.first_step[:-1]] = idle[missing + 1] = True

    def list_into(terms: Terms) -> Terms:
        list_terms(
            layout,
            trees.first_step,
            wanted,
            np.empty(len(layout.nodes), np.int64),
            np.full(len(wanted), -1),
            terms,
        )
        return terms

    counts = list_into(Terms(ends, np.empty(0, TERM), idle)).ends
    starts = np.cumsum(counts).reshape(counts.shape) - counts
    return list_into(Terms(starts, np.empty(counts.sum(), TERM), idle)) if pays(int(counts.sum())) else None


class Curves(threading.local):
    """Each thread gets its own buffers."""

    def __init__(self, trees: BoundEnsemble, terms: Terms, measured: Ints) -> None:
        self._trees, self._terms, n_outputs = trees, terms, trees.ensemble.n_outputs
        self._marks = np.empty(len(trees.layout.nodes), MARK)
        self._reached = np.empty(np.diff(terms.ends).max() + 1, REACHED)
        self._from_step = np.empty(trees.first_step[-1], np.uint64)
        stretch_of = trees.first_step[:-1] * n_outputs // STEPS_PER_STRETCH
        borders = [*np.flatnonzero(np.diff(stretch_of, prepend=-1)).tolist(), len(stretch_of)]
        wanted = set(stretch_of[measured].tolist())
        self._stretches = [slice(*ends) for ends in pairwise(borders) if stretch_of[ends[0]] in wanted]
        self._room = np.empty(np.diff(trees.first_step[borders]).max() * n_outputs * N_ROWS)

    def of(self, slots: Ints, oob_mask: Flags | None) -> tuple[Floats, Iterator[Stretch]]:
        """The own sums (64, outputs) of 64 rows, and their curves. Each stretch overwrites the last."""
        trees, own = self._trees, np.empty((self._trees.ensemble.n_outputs, 1, N_ROWS))
        tree_mask = frozen(np.ones((0, trees.n_trees), bool) if oob_mask is None else oob_mask)
        mark_rows(trees.layout, trees.first_step, slots, tree_mask, self._from_step, self._marks)
        sum_terms(self._terms, self._marks, trees.first_step[-1] + np.arange(2), self._reached, own)
        return own[:, 0].T, self._along(np.ascontiguousarray(slots[:, ::2].T), own[:, 0])

    def _along(self, own_steps: Ints, own: Floats) -> Iterator[Stretch]:
        for columns in self._stretches:
            first_step = self._trees.first_step[columns.start : columns.stop + 1]
            sums = self._room[: (first_step[-1] - first_step[0]) * own.size].reshape(len(own), -1, N_ROWS)
            sum_terms(self._terms, self._marks, first_step, self._reached, sums)
            anchor(first_step, own_steps[columns], own, np.empty(N_ROWS), sums)
            yield Stretch(columns, first_step, own_steps[columns], sums.transpose(1, 2, 0))


def in_sixty_fours(n_rows: int) -> Iterator[tuple[slice, Ints]]:
    """Slices of the rows, and the same filled up to 64 with repeats of the last."""
    for rows in blocks(n_rows, N_ROWS):
        yield rows, np.arange(rows.start, rows.start + N_ROWS).clip(max=n_rows - 1)
