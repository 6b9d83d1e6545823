"""Every column's surrogate split at every node of a tree."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varimp.arrays import Floats, Ints, Records
from varimp.data.table import Table
from varimp.kernels.surrogates import ITEM, SURROGATE, Rows, SortBuffers, SortedColumn, find_surrogates
from varimp.kernels.trees.nodes import find_leaves
from varimp.trees.bound import BoundEnsemble
from varimp.work import Workers, blocks
from varimp.work.memory import require_memory

LEAF_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class TreeSurrogates:
    """One row per split, in the layout's order."""

    nodes: Ints  # counted from the root
    feature: Ints  # the split's own
    weight: Floats
    majority: Floats  # the weight on its heavier side
    gain: Floats
    found: Records  # (features, splits)

    @cached_property
    def adjusted(self) -> Floats:
        """Agreement beyond sending every row the majority's way, as a share of what that gets wrong."""
        minority = self.weight - self.majority
        return np.asarray((self.found["agreeing"] - self.majority) / np.where(minority > 0, minority, np.inf))


class SurrogateFinder:
    """Sorts each column once, for all the trees."""

    def __init__(
        self, trees: BoundEnsemble, table: Table, target: Floats, fewest: int, workers: Workers
    ) -> None:
        self.trees, self._fewest, self._workers = trees, fewest, workers
        require_memory(
            16 * len(table) * len(table.names),
            f"Finding surrogates among {len(table.names):,} columns on {len(table):,} rows",
            "Fit the tree to fewer rows or columns.",
        )
        self._target = np.ascontiguousarray(target - target.mean(axis=0))
        features = trees.ensemble.features

        def sort(position: int) -> tuple[SortedColumn, Floats]:
            values = features[position].read(table, position)
            rows = np.argsort(values)[: np.count_nonzero(~np.isnan(values))].astype(np.int32)
            is_new = np.append(True, values[rows[1:]] != values[rows[:-1]])[: len(rows)]
            return SortedColumn(
                rows, np.cumsum(is_new, dtype=np.int32) - 1, features[position].levels is not None
            ), values[rows[is_new]]

        self._columns, self._distinct = zip(*workers.map(sort, range(len(features)), "Sorting"), strict=True)

    def of_tree(self, tree: int, weight: Floats) -> TreeSurrogates:
        layout, n_rows = self.trees.layout, len(weight)
        starts = self.trees.ensemble.starts
        root, size = int(layout.roots[tree]), int(starts[tree + 1] - starts[tree])
        nodes, leaves = layout.nodes[root : root + size], np.empty(n_rows, np.int32)
        for block in blocks(n_rows, LEAF_CELLS // max(len(self.trees.used), 1)):
            find_leaves(layout, tree, self.trees.slots[block], leaves[block])
        children = np.where(nodes["child"] < 0, -1, nodes["child"] - root).astype(np.int64)
        rows = Rows(leaves - np.int32(root), weight, self._target)
        splits = np.flatnonzero(children >= 0)

        def search(column: SortedColumn) -> Records:
            scratch = SortBuffers(
                np.empty(n_rows + 1, ITEM),
                np.empty(n_rows + 1, ITEM),
                np.empty((size, 2), np.int64),
                np.empty(n_rows, bool),
            )
            found = np.zeros(size, SURROGATE)
            find_surrogates(children, rows, column, self._fewest, scratch, found)
            return found[splits]

        totals = np.column_stack(
            [np.bincount(rows.leaf, part, size) for part in (weight, *(weight * self._target.T))]
        )
        depth = self.trees.summary.places["depth"][root + splits]
        for level in range(depth.max(initial=0), -1, -1):
            parents = splits[depth == level]
            totals[parents] = totals[children[parents]] + totals[children[parents] + 1]
        left, right = totals[children[splits]], totals[children[splits] + 1]
        with np.errstate(invalid="ignore"):  # These rows may not reach both sides.
            apart = np.square(left[:, 1:] / left[:, :1] - right[:, 1:] / right[:, :1]).sum(axis=1)
            gain = np.nan_to_num(apart * left[:, 0] * right[:, 0] / totals[splits, 0])
        found = np.array(list(self._workers.map(search, self._columns, "Surrogates")))
        feature = self.trees.used[nodes["slot"][splits] >> 1]
        return TreeSurrogates(
            splits, feature, totals[splits, 0], np.maximum(left[:, 0], right[:, 0]), gain, found
        )

    def describe(self, feature: int, surrogate: np.void) -> str:
        """Which rows it sends left."""
        distinct = self._distinct[feature]
        levels = self.trees.ensemble.features[feature].levels
        if levels is None:
            cut = distinct[surrogate["below"]] / 2 + distinct[surrogate["above"]] / 2
            return f"{'>' if surrogate['reversed'] else '<='} {cut:.6g}"
        codes = [int(code) for rank, code in enumerate(distinct[:64]) if int(surrogate["levels"]) >> rank & 1]
        names: list[Hashable] = [levels[code] if code < len(levels) else "(rare)" for code in codes]
        return "in " + ", ".join(map(str, names)) + (", ..." if len(distinct) > 64 else "")
