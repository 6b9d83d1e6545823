"""Drop-column importance: what a refit loses without each column."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal

from varimp.errors import InputError
from varimp.forest.estimators import Forest
from varimp.methods.refits import recipe_for, refits_of
from varimp.models.folds import read_design
from varimp.models.grouping import settle_groups
from varimp.models.refitting import target_for
from varimp.results.importance import Form, Importance
from varimp.tables.groups import Groups, units_of
from varimp.tables.table import as_table
from varimp.work import Seed, Workers, seed_from
from varimp.work.cache import Cache, Folder


def drop_column(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: Any = None,
    groups: Groups | Literal["auto"] | None = None,
    features: Iterable[Hashable] | None = None,
    form: Form = "difference",
    sample_weight: Any = None,
    oob: bool | None = None,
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
    """How much worse the model does when it is fitted again without each column.

    The model is a recipe: it need not be fitted, and it is left as it is. The result equals a loop that
    deletes the column and refits, with the same folds and seed: 5 folds unless `cv` says otherwise.

    The embedded forest grows all its refits at once and is scored out of bag by default. Each of them
    equals a fresh fit on the table with that column made constant.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> drop_column(LinearRegression(), X, y).to_frame().index[0]
    'bmi'
    """
    design, table = read_design(as_table(X), time, gap, cv_groups)
    target = target_for(model, y, len(table), sample_weight)
    seed = seed_from(random_state)
    is_forest = isinstance(model, Forest)
    workers = Workers(
        model.n_jobs if is_forest and n_jobs is None else n_jobs, progress, Cache.at(cache, cache_key)
    )
    units = units_of(table.names, settle_groups(groups, table, table.names, workers), features)
    recipe = recipe_for(model, table, target, design, cv, seed, oob)
    if oob and (oob is not True or recipe.splits):
        raise InputError(
            "oob here needs the embedded forest, is pooled, and can't go with cv, time or cv_groups."
        )
    refits = refits_of(recipe, metric, workers, len(units))
    contrast = refits.contrast("drop_column", units, form, design)
    refits.drop(list(units.values()))
    return refits.importance(contrast)
