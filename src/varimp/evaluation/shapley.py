"""SHAP values of a fitted model's rows, added up by feature."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from varimp.arrays import Floats, Ints
from varimp.data.features import Features
from varimp.evaluation.explainers import ByLibrary, ByPaths, Explained, Explainer
from varimp.models.fitted import FittedModel
from varimp.models.trees import ModelTrees, required_trees
from varimp.stats.buckets import N_BUCKETS, bucket_of
from varimp.stats.estimate import RunningMean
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


def own_explainer(fitted: FittedModel, workers: Workers, trees: ModelTrees | None = None) -> Explainer:
    """Path-dependent values. A library gives them where varimp can't read its trees."""
    imported = fitted.imported
    if imported and imported.own_shap and imported.ensemble is None and not fitted.parts.steps:
        return ByLibrary(fitted, imported.own_shap)
    return ByPaths(trees or required_trees(fitted, workers, "SHAP"))


class RowShapley:
    """SHAP values of a model's rows, for the features at `places`. The model reads none of the others."""

    def __init__(
        self, explainer: Explainer, fitted: FittedModel, features: Features, workers: Workers
    ) -> None:
        members = membership(explainer.source, fitted, features)
        self.places = np.flatnonzero(np.diff(members.indptr))
        self._explainer, self._workers, self._members = explainer, workers, members[self.places]
        self._n_features, self._n_classes = len(features), len(fitted.task.classes)

    def magnitudes(self, weight: Floats) -> Magnitudes:
        return magnitudes_of((chunk.values for chunk in self._chunks()), self.places, weight)

    def all_values(self) -> Explained:
        """For all the features."""
        values, bases, variances = zip(*self._chunks(), strict=True)

        def joined(chunks: Sequence[Floats]) -> Floats:
            whole = np.zeros((len(bases[0]), self._n_features, self._explainer.n_rows))
            whole[:, self.places] = np.concatenate(chunks, axis=2)
            return whole

        return Explained(joined(values), bases[0], None if variances[0] is None else joined(variances))

    def _chunks(self) -> Iterator[Explained]:
        size = CELLS_PER_CHUNK // max(self._members.shape[1] * max(self._n_classes, 1), 1)
        chunks = blocks(self._explainer.n_rows, max(size, 1024))
        quiet = replace(self._workers, progress=self._workers.progress and len(chunks) == 1)
        with self._workers.bar("SHAP", len(chunks)) as advance:
            for rows in chunks:
                values, base, variance = self._explainer.explain(rows, quiet)
                yield Explained(
                    self._added(values), base, None if variance is None else self._added(variance)
                )
                advance()

    def _added(self, by_player: Floats) -> Floats:
        return np.array([self._members @ output for output in by_player])


def membership(source: Ints, fitted: FittedModel, features: Features) -> Any:
    """Sparse (features, columns): which columns add up to each feature. `source` is each column's input."""
    in_table = np.array(fitted.positions, np.intp)[source]
    pairs = np.array(
        [(place, position) for place, members in enumerate(features.values()) for position in members]
    ).T
    return sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(features), len(fitted.names)))[
        :, in_table
    ]
