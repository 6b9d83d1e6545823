"""An effect per point, from how rows' predictions change between points.

Each row belongs to a cell, and is moved from its cell's first point to each of the others. The effects are
those whose differences fit all these changes best, by least squares. If rows move only to neighbours, that
accumulates local effects. If all move everywhere, it is partial dependence.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from varimp.arrays import Floats, Ints


class Moves(NamedTuple):
    cell_of_row: Ints
    points: Ints  # (cells, 1 + moves). A cell with fewer moves repeats its first point.
    strength: Floats | float = 1.0  # (cells, moves): how much each counts


class Fitted(NamedTuple):
    effects: Floats  # (outputs, points)
    covariance: Floats  # (outputs, points, points)
    rounding: float  # A smaller difference means nothing.


@dataclass(eq=False)
class Changes:
    """Running sums per cell."""

    moves: Moves
    n_outputs: int

    def __post_init__(self) -> None:
        n_cells, n_moves = len(self.moves.points), self.moves.points.shape[1] - 1
        self._weight, self._squared_weight = np.zeros((2, n_cells))
        self._largest = 0.0
        self._sums = np.zeros((n_cells, self.n_outputs, n_moves))
        self._products = np.zeros((n_cells, self.n_outputs, n_moves, n_moves))

    def add(self, rows: Ints, weight: Floats, predictions: Floats) -> None:
        """`predictions` is (1 + moves, rows, outputs)."""
        cells = self.moves.cell_of_row[rows].astype(np.int16)
        counts, changes = np.bincount(cells), (predictions[1:] - predictions[0]).transpose(2, 0, 1)
        self._largest = max(self._largest, np.abs(predictions[0]).max(), np.abs(predictions[-1]).max())
        if len(self._weight) > 1:
            order = np.argsort(cells, kind="stable")
            changes, weight = changes.take(order, axis=2), weight[order]
        for cell, (end, count) in enumerate(zip(np.cumsum(counts).tolist(), counts.tolist(), strict=True)):
            own, weights = changes[:, :, end - count : end], weight[end - count : end]
            self._weight[cell] += weights.sum()
            self._squared_weight[cell] += weights @ weights
            self._sums[cell] += own @ weights
            self._products[cell] += (own * weights) @ own.swapaxes(1, 2)

    def fitted(self, shares: Floats) -> Fitted:
        """The effects have a mean of 0, where each point has its share of the rows."""
        unit, points = np.eye(len(shares)), self.moves.points
        weight = np.where(self._weight > 0, self._weight, 1)[:, None, None]
        # Below, c counts cells, m moves, p and q points, and o outputs.
        edges = unit[points[:, 1:]] - unit[points[:, :1]]
        pulls = edges * (self._weight[:, None] * self.moves.strength)[:, :, None]
        laplacian = np.einsum("cmp,cmq->pq", pulls, edges, optimize=True)
        maps = pulls @ ((unit - shares) @ np.linalg.pinv(laplacian, 1e-12, hermitian=True)).T
        means = self._sums / weight
        spread = self._products / weight[..., None] - means[..., None] * means[:, :, None]
        n_rows = weight**2 / np.maximum(self._squared_weight, 1e-300)[:, None, None]
        of_means = spread / np.maximum(n_rows - 1, 1)[..., None]
        covariance = (maps.swapaxes(1, 2)[:, None] @ of_means @ maps[:, None]).sum(axis=0)
        return Fitted(np.einsum("cmp,com->op", maps, means), covariance, 1e-10 * self._largest)
