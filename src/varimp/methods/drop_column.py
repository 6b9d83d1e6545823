"""Drop-column importance: what a refit loses without each column."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal

from varimp.errors import InputError, whole_number
from varimp.forest.estimators import Forest
from varimp.methods.contrast import Contrast
from varimp.methods.refits import refit_importance
from varimp.methods.refits.forest import ForestRefits
from varimp.methods.refits.learner import LearnerRefits, Recipe
from varimp.models.dependence import settle_groups
from varimp.models.folds import read_design
from varimp.models.refitting import target_for
from varimp.results.importance import Form, Importance
from varimp.stats.scorers import read_metrics
from varimp.tables.groups import Groups, units_of
from varimp.tables.table import as_table
from varimp.work import Seed, Workers, seed_from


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
    target, seed = target_for(model, y, len(table), sample_weight), seed_from(random_state)
    is_forest = isinstance(model, Forest)
    workers = Workers(model.n_jobs if is_forest and n_jobs is None else n_jobs, progress)
    units = units_of(table.names, settle_groups(groups, table, table.names, workers), features)
    out_of_bag = is_forest and oob is not False and cv is None and design.independent
    if oob and not (oob is True and out_of_bag):
        raise InputError(
            "oob here needs the embedded forest, is pooled, and can't go with cv, time or cv_groups."
        )
    splits = None if out_of_bag else design.splits(cv, table, target, seed)

    def contrast(metrics: Any, overlap: float) -> Contrast:
        return Contrast("drop_column", tuple(units), metrics, form, target, overlap, design.clusters)

    if is_forest:
        seed = seed if model.random_state is None else seed_from(model.random_state)
        forests = ForestRefits(model, table, target, list(units.values()), splits, seed, workers)
        stated = contrast(read_metrics(metric, target, table), forests.overlap)
        forests.grow_to(whole_number("n_estimators", model.n_estimators, 1))
        return forests.importance(stated)
    refits = LearnerRefits(Recipe(model, table, target, splits or (), seed), metric, workers, len(units))
    stated = contrast(refits.metrics, refits.overlap)
    refits.drop(list(units.values()))
    return refit_importance(refits, stated)
