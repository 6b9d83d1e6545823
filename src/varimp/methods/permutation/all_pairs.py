"""Exact permutation on trees: the mean loss over every pair of a row and a donor of the column."""

from collections.abc import Sequence

import numpy as np

from varimp.arrays import Flags, Floats, Ints
from varimp.kernels.tally import Donors, tally_losses
from varimp.methods.contrast import Scores, rows_of
from varimp.stats.estimate import Estimate, Sample
from varimp.stats.metrics import MeanMetric, Metric
from varimp.trees.walk import Walk
from varimp.work import Workers


class AllPairs:
    """The sample's rows receive each of the walk's `columns` from every row of the table in turn."""

    def __init__(
        self,
        walk: Walk,
        sample: Sample,
        voters: Flags,
        columns: Ints,
        metrics: Sequence[MeanMetric],
        workers: Workers,
    ) -> None:
        self.sample, self._walk, self._columns, self._metrics = sample, walk, columns, list(metrics)
        self._voters, self._n_voters = voters, np.count_nonzero(voters, axis=1)[:, None]
        self._sums = walk.sums(sample.rows, workers, voters)
        own_prediction = walk.ensemble.finish(self._sums, self._n_voters)
        target = sample.target
        self._own_loss = [metric.losses(own_prediction, target.ideal) for metric in metrics]
        self._weight = [metric.weights(target) for metric in metrics]
        self._stratum = np.zeros(len(target), np.intp) if target.classes is None else target.codes

        self._donor_steps = walk.steps[:, columns].T
        n_steps = int(walk.first_step[-1])
        shares = np.cumsum(np.bincount(self._donor_steps.ravel(), minlength=n_steps)) / sample.n_rows
        place = np.zeros(len(walk.used), np.uint32)
        place[columns] = np.arange(len(columns))
        self._donors = Donors(place[walk.step_column], np.append(0, shares))

        self._received = np.zeros((len(metrics), len(target), len(columns)))
        given = np.zeros((len(metrics), len(target.classes or [None]), n_steps))
        for part in workers.map(self._tally, walk.row_blocks(len(target)), "Permuting"):
            given += part
        self._given = given

    def _tally(self, block: slice) -> Floats:
        target, walk = self.sample.target.take(block), self._walk
        given = np.zeros((len(self._metrics), len(target.classes or [None]), walk.first_step[-1]))
        for rows, pieces in walk.curves(
            self.sample.rows[block], self._voters[block], self._sums[block], self._columns
        ):
            n_voters = self._n_voters[block][rows].repeat(pieces.per_row, axis=0)
            prediction = walk.ensemble.finish(pieces.sums, n_voters)
            ideal = target.ideal[rows].repeat(pieces.per_row, axis=0)
            stratum = self._stratum[block][rows]
            for index, metric in enumerate(self._metrics):
                per_row = (self._own_loss[index], self._weight[index], self._received[index])
                own_loss, weight, received = (array[block][rows] for array in per_row)
                loss = metric.losses(prediction, ideal)
                tally_losses(pieces, self._donors, loss, own_loss, weight, stratum, received, given[index])
        return given

    def scores(self, metric: Metric, label: int | None) -> Scores:
        assert isinstance(metric, MeanMetric)
        index, rows = self._metrics.index(metric), rows_of(self.sample, label)
        sample, weight = self.sample.take(rows), self._weight[index][rows]
        own = metric.mean(self._own_loss[index][rows], sample)
        rise = metric.mean(self._received[index][rows].T, sample)

        # Each row is also a donor, and moves the result in that role too.
        given = self._given[index].sum(axis=0) if label is None else self._given[index, label]
        as_donor = np.zeros(self._donor_steps.shape)
        for place, column in enumerate(self._columns):
            first, end = self._walk.first_step[column : column + 2]
            caused = np.cumsum(given[first:end])[self._donor_steps[place] - first] / weight.sum()
            as_donor[place] = (caused - rise.value[place]) / sample.n_rows
        permuted = own + rise + Estimate(0.0, as_donor)
        return Scores(metric.finish(own, sample), metric.finish(permuted, sample))
