"""The public function."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal

from varimp.data.features import Groups
from varimp.errors import InputError, whole_number
from varimp.evaluation.halves import scored_folds
from varimp.evaluation.problem import Oob, Options, make_problem
from varimp.evaluation.refits.learner import LearnerRefits
from varimp.methods import drop_column
from varimp.methods.permutation.directions import toward
from varimp.methods.permutation.partitioned import permute_partitions
from varimp.methods.permutation.routes import run
from varimp.models.wrappers import opened
from varimp.partitions import Partitions, is_partitioned
from varimp.results.importance import Form, Importance
from varimp.work import Seed
from varimp.work.cache import Folder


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
    offset: Any = None,
    query: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    segments: Any = None,
    positive: Hashable | None = None,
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
    positive : label, optional
        The class that `directions` are about. By default yes, true or 1, and otherwise the rarest.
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
    options = Options.among(locals())
    n_repeats = None if n_repeats is None else whole_number("n_repeats", n_repeats, 1)
    if is_partitioned(X):
        if (
            refit
            or gap
            or options.asks_for_folds
            or offset is not None
            or query is not None
            or segments is not None
        ):
            raise InputError(
                "A Dask frame is scored by a fitted model, without refit, cv, cv_groups, time, offset or "
                "query, and without segments."
            )
        parts = Partitions(X, y, sample_weight, options.workers)
        return permute_partitions(opened(model), parts, options, n_repeats, positive)
    if not refit:
        problem = make_problem(model, X, y, options)
        positive = problem.target.positive(positive)
        return toward(run(problem, scored_folds(problem), n_repeats), positive)
    if oob:
        raise InputError("refit scores on folds, so it can't be combined with oob.")
    problem = make_problem(model, X, y, options, refit=True).with_splits()
    refits = LearnerRefits(problem, problem.features.values(), n_repeats or 1)
    return drop_column.run(problem, refits, "permutation", route="refits")
