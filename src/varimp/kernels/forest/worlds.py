"""Grow trees of the embedded forest, together with their refits without some columns.

A "world" is the forest with a set of columns dropped. Its tree equals the full one until it meets a
node that one of those columns wins, so only the branches below such nodes are grown again. They are
never kept: their leaves add straight into sums over the held-out rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Ints, Records
from varimp.kernels.bits import Words, draw_below, mix
from varimp.kernels.forest.candidates import NO_COLUMN
from varimp.kernels.forest.grow import LEAF, Data, Rules, Tree, Workspace, grow
from varimp.kernels.jit import kernel, short_loops, step

# Votes are summed in fixed point, so the sums don't depend on which thread grew which tree.
VOTE_UNIT = 2.0**40


class Worlds(NamedTuple):
    """Which columns each world drops, and the reverse, as compressed sparse rows."""

    column_starts: Ints
    columns: Ints
    world_starts: Ints
    worlds: Ints


class Votes(NamedTuple):
    """Sums over the trees that held each row out. Rows count from the first that can be held out."""

    n_trees: NDArray[np.int64]  # (rows,)
    full: NDArray[np.int64]  # (rows, outputs)
    change: NDArray[np.int64]  # (worlds, rows, outputs): the world's sum minus the full forest's


class Scratch(NamedTuple):
    draws: NDArray[np.uint32]  # (training rows,)
    leaf_of: NDArray[np.uint32]  # (rows,): where the full tree puts each held-out row
    new_leaf: NDArray[np.uint32]  # the same for a branch, in the order of `held`
    branch: Tree


@kernel
def grow_trees(
    seeds: Words,
    data: Data,
    leaders: Ints,
    rules: Rules,
    worlds: Worlds,
    work: Workspace,
    scratch: Scratch,
    votes: Votes,
    trees: Tree,
    sizes: Ints,
) -> None:
    """Grow one tree per seed, one after the other in `trees`, and add to `votes`."""
    short_loops()
    used = 0
    for i in range(len(seeds)):
        tree = Tree(trees.nodes[used:], trees.values[used:], trees.left_bins[used:])
        sizes[i] = n_nodes = _grow_whole(seeds[i], data, leaders, rules, work, scratch.draws, tree)
        if work.stop[0]:
            return
        _vote(tree, n_nodes, work.held, scratch.leaf_of, votes)
        # Regrowing reorders a node's rows, so it must come after all the node's descendants.
        for index in range(n_nodes - 1, -1, -1):
            node = tree.nodes[index]
            if node["column"] != LEAF and node["held_end"] > node["held_start"]:
                for entry in range(
                    worlds.world_starts[node["column"]], worlds.world_starts[node["column"] + 1]
                ):
                    world = worlds.worlds[entry]
                    columns = worlds.columns[worlds.column_starts[world] : worlds.column_starts[world + 1]]
                    _regrow(data, rules, work, scratch, tree, index, columns, votes.change[world])
        used += n_nodes


@kernel
def count_draws(seeds: Words, leaders: Ints, draws: NDArray[np.uint32]) -> None:
    """Fill draws[tree, row] with how often the tree's bootstrap sample holds the row."""
    for i in range(len(seeds)):
        _bootstrap(seeds[i], leaders, draws[i])


@step
def _bootstrap(seed: np.uint64, leaders: Ints, draws: NDArray[np.uint32]) -> None:
    """Draw with replacement among the rows that lead a group, as many as there are. The others follow."""
    n_wanted = 0
    for row in range(len(draws)):
        draws[row] = 0
        n_wanted += leaders[row] == row
    attempt = 0
    while n_wanted:
        drawn = draw_below(seed, attempt + 1, len(draws))
        counts = leaders[drawn] == np.int64(drawn)
        draws[drawn] += counts
        n_wanted -= counts
        attempt += 1
    for row in range(len(draws)):
        if leaders[row] >= 0:
            draws[row] = draws[leaders[row]]


@step
def _grow_whole(
    seed: np.uint64,
    data: Data,
    leaders: Ints,
    rules: Rules,
    work: Workspace,
    draws: NDArray[np.uint32],
    tree: Tree,
) -> int:
    """The root holds out the rows past the training rows or, if none, those out of bag."""
    _bootstrap(seed, leaders, draws)
    n_samples, n_held = 0, 0
    for row in range(len(draws)):
        work.rows[n_samples] = work.held[n_held] = row
        work.weight[row] = data.weight[row] * draws[row]
        n_samples += draws[row] > 0
        n_held += draws[row] == 0
    if len(work.held) > len(draws):
        n_held = len(work.held) - len(draws)
        for i in range(n_held):
            work.held[i] = len(draws) + i
    root = tree.nodes[0]
    root["key"], root["parent"], root["depth"] = mix(seed, 0), -1, 0
    root["start"], root["end"], root["held_start"], root["held_end"] = 0, n_samples, 0, n_held
    return grow(data, rules, work, tree, np.int64(NO_COLUMN), np.bool_(False))


@step
def _vote(tree: Tree, n_nodes: int, held: Ints, leaf_of: Ints, votes: Votes) -> None:
    first = len(held) - len(votes.n_trees)
    for index in range(n_nodes):
        node = tree.nodes[index]
        if node["column"] == LEAF:
            for row in held[node["held_start"] : node["held_end"]]:
                leaf_of[row] = index
                votes.n_trees[row - first] += 1
                for output in range(tree.values.shape[1]):
                    votes.full[row - first, output] += _fixed(tree.values[index, output])


@step
def _regrow(
    data: Data,
    rules: Rules,
    work: Workspace,
    scratch: Scratch,
    tree: Tree,
    index: int,
    columns: Ints,
    change: Ints,
) -> None:
    """Grow the branch at a node without `columns`, unless that world left the full tree higher up."""
    for column in columns:
        work.candidates.dropped[column] = True
    if not _left_earlier(tree.nodes, index, work):
        branch, first = scratch.branch, len(work.held) - len(change)
        branch.nodes[0] = tree.nodes[index]
        runner_up = tree.nodes[index]["runner_up"]
        known = runner_up if runner_up != NO_COLUMN and not work.candidates.dropped[runner_up] else NO_COLUMN
        for leaf in range(grow(data, rules, work, branch, np.int64(known), np.bool_(True))):
            node = branch.nodes[leaf]
            for place in range(node["held_start"], node["held_end"] if node["column"] == LEAF else 0):
                scratch.new_leaf[place] = leaf
        # On its own, this loop has many of its cache misses in flight at once.
        root = branch.nodes[0]
        for output in range(0 if work.stop[0] else change.shape[1]):
            for place in range(root["held_start"], root["held_end"]):
                row, value = work.held[place], branch.values[scratch.new_leaf[place], output]
                change[np.uint32(row - first), output] += _fixed(value) - _fixed(
                    tree.values[scratch.leaf_of[row], output]
                )
    for column in columns:
        work.candidates.dropped[column] = False


@step
def _left_earlier(nodes: Records, index: int, work: Workspace) -> bool:
    ancestor = nodes[index]["parent"]
    while ancestor >= 0 and not work.candidates.dropped[nodes[ancestor]["column"]]:
        ancestor = nodes[ancestor]["parent"]
    return bool(ancestor >= 0)


@step
def _fixed(value: float) -> np.int64:
    return np.int64(value * VOTE_UNIT)
