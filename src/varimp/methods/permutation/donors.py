"""Who gives each row its shuffled value, and what that means for the row's part in the error."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from varimp.arrays import Ints
from varimp.data.swapping import shuffles
from varimp.stats.estimate import Estimate


class Donors(Protocol):
    n_repeats: int

    def of(self, column_sets: Sequence[Sequence[int]]) -> Ints:
        """(sets, repeats, rows)."""

    def pool(self, changes: Estimate, column_sets: Sequence[Sequence[int]]) -> Estimate:
        """The mean over repeats of changes (sets, repeats)."""


class AnyRow:
    """Plain shuffles, the same for every feature."""

    def __init__(self, n_rows: int, n_repeats: int, seed: int) -> None:
        self.n_repeats, self.shuffles = n_repeats, shuffles(n_rows, n_repeats, seed)
        self._receivers = np.empty_like(self.shuffles)
        np.put_along_axis(self._receivers, self.shuffles, np.arange(n_rows), axis=1)

    def of(self, column_sets: Sequence[Sequence[int]]) -> Ints:
        return np.broadcast_to(self.shuffles, (len(column_sets), *self.shuffles.shape))

    def pool(self, changes: Estimate, column_sets: Sequence[Sequence[int]]) -> Estimate:
        """Each pair's influence goes to its row and to its donor.

        That counts what is peculiar to a pair twice, so the influences are scaled to take it off once.
        """
        influence = changes.influence.sum(axis=1)
        for repeat, receivers in enumerate(self._receivers):
            influence += changes.influence[:, repeat].take(receivers, axis=1)
        twice = Estimate(changes.value.mean(axis=1), influence / self.n_repeats)
        variance = twice.variance
        of_pairs = changes.variance.sum(axis=1) / self.n_repeats**2
        return twice.mapped(
            twice.value, np.sqrt(np.maximum(1 - of_pairs / np.where(variance > 0, variance, 1), 0.1))
        )


class AnyQuery:
    """The queries are shuffled, and each one's rows take their values from one other query's.

    A column that is constant within each query then stays so.
    """

    def __init__(self, query: Ints, n_repeats: int, seed: int) -> None:
        _, self._firsts, self._query, sizes = np.unique(
            query, return_index=True, return_inverse=True, return_counts=True
        )
        self.n_repeats, self._queries = n_repeats, AnyRow(len(sizes), n_repeats, seed)
        rng, starts = np.random.default_rng([seed, 1]), sizes.cumsum() - sizes
        places = np.argsort(np.argsort(self._query, kind="stable")) - starts[self._query]
        self._donors = np.empty((n_repeats, len(query)), np.intp)
        for donors, givers in zip(self._donors, self._queries.shuffles[:, self._query], strict=True):
            mixed_up = np.lexsort([rng.random(len(query)), self._query])
            donors[:] = mixed_up[starts[givers] + places % sizes[givers]]

    def of(self, column_sets: Sequence[Sequence[int]]) -> Ints:
        return np.broadcast_to(self._donors, (len(column_sets), *self._donors.shape))

    def pool(self, changes: Estimate, column_sets: Sequence[Sequence[int]]) -> Estimate:
        by_query = self._queries.pool(changes.clustered(self._query), column_sets)
        influence = np.zeros(changes.influence.shape[::2])
        influence[:, self._firsts] = by_query.influence
        return Estimate(by_query.value, influence)
