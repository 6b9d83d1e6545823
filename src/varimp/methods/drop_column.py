"""Drop-column importance: what a refit loses without each column."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, Literal

import numpy as np

from varimp.arrays import Flags
from varimp.data.features import Groups
from varimp.evaluation.differences import BATCH_CELLS, change, check_form, to_importance
from varimp.evaluation.problem import Options, Problem, make_problem
from varimp.evaluation.refits import make_refits
from varimp.evaluation.refits.base import Refits
from varimp.evaluation.refits.forest import ForestRefits
from varimp.evaluation.segments import with_segments
from varimp.forest.estimators import Forest
from varimp.results.importance import Form, Importance
from varimp.stats.inference import REFIT_OVERLAP
from varimp.stats.losses import brier
from varimp.work import Seed, blocks
from varimp.work.cache import Folder

SMALL_PART = 0.1
COVERED = (
    "The model predicts well, yet no refit loses much: the columns cover for each other. Drop related ones "
    "together with groups='auto', or use share."
)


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
    offset: Any = None,
    query: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    segments: Any = None,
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
    if n_jobs is None and isinstance(model, Forest):
        n_jobs = model.n_jobs
    problem = make_problem(model, X, y, Options.among(locals()), refit=True)
    result = run(problem, make_refits(problem, problem.features.values()))
    return replace(result, notes=(*result.notes, COVERED)) if _is_covered(problem, result) else result


def _is_covered(problem: Problem, result: Importance) -> bool:
    """Whether all the drops together are a small part of a clear gain over guessing."""
    target = problem.target
    if result.metric not in ("mse", "brier") or problem.form == "ratio" or problem.wanted is not None:
        return False
    if target.one_hot.shape[1] > max(target.n_strata, 1) or target.offset is not None:
        return False
    guessing = np.average(brier(target.one_hot, target.guess), weights=target.weight)
    gain = guessing - (result.baseline or 0)
    return bool(gain > SMALL_PART * guessing and result.values.clip(min=0).sum() < SMALL_PART * gain)


def run(problem: Problem, refits: Refits, method: str = "drop_column", **known: Any) -> Importance:
    """For the embedded forest, also the values from each half of its trees."""
    check_form(problem.form, refits.scoring.metrics)
    refits.plan(problem.features.values())
    refits.full()  # The notes say how the refits went.
    features = list(problem.features.items())
    parts = blocks(len(features), BATCH_CELLS // problem.target.one_hot.size)

    def on_rows(marked: Flags | None) -> Importance:
        scoring = refits.scoring if marked is None else refits.scoring._replace(guessing=np.nan)
        batches = [(np.arange(part.start, part.stop), part) for part in parts]
        found = ((places, refits.differences(dict(features[part]), marked)) for places, part in batches)
        return to_importance(method, problem, scoring, found, REFIT_OVERLAP, **known)

    result = with_segments(on_rows(None), problem, on_rows)
    if not isinstance(refits, ForestRefits) or refits.n_trees < 2:
        return result
    metric, halves = refits.scoring.metrics[0], np.empty((len(features), 2))
    for part, half in product(parts, (0, 1)):
        folds = refits.without([columns for _, columns in features[part]], half)
        scores = [fold.scores(metric, None) for fold in folds]
        changes = [change(problem.form, metric, one.baseline.value, one.without.value) for one in scores]
        halves[part, half] = np.mean(changes, axis=0)
    return replace(result, halves=halves)
