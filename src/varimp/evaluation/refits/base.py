"""What the embedded forest's refits and any other learner's have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from varimp.arrays import Flags, Floats
from varimp.data.tasks.base import Response
from varimp.evaluation.differences import Key, LossDifferences, Scores, Scoring, loss_differences, rows_of
from varimp.evaluation.folds import Folds
from varimp.evaluation.problem import Problem
from varimp.stats.estimate import Estimate, Sample
from varimp.stats.metrics import Metric

type Columns = frozenset[int]


@dataclass(frozen=True, eq=False)
class Predictions:
    """One fold's, by response: `full` is (rows, outputs) and `refits` (sets, repeats, rows, outputs)."""

    sample: Sample
    full: Mapping[Response, Floats]
    refits: Mapping[Response, Floats]

    def within(self, marked: Flags) -> Predictions:
        kept = np.flatnonzero(marked[self.sample.rows])
        full = {response: each[kept] for response, each in self.full.items()}
        refits = {response: each.take(kept, axis=2) for response, each in self.refits.items()}
        return Predictions(self.sample.take(kept), full, refits)

    def as_refitted(self) -> Predictions:
        """With the first refit in the full model's place."""
        full = {response: each[0, 0] for response, each in self.refits.items()}
        return Predictions(self.sample, full, self.refits)

    def scores(self, metric: Metric, label: int | None) -> Scores:
        rows = rows_of(self.sample, label)
        sample, refits = self.sample.take(rows), self.refits[metric.response]
        each = metric.measure(refits if len(rows) == refits.shape[2] else refits.take(rows, axis=2), sample)
        mean = Estimate(each.value.mean(axis=1), each.influence.mean(axis=1))
        return Scores(metric.measure(self.full[metric.response][rows], sample), mean)


class Refits(ABC):
    """A problem's full model, and its refits without any sets of columns."""

    def __init__(self, problem: Problem, planned: Iterable[Collection[int]]) -> None:
        self.problem = problem
        self._planned: dict[Columns, None] = {}
        self.plan(planned)

    def plan(self, column_sets: Iterable[Collection[int]]) -> None:
        """Say which refits will be wanted, so that they are all made together. It changes no result."""
        self._planned |= dict.fromkeys(map(frozenset, column_sets))

    @property
    @abstractmethod
    def scoring(self) -> Scoring: ...

    @abstractmethod
    def without(self, column_sets: Sequence[Collection[int]]) -> Iterator[Predictions]:
        """Fold by fold."""

    def full(self) -> list[Predictions]:
        return list(self.without([]))

    @abstractmethod
    def folds(self) -> Folds:
        """The models with every column, ready for the methods that need no refit."""

    def differences(
        self, features: Mapping[Hashable, Collection[int]], marked: Flags | None = None
    ) -> dict[Key, LossDifferences]:
        """On all the rows, or the marked ones."""
        self.plan(features.values())
        folds = self.without(list(features.values()))
        if marked is not None:
            folds = (fold.within(marked) for fold in folds if marked[fold.sample.rows].any())
        return loss_differences(self.problem, self.scoring, list(features), folds)
