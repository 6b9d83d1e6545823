"""Which columns can go, checked jointly."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from varimp.analysis.choices import Method
from varimp.analysis.skill import NO_SKILL, measure_skill
from varimp.data.features import Features, Groups
from varimp.data.table import Table
from varimp.dependence.relations import RELATED, Dependence
from varimp.errors import InputError, listing, unknown
from varimp.evaluation.problem import Options, Problem, make_problem
from varimp.evaluation.refits import make_refits
from varimp.evaluation.refits.base import Refits
from varimp.evaluation.refits.learner import LearnerRefits
from varimp.methods import drop_column
from varimp.methods.permutation import routes
from varimp.models.narrowing import narrowed
from varimp.results.selection import Selection, Step
from varimp.stats.estimate import Estimate, FoldMean
from varimp.stats.inference import infer
from varimp.work import Seed, Workers
from varimp.work.cache import Folder

CHECK_FOLDS = 4  # One of this many folds is kept back to check the choice.
SINGLES_TRIED = 3


def select(
    model: Any,
    X: Any,
    y: Any,
    tolerance: float = 0.01,
    *,
    method: Method = "drop_column",
    metric: Any = None,
    groups: Groups | Literal["auto"] | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    query: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    cv: Any = None,
    cv_groups: Any = None,
    time: Any = None,
    gap: int = 0,
    cache: Folder = None,
    cache_key: str | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    progress: bool = True,
) -> Selection:
    """Remove the least important columns while a refit without all of them stays within `tolerance`.

    A quarter of the rows take no part in choosing, and then give the cost of the whole removal.

    Parameters
    ----------
    tolerance : float
        The loss that may be added, as a share of the full model's.
    method : "drop_column" or "permutation"
        What ranks the columns after each removal. Removals are always checked by a refit.
    cv : int or splitter, optional
        The folds among the rows that choose.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 400))
    >>> select(LinearRegression(), np.column_stack([a, b]), a + noise).keep
    ('x0',)
    """
    return run(make_problem(model, X, y, Options.among(locals()), refit=True), tolerance, method)


def run(problem: Problem, tolerance: float, method: Method, parts: Groups | None = None) -> Selection:
    """`parts` has the columns that the user knows by one name."""
    if method not in get_args(Method):
        raise unknown("method", method, get_args(Method))
    if not isinstance(tolerance, int | float | np.number) or not 0 <= tolerance < np.inf:
        raise InputError(f"tolerance must be a share of the loss, 0 or more, not {tolerance!r}.")
    n_folds, names = CHECK_FOLDS - (problem.structure.time is not None), problem.table.names
    check = replace(problem, cv=n_folds).with_splits().splits[-1]
    choosing = problem.take(check.train)
    kept, steps = _eliminate(choosing, float(tolerance), method)
    gone = [position for position in range(len(names)) if position not in kept]

    checking = replace(problem, splits=[check])
    refits = LearnerRefits(checking, ())
    metric, drop = refits.scoring.metrics[0], refits.differences({"all": gone})[0, None]
    cost = infer(drop.estimate.value, drop.estimate.variance, drop.n_independent)
    fold = next(refits.without([gone]))
    reduced = replace(fold, full={response: each[0, 0] for response, each in fold.refits.items()})
    skill = measure_skill(checking, [reduced], metric)
    owners = {part: name for name, members in (parts or {}).items() for part in members}
    shown_as = [owners.get(name, problem.table.shown(position)) for position, name in enumerate(names)]
    firsts = ~pd.Index(shown_as, tupleize_cols=False).duplicated()
    kept, gone = ([position for position in side if firsts[position]] for side in (kept, gone))
    return Selection(
        keep=tuple(shown_as[position] for position in kept),
        drop=tuple(shown_as[position] for position in gone),
        why=_reasons(choosing.table, kept, gone, shown_as, problem.workers),
        steps=tuple(steps),
        method=method,
        metric=metric.name,
        tolerance=float(tolerance),
        cost=float(drop.estimate.value[0]),
        cost_low=None if np.isnan(cost.low[0]) else float(cost.low[0]),
        cost_high=None if np.isnan(cost.high[0]) else float(cost.high[0]),
        score=skill.score,
        full_score=drop.baseline,
        no_information_score=skill.no_information_score,
        n_rows_choosing=len(check.train),
        n_rows_checking=len(check.test),
        notes=(
            *(() if skill.beats_guessing else (NO_SKILL,)),
            *refits.scoring.warnings,
            *problem.structure.notes,
        ),
    )


def _eliminate(problem: Problem, tolerance: float, method: Method) -> tuple[list[int], list[Step]]:
    """Try the weaker half of the features that look free, and fewer each time that costs too much.

    Returns the columns that are left, and the steps.
    """
    features = problem.features
    kept, current = list(features), _refits_with(problem, features, list(features))
    problem = replace(problem, splits=current.problem.splits)
    full = best = _loss(current)
    allowance = tolerance * abs(full.value)
    steps = [Step(len(kept), float(full.value), (), True)]
    while len(kept) > 1:
        if method == "permutation":
            values = routes.run(current.problem, current.folds()).values
        else:
            values = drop_column.run(current.problem, current).values
        weakest = [kept[position] for position in np.argsort(values, kind="stable")]
        count = min(max(int(np.sum(values <= allowance)) // 2, 1), len(kept) - 1)
        halvings = [weakest[: count >> shift] for shift in range(count.bit_length())]
        for removed in [*halvings, *([name] for name in weakest[1:SINGLES_TRIED])]:
            left = [name for name in kept if name not in removed]
            loss = _loss(candidate := _refits_with(problem, features, left))
            # What removing noise has gained isn't spent on columns that help. Those that show no sign
            # of helping get the benefit of the doubt, or one lucky refit would end the search.
            limit = best.value + tolerance * abs(best.value)
            if all(values[kept.index(name)] <= 0 for name in removed):
                limit += np.nan_to_num(np.sqrt((loss - best).clustered(problem.structure.clusters).variance))
            accepted = bool(loss.value <= min(limit, full.value + allowance))
            steps.append(Step(len(left), float(loss.value), tuple(removed), accepted))
            if accepted:
                kept, current, best = left, candidate, min(best, loss, key=lambda one: one.value)
                break
        else:
            break
    return sorted({column for name in kept for column in features[name]}), steps


def _refits_with(problem: Problem, features: Features, kept: Sequence[Hashable]) -> Refits:
    names = problem.table.names
    gone = set(range(len(names))) - {column for name in kept for column in features[name]}
    model, table = narrowed(
        problem.model, problem.table, problem.target, gone, problem.seed, one_thread=False
    )
    groups = {name: [problem.table.shown(column) for column in features[name]] for name in kept}
    return make_refits(replace(problem, model=model, table=table, groups=groups, wanted=kept))


def _loss(refits: Refits) -> Estimate:
    metric, mean = refits.scoring.metrics[0], FoldMean()
    for fold in refits.full():
        score = metric.measure(fold.full[metric.response], fold.sample)
        mean.add(
            fold.sample, score.mapped(metric.shortfall(score.value), -1 if metric.higher_is_better else 1)
        )
    return mean.estimate()


def _reasons(
    table: Table, kept: Sequence[int], gone: Sequence[int], shown_as: Sequence[Hashable], workers: Workers
) -> tuple[str, ...]:
    alone = Dependence.sampled(table, workers).pairwise
    reasons = []
    for position in gone:
        stand_ins = sorted(
            (other for other in kept if alone[position, other] >= RELATED), key=lambda k: -alone[position, k]
        )
        named = listing((shown_as[other] for other in stand_ins), 3)
        reasons.append(f"replaceable by {named}" if named else "adds too little to the columns that stay")
    return tuple(reasons)
