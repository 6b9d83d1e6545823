"""Exact permutation with each row's part in the error kept apart, for folds and for rows in clusters."""

from collections.abc import Iterable, Sequence

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.evaluation.differences import Scores, rows_of
from varimp.evaluation.predictors import TreePredictor
from varimp.methods.permutation.pairs import caused_by_donors, oriented, trace_pairs
from varimp.stats.estimate import Estimate, Sample
from varimp.stats.metrics import MeanMetric, Metric


class PairRows:
    """The sample's rows receive each of the trees' `columns` from every row of the table. -1 is no column."""

    def __init__(
        self, predictor: TreePredictor, sample: Sample, columns: Ints, metrics: Sequence[MeanMetric]
    ) -> None:
        self.sample = sample
        self._trees = predictor.trees
        self._columns = columns
        self._metrics = list(metrics)
        trees, self._places = predictor.trees, np.flatnonzero(columns >= 0)
        measured, n_rows = columns[self._places], len(sample.rows)
        self._own_loss = np.empty((len(metrics), n_rows))
        self._received = np.zeros((len(metrics), n_rows, len(columns)))
        self._given = self._moves = np.zeros(())
        for block in trace_pairs(predictor, sample.target, measured, trees.step_counts, metrics):
            self._own_loss[:, block.rows] = block.own_loss
            self._received[:, block.rows, self._places] = block.received[:, :, measured]
            self._given, self._moves = self._given + block.given, self._moves + block.moves

    def scores(self, metric: Metric, label: int | None) -> Scores:
        assert isinstance(metric, MeanMetric)
        index, rows = self._metrics.index(metric), rows_of(self.sample, label)
        sample, trees = self.sample.take(rows), self._trees
        own = metric.mean(self._own_loss[index][rows], sample)
        rise = metric.mean(self._received[index][rows].T, sample)

        # Each row is also a donor, and moves the result in that role too.
        totals = np.bincount(sample.target.strata, sample.target.weight, sample.target.n_strata)
        caused = caused_by_donors(trees, self._given[index], metric.shares(totals))
        as_donor = np.zeros(rise.influence.shape)
        for place in self._places:
            as_donor[place] = (caused[trees.steps(self._columns[place])] - rise.value[place]) / sample.n_rows
        permuted = own + rise + Estimate(0.0, as_donor)
        return Scores(metric.finish(own, sample.spread), metric.finish(permuted, sample.spread))

    def moves(self, keys: Iterable[Floats | None]) -> Floats:
        return oriented(self._moves, self._trees, self._columns, keys)
