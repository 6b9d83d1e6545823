"""SHAP values of any model."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from varimp.arrays import Flags, Floats, Ints, sampled_rows
from varimp.data.features import Groups
from varimp.data.table import as_table
from varimp.errors import InputError, whole_number, within
from varimp.evaluation.explainers import ByPaths, BySampling
from varimp.evaluation.folds import Fold, Folds
from varimp.evaluation.halves import with_training_error
from varimp.evaluation.partitioned import for_workers
from varimp.evaluation.problem import NO_TARGET, Options, Problem, make_problem
from varimp.evaluation.segments import with_segments
from varimp.evaluation.shap_routes import Asked, Output, Route
from varimp.evaluation.shapley import Magnitudes, RowShapley, magnitudes_of
from varimp.models.wrappers import opened
from varimp.partitions import Part, Partitions, is_partitioned
from varimp.results.importance import Importance, across_folds
from varimp.results.shap_values import Scale, ShapValues
from varimp.stats.buckets import N_BUCKETS, scaled_to
from varimp.work import Seed
from varimp.work.memory import require_memory

SAMPLED_ROWS, EXTREME_ROWS = 2000, 200  # for a mean size, where each row's values must be sampled
ON_A_SAMPLE = "Measured on a sample of {:,} of the {:,} rows."

type OfParts = tuple[Magnitudes, str, Scale, tuple[str, ...]]  # with their route, scale and notes


def shap(
    model: Any,
    X: Any,
    *,
    background: Any = None,
    output: Output = "raw",
    groups: Groups | Literal["auto"] | None = None,
    features: Iterable[Hashable] | None = None,
    sample_weight: Any = None,
    segments: Any = None,
    per_row: bool | None = None,
    n_repeats: int | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> ShapValues:
    """Mean |SHAP|: how far each column moves the model's raw score, on average over these rows.

    The values are exact for trees and linear models, and sampled for any other. A group's value in a row
    is the sum of its members'. With several outputs or more than two classes, the result is the mean over
    them, and `by_class` has each class.

    Parameters
    ----------
    background : table, optional
        Rows whose values stand in for the unknown ones. Without it, trees go by the training rows that
        took each path, and other models use X.
    output : "raw" or "probability"
        The second gives values that add up to the predicted probability, less the background's mean.
    per_row : bool, optional
        Also keep every row's values, for `row_values` and `row(i)`. By default only for a single row.
    n_repeats : int, optional
        Where values are sampled: the orders per row. By default 32 to 512, and more for fewer rows.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> shap(DecisionTreeRegressor().fit(X, [0, 2, 10, 12]), X).values.round(9)
    array([5., 1.])
    """
    options = Options.among(locals())
    n_repeats = None if n_repeats is None else whole_number("n_repeats", n_repeats, 4)
    with within("The background is read like X, and "):
        background = None if background is None else as_table(background)
    asked = Asked(background, output, n_repeats, options.seed)
    if is_partitioned(X):
        return _on_partitions(opened(model), X, options, asked, per_row)
    problem = make_problem(model, X, NO_TARGET, options)
    assert problem.fitted is not None
    route, n_rows, weight = (
        asked.route(problem.fitted, problem.workers),
        len(problem.table),
        problem.target.weight,
    )
    if asked.background is None and route.has_background:
        if n_rows == 1:
            raise InputError(
                "One row can't be its own background. Give background, such as the training rows."
            )
        asked = replace(asked, background=problem.table.take(_by_weight(weight)))
        route = asked.route(problem.fitted, problem.workers) if np.ptp(weight) else route

    def on_rows(marked: Flags) -> Importance:
        assert problem.fitted is not None
        rows = np.flatnonzero(marked)
        standing = np.ones(len(rows))
        if isinstance(route.explainer, BySampling) and len(rows) > SAMPLED_ROWS:
            chosen, standing = _with_extremes(route.explainer.distances[rows])
            rows = rows[chosen]
        part = route if len(rows) == n_rows else asked.route(problem.fitted.take(rows), problem.workers)
        found = _mean_magnitude(problem, _row_shapley(problem, part).magnitudes(weight[rows] * standing))
        on_sample = [ON_A_SAMPLE.format(len(rows), marked.sum())] * bool(len(rows) < marked.sum())
        return replace(found, route=part.name, notes=(*part.notes, *on_sample))

    if not (n_rows == 1 if per_row is None else per_row):
        return ShapValues(
            **with_segments(on_rows(np.ones(n_rows, bool)), problem, on_rows).fields(), scale=route.scale
        )
    n_features = len(problem.features)
    require_memory(
        24 * n_rows * n_features * problem.target.task.n_outputs,
        f"Keeping {n_features:,} SHAP values for {n_rows:,} rows",
        "Give fewer rows, or drop per_row.",
    )
    with_all = {**problem.features, object(): list(range(len(problem.table.names)))}
    found = RowShapley(route.explainer, problem.fitted, with_all, problem.workers).all_values()
    values, base, variance = found.values[:, :-1], found.base, found.variance
    is_whole = sorted(np.concatenate(list(problem.features.values()))) == list(
        range(len(problem.table.names))
    )
    rest = np.empty(0) if is_whole else (found.values[:, -1] - values.sum(axis=1)).T
    result = _mean_magnitude(problem, magnitudes_of([values], np.arange(n_features), problem.target.weight))
    result = with_segments(replace(result, route=route.name, notes=route.notes), problem, on_rows)
    errors = np.empty(0) if variance is None else _by_row(np.sqrt(variance[:, :-1]))
    return ShapValues(
        **result.fields(),
        row_values=_by_row(values),
        row_errors=errors,
        row_rest=rest,
        base_values=base,
        scale=route.scale,
    ).with_cells(problem.table)


def _with_extremes(distances: Floats) -> tuple[Ints, Floats]:
    """A sample that has all the farthest predictions, and how many rows each of its own stands for."""
    farthest, others = np.split(np.argsort(-distances, kind="stable"), [EXTREME_ROWS])
    some = np.sort(others)[sampled_rows(len(others), SAMPLED_ROWS - EXTREME_ROWS)]
    chosen = np.union1d(farthest, some)
    return chosen, np.where(np.isin(chosen, farthest), 1, len(others) / len(some))


def _by_weight(weight: Floats) -> Ints:
    """As many rows, repeated in line with their weights."""
    order = np.argsort(weight, kind="stable")
    return order[
        np.searchsorted(np.cumsum(weight[order]) * (len(weight) / weight.sum()), np.arange(len(weight)) + 0.5)
    ]


def _by_row(values: Floats) -> Floats:
    return np.asarray(values[0].T if len(values) == 1 else values.T)


def _on_partitions(model: Any, X: Any, options: Options, asked: Asked, per_row: bool | None) -> ShapValues:
    if options.segments is not None:
        raise InputError("A Dask frame takes no segments. Give it each segment's rows in turn.")
    if per_row:
        raise InputError("per_row would gather a value for every row. Give it one partition, or a sample.")
    parts = Partitions(X, None, options.sample_weight, options.workers)
    options = for_workers(model, parts, options)
    found, route, scale, notes = parts.total(_magnitudes_of_part, model, options, asked, merge=_added)
    result = _mean_magnitude(make_problem(model, parts.header, NO_TARGET, options), found)
    return ShapValues(**replace(result, route=route, notes=notes).fields(), scale=scale)


def run(problem: Problem, folds: Folds) -> Importance:
    """On each fold's rows. The folds must have trees."""
    return with_segments(
        _of_folds(problem, folds), problem, lambda marked: _of_folds(problem, folds.within(marked))
    )


def _of_folds(problem: Problem, folds: Folds) -> Importance:
    def of_fold(fold: Fold) -> Importance:
        assert fold.trees is not None
        shapley = RowShapley(
            ByPaths(fold.trees.over(fold.rows)), fold.model, problem.features, problem.workers
        )
        return _mean_magnitude(problem, shapley.magnitudes(problem.target.weight[fold.rows]))

    if len(folds.each) > 1:
        return across_folds(list(map(of_fold, folds.each)))
    pairs = [of_fold(one).values - of_fold(other).values for one, other in folds.halves]
    return with_training_error(of_fold(folds.each[0]), pairs, folds.halves_share)


def _row_shapley(problem: Problem, route: Route) -> RowShapley:
    assert problem.fitted is not None
    return RowShapley(route.explainer, problem.fitted, problem.features, problem.workers)


def _magnitudes_of_part(part: Part, model: Any, options: Options, asked: Asked) -> OfParts:
    problem = make_problem(model, part.table, NO_TARGET, options)
    assert problem.fitted is not None
    route = asked.route(problem.fitted, problem.workers)
    if asked.background is None and route.has_background:
        raise InputError("On a Dask frame, this model or output needs a background of its own.")
    return _row_shapley(problem, route).magnitudes(part.weight), route.name, route.scale, route.notes


def _added(parts: Sequence[OfParts], *_: Any) -> OfParts:
    return sum((one[0] for one in parts[1:]), parts[0][0]), *parts[0][1:]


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
