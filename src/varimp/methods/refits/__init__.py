"""Held-out predictions of a model and of its refits. Drop-column, analyze and select all score these."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.methods.contrast import BATCH_CELLS, Contrast, Scores, rows_of
from varimp.models.folds import Split
from varimp.results.importance import Importance
from varimp.stats.estimate import Estimate, Sample
from varimp.stats.metrics import Metric, Response
from varimp.work import blocks


@dataclass(frozen=True, eq=False)
class Predictions:
    """One fold's, by response: `full` is (rows, outputs) and `refits` (units, repeats, rows, outputs)."""

    sample: Sample
    full: Mapping[Response, Floats]
    refits: Mapping[Response, Floats]

    def scores(self, metric: Metric, label: int | None) -> Scores:
        rows = rows_of(self.sample, label)
        sample = self.sample.take(rows)
        each = metric.measure(self.refits[metric.response].take(rows, axis=2), sample)
        mean = Estimate(each.value.mean(axis=1), each.influence.mean(axis=1))
        return Scores(metric.measure(self.full[metric.response][rows], sample), mean)


class Refitted(Protocol):
    @property
    def notes(self) -> list[str]: ...

    @property
    def overlap(self) -> float:
        """See `varimp.stats.inference.infer`."""

    @property
    def splits(self) -> Sequence[Split] | None: ...

    def folds(self, units: Ints) -> Iterator[Predictions]: ...


def batches_of(contrast: Contrast) -> list[Ints]:
    parts = blocks(len(contrast.names), BATCH_CELLS // contrast.target.ideal.size)
    return [np.arange(part.start, part.stop) for part in parts]


def refit_importance(refitted: Refitted, contrast: Contrast, **known: Any) -> Importance:
    """The importance of the first units, as many as the contrast has names."""
    batches = ((units, refitted.folds(units)) for units in batches_of(contrast))
    return contrast.importance(
        batches, refitted.notes, sampled_by="fold" if refitted.splits else None, **known
    )
