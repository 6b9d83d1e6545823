"""Run the forest's kernels: prepare the rows, spread the trees over threads, and sum their votes."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from varimp.arrays import Flags, Floats, Ints
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.data.tasks.base import Task
from varimp.data.tasks.labels import Labels
from varimp.errors import InputError
from varimp.forest.binning import Bins, LevelBins, learn_bins
from varimp.forest.combinations import as_combinations
from varimp.kernels.bits import Words
from varimp.kernels.forest.candidates import RareRows
from varimp.kernels.forest.grow import (
    LEAF,
    Data,
    Rules,
    Tree,
    Workspace,
    new_data,
    new_tree,
    new_workspace,
    with_rare_rows,
)
from varimp.kernels.forest.worlds import VOTE_UNIT, Scratch, Votes, Worlds, count_draws, grow_trees
from varimp.work import Workers, blocks
from varimp.work.backends import side_by_side
from varimp.work.memory import require_memory

MAX_CLASSES, MAX_TREES = 1000, 1_000_000
BYTES_PER_ROW = 450  # of one thread's buffers
ROWS_PER_JOB, JOBS_PER_WORKER = 4096, 3
VOTE_BYTES = 2**31  # Each thread sums its own votes, so this caps the threads on a huge table.


class Grown(NamedTuple):
    """Trees one after the other, and how many nodes each has."""

    trees: Tree
    sizes: Ints

    @property
    def gains(self) -> Floats:
        """Each split's drop in the weighted sum of squares, less any discount for many levels."""
        nodes, values, _ = self.trees
        splits, gains = np.flatnonzero(nodes["column"] != LEAF), np.zeros(len(nodes))
        left = nodes["child"][splits] + np.repeat(np.cumsum(self.sizes) - self.sizes, self.sizes // 2)
        weights = nodes["weight"][left] * (nodes["weight"][left + 1] / nodes["weight"][splits])
        gains[splits] = (
            nodes["trust"][splits] * weights * np.square(values[left] - values[left + 1]).sum(axis=1)
        )
        return gains


@dataclass(frozen=True, eq=False)
class Training:
    """Rows in the kernels' form, and what it takes to get back to the user's units."""

    data: Data
    leaders: Ints  # see `leaders_of`
    bins: tuple[Bins, ...]
    task: Task
    centre: float
    spread: float
    weight_unit: float
    decoding: Floats | None = None  # (outputs, labels), where the classes are combinations of labels

    @property
    def n_outputs(self) -> int:
        return self.task.n_outputs

    @property
    def n_scored(self) -> int:
        """The rows past the training rows or, if there are none, the training rows themselves."""
        return self.data.bins.shape[1] - len(self.data.weight) or len(self.data.weight)

    def vote_bytes(self, n_worlds: int) -> int:
        return 8 * self.n_scored * self.n_outputs * (n_worlds + 1)

    def mean_vote(self, sums: Ints, n_trees: Ints) -> Floats:
        """Predictions from sums of votes (..., rows, outputs). NaN where no tree held a row out."""
        with np.errstate(invalid="ignore"):
            return self.in_own_units(sums / VOTE_UNIT / n_trees[:, None])

    def in_own_units(self, values: Floats) -> Floats:
        return self.centre + self.spread * values if self.decoding is None else values @ self.decoding


def leaders_of(weight: Floats, groups: Ints | None = None) -> Ints:
    """Each row is drawn along with this one: its group's first that has weight. -1 is never drawn."""
    leaders, rows = np.full(len(weight), -1, np.int64), np.flatnonzero(weight)
    if groups is None:
        leaders[rows] = rows
    else:
        _, firsts, members = np.unique(groups[rows], return_index=True, return_inverse=True)
        leaders[rows] = rows[firsts[members]]
    return leaders


def prepare(
    table: Table, target: Target, workers: Workers, held_out: Table | None = None, groups: Ints | None = None
) -> Training:
    """Bin the columns and put weights and targets in fixed point. Bags take `groups` of rows whole."""
    target, decoding = as_combinations(target) if isinstance(target.task, Labels) else (target.working, None)
    if target.values.shape[1] > 1:
        raise InputError(f"The embedded forest takes one target column, but y has {target.values.shape[1]}.")
    n_rows, n_columns = len(table), len(table.names)
    if target.task.n_outputs > MAX_CLASSES:
        raise InputError(
            f"y has {target.task.n_outputs:,} classes, and the embedded forest takes up to "
            f"{MAX_CLASSES:,}. Merge the rare ones or, if they are quantities, use ForestRegressor."
        )
    require_memory(
        n_rows * (3 * n_columns + BYTES_PER_ROW + 32 * target.task.n_outputs),
        f"A forest on {n_rows:,} rows and {n_columns:,} columns",
        "Give fewer rows or columns.",
    )
    binned = np.empty((n_columns, n_rows + (len(held_out) if held_out else 0)), np.uint8)

    def bin_columns(positions: slice) -> list[Bins]:
        learnt = []
        for position in range(n_columns)[positions]:
            column = table.column(position)
            learnt.append(learn_bins(table.names[position], column))
            binned[position, :n_rows] = learnt[-1].apply(column)
            if held_out:
                binned[position, n_rows:] = learnt[-1].apply(held_out.column(position))
        return learnt

    jobs = blocks(n_columns, 100_000 // n_rows)
    bins = tuple(column for part in workers.map(bin_columns, jobs, "Binning") for column in part)

    values = target.values[:, 0]
    centre, spread = target.task.centre_and_spread(values)
    weight_unit = float(target.weight.max()) / 2.0 ** (52 - n_rows.bit_length())
    categorical = np.array([isinstance(column, LevelBins) for column in bins])
    data = new_data(binned, categorical, np.ceil(target.weight / weight_unit), (values - centre) / spread)
    return Training(
        with_rare_rows(data),
        leaders_of(target.weight, groups),
        bins,
        target.task,
        centre,
        spread,
        weight_unit,
        decoding,
    )


def tree_seeds(seed: int, n_trees: int) -> Words:
    """One seed per tree. A larger forest starts with the trees of a smaller one."""
    if n_trees > MAX_TREES:
        raise InputError(f"The embedded forest grows up to {MAX_TREES:,} trees, not {n_trees:,}.")
    return np.random.SeedSequence(seed).generate_state(n_trees, np.uint64).astype(np.uint64)


def bootstrap_draws(seeds: Words, leaders: Ints) -> NDArray[np.uint32]:
    """(trees, rows)"""
    draws = np.empty((len(seeds), len(leaders)), np.uint32)
    count_draws(seeds, leaders, draws)
    return draws


def out_of_bag(seeds: Words, leaders: Ints) -> Flags:
    """(rows, trees): whether the tree's bootstrap sample lacks the row."""
    absent = np.empty((len(leaders), len(seeds)), bool)
    for part in blocks(len(seeds), 64):
        absent[:, part] = bootstrap_draws(seeds[part], leaders).T == 0
    return absent


class _Bench(NamedTuple):
    """One thread's buffers."""

    work: Workspace
    scratch: Scratch
    votes: Votes
    trees: Tree

    @classmethod
    def of(cls, training: Training, n_worlds: int, n_nodes: int, stop: Flags) -> _Bench:
        data, n_outputs, n_scored = training.data, training.n_outputs, training.n_scored
        n_rows = data.bins.shape[1]
        return cls(
            new_workspace(data, n_outputs, stop),
            Scratch(
                np.empty(len(data.weight), np.uint32),
                np.empty(n_rows, np.uint32),
                np.empty(n_rows, np.uint32),
                new_tree(2 * n_rows if n_worlds else 0, n_outputs),
            ),
            Votes(
                np.zeros(n_scored, np.int64),
                np.zeros((n_scored, n_outputs), np.int64),
                np.zeros((n_worlds, n_scored, n_outputs), np.int64),
            ),
            new_tree(n_nodes, n_outputs),
        )


def grow_shallow(training: Training, rules: Rules, seeds: Words) -> Grown:
    """A forest of few levels, in one call on this thread. For such trees, handing out jobs costs the most."""
    n_nodes, sizes = len(seeds) * 2 ** (rules.max_depth + 1), np.zeros(len(seeds), np.int64)
    work, scratch, votes, trees = _Bench.of(training, 0, n_nodes, np.zeros(1, bool))
    none = np.zeros(0, np.int64)
    worlds = Worlds(np.zeros(1, np.int64), none, np.zeros(len(training.data.bins) + 1, np.int64), none)
    grow_trees(seeds, training.data, training.leaders, rules, worlds, work, scratch, votes, trees, sizes)
    return Grown(Tree._make(field[: sizes.sum()] for field in trees), sizes)


def joined(grown: Sequence[Grown]) -> Grown:
    fields = zip(*(part.trees for part in grown), strict=True)
    return Grown(Tree._make(map(np.concatenate, fields)), np.concatenate([part.sizes for part in grown]))


def grow_forest(
    training: Training,
    rules: Rules,
    seeds: Words,
    workers: Workers,
    dropped: Sequence[Sequence[int]] = (),
    label: str = "Growing trees",
) -> tuple[Votes, list[Grown]]:
    """Grow a tree per seed, and with it one world for each set of columns in `dropped`.

    The trees are returned only if there are no such worlds.
    """
    if not workers.leaves_the_process:
        return _on_threads(training, rules, seeds, workers, dropped, label)
    # Every job sends back votes for all rows and worlds, so there are only a few for each worker.
    jobs = [
        range(len(seeds))[part]
        for part in blocks(len(seeds), -(-len(seeds) // (JOBS_PER_WORKER * workers.width)))
    ]
    total, grown = None, {}
    with workers.bar(label, len(jobs)) as advance:
        grow_part = partial(_grow_part, rules, seeds, dropped)
        for job, (votes, trees) in side_by_side(grow_part, training, jobs, workers.width, "processes"):
            total, grown[job] = add_votes(total, votes), trees
            advance()
    assert total is not None
    return total, [part for job in jobs for part in grown[job]]


def _grow_part(
    rules: Rules, seeds: Words, dropped: Sequence[Sequence[int]], training: Training, part: range
) -> tuple[Votes, list[Grown]]:
    own = replace(training, data=writable(training.data), leaders=training.leaders.copy())
    return _on_threads(own, rules, seeds[part.start : part.stop].copy(), Workers(1), dropped, "")


def writable(data: Data) -> Data:
    """Another process may get read-only arrays, for which the kernels would be compiled again."""
    own = partial(np.require, requirements=["W", "C"])
    return Data._make([*map(own, data[:-1]), RareRows._make(map(own, data.rare))])


def _on_threads(
    training: Training,
    rules: Rules,
    seeds: Words,
    workers: Workers,
    dropped: Sequence[Sequence[int]],
    label: str,
) -> tuple[Votes, list[Grown]]:
    data = training.data
    n_columns, n_rows = data.bins.shape
    worlds = _worlds(dropped, n_columns)
    trees_per_job = max(1, ROWS_PER_JOB // n_rows)
    stop = np.zeros(1, bool)
    benches: dict[int, _Bench] = {}

    def grow_some(part: slice) -> Grown | None:
        thread = threading.get_ident()
        if thread not in benches:
            benches[thread] = _Bench.of(training, len(dropped), 2 * n_rows * trees_per_job, stop)
        work, scratch, votes, trees = benches[thread]
        sizes = np.zeros(len(seeds[part]), np.int64)
        grow_trees(seeds[part], data, training.leaders, rules, worlds, work, scratch, votes, trees, sizes)
        return None if dropped else Grown(Tree._make(field[: sizes.sum()].copy() for field in trees), sizes)

    most_threads = max(2, VOTE_BYTES // training.vote_bytes(len(dropped)))
    workers = replace(workers, n_jobs=min(workers.threads, most_threads))
    try:
        jobs = blocks(len(seeds), trees_per_job)
        grown = [part for part in workers.map(grow_some, jobs, label, long=True) if part]
    finally:
        stop[0] = True  # After Ctrl-C, this ends a large tree that is still growing.
    return reduce(add_votes, (bench.votes for bench in benches.values())), grown


def add_votes(total: Votes | None, more: Votes) -> Votes:
    """Add in place."""
    if total is None:
        return Votes._make(np.require(sums, requirements="W") for sums in more)
    for sums, extra in zip(total, more, strict=True):
        np.add(sums, extra, out=sums)
    return total


def _worlds(dropped: Sequence[Sequence[int]], n_columns: int) -> Worlds:
    starts = np.cumsum([0, *map(len, dropped)])
    columns = np.array([column for world in dropped for column in world], np.int64)
    by_column = sparse.csr_array((np.ones(len(columns)), columns, starts), (len(dropped), n_columns)).tocsc()
    return Worlds(starts, columns, by_column.indptr.astype(np.int64), by_column.indices.astype(np.int64))
