"""From a metric with and without each column to an Importance. Shared by the methods that score rows."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, get_args

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.errors import InputError, listing, unknown
from varimp.results.importance import Form, Importance
from varimp.stats.estimate import Estimate, FoldMean, Sample
from varimp.stats.inference import infer
from varimp.stats.metrics import MeanMetric, Metric
from varimp.stats.scorers import Scorer
from varimp.tables.target import Target

BATCH_CELLS = 2**23  # Columns are measured in batches whose per-row arrays have about this many entries.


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


class Summed(Protocol):
    """One model's evidence from independent rows that are known only by their sums."""

    def n_rows(self, label: int | None) -> int: ...

    def scores(self, metric: Metric, label: int | None) -> Scores: ...


class _Figures(NamedTuple):
    values: Floats
    variance: Floats
    samples: Floats
    baseline: float
    n_rows: int
    n_independent: int


class _Tally:
    """One metric on one set of rows, over the folds."""

    def __init__(self) -> None:
        self.changes = FoldMean()
        self.baselines: list[float] = []
        self.repeats: Floats | None = None

    def figures(self, clusters: Ints | None) -> _Figures:
        mean, rows = self.changes.estimate().clustered(clusters), self.changes.rows
        one_fold = len(self.baselines) == 1 and self.repeats is not None
        samples: Any = self.repeats if one_fold else np.stack(self.changes.values, axis=-1)
        n_independent = len(rows if clusters is None else np.unique(clusters[rows]))
        return _Figures(
            mean.value, mean.variance, samples, float(np.mean(self.baselines)), len(rows), n_independent
        )


@dataclass(frozen=True)
class Contrast:
    """What to measure, and how to state it."""

    method: str
    names: tuple[Hashable, ...]
    metrics: Sequence[Metric]
    form: Form
    target: Target
    overlap: float  # see `infer`
    clusters: Ints | None = None
    over: str | None = None  # "fold" or "tree", if there is a model for each
    widening: float = 1.0  # of the variance, for noise that the rows don't show

    def __post_init__(self) -> None:
        if self.form not in get_args(Form):
            raise unknown("form", self.form, get_args(Form))
        for metric in self.metrics:
            if self.form == "ratio" and not metric.is_loss:
                raise InputError(
                    f"form='ratio' needs a loss, and {metric.name} isn't one. Use form='difference'."
                )

    def importance(
        self, batches: Iterable[tuple[Ints, Iterable[Fold]]], notes: Sequence[str], **known: Any
    ) -> Importance:
        """Combine batches of (positions among `names`, folds). Names in no batch make no difference."""
        parts: dict[tuple[int, int | None], list[_Figures]] = defaultdict(list)
        covered = []
        for positions, folds in batches:
            covered.append(positions)
            tallies: dict[tuple[int, int | None], _Tally] = defaultdict(_Tally)
            for fold in folds:
                for index, metric in enumerate(self.metrics):
                    for label in (None, *self._labels(metric, fold.sample)):
                        self._add(tallies[index, label], fold, positions, metric, label)
            for key, tally in tallies.items():
                parts[key].append(tally.figures(self.clusters))
        return self._assembled(np.concatenate(covered), parts, notes, **known)

    def of_sums(self, positions: Ints, summed: Summed, notes: Sequence[str], **known: Any) -> Importance:
        parts: dict[tuple[int, int | None], list[_Figures]] = {}
        for index, metric in enumerate(self.metrics):
            for label in (None, *filter(summed.n_rows, range(len(self.target.classes or ())))):
                scores, change = self._measure(summed, positions, metric, label)
                sizes = (summed.n_rows(label),) * 2
                figures = _Figures(
                    change.value, change.variance, change.value[:, None], float(scores.baseline.value), *sizes
                )
                parts[index, label] = [figures]
        return self._assembled(positions, parts, notes, **known)

    def _assembled(
        self,
        positions: Ints,
        parts: dict[tuple[int, int | None], list[_Figures]],
        notes: Sequence[str],
        **known: Any,
    ) -> Importance:
        classes, results = self.target.classes or (), []
        for index, metric in enumerate(self.metrics):
            by_class = tuple(
                (label, self._result(metric, positions, parts[index, code], **known))
                for code, label in enumerate(classes)
                if (index, code) in parts
            )
            silent = [f"{metric.name} isn't built from single rows, so it has no intervals."] * isinstance(
                metric, Scorer
            )
            results.append(
                self._result(
                    metric, positions, parts[index, None], classes=by_class, notes=(*notes, *silent), **known
                )
            )
        return replace(results[0], other_metrics=tuple(results[1:]))

    def change(self, metric: Metric, baseline: Any, without: Any) -> Any:
        """The importance from two scores, as estimates or as plain numbers."""
        if self.form == "ratio":
            return without / baseline
        return baseline - without if metric.higher_is_better else without - baseline

    def _labels(self, metric: Metric, sample: Sample) -> list[int]:
        """The classes that can be scored on their own."""
        if self.target.classes is None or not isinstance(metric, MeanMetric):
            return []
        return np.flatnonzero(np.bincount(sample.target.codes, sample.target.weight)).tolist()

    def _add(self, tally: _Tally, fold: Fold, positions: Ints, metric: Metric, label: int | None) -> None:
        where = f" on {self.over} {len(tally.baselines) + 1}" if self.over else ""
        scores, change = self._measure(fold, positions, metric, label, where)
        tally.changes.add(fold.sample.take(rows_of(fold.sample, label)), change)
        tally.baselines.append(scores.baseline.value)
        if scores.repeats is not None:
            tally.repeats = self.change(metric, scores.baseline.value, scores.repeats)

    def _measure(
        self, source: Fold | Summed, positions: Ints, metric: Metric, label: int | None, where: str = ""
    ) -> tuple[Scores, Estimate]:
        with np.errstate(all="ignore"):
            scores = source.scores(metric, label)
            if label is None:
                self._check(metric, scores, positions, where)
            elif self.form == "ratio" and scores.baseline.value == 0:  # This class has no ratio.
                scores = scores._replace(baseline=scores.baseline.mapped(np.nan, 1))
            return scores, self.change(metric, scores.baseline, scores.without)

    def _check(self, metric: Metric, scores: Scores, positions: Ints, where: str) -> None:
        failed = [self.names[position] for position in positions[~np.isfinite(scores.without.value)]]
        if (whole := not np.isfinite(scores.baseline.value)) or failed:
            change = "with every column in place" if whole else f"for {listing(failed)}"
            raise InputError(
                f"{metric.name} isn't finite {change}{where}: it doesn't suit the target or the predictions. "
                "Choose another metric."
            )
        if self.form == "ratio" and abs(scores.baseline.value) <= 1e-15 * np.abs(scores.without.value).max(
            initial=0
        ):
            raise InputError(
                f"The model's {metric.name} is 0, so there is no ratio to it. Use form='difference'."
            )

    def _result(self, metric: Metric, positions: Ints, parts: Sequence[_Figures], **known: Any) -> Importance:
        null, first = float(self.form == "ratio"), parts[0]
        values = np.full(len(self.names), null)
        variance = np.full(len(self.names), np.nan if isinstance(metric, Scorer) else 0.0)
        samples = np.full((len(self.names), first.samples.shape[1]), null)
        values[positions] = np.concatenate([part.values for part in parts])
        variance[positions] = np.concatenate([part.variance for part in parts])
        samples[positions] = np.concatenate([part.samples for part in parts])
        inference = infer(
            values, self.widening * variance, first.n_independent, null=null, overlap=self.overlap
        )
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
            n_independent=first.n_independent,
            **known,
        )


def rows_of(sample: Sample, label: int | None) -> Ints:
    """Where the sample has rows of a class, or of any class for None, that carry weight."""
    counts = sample.target.weight > 0
    return np.flatnonzero(counts if label is None else counts & (sample.target.codes == label))
