"""`Ensemble`: any tree model as flat arrays. This file is its specification.

Trees
    Tree t owns the nodes ``starts[t]:starts[t + 1]``; the first is its root. Children are in their
    parent's tree and come after it. Every split but a root has exactly one parent. A leaf has one, or
    none if the library left it behind when pruning.

Rows
    A `Feature` turns a column into one float64 per row, with NaN for missing.

Splits
    ``feature[node]`` is the column that a node tests, or -1 at a leaf. NaN goes left if
    ``missing_left[node]``. At a numeric split, x goes left if ``x <= threshold[node]``; importers move
    thresholds so that this holds whatever operator the library uses. At a categorical
    split, x is cut to a whole number and goes left if that bit is set in the node's level set, the
    little-endian bytes ``set_bytes[set_starts[s]:set_starts[s + 1]]`` with ``s = level_set[node]``.
    Negative codes and codes past the end go right. All splits on one column are of the same sort.

Prediction
    A tree adds its leaf's row of ``value`` to the outputs from ``first_output[tree]`` on. If
    ``average``, the sums are divided by the number of trees per output. Then the prediction is
    ``link(steepness * raw)``, where the raw score is ``base + scale * sums``. ``value`` has no meaning
    at inner nodes. Two classes have one prediction, the second's probability; ``second_only`` marks a
    model that has an output for each.

Statistics
    ``cover`` is the training weight that reached a node and ``gain`` is a split's improvement, both in
    the library's own units. ``gain`` is None where the library doesn't store it. In a
    ``symmetric`` ensemble each tree is complete, is stored level by level, and has one split per level.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Flags, Floats, Ints, frozen
from varimp.data.coding import as_codes, as_numbers
from varimp.data.table import Table
from varimp.errors import InputError
from varimp.trees.links import LINKS

LEAF = -1
NUMERIC = -1
MAX_NODES = 2**31 - 1


@dataclass(frozen=True)
class Feature:
    """How a model reads one column."""

    name: Hashable
    levels: tuple[Hashable, ...] | None = None  # If given, a value is read as its position here.
    unseen: float = np.nan  # the code of a value that isn't among the levels
    single_precision: bool = False  # whether the library rounds its input to float32
    rounds_down: bool = False  # whether a code of -0.5 is negative rather than 0
    missing: tuple[float, float] | None = None  # a closed range of numbers that also mean missing
    absent: float = 0.0  # what an absent entry of a sparse matrix means

    def read(self, table: Table, position: int) -> Floats:
        return self.convert(table.column(position, self.absent), table.names[position])

    def convert(self, column: Any, name: Hashable) -> Floats:
        if self.levels is not None:
            return as_codes(column, name, self.levels, self.unseen)
        values = as_numbers(column, name)
        if self.single_precision:
            with np.errstate(over="ignore"):
                values = values.astype(np.float32).astype(np.float64)
        if self.missing:
            values = np.where((self.missing[0] <= values) & (values <= self.missing[1]), np.nan, values)
        return np.floor(values) if self.rounds_down else values


_DTYPES = {
    "starts": np.int64,
    "first_output": np.int32,
    "feature": np.int32,
    "left": np.int32,
    "right": np.int32,
    "threshold": np.float64,
    "missing_left": np.bool_,
    "level_set": np.int32,
    "set_starts": np.int64,
    "set_bytes": np.uint8,
    "value": np.float64,
    "cover": np.float64,
    "gain": np.float64,
    "base": np.float64,
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Ensemble:
    """Trees in the form given above: checked when built, and read-only from then on."""

    features: tuple[Feature, ...]
    starts: Ints
    first_output: Ints
    feature: Ints
    left: Ints
    right: Ints
    threshold: Floats
    missing_left: Flags
    level_set: Ints
    set_starts: Ints = field(default_factory=lambda: np.zeros(1, np.int64))
    set_bytes: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))
    value: Floats
    cover: Floats
    gain: Floats | None
    base: Floats
    scale: float = 1.0
    average: bool = False
    steepness: float = 1.0
    link: str = "identity"
    second_only: bool = False
    symmetric: bool = False

    def __post_init__(self) -> None:
        self._check_shapes()
        self._check_trees()
        self._check_splits()
        self.__setstate__(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Give each array its one dtype and lock it, so that kernels compile for one signature."""
        arrays = {name: state[name] for name in _DTYPES if state[name] is not None}
        vars(self).update(
            state | {name: frozen(np.asarray(array, _DTYPES[name])) for name, array in arrays.items()}
        )

    @property
    def n_trees(self) -> int:
        return len(self.starts) - 1

    @property
    def n_outputs(self) -> int:
        return len(self.base)

    @cached_property
    def splits(self) -> Ints:
        """The nodes that aren't leaves."""
        return np.flatnonzero(self.feature != LEAF)

    @cached_property
    def tree_of_split(self) -> Ints:
        return np.repeat(np.arange(self.n_trees), np.diff(np.searchsorted(self.splits, self.starts)))

    @cached_property
    def split_counts(self) -> Ints:
        """Per feature."""
        return np.bincount(self.feature[self.splits], minlength=len(self.features))

    @cached_property
    def categorical_counts(self) -> Ints:
        """Per feature."""
        nodes = self.splits[self.level_set[self.splits] != NUMERIC]
        return np.bincount(self.feature[nodes], minlength=len(self.features))

    def goes_left(self, node: int, values: Floats) -> Flags:
        """Which way a split sends values that its feature has read."""
        if (level_set := self.level_set[node]) == NUMERIC:
            left = values <= self.threshold[node]
        else:
            members = self.set_bytes[self.set_starts[level_set] : self.set_starts[level_set + 1]]
            left = np.isin(np.trunc(values), np.flatnonzero(np.unpackbits(members, bitorder="little")))
        return np.asarray(np.where(np.isnan(values), self.missing_left[node], left))

    def finish(self, sums: Floats, n_trees: Any) -> Floats:
        """Turn sums of leaves over `n_trees` trees per row into predictions."""
        return self.from_raw(self.raw(sums, n_trees))

    def raw(self, sums: Floats, n_trees: Any) -> Floats:
        if self.average:
            sums = sums / (n_trees * (self.value.shape[1] / self.n_outputs))
        raw = sums if self.scale == 1 else self.scale * sums
        return raw + self.base if self.base.any() else raw

    def from_raw(self, raw: Floats) -> Floats:
        prediction = LINKS[self.link](raw if self.steepness == 1 else self.steepness * raw)
        return prediction[..., 1:] if self.second_only else prediction

    def _check_shapes(self) -> None:
        n_nodes = len(self.feature)
        _require(n_nodes <= MAX_NODES, f"it has more than {MAX_NODES:,} nodes")
        per_node = [self.left, self.right, self.threshold, self.missing_left, self.level_set, self.cover]
        per_node += [self.feature] if self.gain is None else [self.feature, self.gain]
        _require(all(array.shape == (n_nodes,) for array in per_node), "its node arrays differ in length")
        _require(self.value.ndim == 2 and len(self.value) == n_nodes, "its leaf values don't match its nodes")
        _require(_rises_to(self.starts, n_nodes, 1), "its trees don't match its nodes")
        _require(_rises_to(self.set_starts, len(self.set_bytes), 0), "its level sets overlap")
        _require(self.first_output.shape == (self.n_trees,), "its trees don't each have an output")
        width = self.value.shape[1]
        _require(self.base.ndim == 1 and 0 < width <= self.n_outputs, "its leaves don't match its outputs")
        _require(_within(self.first_output, 0, self.n_outputs - width + 1), "a tree's output is out of range")
        _require(self.link in LINKS, f"its link {self.link!r} is unknown")
        numbers = (
            self.value,
            self.base,
            self.cover,
            self.scale,
            self.steepness,
            0 if self.gain is None else self.gain,
        )
        _require(all(np.isfinite(part).all() for part in numbers), "it holds values that aren't finite")

    def _check_trees(self) -> None:
        tree_end = self.starts[1:][self.tree_of_split]
        has_parent = np.zeros(len(self.feature), bool)
        for children in (self.left[self.splits], self.right[self.splits]):
            inside = (children > self.splits) & (children < tree_end)
            _require(inside.all(), "a child isn't after its parent in the same tree")
            has_parent[children] = True
        _require(np.count_nonzero(has_parent) == 2 * len(self.splits), "a node has two parents")
        has_parent[self.starts[:-1]] = True
        _require(has_parent[self.splits].all(), "a split can't be reached from its root")

    def _check_splits(self) -> None:
        _require(
            _within(self.feature, LEAF, len(self.features)), "a split tests a column that it doesn't have"
        )
        _require(_within(self.level_set, NUMERIC, len(self.set_starts) - 1), "a level set is out of range")
        _require(not np.isnan(self.threshold).any(), "a threshold is NaN")
        mixed = (self.categorical_counts > 0) & (self.categorical_counts < self.split_counts)
        _require(not mixed.any(), "a column is split both as a number and as a category")


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise InputError(f"The model is damaged: {fault}.")


def _within(numbers: Ints, low: int, high: int) -> bool:
    return not len(numbers) or bool(low <= numbers.min() and numbers.max() < high)


def _rises_to(starts: Ints, end: int, least_step: int) -> bool:
    return bool(
        len(starts) and starts[0] == 0 and starts[-1] == end and (np.diff(starts) >= least_step).all()
    )
