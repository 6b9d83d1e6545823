"""What the embedded forest's refits and any other learner's have in common."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.methods.contrast import BATCH_CELLS, Contrast, Scores, rows_of
from varimp.methods.permutation.trials import Setup
from varimp.models.folds import Design, cross_fitted
from varimp.models.refitting import Recipe
from varimp.results.importance import Form, Importance
from varimp.stats.estimate import Estimate, Sample
from varimp.stats.inference import REFIT_OVERLAP
from varimp.stats.metrics import Metric, Response
from varimp.work import Workers, blocks


@dataclass(frozen=True, eq=False)
class Predictions:
    """One fold's, by response: `full` is (rows, outputs) and `refits` (units, repeats, rows, outputs)."""

    sample: Sample
    full: Mapping[Response, Floats]
    refits: Mapping[Response, Floats]

    def scores(self, metric: Metric, label: int | None) -> Scores:
        rows = rows_of(self.sample, label)
        sample, refits = self.sample.take(rows), self.refits[metric.response]
        each = metric.measure(refits if len(rows) == refits.shape[2] else refits.take(rows, axis=2), sample)
        mean = Estimate(each.value.mean(axis=1), each.influence.mean(axis=1))
        return Scores(metric.measure(self.full[metric.response][rows], sample), mean)


class Refits(ABC):
    """A recipe's full model and its refits. A unit is a set of columns, and is known by its place."""

    metrics: list[Metric]

    def __init__(self, recipe: Recipe, metric: Any, workers: Workers) -> None:
        self.recipe, self._metric, self._workers = recipe, metric, workers

    @property
    @abstractmethod
    def notes(self) -> list[str]: ...

    @abstractmethod
    def drop(self, units: Sequence[Sequence[int]]) -> None:
        """Refit without each unit, in place of any earlier refits."""

    @abstractmethod
    def folds(self, units: Ints) -> Iterator[Predictions]: ...

    @abstractmethod
    def full_models(self) -> Setup:
        """The models with every column, ready for the methods that need no refit."""

    def contrast(self, method: str, names: Iterable[Hashable], form: Form, design: Design) -> Contrast:
        splits = self.recipe.splits
        overlap = REFIT_OVERLAP * (not splits or cross_fitted(splits))
        return Contrast(
            method,
            tuple(names),
            self.metrics,
            form,
            self.recipe.target,
            overlap,
            design.clusters,
            "fold" if splits else None,
        )

    def importance(self, contrast: Contrast, **known: Any) -> Importance:
        """Of the first units, as many as the contrast has names."""
        batches = ((units, self.folds(units)) for units in batches_of(contrast))
        return contrast.importance(batches, self.notes, sampled_by=contrast.over, **known)


def batches_of(contrast: Contrast) -> list[Ints]:
    parts = blocks(len(contrast.names), BATCH_CELLS // contrast.target.ideal.size)
    return [np.arange(part.start, part.stop) for part in parts]
