"""How good a model is, beside guessing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from varimp.arrays import Floats
from varimp.evaluation.problem import Problem
from varimp.evaluation.refits.base import Predictions
from varimp.results.findings import ClassReport
from varimp.stats.estimate import FoldMean
from varimp.stats.inference import LEVEL, p_above
from varimp.stats.losses import mistake
from varimp.stats.metrics import Metric

NO_SKILL = "The model is no better than guessing, so don't act on this result."


@dataclass(frozen=True)
class Skill:
    score: float
    no_information_score: float
    beats_guessing: bool
    accuracy: float | None = None
    no_information_accuracy: float | None = None
    classes: tuple[ClassReport, ...] = ()


def measure_skill(problem: Problem, folds: Sequence[Predictions], metric: Metric) -> Skill:
    """The guess is the training rows' mean, or their shares of the classes."""
    lead, scores, predictions, guesses, target = FoldMean(), [], [], [], problem.target
    trained = [target.take(train) for train, _ in problem.splits] or [target]
    for fold, training in zip(folds, trained, strict=True):
        predictions.append(fold.full[metric.response])
        guesses.append(np.broadcast_to(training.mean, predictions[-1].shape))
        model = metric.measure(predictions[-1], fold.sample)
        guessing = metric.measure(guesses[-1], fold.sample)
        lead.add(fold.sample, model - guessing if metric.higher_is_better else guessing - model)
        scores.append((model.value, guessing.value))
    ahead = lead.estimate().clustered(problem.structure.clusters)
    unproven = p_above(ahead.value, np.sqrt(ahead.variance), ahead.influence.size) >= LEVEL
    score, no_information_score = np.mean(scores, axis=0).tolist()
    skill = (score, no_information_score, bool(ahead.value > 0 and not unproven))
    is_chance = all(((one >= 0) & (one <= 1)).all() for one in predictions)
    if not target.task.classes or not is_chance:
        return Skill(*skill)
    scored = target.take(np.concatenate([fold.sample.rows for fold in folds]))
    right, guessed = (1 - mistake(np.concatenate(each), scored.one_hot) for each in (predictions, guesses))
    classes = tuple(
        ClassReport(
            label, int(np.sum(target.strata == code)), _share(right, scored.weight * (scored.strata == code))
        )
        for code, label in enumerate(target.task.classes)
    )
    return Skill(*skill, _share(right, scored.weight), _share(guessed, scored.weight), classes)


def _share(right: Floats, weight: Floats) -> float | None:
    return float(np.average(right, weights=weight)) if weight.any() else None
