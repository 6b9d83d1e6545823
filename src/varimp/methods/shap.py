"""Path-dependent SHAP values of any tree model."""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Literal

import numpy as np
from scipy import sparse

from varimp.arrays import Floats, Ints
from varimp.models.dependence import fitted_units
from varimp.models.fitted import Fitted
from varimp.models.trees import Trees, required_trees
from varimp.results.importance import Importance
from varimp.results.shap_values import ShapValues
from varimp.stats.estimate import RunningMean
from varimp.tables.groups import Groups, Units
from varimp.tables.table import Table, as_table
from varimp.tables.target import as_weights
from varimp.trees.shapley import Shapley
from varimp.work import Workers, blocks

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
    fitted, workers = Fitted(model, as_table(X)), Workers(n_jobs, progress)
    units = fitted_units(fitted, groups, features, workers)
    weight = as_weights(sample_weight, len(fitted.inputs))
    chunks = row_chunks(fitted, fitted.inputs, units, workers)
    kept = list(chunks) if per_row else []
    result = mean_magnitude(fitted, units, kept or chunks, weight)
    if not per_row:
        return ShapValues(**result.fields())
    rows = np.concatenate([values for values, _ in kept], axis=2).T
    return ShapValues(
        **result.fields(), row_values=rows[:, :, 0] if rows.shape[2] == 1 else rows, base_values=kept[0][1]
    )


def mean_magnitude(
    fitted: Fitted, units: Units, chunks: Iterable[tuple[Floats, Floats]], weight: Floats
) -> Importance:
    overall, per_output, start = RunningMean(), RunningMean(), 0
    for values, _ in chunks:
        sizes, rows = np.abs(values), slice(start, start := start + values.shape[2])
        overall.add(sizes.mean(axis=0), weight[rows])
        per_output.add(sizes, weight[rows])

    def result(values: Floats, variance: Floats, **known: Any) -> Importance:
        return Importance.with_intervals(
            "shap", tuple(units), values, variance, int(np.count_nonzero(weight)), **known
        )

    labels = fitted.classes or range(fitted.n_classes)
    each = [result(*figures) for figures in zip(per_output.value, per_output.variance, strict=True)]
    classes = tuple(zip(labels, each * (2 if len(each) == 1 else 1), strict=False))
    return result(overall.value, overall.variance, classes=classes)


def row_chunks(
    fitted: Fitted, inputs: Table, units: Units, workers: Workers
) -> Iterator[tuple[Floats, Floats]]:
    """SHAP values (outputs, units, rows) and the base values, for one stretch of rows after another."""
    imported = fitted.imported
    for rows in blocks(
        len(inputs), max(CELLS_PER_CHUNK // len(inputs.names) // max(fitted.n_classes, 1), 1024)
    ):
        if imported and imported.own_shap and imported.ensemble is None and not fitted.steps:
            own = imported.own_shap(fitted.present(inputs.take(rows)))
            by_input = own.reshape(len(own), -1, own.shape[-1]).transpose(1, 2, 0)
            yield per_unit(by_input[:, :-1], np.arange(len(inputs.names)), fitted, units), by_input[:, -1, 0]
        else:
            trees = required_trees(fitted, inputs.take(rows), workers, "SHAP")
            yield tree_shap(trees, fitted, units, workers)


def tree_shap(trees: Trees, fitted: Fitted, units: Units, workers: Workers) -> tuple[Floats, Floats]:
    shapley = Shapley(trees.walk)
    return per_unit(shapley.values(workers), trees.source, fitted, units), shapley.base


def per_unit(values: Floats, source: Ints, fitted: Fitted, units: Units) -> Floats:
    """Add up (outputs, columns, rows) to (outputs, units, rows). `source` is each column's input."""
    in_table = np.array(fitted.positions, np.intp)[source]
    pairs = np.array(
        [(unit, position) for unit, members in enumerate(units.values()) for position in members]
    ).T
    members = sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(units), len(fitted.names)))[
        :, in_table
    ]
    return np.array([members @ output for output in values])
