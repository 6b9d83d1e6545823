"""From a metric with and without each feature to an Importance. Shared by the methods that score rows."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.errors import InputError, listing
from varimp.evaluation.problem import Problem
from varimp.evaluation.soundness import no_better, offset_notes
from varimp.results.importance import Form, Importance
from varimp.stats.buckets import N_BUCKETS, in_buckets, scaled_to
from varimp.stats.estimate import Estimate, FoldMean, Sample
from varimp.stats.inference import infer, with_training
from varimp.stats.metrics import MeanMetric, Metric
from varimp.stats.scorers import Scorer

BATCH_CELLS = 2**23  # Features are measured in batches whose per-row arrays have about this many entries.
CLEAR_LEAD = 1.645  # standard errors


class Scoring(NamedTuple):
    """How a set of folds is scored."""

    metrics: Sequence[Metric]
    notes: Sequence[str]
    cross_fitted: bool = False  # whether the scored rows also trained the models that score the others
    sampled_by: Literal["fold", "tree"] | None = None  # if there is a model for each
    guessing: float = np.nan  # the first metric's score without any column
    warnings: Sequence[str] = ()  # on refits that are unlike the given model, or keep the column


class Scores(NamedTuple):
    """One fold's metric as it is, and with each feature of a batch taken away."""

    baseline: Estimate
    without: Estimate  # (features,)
    repeats: Floats | None = None  # (features, repeats), where `without` is their mean


class Scorable(Protocol):
    """One model's evidence about a batch of features."""

    @property
    def sample(self) -> Sample: ...

    def scores(self, metric: Metric, label: int | None) -> Scores:
        """On all the sample's rows, or those of one class."""


@dataclass(frozen=True, eq=False)
class LossDifferences:
    """One metric's change for a batch of features, with each independent observation's part in it."""

    estimate: Estimate  # (features,)
    samples: Floats  # (features, folds or repeats)
    baseline: float
    n_rows: int
    n_independent: int
    baseline_error: float = np.nan
    training: Floats | None = None  # the variance from the rows that the models were fitted to
    buckets: Floats | None = None  # see `reduced`

    def combined(self, weights: Floats) -> LossDifferences:
        """Sums (sums, features) of the features' changes. Their errors allow for the covariance."""
        estimate = Estimate(weights @ self.estimate.value, weights @ self.estimate.influence)
        return replace(self, estimate=estimate, samples=weights @ self.samples)

    def reduced(self) -> LossDifferences:
        """With the same variances, and the covariances in `buckets`, but no longer as large as the table."""
        estimate, variance = self.estimate, self.estimate.variance
        buckets = in_buckets(estimate.influence) if self.buckets is None else self.buckets
        return replace(
            self,
            estimate=estimate.reduced(),
            buckets=scaled_to(buckets, variance) if buckets.size else buckets,
        )


type Key = tuple[int, int | None]  # a metric's place, and a class or None for all rows
type Batch = tuple[Ints, Mapping[Key, LossDifferences]]  # with the places of its features


def change(form: Form, metric: Metric, baseline: Any, without: Any) -> Any:
    """The importance from two scores, as estimates or as plain numbers."""
    if form == "ratio":
        return without / baseline
    return baseline - without if metric.higher_is_better else without - baseline


def check_form(form: Form, metrics: Sequence[Metric]) -> None:
    for metric in metrics:
        if form == "ratio" and not metric.is_loss:
            raise InputError(
                f"form='ratio' needs a loss, and {metric.name} isn't one. Use form='difference'."
            )


def rows_of(sample: Sample, label: int | None) -> Ints:
    """Where the sample has rows of a class, or of any class for None, that carry weight."""
    counts = sample.target.weight > 0
    return np.flatnonzero(counts if label is None else counts & (sample.target.strata == label))


def loss_differences(
    problem: Problem, scoring: Scoring, names: Sequence[Hashable], folds: Iterable[Scorable]
) -> dict[Key, LossDifferences]:
    """The mean over folds, for each metric and for each class that it can score alone."""
    means: dict[Key, FoldMean] = defaultdict(FoldMean)
    baselines: dict[Key, list[tuple[float, float]]] = defaultdict(list)
    repeats: dict[Key, Floats] = {}
    pooled = problem.target.query
    for number, fold in enumerate(folds, 1):
        where = f" on {scoring.sampled_by} {number}" if scoring.sampled_by else ""
        weights = np.bincount(fold.sample.target.strata, fold.sample.target.weight)
        for key in keys_for(problem, scoring, weights):
            metric, label = scoring.metrics[key[0]], key[1]
            scores, difference = measure(problem.form, metric, label, fold.scores, names, where)
            means[key].add(fold.sample.take(rows_of(fold.sample, label)), difference)
            baselines[key].append((scores.baseline.value, float(scores.baseline.clustered(pooled).variance)))
            if scores.repeats is not None:
                repeats[key] = change(problem.form, metric, scores.baseline.value, scores.repeats)

    if not means:
        raise InputError("None of its rows is held out.")
    clusters, found = problem.structure.clusters, {}
    weight = (
        problem.target.weight if scoring.sampled_by or scoring.cross_fitted else np.ones(len(problem.target))
    )
    is_series = problem.structure.time is not None and not problem.structure.is_panel
    for key, mean in means.items():
        rows, (scores_each, variances) = mean.rows, np.transpose(baselines[key])
        estimate = mean.estimate().clustered(clusters)
        variance = variances.mean() if np.isfinite(variances).all() else scores_each.var()
        found[key] = LossDifferences(
            estimate.in_sequence() if is_series else estimate,
            repeats[key] if key in repeats and len(mean.values) == 1 else np.stack(mean.values, axis=-1),
            float(scores_each.mean()),
            len(rows),
            problem.structure.n_independent(rows, weight),
            float(np.sqrt(variance / len(variances))),
        )
    return found


def keys_for(problem: Problem, scoring: Scoring, stratum_sizes: Any) -> Iterator[Key]:
    labels = np.flatnonzero(stratum_sizes[: len(problem.target.task.classes)]).tolist()
    for place, metric in enumerate(scoring.metrics):
        for label in (None, *labels) if isinstance(metric, MeanMetric) else (None,):
            yield place, label


def measure(
    form: Form,
    metric: Metric,
    label: int | None,
    scores_of: Callable[[Metric, int | None], Scores],
    names: Sequence[Hashable],
    where: str = "",
) -> tuple[Scores, Estimate]:
    """One fold's scores and their change, refusing any that mean nothing."""
    with np.errstate(all="ignore"):
        scores = scores_of(metric, label)
        baseline, without = scores.baseline.value, scores.without.value
        if label is not None:
            if form == "ratio" and baseline == 0:  # This class has no ratio.
                scores = scores._replace(baseline=scores.baseline.mapped(np.nan, 1))
        elif not np.isfinite(baseline) or not np.isfinite(without).all():
            failed = listing(names[place] for place in np.flatnonzero(~np.isfinite(without)).tolist())
            when = f"for {failed}" if np.isfinite(baseline) else "with every column in place"
            raise InputError(
                f"{metric.name} isn't finite {when}{where}: it doesn't suit the target or the predictions. "
                "Choose another metric."
            )
        elif form == "ratio" and baseline < 0 and not metric.higher_is_better:
            raise InputError(
                f"The model's {metric.name} is below 0, so a ratio would be reversed. Use form='difference'."
            )
        elif form == "ratio" and abs(baseline) <= 1e-15 * np.abs(without).max(initial=0):
            raise InputError(
                f"The model's {metric.name} is 0, so there is no ratio to it. Use form='difference'."
            )
        return scores, change(form, metric, scores.baseline, scores.without)


def to_importance(
    method: str,
    problem: Problem,
    scoring: Scoring,
    batches: Iterable[Batch],
    overlap: float = 0.0,
    widening: float = 1.0,
    **known: Any,
) -> Importance:
    """Features in no batch make no difference. `overlap` counts under cross-fitting; see `infer`."""
    names, null = tuple(problem.features), float(problem.form == "ratio")
    parts: dict[Key, list[tuple[Ints, LossDifferences]]] = defaultdict(list)
    for places, found in batches:
        for key, differences in found.items():
            wants_buckets = key[1] is None and not isinstance(scoring.metrics[key[0]], Scorer)
            parts[key].append(
                (
                    places,
                    (differences if wants_buckets else replace(differences, buckets=np.empty(0))).reduced(),
                )
            )

    def result(key: Key, **more: Any) -> Importance:
        metric, first = scoring.metrics[key[0]], parts[key][0][1]
        values, samples = np.full(len(names), null), np.full((len(names), first.samples.shape[1]), null)
        variance = np.full(len(names), np.nan if isinstance(metric, Scorer) else 0.0)
        training, buckets = np.zeros(len(names)), np.zeros((len(names), N_BUCKETS))
        for places, part in parts[key]:
            training[places] = 0 if part.training is None else part.training
            if part.buckets is not None and part.buckets.size:
                buckets[places] = part.buckets
            values[places], variance[places] = part.estimate.value, part.estimate.variance
            samples[places] = part.samples
        inference = infer(
            values,
            widening * variance,
            first.n_independent,
            null=null,
            overlap=overlap * scoring.cross_fitted,
        )
        if training.any():
            inference = with_training(inference, values, training, null, first.n_independent)
        figures: dict[str, Any] = (
            {"buckets": buckets, "rows_digest": problem.rows_digest} if buckets.any() else {}
        )
        figures |= {
            "baseline": first.baseline,
            "n_rows": first.n_rows,
            "n_independent": first.n_independent,
        }
        figures |= inference._asdict() | {"sampled_by": scoring.sampled_by} | known | more
        return Importance.of(
            method, names, values, samples=samples, metric=metric.name, form=problem.form, **figures
        )

    results = []
    for place, metric in enumerate(scoring.metrics):
        labels = enumerate(problem.target.task.classes)
        by_class = tuple((label, result((place, code))) for code, label in labels if (place, code) in parts)
        notes = [*scoring.warnings, *scoring.notes, *problem.structure.notes]
        if isinstance(metric, Scorer):
            notes.append(f"{metric.name} isn't built from single rows, so it has no intervals.")
        results.append(result((place, None), classes=by_class, notes=notes))
    return _beside_guessing(
        replace(results[0], other_metrics=tuple(results[1:])), problem, scoring, parts[0, None][0][1]
    )


def _beside_guessing(
    result: Importance, problem: Problem, scoring: Scoring, found: LossDifferences
) -> Importance:
    """A useless model loses to a constant by any mean loss. By any other metric, it wins half the time."""
    metric = scoring.metrics[0]
    if not np.isfinite(scoring.guessing):
        return result
    lead = metric.shortfall(scoring.guessing) - metric.shortfall(found.baseline)
    is_loss = isinstance(metric, MeanMetric) and metric.response != "label"
    if lead > (0 if is_loss else CLEAR_LEAD * np.nan_to_num(found.baseline_error)):
        return replace(result, beats_guessing=True, notes=(*offset_notes(problem, result), *result.notes))
    warning = no_better(problem, metric, found.baseline, scoring.guessing)
    return replace(result, beats_guessing=False, notes=(warning, *result.notes))
