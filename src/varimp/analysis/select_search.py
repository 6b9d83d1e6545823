"""The search of `select`: the order in which features go, and where its own rows would have it stop."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from varimp.analysis.choices import Method
from varimp.evaluation.differences import Scoring
from varimp.evaluation.problem import Problem
from varimp.evaluation.refits import make_refits
from varimp.evaluation.refits.base import Predictions, Refits
from varimp.methods import drop_column
from varimp.methods.permutation import routes
from varimp.models.narrowing import narrowed
from varimp.results.selection import Step
from varimp.stats.estimate import Estimate, FoldMean

SINGLES_TRIED = 3
ROUNDING = 1e-12  # of the loss of guessing


@dataclass(frozen=True)
class Search:
    problem: Problem  # with the folds that it used
    order: Sequence[Hashable]  # every feature, the first to go first
    steps: Sequence[Step]
    size: int  # how many features were left at the end

    def dropped(self, size: int) -> list[int]:
        """The columns that are gone when this many features are left."""
        kept = _columns(self.problem, self.order[-size:])
        return [column for column in range(len(self.problem.table.names)) if column not in kept]

    def steps_to(self, size: int) -> list[Step]:
        """The steps, with the removals that went below `size` undone."""
        steps = [replace(step, accepted=step.accepted and step.n_features >= size) for step in self.steps]
        reached = min(step.n_features for step in steps if step.accepted)
        if reached > size:  # Part of a removal stands.
            loss = _full_loss(_refits_with(self.problem, self.order[-size:]))
            steps.append(Step(size, float(loss.value), tuple(self.order[-reached:-size]), True))
        return steps


def rounding(scoring: Scoring) -> float:
    """A loss that is as good as 0. A perfect model has no other, and a share of it would mean nothing."""
    return ROUNDING * abs(float(np.nan_to_num(scoring.metrics[0].shortfall(scoring.guessing))))


def search(problem: Problem, tolerance: float, method: Method) -> Search:
    """Try the weaker half of the features that look free, and fewer each time that costs too much."""
    current = _refits_with(problem, problem.features)
    problem = replace(problem, splits=current.problem.splits, groups=problem.named_groups)
    values = _ranking(current, method)
    full = best = _full_loss(current)  # A forest's ranking grows the full model too, so that comes first.
    slack = rounding(current.scoring)
    allowance = tolerance * abs(float(full.value)) + slack
    steps, gone = [Step(len(values), float(full.value), (), True)], list[Hashable]()
    while len(values) > 1:
        for removed in _removals(values, allowance):
            left, candidate = values.keys() - removed, None
            if method == "drop_column" and len(removed) == 1:  # The ranking has made this refit.
                loss = _loss_without(
                    current, _columns(current.problem, removed) - _columns(current.problem, left)
                )
            else:
                candidate = _refits_with(problem, left)
                loss = _full_loss(candidate)
            # What removing noise has gained isn't spent on columns that help. Those that show no sign
            # of helping get the benefit of the doubt, or one lucky refit would end the search.
            limit = best.value + tolerance * abs(best.value) + slack
            if all(values[name] <= 0 for name in removed):
                limit += np.nan_to_num(np.sqrt((loss - best).clustered(problem.structure.clusters).variance))
            accepted = bool(loss.value <= min(limit, full.value + allowance))
            steps.append(Step(len(left), float(loss.value), tuple(removed), accepted))
            if accepted:
                break
        else:
            break
        gone, best = [*gone, *removed], min(best, loss, key=lambda one: one.value)
        if len(left) == 1:
            values = dict.fromkeys(left, 0.0)
        else:
            current = candidate or _refits_with(problem, left)
            values = _ranking(current, method)
    return Search(problem, [*gone, *values], steps, len(values))


def _removals(values: dict[Hashable, float], allowance: float) -> list[list[Hashable]]:
    """What to try, the boldest first."""
    weakest, n_free = list(values), sum(value <= allowance for value in values.values())
    count = max(n_free // 2, 1)
    halvings = [weakest[: count >> shift] for shift in range(count.bit_length())]
    return [*halvings, *([name] for name in weakest[1:SINGLES_TRIED])]


def _ranking(refits: Refits, method: Method) -> dict[Hashable, float]:
    """Each feature's importance, the weakest first."""
    problem = refits.problem
    found = (
        routes.run(problem, refits.folds()) if method == "permutation" else drop_column.run(problem, refits)
    )
    return dict(sorted(zip(problem.features, found.values.tolist(), strict=True), key=lambda pair: pair[1]))


def _columns(problem: Problem, features: Iterable[Hashable]) -> set[int]:
    return {column for name in features for column in problem.features[name]}


def _refits_with(problem: Problem, features: Iterable[Hashable]) -> Refits:
    kept = set(features)
    gone = set(range(len(problem.table.names))) - _columns(problem, kept)
    model, table = narrowed(
        problem.model, problem.table, problem.target, gone, problem.seed, one_thread=False
    )
    groups = {
        name: list(map(problem.table.shown, columns))
        for name, columns in problem.features.items()
        if name in kept
    }
    return make_refits(
        replace(problem, model=model, table=table, groups=groups, wanted=list(groups), original=None)
    )


def _full_loss(refits: Refits) -> Estimate:
    return _loss(refits, refits.full())


def _loss_without(refits: Refits, columns: Collection[int]) -> Estimate:
    return _loss(refits, (fold.as_refitted() for fold in refits.without([columns])))


def _loss(refits: Refits, folds: Iterable[Predictions]) -> Estimate:
    metric, mean = refits.scoring.metrics[0], FoldMean()
    for fold in folds:
        score = metric.measure(fold.full[metric.response], fold.sample)
        mean.add(
            fold.sample, score.mapped(metric.shortfall(score.value), -1 if metric.higher_is_better else 1)
        )
    return mean.estimate()
