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

type Bytes = NDArray[np.uint8]
type Singles = NDArray[np.float32]

N_TREES, N_CANDIDATES, DEPTH, FEWEST_ROWS = 32, 16, 6, 5
N_BINS = 16  # Fewer cuts are quicker to try, and give noise fewer chances.
RIDGE = 0.05  # Leaders may be copies of each other.
N_CODES, CELLS_AT_ONCE = MISSING_BIN + 1, 2**17


class Heat(NamedTuple):
    """Columns that are scored together. The leaders come first."""

    bins: Bytes  # (columns, rows)
    categorical: Flags
    n_leaders: int
    seed: int


@dataclass(frozen=True, eq=False)
class Judges:
    order: Ints  # the table's position of each column here
    bins: Bytes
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
        """What a line in a column's bins, or its levels' means, explain beyond lines in the other leaders.

        It needs fewer rows than trees do to see a weak, steady effect.
        """
        leaders = self._unit_length(heat.bins[: heat.n_leaders])
        outputs = (self.outputs * self._root_weight[:, None]).astype(np.float32)
        inverse = np.linalg.inv(leaders @ leaders.T + RIDGE * np.eye(len(leaders))).astype(np.float32)
        slopes = inverse @ (leaders @ outputs)
        residuals, scores = outputs - leaders.T @ slopes, np.empty(len(heat.bins))
        scores[: heat.n_leaders] = np.square(slopes).sum(axis=1) / inverse.diagonal()
        others = np.arange(heat.n_leaders, len(heat.bins))
        for is_category, explained in ((False, self._by_line), (True, self._by_levels)):
            columns = others[heat.categorical[others] == is_category]
            for part in blocks(len(columns), CELLS_AT_ONCE // len(outputs)):
                scores[columns[part]] = explained(heat.bins[columns[part]], residuals)
        return scores

    def _by_line(self, bins: Bytes, residuals: Singles) -> Floats:
        return np.asarray(np.square(self._unit_length(bins) @ residuals).sum(axis=1))

    def _by_levels(self, bins: Bytes, residuals: Singles) -> Floats:
        """Scaled so that noise has the mean and spread that it has for a line, however many its levels."""
        cells = (bins + N_CODES * np.arange(len(bins))[:, None]).ravel()

        def by_level(values: Singles) -> Floats:
            return np.bincount(cells, np.tile(values, len(bins)), N_CODES * len(bins)).reshape(-1, N_CODES)

        weights, amounts = by_level(np.square(self._root_weight)), residuals.T * self._root_weight
        between = (sum(np.square(by_level(one)) for one in amounts) / weights.clip(min=1e-30)).sum(axis=1)
        freedom, by_chance = np.count_nonzero(weights, axis=1) - 1, np.square(amounts).sum()
        return np.asarray(by_chance + (between - freedom * by_chance) / np.sqrt(freedom.clip(min=1)))

    def _unit_length(self, bins: Bytes) -> Singles:
        """Centred and weighted. A missing value counts as the mean."""
        present = (bins != MISSING_BIN) * self._root_weight
        values = bins * present
        means = np.vecdot(values, present) / np.vecdot(present, present).clip(min=1e-30)
        values -= means[:, None] * present
        # The floor keeps a constant's rounding errors small.
        return np.asarray(values / np.sqrt(np.vecdot(values, values)).clip(min=1e-3)[:, None])

    @cached_property
    def _root_weight(self) -> Singles:
        weight = self.targets[0].data.weight
        return np.asarray(np.sqrt(weight / weight.sum()), np.float32)
