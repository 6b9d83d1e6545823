"""SHAP values of a fitted model's rows, added up by feature."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from varimp.arrays import Floats, Ints
from varimp.data.features import Features
from varimp.models.fitted import FittedModel
from varimp.models.trees import ModelTrees, required_trees
from varimp.stats.buckets import N_BUCKETS, bucket_of
from varimp.stats.estimate import RunningMean
from varimp.trees.shapley import Shapley
from varimp.work import Workers, blocks

CELLS_PER_CHUNK = 2**21


@dataclass(frozen=True, eq=False)
class Magnitudes:
    """Sums of |SHAP| for the features at `places`. Those of a table's parts add up."""

    places: Ints
    overall: RunningMean
    per_output: RunningMean
    n_rows: int
    buckets: Floats | None = None  # (places, buckets): their parts in the error, unless parts were added

    def __add__(self, other: Magnitudes) -> Magnitudes:
        return Magnitudes(
            self.places,
            self.overall + other.overall,
            self.per_output + other.per_output,
            self.n_rows + other.n_rows,
        )


def magnitudes_of(chunks: Iterable[Floats], places: Ints, weight: Floats) -> Magnitudes:
    """`chunks` are (outputs, places, rows), for one stretch of rows after another."""
    overall, per_output, start = RunningMean(), RunningMean(), 0
    members, buckets = np.eye(N_BUCKETS), bucket_of(np.arange(len(weight)))
    sums = np.zeros((len(places), N_BUCKETS))
    for values in chunks:
        sizes, rows = np.abs(values), slice(start, start := start + values.shape[2])
        overall.add(mean := sizes.mean(axis=0), weight[rows])
        sums += (mean * weight[rows]) @ members[buckets[rows]]
        if len(sizes) > 1:
            per_output.add(sizes, weight[rows])
    parts = sums - overall.value[:, None] * np.bincount(buckets, weight, N_BUCKETS) if overall else None
    return Magnitudes(places, overall, per_output, int(np.count_nonzero(weight)), parts)


class RowShapley:
    """SHAP values of a model's rows, for the features at `places`. The model reads none of the others."""

    def __init__(
        self, fitted: FittedModel, features: Features, workers: Workers, trees: ModelTrees | None = None
    ) -> None:
        imported = fitted.imported
        self._own = (
            imported.own_shap if imported and imported.ensemble is None and not fitted.parts.steps else None
        )
        self._trees = None if self._own else trees or required_trees(fitted, workers, "SHAP")
        source = self._trees.source if self._trees else np.arange(len(fitted.positions))
        members = membership(source, fitted, features)
        self.places = np.flatnonzero(np.diff(members.indptr))
        self._fitted = fitted
        self._workers = workers
        self._members = members[self.places]
        self._n_features = len(features)

    def magnitudes(self, weight: Floats) -> Magnitudes:
        return magnitudes_of((values for values, _ in self._chunks()), self.places, weight)

    def all_values(self) -> tuple[Floats, Floats]:
        """(outputs, all features, rows), and the base values."""
        chunks, bases = zip(*self._chunks(), strict=True)
        values = np.zeros((len(bases[0]), self._n_features, sum(chunk.shape[2] for chunk in chunks)))
        values[:, self.places] = np.concatenate(chunks, axis=2)
        return values, bases[0]

    def _chunks(self) -> Iterator[tuple[Floats, Floats]]:
        fitted, shapley = self._fitted, self._trees and Shapley(self._trees)
        n_rows = len(self._trees.slots if self._trees else fitted.inputs)
        size = CELLS_PER_CHUNK // max(
            self._members.shape[1] * len(fitted.task.classes), self._members.shape[1], 1
        )
        chunks = blocks(n_rows, max(size, 1024))
        with self._workers.bar("SHAP", len(chunks)) as advance:
            for rows in chunks:
                if shapley:
                    quiet = replace(self._workers, progress=self._workers.progress and len(chunks) == 1)
                    values, base = shapley.values(quiet, rows=rows), shapley.base
                else:
                    assert self._own is not None
                    own = self._own(fitted.convert(fitted.inputs.take(rows)))
                    by_input = own.reshape(len(own), -1, own.shape[-1]).transpose(1, 2, 0)
                    values, base = by_input[:, :-1], by_input[:, -1, 0]
                yield np.array([self._members @ output for output in values]), base
                advance()


def membership(source: Ints, fitted: FittedModel, features: Features) -> Any:
    """Sparse (features, columns): which columns add up to each feature. `source` is each column's input."""
    in_table = np.array(fitted.positions, np.intp)[source]
    pairs = np.array(
        [(place, position) for place, members in enumerate(features.values()) for position in members]
    ).T
    return sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(features), len(fitted.names)))[
        :, in_table
    ]
