"""The public function."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal

from varimp.errors import InputError, whole_number
from varimp.methods.permutation.partitioned import Request, permute_partitions
from varimp.methods.permutation.routes import Plan
from varimp.methods.permutation.trials import Oob, set_up
from varimp.methods.refits.learner import LearnerRefits
from varimp.models.folds import read_design
from varimp.models.grouping import fitted_units, settle_groups
from varimp.models.refitting import Recipe, target_for
from varimp.models.wrappers import opened
from varimp.results.importance import Form, Importance
from varimp.tables.groups import Groups, units_of
from varimp.tables.partitions import Partitions, is_partitioned
from varimp.tables.table import as_table
from varimp.work import Seed, Workers, seed_from
from varimp.work.cache import Cache, Folder


def permutation(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: Any = None,
    groups: Groups | Literal["auto"] | None = None,
    features: Iterable[Hashable] | None = None,
    n_repeats: int | None = None,
    refit: bool = False,
    form: Form = "difference",
    sample_weight: Any = None,
    oob: Oob = None,
    cv: Any = None,
    cv_groups: Any = None,
    time: Any = None,
    gap: int = 0,
    cache: Folder = None,
    cache_key: str | None = None,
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
        Rows that the model wasn't trained on, or a bagged model's own training rows. They may be a
        Dask frame and series.
    n_repeats : int, optional
        A number of shuffles. By default the result is exact where it can be, and otherwise uses 5.
    refit : bool
        Shuffle the column in the training rows too, and fit again. By default once, on 5 folds.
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
    seed, workers = seed_from(random_state), Workers(n_jobs, progress, Cache.at(cache, cache_key))
    n_repeats = None if n_repeats is None else whole_number("n_repeats", n_repeats, 1)
    if is_partitioned(X):
        if refit or gap or any(option is not None for option in (cv, cv_groups, time)):
            raise InputError(
                "A Dask frame is scored by a fitted model, without refit, cv, cv_groups or time."
            )
        request = Request(opened(model), metric, groups, features, n_repeats, form, oob, seed)
        return permute_partitions(request, Partitions(X, y, sample_weight, workers))
    design, table = read_design(as_table(X), time, gap, cv_groups)
    if refit:
        if oob:
            raise InputError("refit scores on folds, so it can't be combined with oob.")
        target = target_for(model, y, len(table), sample_weight)
        units = units_of(table.names, settle_groups(groups, table, table.names, workers), features)
        recipe = Recipe(model, table, target, design.splits(cv, table, target, seed), seed)
        refits = LearnerRefits(recipe, metric, workers, len(units) * (n_repeats or 1))
        contrast = refits.contrast("permutation", units, form, design)
        refits.shuffle(list(units.values()), n_repeats or 1)
        return refits.importance(contrast, route="refits")

    setup = set_up(model, table, y, metric, sample_weight, cv, design, oob, seed, workers)
    units = fitted_units(setup.fitted, groups, features, workers)
    return Plan(setup, units, form, design, workers).run(seed, n_repeats)
