"""How good a model is, beside guessing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from varimp.arrays import Floats
from varimp.methods.refits.base import Predictions
from varimp.models.folds import Design, Split
from varimp.results.analysis import ClassReport
from varimp.stats.estimate import FoldMean
from varimp.stats.inference import LEVEL, p_above
from varimp.stats.losses import mistake
from varimp.stats.metrics import Metric
from varimp.tables.target import Target

NO_SKILL = "The model is no better than guessing, so don't act on this result."


@dataclass(frozen=True)
class Skill:
    score: float
    no_information_score: float
    beats_guessing: bool
    accuracy: float | None = None
    no_information_accuracy: float | None = None
    classes: tuple[ClassReport, ...] = ()


def measure_skill(
    folds: Sequence[Predictions],
    splits: Sequence[Split],
    target: Target,
    metric: Metric,
    design: Design,
) -> Skill:
    """The guess is the training rows' mean, or their shares of the classes."""
    lead, scores, predictions, guesses = FoldMean(), [], [], []
    for fold, train in zip(
        folds, [train for train, _ in splits] if splits else [np.arange(len(target))], strict=True
    ):
        predictions.append(fold.full[metric.response])
        mean = np.average(target.ideal[train], axis=0, weights=target.weight[train])
        guesses.append(np.broadcast_to(mean, predictions[-1].shape))
        model = metric.measure(predictions[-1], fold.sample)
        guessing = metric.measure(guesses[-1], fold.sample)
        lead.add(fold.sample, model - guessing if metric.higher_is_better else guessing - model)
        scores.append((model.value, guessing.value))
    ahead = lead.estimate().clustered(design.clusters)
    unproven = p_above(ahead.value, np.sqrt(ahead.variance), ahead.influence.size) >= LEVEL
    score, no_information_score = np.mean(scores, axis=0).tolist()
    skill = (score, no_information_score, bool(ahead.value > 0 and not unproven))
    is_chance = all(((one >= 0) & (one <= 1)).all() for one in predictions)
    if target.classes is None or not is_chance:
        return Skill(*skill)
    scored = target.take(np.concatenate([fold.sample.rows for fold in folds]))
    right, guessed = (1 - mistake(np.concatenate(each), scored.ideal) for each in (predictions, guesses))
    classes = tuple(
        ClassReport(
            label, int(np.sum(target.codes == code)), _share(right, scored.weight * (scored.codes == code))
        )
        for code, label in enumerate(target.classes)
    )
    return Skill(*skill, _share(right, scored.weight), _share(guessed, scored.weight), classes)


def _share(right: Floats, weight: Floats) -> float | None:
    return float(np.average(right, weights=weight)) if weight.any() else None
