"""Path-dependent SHAP values of any tree model."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy import sparse

from varimp.arrays import Floats, Ints
from varimp.errors import InputError
from varimp.models.fitted import Fitted
from varimp.models.grouping import fitted_units, partition_groups
from varimp.models.trees import Trees, required_trees
from varimp.models.wrappers import opened
from varimp.results.importance import Importance
from varimp.results.shap_values import ShapValues
from varimp.stats.estimate import RunningMean
from varimp.tables.groups import Groups, Units, units_of
from varimp.tables.partitions import Part, Partitions, is_partitioned
from varimp.tables.table import as_table
from varimp.tables.target import as_weights
from varimp.trees.shapley import Shapley
from varimp.work import Workers, blocks
from varimp.work.memory import require_memory

CELLS_PER_CHUNK = 2**21


def shap(
    model: Any,
    X: Any,
    *,
    groups: Groups | Literal["auto"] | None = None,
    features: Iterable[Hashable] | None = None,
    sample_weight: Any = None,
    per_row: bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
) -> ShapValues:
    """Mean |SHAP|: how far each column moves the model's raw score, on average over these rows.

    A group's SHAP value in a row is the sum of its members'. With several outputs or more than two
    classes, the result is the mean over them, and `by_class` has each class.

    Parameters
    ----------
    per_row : bool
        Also keep every row's values, as `row_values`.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> shap(DecisionTreeRegressor().fit(X, [0, 2, 10, 12]), X).values.round(9)
    array([5., 1.])
    """
    workers = Workers(n_jobs, progress)
    if is_partitioned(X):
        if per_row:
            raise InputError(
                "per_row would gather a value for every row. Give it one partition, or a sample."
            )
        return ShapValues(**_of_partitions(model, X, groups, features, sample_weight, workers).fields())
    fitted = Fitted(model, as_table(X))
    units, n_rows = fitted_units(fitted, groups, features, workers), len(fitted.inputs)
    weight = as_weights(sample_weight, n_rows)
    shapley = RowShapley(fitted, units, workers)
    if not per_row:
        return ShapValues(**mean_magnitude(fitted, units, shapley.magnitudes(weight)).fields())
    need = 24 * n_rows * len(units) * (fitted.n_classes if fitted.n_classes > 2 else 1)
    require_memory(
        need, f"Keeping {len(units):,} SHAP values for {n_rows:,} rows", "Give fewer rows, or drop per_row."
    )
    values, base = shapley.all_values()
    result = mean_magnitude(fitted, units, magnitudes_of([values], np.arange(len(units)), weight))
    rows = values[0].T if len(values) == 1 else values.T
    return ShapValues(**result.fields(), row_values=rows, base_values=base)


def _of_partitions(
    model: Any, X: Any, groups: Any, features: Any, sample_weight: Any, workers: Workers
) -> Importance:
    parts, model = Partitions(X, None, sample_weight, workers), opened(model)
    fitted = Fitted(model, parts.header)
    units = units_of(fitted.names, partition_groups(groups, model, parts), features)
    return mean_magnitude(fitted, units, parts.total(_magnitudes_of_part, model, units))


def _magnitudes_of_part(part: Part, model: Any, units: Units) -> Magnitudes:
    return RowShapley(Fitted(model, part.table), units, Workers(1)).magnitudes(part.weight)


@dataclass(frozen=True, eq=False)
class Magnitudes:
    """Sums of |SHAP| for the units at `places`. Those of a table's parts add up."""

    places: Ints
    overall: RunningMean
    per_output: RunningMean
    n_rows: int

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
    for values in chunks:
        sizes, rows = np.abs(values), slice(start, start := start + values.shape[2])
        overall.add(sizes.mean(axis=0), weight[rows])
        if len(sizes) > 1:
            per_output.add(sizes, weight[rows])
    return Magnitudes(places, overall, per_output, int(np.count_nonzero(weight)))


def mean_magnitude(fitted: Fitted, units: Units, found: Magnitudes) -> Importance:
    def result(mean: Floats, variance: Floats, **known: Any) -> Importance:
        figures = np.zeros((2, len(units)))
        figures[:, found.places] = mean, variance
        return Importance.with_intervals("shap", tuple(units), figures[0], figures[1], found.n_rows, **known)

    overall = (found.overall.value, found.overall.variance)
    labels = fitted.classes or range(fitted.n_classes)
    each = (
        zip(found.per_output.value, found.per_output.variance, strict=True)
        if found.per_output
        else [overall] * 2
    )
    return result(
        *overall, classes=tuple((label, result(*one)) for label, one in zip(labels, each, strict=False))
    )


class RowShapley:
    """SHAP values of a model's rows, for the units at `places`. The model reads none of the others."""

    def __init__(self, fitted: Fitted, units: Units, workers: Workers, trees: Trees | None = None) -> None:
        imported = fitted.imported
        self._own = imported.own_shap if imported and imported.ensemble is None and not fitted.steps else None
        self._trees = None if self._own else trees or required_trees(fitted, fitted.inputs, workers, "SHAP")
        source = self._trees.source if self._trees else np.arange(len(fitted.positions))
        members = membership(source, fitted, units)
        self.places = np.flatnonzero(np.diff(members.indptr))
        self._fitted = fitted
        self._workers = workers
        self._members = members[self.places]
        self._n_units = len(units)

    def magnitudes(self, weight: Floats) -> Magnitudes:
        return magnitudes_of((values for values, _ in self._chunks()), self.places, weight)

    def all_values(self) -> tuple[Floats, Floats]:
        """(outputs, all units, rows), and the base values."""
        chunks, bases = zip(*self._chunks(), strict=True)
        values = np.zeros((len(bases[0]), self._n_units, sum(chunk.shape[2] for chunk in chunks)))
        values[:, self.places] = np.concatenate(chunks, axis=2)
        return values, bases[0]

    def _chunks(self) -> Iterator[tuple[Floats, Floats]]:
        fitted, shapley = self._fitted, self._trees and Shapley(self._trees.walk)
        n_rows = len(self._trees.walk.slots if self._trees else fitted.inputs)
        size = CELLS_PER_CHUNK // max(self._members.shape[1] * fitted.n_classes, self._members.shape[1], 1)
        chunks = blocks(n_rows, max(size, 1024))
        with self._workers.bar("SHAP", len(chunks)) as advance:
            for rows in chunks:
                if shapley:
                    quiet = replace(self._workers, progress=self._workers.progress and len(chunks) == 1)
                    values, base = shapley.values(quiet, rows=rows), shapley.base
                else:
                    assert self._own is not None
                    own = self._own(fitted.present(fitted.inputs.take(rows)))
                    by_input = own.reshape(len(own), -1, own.shape[-1]).transpose(1, 2, 0)
                    values, base = by_input[:, :-1], by_input[:, -1, 0]
                yield np.array([self._members @ output for output in values]), base
                advance()


def membership(source: Ints, fitted: Fitted, units: Units) -> Any:
    """Sparse (units, columns): which columns add up to each unit. `source` is each column's input."""
    in_table = np.array(fitted.positions, np.intp)[source]
    pairs = np.array(
        [(unit, position) for unit, members in enumerate(units.values()) for position in members]
    ).T
    return sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(units), len(fitted.names)))[
        :, in_table
    ]
