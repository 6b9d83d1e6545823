"""Two scores of how much a column tells about the target: a forest's gain, and a straight trend."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Flags, Floats, Ints
from varimp.forest.growth import Training, grow_shallow, tree_seeds
from varimp.kernels.forest.grow import LEAF, Rules, new_data
from varimp.kernels.forest.split import MISSING_BIN
from varimp.work import blocks

N_TREES, N_CANDIDATES, DEPTH, FEWEST_ROWS = 32, 16, 6, 5
N_BINS = 16  # Fewer cuts are quicker to try, and give noise fewer chances.
RIDGE = 0.05  # Leaders may be copies of each other.
CELLS_AT_ONCE = 2**17


class Heat(NamedTuple):
    """Columns that are scored together. The leaders come first."""

    bins: NDArray[np.uint8]  # (columns, rows)
    categorical: Flags
    n_leaders: int
    seed: int


@dataclass(frozen=True, eq=False)
class Judges:
    order: Ints  # the table's position of each column here
    bins: NDArray[np.uint8]
    categorical: Flags
    targets: Sequence[Training]  # The trees of a forest take them in turn.
    outputs: Floats  # (rows, outputs): the same as numbers, with a mean of 0

    @classmethod
    def of(cls, targets: Sequence[Training], outputs: Floats) -> Judges:
        """With coarse columns, sorted by their contents so that the table's order doesn't matter."""
        data, names = targets[0].data, [str(column.name) for column in targets[0].bins]
        categorical = data.columns["categorical"]
        width = np.where(categorical, 1, -(-data.columns["n_bins"] // N_BINS)).clip(min=1).astype(np.uint8)
        bins = np.where(data.bins == MISSING_BIN, data.bins, data.bins // width[:, None])
        order = np.array(sorted(range(len(bins)), key=lambda one: (bins[one].tobytes(), names[one])))
        return cls(order, bins[order], categorical[order], targets, outputs)

    def gains(self, heat: Heat) -> Floats:
        """Each column's total gain in a small forest, which sees any shape and columns that act together."""
        n_columns, n_rows = heat.bins.shape
        first = self.targets[0].data
        data = new_data(heat.bins, heat.categorical, first.weight, first.target)
        min_leaf = max(min(FEWEST_ROWS, n_rows // 10), 1)
        # With most columns as candidates, the strongest would hide its relatives.
        rules = Rules(min(N_CANDIDATES, max(n_columns // 8, 1)), 2 * min_leaf, min_leaf, DEPTH)
        seeds, total = tree_seeds(heat.seed, max(N_TREES, len(self.targets))), np.zeros(n_columns)
        for turn, target in enumerate(self.targets):
            training = replace(target, data=data._replace(target=target.data.target))
            grown = grow_shallow(training, rules, seeds[turn :: len(self.targets)].copy())
            columns = grown.trees.nodes["column"]
            total += np.bincount(columns[columns != LEAF], grown.gains[columns != LEAF], n_columns)
        return total

    def trends(self, heat: Heat) -> Floats:
        """What a straight line in each column's bins explains, beyond such lines in the (other) leaders.

        It needs fewer rows than trees do to see a weak, steady effect.
        """
        leaders, others = self._unit_length(heat.bins[: heat.n_leaders]), heat.bins[heat.n_leaders :]
        outputs = (self.outputs * self._root_weight[:, None]).astype(np.float32)
        inverse = np.linalg.inv(leaders @ leaders.T + RIDGE * np.eye(len(leaders))).astype(np.float32)
        slopes = inverse @ (leaders @ outputs)
        residuals = outputs - leaders.T @ slopes
        parts = blocks(len(others), CELLS_AT_ONCE // len(outputs))
        effects = [self._unit_length(others[part]) @ residuals for part in parts]
        of_leaders = slopes / np.sqrt(inverse.diagonal())[:, None]
        return np.asarray(np.square(np.vstack([of_leaders, *effects])).sum(axis=1), float)

    def _unit_length(self, bins: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Centred and weighted. A missing value counts as the mean."""
        present = (bins != MISSING_BIN) * self._root_weight
        values = bins * present
        means = np.vecdot(values, present) / np.vecdot(present, present).clip(min=1e-30)
        values -= means[:, None] * present
        # The floor keeps a constant's rounding errors small.
        return np.asarray(values / np.sqrt(np.vecdot(values, values)).clip(min=1e-3)[:, None])

    @cached_property
    def _root_weight(self) -> NDArray[np.float32]:
        weight = self.targets[0].data.weight
        return np.asarray(np.sqrt(weight / weight.sum()), np.float32)
