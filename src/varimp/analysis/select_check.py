"""The check of `select`: the whole search is cross-validated, and that decides how many features stay."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import batched
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from varimp.analysis.choices import Method
from varimp.analysis.select_search import Search, rounding, search
from varimp.analysis.skill import Skill, measure_skill
from varimp.data.rows import Split, cross_fitted
from varimp.errors import InputError
from varimp.evaluation.differences import LossDifferences, Scoring, loss_differences
from varimp.evaluation.refits.base import Predictions
from varimp.evaluation.refits.learner import LearnerRefits
from varimp.stats.inference import REFIT_OVERLAP, infer

CHECK_FOLDS = 4
INNER_FOLDS = 3  # Fewer than the search's own, which is quicker and errs on the safe side.
# The promise is 90%. The rest allows for trying several sizes, and for costs that grow with more rows.
CONFIDENCE = 0.975
MOST_SIZES = 16


class Cost(NamedTuple):
    """What a removal adds to the loss."""

    found: LossDifferences
    low: float
    high: float
    margin: float  # up to the one-sided bound at CONFIDENCE

    @property
    def value(self) -> float:
        return float(self.found.estimate.value[0])


@dataclass(frozen=True)
class Check:
    size: int  # how many features stay
    repeats: Sequence[Search]  # the search without each fold
    scoring: Scoring
    full_loss: float
    cost: Cost
    skill: Skill  # with the features that stay


def check(found: Search, tolerance: float, method: Method) -> Check:
    """The fewest features, from where the search stopped, whose cost is surely within the tolerance."""
    held_out, n_features = _HeldOut(found, tolerance, method), len(found.order)
    scoring, numbers = held_out.scoring, list(range(len(held_out.repeats)))
    cost_at = cache(lambda size: held_out.cost(held_out.folds([size] * len(numbers))))
    full_loss = float(scoring.metrics[0].shortfall(cost_at(found.size).found.baseline))
    full_loss = full_loss if abs(full_loss) > rounding(scoring) else 0.0
    limit = tolerance * abs(full_loss) + rounding(scoring)

    def fewest(sizes: Sequence[int], judges: Sequence[int]) -> int:
        # Sizes are fitted as they are needed, one for each worker.
        for batch in batched(sizes, found.problem.workers.width, strict=False):
            held_out.plan(batch)
            for size in batch:
                if cost_at(size).found.samples[0, judges].mean() + cost_at(size).margin <= limit:
                    return size
        return n_features

    sizes = np.unique(np.geomspace(found.size, n_features, MOST_SIZES).round()).astype(int).tolist()
    while True:
        size = fewest(sizes, numbers)
        scored_at = [size] * len(numbers)
        if size < n_features and len(numbers) > 1:
            # A size that passes may have been lucky, so each fold is scored at the size that the others pick.
            scored_at = [fewest(sizes, [other for other in numbers if other != fold]) for fold in numbers]
        folds = held_out.folds(scored_at)
        cost = held_out.cost(folds)
        if size == n_features or cost.value + cost.margin <= limit:
            break
        sizes = [larger for larger in sizes if larger > size]
    skill = measure_skill(held_out.problem, [fold.as_refitted() for fold in folds], scoring.metrics[0])
    return Check(size, held_out.repeats, scoring, full_loss, cost, skill)


class _HeldOut:
    """Each fold's rows, scored with the features that a search without those rows would leave."""

    def __init__(self, found: Search, tolerance: float, method: Method) -> None:
        splits, self.repeats = _repeated(found, tolerance, method)
        self.problem = replace(found.problem, splits=splits)
        # Once is enough to compare the refits with the user's own model.
        originals = [*[None] * (len(splits) - 1), self.problem.original]
        self._refits = [
            LearnerRefits(replace(self.problem, splits=[split], original=original), ())
            for split, original in zip(splits, originals, strict=True)
        ]
        self.folds([found.size] * len(splits))  # The warnings say how the narrowest refits went.
        self.scoring = self._refits[-1].scoring

    def plan(self, sizes: Sequence[int]) -> None:
        for refits, repeat in zip(self._refits, self.repeats, strict=True):
            refits.plan(map(repeat.dropped, sizes))

    def folds(self, sizes: Sequence[int]) -> list[Predictions]:
        """With a number of features for each fold."""
        each = zip(self._refits, self.repeats, sizes, strict=True)
        return [next(refits.without([repeat.dropped(size)])) for refits, repeat, size in each]

    def cost(self, folds: Sequence[Predictions]) -> Cost:
        found = loss_differences(self.problem, self.scoring, ["the dropped columns"], folds)[0, None]
        variance, count = found.estimate.variance, found.n_independent
        if np.isnan(variance).any():  # A scorer isn't built from single rows. It has only the folds' spread.
            variance, count = found.samples.var(axis=1) / len(folds), len(folds)
        splits, value = self.problem.splits, found.estimate.value
        error = infer(value, variance, count, overlap=REFIT_OVERLAP * cross_fitted(splits)).errors[0]
        # Much of a cost can be a gain from fitting less noise, which takes the full allowance; see `infer`.
        interval = infer(value, variance, count, overlap=cross_fitted(splits))
        # That gain also shrinks as rows are added, and the user's model will have them all.
        unseen = 1 - np.mean([len(split.train) for split in splits]) / len(self.problem.table)
        high = interval.high[0] + unseen * max(-value[0], 0)
        return Cost(found, float(interval.low[0]), float(high), error * stdtrit(count - 1, CONFIDENCE))


def _repeated(found: Search, tolerance: float, method: Method) -> tuple[list[Split], list[Search]]:
    """The folds, and the search on the training rows of each."""
    problem = found.problem
    # In time only the later half is scored, since a short past would favour small models.
    n_folds = CHECK_FOLDS if problem.structure.time is None else 2 * CHECK_FOLDS - 1
    outer = replace(problem, cv=n_folds, splits=()).with_splits().splits[-CHECK_FOLDS:]
    inner = replace(problem, cv=INNER_FOLDS) if problem.cv is None and problem.splits else problem
    splits, searches = list[Split](), []
    for split in outer:
        training = inner.take(split.train)
        try:
            training = training.with_splits() if problem.splits else training
        except InputError:  # Given folds, a gap or a rare class may not suit every part of the rows.
            if split is outer[-1] and not splits:
                raise
        else:
            splits.append(split)
            searches.append(search(training, tolerance, method))
    return splits, searches
