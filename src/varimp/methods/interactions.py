"""Which pairs of columns a tree model uses together."""

from itertools import combinations
from typing import Any, Literal, get_args

import numpy as np

from varimp.arrays import Floats, sampled_rows
from varimp.data.table import as_table
from varimp.errors import InputError, unknown, whole_number
from varimp.models.fitted import FittedModel
from varimp.models.trees import required_trees
from varimp.results.interactions import Interactions
from varimp.trees.interactions import mean_interactions
from varimp.work import Seed, Workers, seed_from

Measure = Literal["shap", "catboost"]

ALL_PAIRS_UP_TO = 200  # Beyond this many columns, only the pairs above 0 are listed.
MAX_COLUMNS = 10_000


def interactions(
    model: Any,
    X: Any = None,
    *,
    measure: Measure = "shap",
    max_rows: int | None = 1000,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> Interactions:
    """Rank pairs of columns by their mean absolute SHAP interaction value, on the raw score.

    This is the Shapley interaction index, as Lundberg, Erion and Lee (2018) apply it to trees. A pair's
    value is the whole of its effect: twice one off-diagonal entry of their matrix.

    Parameters
    ----------
    measure : "shap" or "catboost"
        The second is CatBoost's own Interaction figure, for its models. It needs no X.
    max_rows : int or None
        A longer table is sampled down to this.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> round(interactions(DecisionTreeRegressor().fit(X, [0, 1, 1, 0]), X)["x0", "x1"], 9)
    0.5
    """
    if measure not in get_args(Measure):
        raise unknown("measure", measure, get_args(Measure))
    if X is None and measure == "shap":
        raise InputError("SHAP interactions are a mean over rows, so they need X.")
    fitted = FittedModel.of(model, None if X is None else as_table(X))
    workers = Workers(n_jobs, progress)
    if not 2 <= len(fitted.names) <= MAX_COLUMNS:
        raise InputError(f"Interactions need 2 to {MAX_COLUMNS:,} columns, not {len(fitted.names):,}.")
    if measure == "catboost":
        values = _catboost_figures(fitted)
        first, second = _listed(values)
        return Interactions.of("catboost_interaction", _names(fitted, first, second), values[first, second])
    n_rows = len(fitted.inputs)
    n_sampled = n_rows if max_rows is None else min(whole_number("max_rows", max_rows, 1), n_rows)
    rows = sampled_rows(n_rows, n_sampled, seed_from(random_state))
    values, variance = _shap_interactions(fitted, rows, workers)
    first, second = _listed(values)
    notes = [f"Measured on a sample of {n_sampled:,} of the {n_rows:,} rows."] if n_sampled < n_rows else []
    figures = (values[first, second], variance[first, second])
    return Interactions.with_intervals(
        "shap_interaction", _names(fitted, first, second), *figures, n_sampled, notes=notes
    )


def _shap_interactions(fitted: FittedModel, rows: Any, workers: Workers) -> tuple[Floats, Floats]:
    """Their means and variances, above the diagonal."""
    trees = required_trees(fitted.take(rows), workers, "interactions")
    (first, second), mean = mean_interactions(trees, np.array(fitted.positions)[trees.source], workers)
    values, variance = np.zeros((2, len(fitted.names), len(fitted.names)))
    values[first, second], variance[first, second] = mean.value, mean.variance
    return values, variance


def _catboost_figures(fitted: FittedModel) -> Floats:
    if fitted.imported is None or "interaction" not in fitted.imported.own_figures or fitted.parts.steps:
        raise InputError("measure='catboost' is CatBoost's own figure, so it needs a bare CatBoost model.")
    values = np.zeros((len(fitted.names),) * 2)
    for first, second, strength in fitted.imported.own_figures["interaction"]():
        values[fitted.positions[int(first)], fitted.positions[int(second)]] = strength
    return values + values.T


def _listed(values: Floats) -> tuple[Any, Any]:
    if len(values) <= ALL_PAIRS_UP_TO or not np.triu(values, 1).any():
        return tuple(np.array(list(combinations(range(min(len(values), ALL_PAIRS_UP_TO)), 2))).T)
    return np.nonzero(np.triu(values, 1))  # type: ignore[return-value]


def _names(fitted: FittedModel, first: Any, second: Any) -> tuple[Any, ...]:
    return tuple((fitted.names[one], fitted.names[other]) for one, other in zip(first, second, strict=True))
