"""Compare two periods, or two models."""

import numpy as np

from varimp.errors import InputError, option, unknown
from varimp.results.base import Result
from varimp.results.difference import Difference
from varimp.results.importance import Importance
from varimp.stats.buckets import N_BUCKETS, beyond
from varimp.stats.inference import infer, p_above

PAIRED = "Both results are from the same rows, so their errors are paired."
APART = "The results are from other rows, or in another order, so their errors are taken as independent."
UNKNOWN = "It isn't known whether the results share their rows, so each interval takes both errors in full."


def difference(before: Result, after: Result, method: str | None = None) -> Difference:
    """Each column's change in importance, with an interval and a two-sided test.

    Parameters
    ----------
    before, after : Importance, or a result of `analyze`
        Both by the same method and metric.
    method : str, optional
        Which of two analyses' methods to compare. By default share.

    Examples
    --------
    >>> from varimp import share
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 1000))
    >>> X = np.column_stack([a, b])
    >>> difference(share(X, 3 * a + b + noise), share(X, 2 * a + b - noise)).changed
    ('x0',)
    """
    first, second = _comparable(before, after, method)
    places = {name: place for place, name in enumerate(second.features)}
    ours = [place for place, name in enumerate(first.features) if name in places]
    theirs = [places[first.features[place]] for place in ours]
    if not ours:
        raise InputError("The two results have no column in common.")
    n_observations = min(first.n_observations, second.n_observations)
    if not (first.rows_digest and second.rows_digest):
        variance, note = np.square(first.errors[ours] + second.errors[theirs]), UNKNOWN
    elif first.rows_digest != second.rows_digest:
        variance, note = first.errors[ours] ** 2 + second.errors[theirs] ** 2, APART
    else:
        variance, note = np.square(first.buckets[ours] - second.buckets[theirs]).sum(axis=1), PAIRED
        variance += (
            beyond(first.buckets, first.errors)[ours] ** 2
            + beyond(second.buckets, second.errors)[theirs] ** 2
        )
        n_observations = min(n_observations, N_BUCKETS)
    changes, start = second.values[theirs] - first.values[ours], first.values[ours] - first.null
    found = infer(changes, variance, n_observations)
    p_values = np.minimum(2 * p_above(np.abs(changes), found.errors, n_observations), 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        percent = np.where((start > 0) & ~(first.low[ours] <= first.null), 100 * changes / start, np.nan)
    shared = tuple(first.features[place] for place in ours)
    kept = set(shared)
    return Difference.of(
        "difference",
        shared,
        changes,
        **found._replace(p_values=p_values)._asdict(),
        metric=first.metric,
        route=first.method,
        n_independent=n_observations,
        notes=(*_on_targets(before, after), *(() if np.isnan(variance).all() else (note,))),
        before=first.values[ours],
        after=second.values[theirs],
        percent=percent,
        only_before=tuple(name for name in first.features if name not in places),
        only_after=tuple(name for name in second.features if name not in kept),
    )


def _on_targets(before: Result, after: Result) -> list[str]:
    first, second = (getattr(result, "target", None) for result in (before, after))
    return (
        [] if first == second or None in (first, second) else [f"The targets differ: {first} and {second}."]
    )


def _comparable(before: Result, after: Result, method: str | None) -> tuple[Importance, Importance]:
    first, second = _by_method(before), _by_method(after)
    if not (shared := [name for name in first if name in second]):
        raise InputError(
            f"The results are by different methods, {next(iter(first))} and {next(iter(second))}."
        )
    if method is not None and method not in shared:
        raise unknown("method in both results", method, shared)
    name = method or ("share" if "share" in shared else shared[0])
    one, other = first[name], second[name]
    if (one.metric, one.form) != (other.metric, other.form):
        raise InputError(
            f"The results are in different units: {one.title} and {other.title}. Give both one metric."
        )
    scales = [getattr(result, "scale", None) for result in (before, after)]
    if None not in scales and scales[0] != scales[1]:
        remedy = (
            "Give both one output."
            if isinstance(before, Importance)
            else f"Give both {option('metric', 'mse')}."
        )
        raise InputError(f"The results are on different scales: {scales[0]} and {scales[1]}. {remedy}")
    return one, other


def _by_method(result: Result) -> dict[str, Importance]:
    if isinstance(result, Importance):
        return {result.method: result}
    if not hasattr(result, "importances"):
        raise InputError(f"difference compares importances or analyses, not a {type(result).__name__}.")
    return dict(result.importances)
