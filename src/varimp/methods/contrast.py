"""From a metric with and without each column to an Importance. Shared by the methods that score rows."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, get_args

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.errors import InputError, unknown
from varimp.results.importance import Form, Importance
from varimp.stats.estimate import Estimate, Sample, mean_of_folds
from varimp.stats.inference import infer
from varimp.stats.metrics import MeanMetric, Metric
from varimp.tables.target import Target

BATCH_CELLS = 2**24  # Columns are measured in batches whose per-row arrays have about this many entries.


class Scores(NamedTuple):
    """One fold's metric as it is, and with each column of a batch taken away."""

    baseline: Estimate
    without: Estimate  # (columns,)
    repeats: Floats | None = None  # (columns, repeats), where `without` is their mean


class Fold(Protocol):
    """One model's evidence about a batch of columns."""

    @property
    def sample(self) -> Sample: ...

    def scores(self, metric: Metric, label: int | None) -> Scores:
        """On all the sample's rows, or those of one class."""


class _Figures(NamedTuple):
    values: Floats
    variance: Floats
    samples: Floats
    baseline: float
    n_rows: int


@dataclass(frozen=True)
class Contrast:
    """What to measure, and how to state it."""

    method: str
    names: tuple[Hashable, ...]
    metrics: Sequence[Metric]
    form: Form
    target: Target
    overlap: float  # see `infer`

    def __post_init__(self) -> None:
        if self.form not in get_args(Form):
            raise unknown("form", self.form, get_args(Form))
        for metric in self.metrics:
            if self.form == "ratio" and not metric.is_loss:
                raise InputError(
                    f"form='ratio' needs a loss, and {metric.name} isn't one. Use form='difference'."
                )

    def importance(self, batches: Iterable[tuple[Ints, Sequence[Fold]]], notes: Sequence[str]) -> Importance:
        """Combine batches of (positions among `names`, folds). Names in no batch make no difference."""
        parts: dict[tuple[int, int | None], list[_Figures]] = {}
        covered = []
        for positions, folds in batches:
            covered.append(positions)
            for index, metric in enumerate(self.metrics):
                for label in (None, *self._labels(metric)):
                    if present := [fold for fold in folds if len(rows_of(fold.sample, label))]:
                        parts.setdefault((index, label), []).append(self._figures(present, metric, label))
        positions = np.concatenate(covered)
        results = []
        for index, metric in enumerate(self.metrics):
            each = {
                label: self._result(metric, positions, part)
                for (i, label), part in parts.items()
                if i == index
            }
            overall, classes = each.pop(None), self.target.classes or ()
            silent = [f"{metric.name} isn't built from single rows, so it has no intervals."]
            results.append(
                replace(
                    overall,
                    classes=tuple(
                        (classes[label], result) for label, result in each.items() if label is not None
                    ),
                    notes=(*notes, *silent * bool(np.isnan(overall.errors).any())),
                )
            )
        return replace(results[0], other_metrics=tuple(results[1:]))

    def change(self, metric: Metric, baseline: Any, without: Any) -> Any:
        """The importance from two scores, as estimates or as plain numbers."""
        if self.form == "ratio":
            return without / baseline
        return baseline - without if metric.higher_is_better else without - baseline

    def _labels(self, metric: Metric) -> range:
        return range(len(self.target.classes or ()) if isinstance(metric, MeanMetric) else 0)

    def _figures(self, folds: Sequence[Fold], metric: Metric, label: int | None) -> _Figures:
        baselines, repeats, scored = [], [], np.zeros(len(self.target), bool)

        def changes() -> Iterable[tuple[Sample, Estimate]]:
            for fold in folds:
                scores = fold.scores(metric, label)
                if label is None:
                    _check_scores(metric, scores, self.form)
                sample = fold.sample if label is None else fold.sample.take(rows_of(fold.sample, label))
                scored[sample.rows[sample.target.weight > 0]] = True
                baselines.append(scores.baseline.value)
                if scores.repeats is not None:
                    repeats.append(self.change(metric, scores.baseline.value, scores.repeats))
                yield sample, self.change(metric, scores.baseline, scores.without)

        with np.errstate(divide="ignore", invalid="ignore"):  # One class may have no loss to take a ratio to.
            mean, per_fold = mean_of_folds(changes())
        samples = repeats[0] if len(repeats) == 1 else per_fold
        return _Figures(mean.value, mean.variance, samples, float(np.mean(baselines)), int(scored.sum()))

    def _result(self, metric: Metric, positions: Ints, parts: Sequence[_Figures]) -> Importance:
        null, first = float(self.form == "ratio"), parts[0]
        values, variance = np.full(len(self.names), null), np.zeros(len(self.names))
        samples = np.full((len(self.names), first.samples.shape[1]), null)
        values[positions] = np.concatenate([part.values for part in parts])
        variance[positions] = np.concatenate([part.variance for part in parts])
        samples[positions] = np.concatenate([part.samples for part in parts])
        inference = infer(values, variance, first.n_rows, null=null, overlap=self.overlap)
        return Importance.of(
            self.method,
            self.names,
            values,
            **inference._asdict(),
            samples=samples,
            metric=metric.name,
            form=self.form,
            baseline=first.baseline,
            n_rows=first.n_rows,
        )


def rows_of(sample: Sample, label: int | None) -> Ints:
    """Where the sample has rows of a class, or of any class for None, that carry weight."""
    counts = sample.target.weight > 0
    return np.flatnonzero(counts if label is None else counts & (sample.target.codes == label))


def _check_scores(metric: Metric, scores: Scores, form: Form) -> None:
    if not (np.isfinite(scores.baseline.value).all() and np.isfinite(scores.without.value).all()):
        raise InputError(
            f"{metric.name} isn't finite for this target and these predictions. Choose another metric."
        )
    if form == "ratio" and scores.baseline.value == 0:
        raise InputError(
            f"The model's {metric.name} is 0, so there is no ratio to it. Use form='difference'."
        )
