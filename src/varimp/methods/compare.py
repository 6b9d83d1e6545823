"""Set several methods' rankings against a reference."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from varimp.errors import InputError, listing, unknown, whole_number
from varimp.results.comparison import Comparison
from varimp.results.importance import Importance
from varimp.stats.agreement import reliability


def compare(
    results: Mapping[str, Importance | Mapping[Any, float]],
    reference: str | None = None,
    *,
    top: int | None = None,
) -> Comparison:
    """Compare rankings of the same columns.

    Parameters
    ----------
    results : mapping
        Each method's name, and its `Importance` or a plain ``{feature: value}`` mapping.
    reference : str, optional
        The method that the others are judged against. By default, the first.
    top : int, optional
        How many leading places `top_overlap` looks at. By default a third of the columns, at most 10.

    Examples
    --------
    >>> result = compare({"drop": {"a": 3, "b": 2, "c": -1}, "gain": {"a": 5, "b": 1, "c": 2}})
    >>> result.table("gain")["shift"].to_dict()
    {'a': 0.0, 'b': 1.0, 'c': -1.0}
    """
    if (
        not isinstance(results, Mapping)
        or len(results) < 2
        or not all(isinstance(name, str) for name in results)
    ):
        raise InputError("compare needs two or more named results, as in {'drop': a, 'gain': b}.")
    reference = next(iter(results)) if reference is None else reference
    if reference not in results:
        raise unknown("method", reference, results)
    excesses = {method: _excess(method, result) for method, result in results.items()}
    features = tuple(excesses[reference])
    for method, excess in excesses.items():
        if unshared := [
            name for name in excess | excesses[reference] if (name in excess) != (name in excesses[reference])
        ]:
            raise InputError(
                f"Of {method!r} and {reference!r}, only one has {listing(unshared)}. They must match."
            )
    standard = results[reference]
    halves = standard.halves if isinstance(standard, Importance) else np.empty(0)
    stability = reliability(halves) if halves.size else math.nan
    return Comparison(
        features=features,
        reference=reference,
        values={method: np.array([excess[name] for name in features]) for method, excess in excesses.items()},
        top=min(math.ceil(len(features) / 3), 10)
        if top is None
        else min(whole_number("top", top, 1), len(features)),
        reliability=None if math.isnan(stability) else stability,
    )


def _excess(method: str, result: Any) -> dict[Hashable, float]:
    """Each feature's value above that of a column which makes no difference."""
    if isinstance(result, Importance):
        result = dict(zip(result.features, result.values - result.null, strict=True))
    try:
        values = {name: float(value) for name, value in result.items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{method!r} must be an Importance or map each feature to a number.") from error
    if not values:
        raise InputError(f"{method!r} has no features.")
    if invalid := [name for name, value in values.items() if not math.isfinite(value)]:
        raise InputError(f"{method!r} has no finite value for {listing(invalid)}.")
    return values
