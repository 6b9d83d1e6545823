"""Path-dependent SHAP values of any tree model."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from varimp.arrays import Flags, Floats
from varimp.data.features import Groups
from varimp.errors import InputError
from varimp.evaluation.folds import Fold, Folds
from varimp.evaluation.halves import with_training_error
from varimp.evaluation.partitioned import for_workers
from varimp.evaluation.problem import NO_TARGET, Options, Problem, make_problem
from varimp.evaluation.segments import with_segments
from varimp.evaluation.shapley import Magnitudes, RowShapley, magnitudes_of
from varimp.models.wrappers import opened
from varimp.partitions import Part, Partitions, is_partitioned
from varimp.results.importance import Importance, across_folds
from varimp.results.shap_values import Scale, ShapValues
from varimp.stats.buckets import N_BUCKETS, scaled_to
from varimp.work.memory import require_memory


def shap(
    model: Any,
    X: Any,
    *,
    groups: Groups | Literal["auto"] | None = None,
    features: Iterable[Hashable] | None = None,
    sample_weight: Any = None,
    segments: Any = None,
    per_row: bool | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> ShapValues:
    """Mean |SHAP|: how far each column moves the model's raw score, on average over these rows.

    A group's SHAP value in a row is the sum of its members'. With several outputs or more than two
    classes, the result is the mean over them, and `by_class` has each class.

    Parameters
    ----------
    per_row : bool, optional
        Also keep every row's values, for `row_values` and `row(i)`. By default only for a single row.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> shap(DecisionTreeRegressor().fit(X, [0, 2, 10, 12]), X).values.round(9)
    array([5., 1.])
    """
    options = Options.among(locals())
    if is_partitioned(X):
        if segments is not None:
            raise InputError("A Dask frame takes no segments. Give it each segment's rows in turn.")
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

    def on_rows(marked: Flags) -> Importance:
        assert problem.fitted is not None
        part = replace(problem, fitted=problem.fitted.take(np.flatnonzero(marked)))
        return _mean_magnitude(problem, row_shapley(part).magnitudes(weight[marked]))

    if not (n_rows == 1 if per_row is None else per_row):
        return ShapValues(
            **with_segments(_mean_magnitude(problem, shapley.magnitudes(weight)), problem, on_rows).fields()
        )
    n_features = len(problem.features)
    require_memory(
        24 * n_rows * n_features * problem.target.task.n_outputs,
        f"Keeping {n_features:,} SHAP values for {n_rows:,} rows",
        "Give fewer rows, or drop per_row.",
    )
    values, base = shapley.all_values()
    result = _mean_magnitude(problem, magnitudes_of([values], np.arange(n_features), weight))
    result = with_segments(result, problem, on_rows)
    by_row = values[0].T if len(values) == 1 else values.T
    result = ShapValues(**result.fields(), row_values=by_row, base_values=base, scale=_raw_scale(problem))
    return result.with_cells(problem.table)


def _raw_scale(problem: Problem) -> Scale:
    assert problem.fitted is not None
    imported, task = problem.fitted.imported, problem.fitted.task
    ensemble = imported.ensemble if imported else None
    if problem.fitted.parts.altered or (ensemble and ensemble.steepness != 1):
        return "raw"
    link = ensemble.link if ensemble else task.link
    scales: dict[str, Scale] = {
        "identity": "chance" if task.classes else "prediction",
        "sigmoid": "log-odds",
        "exp": "log",
    }
    return scales.get(link, "raw")


def run(problem: Problem, folds: Folds) -> Importance:
    """On each fold's rows. The folds must have trees."""
    return with_segments(
        _of_folds(problem, folds), problem, lambda marked: _of_folds(problem, folds.within(marked))
    )


def _of_folds(problem: Problem, folds: Folds) -> Importance:
    def of_fold(fold: Fold) -> Importance:
        assert fold.trees is not None
        shapley = RowShapley(fold.model, problem.features, problem.workers, fold.trees.over(fold.rows))
        return _mean_magnitude(problem, shapley.magnitudes(problem.target.weight[fold.rows]))

    if len(folds.each) > 1:
        return across_folds(list(map(of_fold, folds.each)))
    pairs = [of_fold(one).values - of_fold(other).values for one, other in folds.halves]
    return with_training_error(of_fold(folds.each[0]), pairs, folds.halves_share)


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
    known: dict[str, Any] = {
        "classes": tuple((label, result(*one)) for label, one in zip(labels, each, strict=False))
    }
    if found.buckets is not None and found.n_rows == np.count_nonzero(problem.target.weight):
        buckets = np.zeros((len(problem.features), N_BUCKETS))
        buckets[found.places] = scaled_to(found.buckets, overall[1])
        known |= {"buckets": buckets, "rows_digest": problem.rows_digest}
    return result(*overall, **known)
