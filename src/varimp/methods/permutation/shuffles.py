"""Permutation by real shuffles: each row gets one donor per repeat."""

from collections.abc import Sequence

import numpy as np

from varimp.arrays import Floats
from varimp.data.tasks.base import Response
from varimp.evaluation.differences import Scores, rows_of
from varimp.evaluation.predictors import Predictor, TreePredictor
from varimp.methods.permutation.donors import Donors
from varimp.stats.estimate import Sample
from varimp.stats.metrics import Metric


class Shuffles:
    def __init__(
        self,
        predictor: Predictor,
        sample: Sample,
        column_sets: Sequence[Sequence[int]],
        donors: Donors,
        metrics: Sequence[Metric],
    ) -> None:
        self.sample, self._column_sets, self._donors = sample, column_sets, donors
        givers = donors.of(column_sets)
        self._givers = givers if len(sample.rows) == sample.n_rows else givers[:, :, sample.rows]
        self._predictions: dict[Response, tuple[Floats, Floats]] = {}
        for response in dict.fromkeys(metric.response for metric in metrics):
            # Trees give probabilities, which serve every metric.
            known = (
                next(iter(self._predictions.values()), None) if isinstance(predictor, TreePredictor) else None
            )
            swapped = known[1] if known else predictor.swapped(column_sets, self._givers, response)
            self._predictions[response] = predictor.own(response), swapped

    def scores(self, metric: Metric, label: int | None) -> Scores:
        rows = rows_of(self.sample, label)
        sample, (own, swapped) = self.sample.take(rows), self._predictions[metric.response]
        baseline = metric.measure(own[rows], sample)
        shuffled = metric.measure(swapped if len(rows) == len(own) else swapped.take(rows, axis=2), sample)
        change = self._donors.pool(shuffled - baseline, self._column_sets)
        return Scores(baseline, baseline + change, shuffled.value)

    def moves(self, keys: Sequence[Floats | None]) -> Floats:
        """(sets, outputs, 2): the predictions' movement with each set's `order_key`, and in all."""
        own, swapped = next(iter(self._predictions.values()))
        moves = np.zeros((len(keys), own.shape[1], 2))
        for position, key in enumerate(keys):
            if key is not None:
                theirs, ours = key.take(self._givers[position]), key[self.sample.rows]
                signs = (
                    (theirs > ours).view(np.int8) - (theirs < ours).view(np.int8)
                ) * self.sample.target.weight
                move = (swapped[position] - own).reshape(signs.size, -1)
                moves[position, :, 0] = np.einsum("i,ik->k", signs.ravel(), move)
                moves[position, :, 1] = np.einsum(
                    "i,ik->k", np.abs(signs, out=signs).ravel(), np.abs(move, out=move)
                )
        return moves
