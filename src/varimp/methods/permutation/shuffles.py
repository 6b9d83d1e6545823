"""Permutation by real shuffles: each row gets one donor per repeat."""

from collections.abc import Sequence

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.methods.contrast import Scores, rows_of
from varimp.methods.permutation.predictors import Predictor, TreePredictor
from varimp.stats.estimate import Estimate, Sample
from varimp.stats.metrics import Metric, Response


class Shuffles:
    """`donors` is (repeats, the sample's rows). Within a repeat, no row is a donor twice."""

    def __init__(
        self,
        predictor: Predictor,
        sample: Sample,
        units: Sequence[Sequence[int]],
        donors: Ints,
        metrics: Sequence[Metric],
    ) -> None:
        self.sample, self._donors = sample, donors
        self._predictions: dict[Response, tuple[Floats, Floats]] = {}
        for response in dict.fromkeys(metric.response for metric in metrics):
            # Trees give probabilities, which serve every metric.
            known = (
                next(iter(self._predictions.values()), None) if isinstance(predictor, TreePredictor) else None
            )
            self._predictions[response] = known or (
                predictor.own(response),
                predictor.swapped(units, donors, response),
            )

    def scores(self, metric: Metric, label: int | None) -> Scores:
        rows = rows_of(self.sample, label)
        sample, (own, swapped) = self.sample.take(rows), self._predictions[metric.response]
        baseline = metric.measure(own[rows], sample)
        shuffled = metric.measure(swapped if len(rows) == len(own) else swapped.take(rows, axis=2), sample)
        change = _over_both_roles(shuffled - baseline, sample.rows, self._donors[:, rows])
        return Scores(baseline, baseline + change, shuffled.value)

    def moves(self, keys: Sequence[Floats | None]) -> Floats:
        """(units, outputs, 2): how far predictions move with each unit's `order_key`, and in either direction."""
        own, swapped = next(iter(self._predictions.values()))
        moves = np.zeros((len(keys), own.shape[1], 2))
        for position, key in enumerate(keys):
            if key is not None:
                theirs, ours = key[self._donors], key[self.sample.rows]
                signs = ((theirs > ours) * 1.0 - (theirs < ours)) * self.sample.target.weight
                move = (swapped[position] - own) * signs[:, :, None]
                moves[position] = np.column_stack([move.sum(axis=(0, 1)), np.abs(move).sum(axis=(0, 1))])
        return moves


def _over_both_roles(changes: Estimate, rows: Ints, donors: Ints) -> Estimate:
    """The mean over repeats (axis 1), with each pair's influence given to its row and to its donor.

    That counts what is peculiar to a pair twice, so the influences are scaled to take it off once.
    """
    n_repeats = len(donors)
    influence = changes.influence.sum(axis=1)
    for repeat, givers in enumerate(donors):
        giver_of = np.full(influence.shape[1], -1)
        giver_of[givers] = rows
        influence += changes.influence[:, repeat].take(giver_of, axis=1) * (giver_of >= 0)
    twice = Estimate(changes.value.mean(axis=1), influence / n_repeats)
    variance, of_pairs = twice.variance, changes.variance.sum(axis=1) / n_repeats**2
    return twice.mapped(
        twice.value, np.sqrt(np.maximum(1 - of_pairs / np.where(variance > 0, variance, 1), 0.1))
    )
