"""How good a model is, beside guessing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from varimp.arrays import Floats
from varimp.evaluation.problem import Problem
from varimp.evaluation.refits.base import Predictions
from varimp.evaluation.soundness import IF_REFITTED
from varimp.results.findings import ClassReport
from varimp.stats.estimate import FoldMean, sample_of
from varimp.stats.inference import LEVEL, p_above
from varimp.stats.losses import brier, mistake
from varimp.stats.metrics import ROC_AUC, Metric

CLEAR = 0.001
NO_SKILL = f"As far as these rows show, the model is no better than guessing. Don't act on it. {IF_REFITTED}"
ONLY_SHARES = "The model is no better than guessing, so go by the shares and not by what a refit loses."


@dataclass(frozen=True)
class Skill:
    score: float
    no_information_score: float
    beats_guessing: bool
    explained: float | None = None  # the share of the squared error of guessing that the model removes
    auc: float | None = None
    accuracy: float | None = None
    no_information_accuracy: float | None = None
    classes: tuple[ClassReport, ...] = ()


def measure_skill(problem: Problem, folds: Sequence[Predictions], metric: Metric) -> Skill:
    """The guess is the training rows' mean, or their shares of the classes."""
    lead, scores, predictions, guesses, target = FoldMean(), [], [], [], problem.target
    trained = [target.take(train) for train, _ in problem.splits] or [target]
    for fold, training in zip(folds, trained, strict=True):
        predictions.append(fold.full[metric.response])
        guesses.append(np.broadcast_to(training.guess, predictions[-1].shape))
        model = metric.measure(predictions[-1], fold.sample)
        guessing = metric.measure(guesses[-1], fold.sample)
        lead.add(fold.sample, model - guessing if metric.higher_is_better else guessing - model)
        scores.append((model.value, guessing.value))
    ahead = lead.estimate().clustered(problem.structure.clusters)
    n_independent = problem.structure.n_independent(lead.rows, target.weight)
    unproven = p_above(ahead.value, np.sqrt(ahead.variance), n_independent) >= LEVEL
    score, no_information_score = np.mean(scores, axis=0).tolist()
    skill = (score, no_information_score, bool(ahead.value > 0 and not unproven))
    scored = target.take(rows := np.concatenate([fold.sample.rows for fold in folds]))
    predicted, guessed = (
        scored.finished(np.concatenate(predictions)),
        scored.finished(np.concatenate(guesses)),
    )
    explained = auc = None
    if metric.response == target.task.response and target.working is target:
        error, spread = (scored.weight @ brier(each, scored.one_hot) for each in (predicted, guessed))
        explained = float(1 - error / spread) if spread else None
    if not target.task.classes or not ((predicted >= 0) & (predicted <= 1)).all():
        return Skill(*skill, explained)
    if metric.response != "label" and np.bincount(scored.strata, scored.weight, scored.n_strata).all():
        ranking = ROC_AUC.measure(predicted, sample_of(scored, np.arange(len(scored))))
        auc, clusters = float(ranking.value), problem.structure.clusters
        ranking = ranking.clustered(None if clusters is None else clusters[..., rows])
        # With a rare class, a model can order the rows well and still gain little in the metric.
        if p_above(ranking.value - 0.5, np.sqrt(ranking.variance), n_independent) < CLEAR:
            skill = (score, no_information_score, True)
    right, right_by_guessing = (1 - mistake(each, scored.one_hot) for each in (predicted, guessed))
    classes = tuple(
        ClassReport(
            label, int(np.sum(target.strata == code)), _share(right, scored.weight * (scored.strata == code))
        )
        for code, label in enumerate(target.task.classes)
    )
    return Skill(
        *skill,
        explained,
        auc,
        _share(right, scored.weight),
        _share(right_by_guessing, scored.weight),
        classes,
    )


def _share(right: Floats, weight: Floats) -> float | None:
    return float(np.average(right, weights=weight)) if weight.any() else None
