"""Permutation importance: what a fitted model relies on."""

from collections.abc import Hashable, Iterable
from typing import Any

from varimp.methods.permutation.routes import permute
from varimp.methods.permutation.trials import Oob, set_up
from varimp.models.folds import read_design
from varimp.results.importance import Form, Importance
from varimp.tables.groups import Groups, units_of
from varimp.tables.table import as_table
from varimp.work import Seed, Workers, seed_from


def permutation(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: Any = None,
    groups: Groups | None = None,
    features: Iterable[Hashable] | None = None,
    n_repeats: int | None = None,
    form: Form = "difference",
    sample_weight: Any = None,
    oob: Oob = None,
    cv: Any = None,
    cv_groups: Any = None,
    time: Any = None,
    gap: int = 0,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> Importance:
    """How much worse the model does when a column's values are dealt to the rows at random.

    For a tree model and a metric that is a mean over rows the result is exact: the mean over all pairs
    of a row and a donor, with no shuffle noise. The result's `route` says how it was computed.

    Parameters
    ----------
    model
        A fitted estimator, pipeline or booster, the path of a saved booster, or a function of X.
    X, y
        Rows that the model wasn't trained on, or a bagged model's own training rows.
    n_repeats : int, optional
        A number of shuffles. By default the result is exact where it can be, and otherwise uses 5.
    oob : None, True, False or "per_tree"
        By default, out of bag if these are provably a bagged model's training rows.
    cv : int, splitter or iterable of splits, optional
        Fit the model to each fold, and score it on the rows held out.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> result = permutation(RandomForestRegressor(random_state=0).fit(X, y), X, y)
    >>> result.route, result.to_frame()["direction"]["bmi"]
    ('exact', 'raises')
    """
    design, table = read_design(as_table(X), time, gap, cv_groups)
    seed, workers = seed_from(random_state), Workers(n_jobs, progress)
    setup = set_up(model, table, y, metric, sample_weight, cv, design, oob, seed, workers)
    return permute(
        setup, units_of(setup.fitted.names, groups, features), n_repeats, form, design, seed, workers
    )
