"""Path-dependent SHAP values of any tree model."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal

import numpy as np

from varimp.arrays import Floats
from varimp.data.features import Groups
from varimp.errors import InputError
from varimp.evaluation.folds import Folds
from varimp.evaluation.partitioned import for_workers
from varimp.evaluation.problem import NO_TARGET, Options, Problem, make_problem
from varimp.evaluation.shapley import Magnitudes, RowShapley, magnitudes_of
from varimp.models.wrappers import opened
from varimp.partitions import Part, Partitions, is_partitioned
from varimp.results.importance import Importance, across_folds
from varimp.results.shap_values import ShapValues
from varimp.work.memory import require_memory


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
    options = Options.among(locals())
    if is_partitioned(X):
        if per_row:
            raise InputError(
                "per_row would gather a value for every row. Give it one partition, or a sample."
            )
        parts, model = Partitions(X, None, sample_weight, options.workers), opened(model)
        options = for_workers(model, parts, options)
        found = parts.total(_magnitudes_of_part, model, options)
        return ShapValues(
            **_mean_magnitude(make_problem(model, parts.header, NO_TARGET, options), found).fields()
        )
    problem = make_problem(model, X, NO_TARGET, options)
    shapley, n_rows, weight = row_shapley(problem), len(problem.table), problem.target.weight
    if not per_row:
        return ShapValues(**_mean_magnitude(problem, shapley.magnitudes(weight)).fields())
    n_features = len(problem.features)
    require_memory(
        24 * n_rows * n_features * problem.target.task.n_outputs,
        f"Keeping {n_features:,} SHAP values for {n_rows:,} rows",
        "Give fewer rows, or drop per_row.",
    )
    values, base = shapley.all_values()
    result = _mean_magnitude(problem, magnitudes_of([values], np.arange(n_features), weight))
    return ShapValues(
        **result.fields(), row_values=values[0].T if len(values) == 1 else values.T, base_values=base
    )


def run(problem: Problem, folds: Folds) -> Importance:
    """On each fold's rows. The folds must have trees."""
    results = []
    for fold in folds.each:
        assert fold.trees is not None
        shapley = RowShapley(fold.model, problem.features, problem.workers, fold.trees.over(fold.rows))
        results.append(_mean_magnitude(problem, shapley.magnitudes(problem.target.weight[fold.rows])))
    return across_folds(results) if len(results) > 1 else results[0]


def row_shapley(problem: Problem) -> RowShapley:
    assert problem.fitted is not None
    return RowShapley(problem.fitted, problem.features, problem.workers)


def _magnitudes_of_part(part: Part, model: Any, options: Options) -> Magnitudes:
    return row_shapley(make_problem(model, part.table, NO_TARGET, options)).magnitudes(part.weight)


def _mean_magnitude(problem: Problem, found: Magnitudes) -> Importance:
    def result(mean: Floats, variance: Floats, **known: Any) -> Importance:
        figures = np.zeros((2, len(problem.features)))
        figures[:, found.places] = mean, variance
        return Importance.with_intervals(
            "shap", tuple(problem.features), figures[0], figures[1], found.n_rows, **known
        )

    overall = (found.overall.value, found.overall.variance)
    labels = problem.target.task.classes
    each = (
        zip(found.per_output.value, found.per_output.variance, strict=True)
        if found.per_output
        else [overall] * 2
    )
    return result(
        *overall, classes=tuple((label, result(*one)) for label, one in zip(labels, each, strict=False))
    )
