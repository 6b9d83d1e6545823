"""Which columns can go, checked jointly."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from varimp.analysis.choices import Method
from varimp.analysis.skill import NO_SKILL, measure_skill
from varimp.arrays import Floats
from varimp.errors import InputError, listing, unknown
from varimp.methods.permutation.routes import Plan
from varimp.methods.refits import recipe_for, refits_of
from varimp.methods.refits.base import Refits
from varimp.methods.refits.learner import LearnerRefits
from varimp.models.dependence import RELATED, Dependence
from varimp.models.folds import Design, Split, among, read_design
from varimp.models.grouping import settle_groups
from varimp.models.narrowing import narrowed
from varimp.models.refitting import Recipe, fresh, target_for
from varimp.results.selection import Selection, Step
from varimp.stats.estimate import Estimate, FoldMean
from varimp.tables.groups import Groups, Units, units_of
from varimp.tables.table import Table, as_table
from varimp.tables.target import Target
from varimp.work import Seed, Workers, seed_from
from varimp.work.cache import Cache, Folder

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
    design, table = read_design(as_table(X), time, gap, cv_groups)
    target = target_for(model, y, len(table), sample_weight)
    seed = seed_from(random_state)
    workers = Workers(n_jobs, progress, Cache.at(cache, cache_key))
    return select_columns(
        model, table, target, table.names, design, tolerance, method, metric, groups, cv, seed, workers
    )


def select_columns(
    model: Any,
    table: Table,
    target: Target,
    names: Sequence[Hashable],
    design: Design,
    tolerance: float,
    method: Method,
    metric: Any,
    groups: Any,
    cv: Any,
    seed: int,
    workers: Workers,
) -> Selection:
    """`names` are the user's for the table's columns."""
    if method not in get_args(Method):
        raise unknown("method", method, get_args(Method))
    if not isinstance(tolerance, int | float | np.number) or not 0 <= tolerance < np.inf:
        raise InputError(f"tolerance must be a share of the loss, 0 or more, not {tolerance!r}.")
    choosing, checking = design.splits(CHECK_FOLDS - (design.time is not None), table, target, seed)[-1]
    cv = among(cv, choosing, len(table))
    rows = table.take(choosing)
    outcome = target.take(choosing)
    inner = design.take(choosing)
    units = units_of(names, settle_groups(groups, rows, names, workers))
    recipe = recipe_for(fresh(model, seed, one_thread=False), rows, outcome, inner, cv, seed)
    search = _Search(recipe, units, inner, metric, workers)
    steps = search.eliminate(float(tolerance), method)

    dropped = [name for step in steps if step.accepted for name in step.removed]
    kept = [name for name in units if name not in dropped]
    kept_columns = search.columns(kept)
    gone = [position for position in range(len(table.names)) if position not in kept_columns]
    check = [Split(choosing, checking)]
    refits = LearnerRefits(Recipe(model, table, target, check, seed), metric, workers)
    refits.drop([gone])
    cost = refits.importance(
        replace(refits.contrast("select", ["all"], "difference", design), metrics=refits.metrics[:1])
    )
    fold = next(refits.folds(np.arange(1)))
    reduced = replace(fold, full={response: each[0, 0] for response, each in fold.refits.items()})
    skill = measure_skill([reduced], check, target, refits.metrics[0], design)
    return Selection(
        keep=tuple(names[position] for position in kept_columns),
        drop=tuple(names[position] for position in gone),
        why=_reasons(rows, names, kept_columns, gone, workers),
        steps=tuple(steps),
        method=method,
        metric=refits.metrics[0].name,
        tolerance=float(tolerance),
        cost=cost["all"],
        cost_low=None if np.isnan(cost.low[0]) else float(cost.low[0]),
        cost_high=None if np.isnan(cost.high[0]) else float(cost.high[0]),
        score=skill.score,
        full_score=cost.baseline or 0.0,
        no_information_score=skill.no_information_score,
        n_rows_choosing=len(choosing),
        n_rows_checking=len(checking),
        notes=() if skill.beats_guessing else (NO_SKILL,),
    )


@dataclass(frozen=True, eq=False)
class _Search:
    """Backward elimination on the rows that choose."""

    recipe: Recipe
    units: Units
    design: Design
    metric: Any
    workers: Workers

    def eliminate(self, tolerance: float, method: Method) -> list[Step]:
        """Try the weaker half of the columns that look free, and fewer each time that costs too much."""
        kept = list(self.units)
        current = self._refits(kept)
        full = best = _loss(current)
        allowance = tolerance * abs(full.value)
        steps = [Step(len(kept), float(full.value), (), True)]
        while len(kept) > 1:
            values = self._importances(current, kept, method)
            weakest = [kept[position] for position in np.argsort(values, kind="stable")]
            count = min(max(int(np.sum(values <= allowance)) // 2, 1), len(kept) - 1)
            halvings = [weakest[: count >> shift] for shift in range(count.bit_length())]
            for removed in [*halvings, *([name] for name in weakest[1:SINGLES_TRIED])]:
                left = [name for name in kept if name not in removed]
                loss = _loss(candidate := self._refits(left))
                # What removing noise has gained isn't spent on columns that help. Those that show no sign
                # of helping get the benefit of the doubt, or one lucky refit would end the search.
                limit = best.value + tolerance * abs(best.value)
                if all(values[kept.index(name)] <= 0 for name in removed):
                    limit += np.nan_to_num(np.sqrt((loss - best).clustered(self.design.clusters).variance))
                accepted = bool(loss.value <= min(limit, full.value + allowance))
                steps.append(Step(len(kept) - len(removed), float(loss.value), tuple(removed), accepted))
                if accepted:
                    kept, current, best = left, candidate, min(best, loss, key=lambda one: one.value)
                    break
            else:
                break
        return steps

    def columns(self, kept: Sequence[Hashable]) -> list[int]:
        return sorted({position for name in kept for position in self.units[name]})

    def _refits(self, kept: Sequence[Hashable]) -> Refits:
        whole = self.recipe
        gone = set(range(len(whole.table.names))) - set(self.columns(kept))
        model, table = narrowed(whole.model, whole.table, gone, whole.seed, one_thread=False)
        return refits_of(replace(whole, model=model, table=table), self.metric, self.workers)

    def _importances(self, refits: Refits, kept: Sequence[Hashable], method: Method) -> Floats:
        names, table = self.recipe.table.names, refits.recipe.table
        units = {name: table.positions([names[position] for position in self.units[name]]) for name in kept}
        if method == "permutation":
            return (
                Plan(refits.full_models(), units, "difference", self.design, self.workers)
                .run(self.recipe.seed)
                .values
            )
        refits.drop(list(units.values()))
        return refits.importance(refits.contrast(method, units, "difference", self.design)).values


def _loss(refits: Refits) -> Estimate:
    metric, mean = refits.metrics[0], FoldMean()
    for fold in refits.folds(np.arange(0)):
        score = metric.measure(fold.full[metric.response], fold.sample)
        mean.add(
            fold.sample, score.mapped(metric.shortfall(score.value), -1 if metric.higher_is_better else 1)
        )
    return mean.estimate()


def _reasons(
    table: Table, names: Sequence[Hashable], kept: Sequence[int], gone: Sequence[int], workers: Workers
) -> tuple[str, ...]:
    alone = Dependence.sampled(table, workers).pairwise
    reasons = []
    for position in gone:
        stand_ins = sorted(
            (other for other in kept if alone[position, other] >= RELATED), key=lambda k: -alone[position, k]
        )
        named = listing((names[other] for other in stand_ins), 3)
        reasons.append(f"replaceable by {named}" if named else "adds too little to the columns that stay")
    return tuple(reasons)
