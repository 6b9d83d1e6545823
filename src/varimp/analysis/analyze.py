"""The main job."""

import math
from collections.abc import Hashable, Iterable
from typing import Any

from varimp.analysis.problem import Problem, Task, pose
from varimp.analysis.skill import measure_skill
from varimp.analysis.stability import stable_importance
from varimp.analysis.verdicts import give_verdicts
from varimp.errors import InputError, whole_number
from varimp.forest.estimators import Forest, ForestClassifier, ForestRegressor
from varimp.forest.growth import prepare
from varimp.forest.refits import Refits
from varimp.methods.builtin import builtin
from varimp.methods.compare import compare
from varimp.methods.contrast import Contrast
from varimp.methods.permutation import permutation
from varimp.results.analysis import REFERENCE, Analysis, ColumnReport
from varimp.stats.inference import REFIT_OVERLAP
from varimp.stats.scorers import read_metrics
from varimp.work import Seed, Workers, seed_from

MAX_TREES = 8000
QUICK_TREES = 250

# With few candidates per split, dropping one of two copies makes their signal rarer, and so it looks needed.
CANDIDATE_SHARE = 0.7


def analyze(
    table: Any,
    target: Hashable,
    model: Any = None,
    *,
    task: Task | None = None,
    keep: Iterable[Hashable] = (),
    metric: Any = None,
    sample_weight: Any = None,
    max_trees: int = MAX_TREES,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> Analysis:
    """Rank a table's columns by what a refit loses without each, and check the quick methods against that.

    Parameters
    ----------
    table : frame or path
        A pandas, polars or Arrow table, or a CSV file.
    target : column name
        Rows in which it is missing are left out and counted.
    model : ForestClassifier or ForestRegressor, optional
        Settings to use instead of the default ones. The number of trees is still chosen for you.
    task : "classification" or "regression", optional
        By default labels, two values, and up to 10 whole numbers are classes.
    keep : column names
        Columns to analyse even though they look like identifiers, constants or free text.
    max_trees : int
        Trees are added until the ranking is stable, but not past this.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> result = analyze(load_diabetes(as_frame=True).frame, "target")
    >>> sorted(result.to_frame().index[:2])
    ['bmi', 's5']
    """
    max_trees = whole_number("max_trees", max_trees, 20)
    if model is not None and not isinstance(model, Forest):
        raise InputError(f"model must be a ForestClassifier or ForestRegressor, not {model!r}.")
    if model is not None and task is None:
        task = "classification" if isinstance(model, ForestClassifier) else "regression"
    problem = pose(table, target, task, keep, sample_weight)
    X, y = problem.table, problem.target
    metrics, workers = read_metrics(metric, y, X), Workers(n_jobs, progress)
    forest = _forest_for(problem, model)
    seed = seed_from(random_state if forest.random_state is None else forest.random_state)

    singles = [[position] for position in range(len(X.names))]
    refits = Refits(prepare(X, y, workers), forest.rules(X), seed, singles, workers)
    contrast = Contrast(REFERENCE, X.names, metrics, "difference", y, REFIT_OVERLAP)
    reference, stability_notes = stable_importance(refits, contrast, max_trees)
    skill = measure_skill(refits.predictions(), y, metrics[0])

    # The quick methods settle with far fewer trees, so only the first of the same forest's are kept.
    forest.set_params(n_estimators=min(QUICK_TREES, refits.n_trees), random_state=seed, n_jobs=n_jobs).grow(
        X, y, workers
    )
    weights = y.weight if y.weighted else None
    importances = {
        REFERENCE: reference,
        "permutation": permutation(
            forest,
            X,
            y.given,
            metric=metric,
            oob=True,
            sample_weight=weights,
            n_jobs=n_jobs,
            progress=progress,
        ),
        **{kind: builtin(forest, kind=kind) for kind in ("split_count", "impurity")},
    }
    verdicts = give_verdicts(reference, importances["permutation"])
    no_skill = (
        []
        if skill.beats_guessing
        else ["The model is no better than guessing, so don't act on this ranking."]
    )
    return Analysis(
        target=target,
        model=f"a forest of {refits.n_trees:,} trees, scored out of bag",
        n_rows=len(X),
        n_rows_without_target=problem.n_rows_without_target,
        n_trees=refits.n_trees,
        seed=seed,
        metric=metrics[0].name,
        score=skill.score,
        no_information_score=skill.no_information_score,
        accuracy=skill.accuracy,
        no_information_accuracy=skill.no_information_accuracy,
        classes=skill.classes,
        columns=tuple(
            ColumnReport(name, seen.read_as, seen.n_distinct, seen.n_missing, verdicts[name])
            if name in verdicts
            else ColumnReport(
                name, seen.read_as, seen.n_distinct, seen.n_missing, "set aside", seen.objection
            )
            for name, seen in problem.profiles.items()
        ),
        importances=importances,
        comparison=compare(importances, REFERENCE),
        notes=(*no_skill, *problem.notes, *stability_notes),
    )


def _forest_for(problem: Problem, model: Forest | None) -> Forest:
    defaults = {
        "max_features": math.ceil(CANDIDATE_SHARE * len(problem.table.names)),
        "min_samples_leaf": min(max(len(problem.table) // 50, 1), 5),
    }
    kind = ForestRegressor if problem.target.classes is None else ForestClassifier
    return kind(**(defaults if model is None else model.get_params()))
