"""Exact permutation on trees: the mean loss over every pair of a row and a donor of the column."""

from collections.abc import Sequence

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.kernels.tally import Donors, tally_losses, tally_moves
from varimp.methods.contrast import Scores, rows_of
from varimp.methods.permutation.predictors import TreePredictor
from varimp.stats.estimate import Estimate, Sample
from varimp.stats.metrics import MeanMetric, Metric
from varimp.trees.tracing import Tracer


class AllPairs:
    """The sample's rows receive each unit from every row of the table in turn.

    Each unit reaches the trees as at most one column, and no two as the same one.
    """

    def __init__(
        self,
        predictor: TreePredictor,
        sample: Sample,
        units: Sequence[Sequence[int]],
        metrics: Sequence[MeanMetric],
    ) -> None:
        self.sample, self._predictor, self._metrics = sample, predictor, list(metrics)
        walk, target = predictor.trees.walk, sample.target
        reached = [predictor.columns_of(unit) for unit in units]
        self._places = np.flatnonzero([len(columns) for columns in reached])
        self._columns = np.array([columns[0] for columns in reached if columns], np.intp)
        self._own_loss = np.empty((len(metrics), len(target)))
        self._weight = [metric.weights(target) for metric in metrics]
        self._stratum = np.zeros(len(target), np.intp) if target.classes is None else target.codes

        self._steps = np.zeros((len(units), sample.n_rows), np.int32)
        self._steps[self._places] = walk.steps[self._columns]
        counts = np.bincount(self._steps[self._places].ravel(), minlength=walk.first_step[-1])
        place_of, missing_step = np.zeros(len(walk.used), np.uint32), np.zeros(len(units), np.uint32)
        place_of[self._columns], missing_step[self._places] = (
            self._places,
            walk.first_step[self._columns + 1] - 2,
        )
        self._donors = Donors(
            place_of[walk.step_column], np.append(0, np.cumsum(counts) / sample.n_rows), missing_step
        )

        self._tracer = Tracer(walk, self._columns)
        self._received = np.zeros((len(metrics), len(target), len(units)))
        self._given, self._moves = self._new_totals()
        for given, moves in predictor.workers.map(self._tally, walk.row_blocks(len(target)), "Permuting"):
            self._given += given
            self._moves += moves

    def _new_totals(self) -> tuple[Floats, Floats]:
        n_strata, n_steps = len(self.sample.target.classes or [None]), len(self._donors.column)
        return np.zeros((len(self._metrics), n_strata, n_steps)), np.zeros(
            (len(self._steps), self.sample.target.ideal.shape[1], 2)
        )

    def _tally(self, block: slice) -> tuple[Floats, Floats]:
        predictor, target, (given, moves) = self._predictor, self.sample.target, self._new_totals()
        ensemble = predictor.trees.walk.ensemble
        jumps = self._tracer.jumps(predictor.rows[block], predictor.voters[block])
        own = np.ascontiguousarray(ensemble.finish(jumps.sums, predictor.n_voters[block]))
        self._own_loss[:, block] = [metric.losses(own, target.ideal[block]) for metric in self._metrics]
        for part, pieces in self._tracer.curves(jumps):
            rows = slice(block.start + part.start, block.start + part.stop)
            n_voters = predictor.n_voters[rows].repeat(pieces.per_row, axis=0) if ensemble.average else None
            prediction = np.ascontiguousarray(ensemble.finish(pieces.sums, n_voters))
            ideal = target.ideal[rows].repeat(pieces.per_row, axis=0)
            for index, metric in enumerate(self._metrics):
                own_loss, weight, received = (
                    self._own_loss[index][rows],
                    self._weight[index][rows],
                    self._received[index, rows],
                )
                loss = metric.losses(prediction, ideal)
                tally_losses(
                    pieces, self._donors, loss, own_loss, weight, self._stratum[rows], received, given[index]
                )
            own_steps = np.ascontiguousarray(self._steps[:, predictor.rows[rows]].T)
            tally_moves(pieces, self._donors, prediction, own[part], own_steps, target.weight[rows], moves)
        return given, moves

    def scores(self, metric: Metric, label: int | None) -> Scores:
        assert isinstance(metric, MeanMetric)
        index, rows = self._metrics.index(metric), rows_of(self.sample, label)
        sample, first_step = self.sample.take(rows), self._predictor.trees.walk.first_step
        own = metric.mean(self._own_loss[index][rows], sample)
        rise = metric.mean(self._received[index][rows].T, sample)

        # Each row is also a donor, and moves the result in that role too.
        given = self._given[index].sum(axis=0) if label is None else self._given[index, label]
        as_donor, total_weight = np.zeros(rise.influence.shape), self._weight[index][rows].sum()
        for place, column in zip(self._places, self._columns, strict=True):
            first, end = first_step[column : column + 2]
            caused = np.cumsum(given[first:end])[self._steps[place] - first] / total_weight
            as_donor[place] = (caused - rise.value[place]) / sample.n_rows
        permuted = own + rise + Estimate(0.0, as_donor)
        return Scores(metric.finish(own, sample), metric.finish(permuted, sample))

    def moves(self, keys: Sequence[Floats | None]) -> Floats:
        """(units, outputs, 2): the predictions' movement with each unit's `order_key`, and in all."""
        moves = self._moves.copy()
        for place, column in zip(self._places.tolist(), self._columns.tolist(), strict=True):
            if (key := keys[place]) is None:
                moves[place] = 0
            elif self._predictor.trees.is_recoded(column):
                moves[place, :, 0] *= _orientation(key, self._steps[place])
        return moves


def _orientation(key: Floats, steps: Ints) -> int:
    """1 if the steps rise with the key and -1 if they fall. A transformer may have made them do neither."""
    known = np.flatnonzero(~np.isnan(key))
    rises = np.diff(steps[known[np.argsort(key[known])]])
    return int((rises > 0).any()) - int((rises < 0).any())
