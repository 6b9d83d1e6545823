"""How good the model is, beside guessing."""

from dataclasses import dataclass

import numpy as np

from varimp.arrays import Floats
from varimp.methods.contrast import rows_of
from varimp.results.analysis import ClassReport
from varimp.stats.estimate import Sample, sample_of
from varimp.stats.inference import LEVEL, p_above
from varimp.stats.metrics import ACCURACY, Metric
from varimp.tables.target import Target


@dataclass(frozen=True)
class Skill:
    score: float
    no_information_score: float
    beats_guessing: bool
    accuracy: float | None = None
    no_information_accuracy: float | None = None
    classes: tuple[ClassReport, ...] = ()


def measure_skill(held_out: Floats, target: Target, metric: Metric) -> Skill:
    """`held_out` has a prediction for each row, or NaN. The guess is the mean, or the classes' shares."""
    sample = sample_of(target, np.flatnonzero(~np.isnan(held_out[:, 0]) & (target.weight > 0)))
    prediction = held_out[sample.rows]
    guess = np.broadcast_to(np.average(target.ideal, axis=0, weights=target.weight), prediction.shape)
    model, guessing = metric.measure(prediction, sample), metric.measure(guess, sample)
    lead = model - guessing if metric.higher_is_better else guessing - model
    unproven = p_above(lead.value, np.sqrt(lead.variance), len(sample.rows)) >= LEVEL
    scores = (float(model.value), float(guessing.value), bool(lead.value > 0 and not unproven))
    if target.classes is None:
        return Skill(*scores)
    counts = np.bincount(target.codes)
    classes = tuple(
        ClassReport(label, int(counts[code]), _accuracy(prediction, sample, code))
        for code, label in enumerate(target.classes)
    )
    return Skill(*scores, _accuracy(prediction, sample, None), _accuracy(guess, sample, None), classes)


def _accuracy(prediction: Floats, sample: Sample, label: int | None) -> float | None:
    rows = rows_of(sample, label)
    return float(ACCURACY.measure(prediction[rows], sample.take(rows)).value) if len(rows) else None
