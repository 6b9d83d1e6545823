"""Exact permutation on trees: each row's mean rise in loss over every donor of each column."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.data.target import Target
from varimp.data.tasks.classification import Classification
from varimp.data.tasks.regression import Regression
from varimp.evaluation.predictors import TreePredictor
from varimp.kernels.permutation.tally import (
    DonorShares,
    tally_losses,
    tally_moves,
    tally_step_losses,
    tally_step_moves,
    tally_step_squares,
)
from varimp.models.trees import ModelTrees
from varimp.stats.losses import deviance_of_logs
from varimp.stats.metrics import MeanMetric
from varimp.trees.bound import BoundEnsemble
from varimp.trees.curves import ROWS_PER_JOB, Curves, in_sixty_fours, terms_if_quicker
from varimp.trees.ensemble import Ensemble
from varimp.trees.tracing import Tracer
from varimp.work import blocks


class Traced(NamedTuple):
    """A block of rows, each paired with every donor. Columns are the trees'."""

    rows: slice
    slots: Ints
    own_loss: Floats  # (metrics, rows)
    received: Floats  # (metrics, rows, columns): the row's mean rise in loss
    given: Floats  # (metrics, strata, steps): see `tally_losses`
    moves: Floats  # (columns, outputs, 2): see `tally_moves`


class _Scoring:
    """From sums of leaves to losses. Deviances behind a log link stay in logs, which spares two passes."""

    def __init__(self, ensemble: Ensemble, target: Target, metrics: Sequence[MeanMetric]) -> None:
        self._target, self._metrics = target, metrics
        self._powers = [metric.power for metric in metrics if metric.power is not None]
        is_log = (ensemble.link, ensemble.steepness) == ("exp", 1) and target.task.link == "exp"
        self._in_logs = is_log and len(self._powers) == len(metrics)
        is_linear = (ensemble.link, ensemble.steepness, ensemble.n_outputs) == (
            "identity",
            1,
            1,
        ) and ensemble.scale > 0
        is_plain = type(target.task) in (Regression, Classification) and target.offset is None
        self.is_quadratic = is_linear and is_plain and len(metrics) == 1 and metrics[0].is_squared
        self.predict = ensemble.raw if self._in_logs else ensemble.finish

    def losses(self, prediction: Floats, rows: Ints | slice, repeats: Ints | int = 1) -> list[Floats]:
        """By each metric, for what `predict` gives for these rows."""
        target = self._target
        one_hot = target.one_hot[rows].repeat(repeats, axis=0)
        if not self._in_logs:
            finished = target.finished(prediction, rows, repeats)
            return [metric.losses(finished, one_hot) for metric in self._metrics]
        logs = (
            prediction if target.offset is None else prediction + target.offset[rows].repeat(repeats)[:, None]
        )
        return [deviance_of_logs(power, logs, one_hot) for power in self._powers]


def trace_pairs(
    predictor: TreePredictor, target: Target, measured: Ints, counts: Floats, metrics: Sequence[MeanMetric]
) -> Iterator[Traced]:
    """`target` is of the predictor's rows, and `counts` has the number of donors in each step."""
    trees = predictor.trees
    share = counts / max(counts.sum() / max(len(trees.used), 1), 1)
    if terms := terms_if_quicker(trees, measured, len(target), predictor.oob_mask):
        trace = partial(_along_curves, Curves(trees, terms, measured), share)
        jobs = blocks(len(target), ROWS_PER_JOB)
    else:
        donors = DonorShares(
            trees.step_column, np.append(0, np.cumsum(share)), (trees.first_step[1:] - 2).astype(np.uint32)
        )
        trace = partial(_along_pieces, Tracer(trees, measured), donors)
        jobs = trees.row_blocks(len(target))

    def one_job(rows: slice) -> Traced:
        some, own = predictor.of(rows), target.take(rows)
        n_metrics, n_columns = len(metrics), len(trees.used)
        found = Traced(
            rows,
            trees.slots[some.rows],
            own_loss=np.empty((n_metrics, len(own))),
            received=np.zeros((n_metrics, len(own), n_columns)),
            given=np.zeros((n_metrics, own.n_strata, len(share))),
            moves=np.zeros((n_columns, own.one_hot.shape[1], 2)),
        )
        with np.errstate(all="ignore"):  # A loss that isn't finite is refused later, by name.
            trace(some, own, metrics, found)
        return found

    return predictor.workers.map(one_job, jobs, "Permuting")


def _along_pieces(
    tracer: Tracer,
    donors: DonorShares,
    predictor: TreePredictor,
    target: Target,
    metrics: Sequence[MeanMetric],
    found: Traced,
) -> None:
    """For large trees, where a row meets few of the steps."""
    trees, n_trees, weight = predictor.trees, predictor.n_trees, target.weight
    jumps = tracer.jumps(found.slots, trees.block_mask(slice(0, len(target)), predictor.oob_mask))
    scoring = _Scoring(trees.ensemble, target, metrics)
    own = np.ascontiguousarray(scoring.predict(jumps.sums, n_trees))
    found.own_loss[:] = scoring.losses(own, slice(None))
    for rows, pieces in tracer.curves(jumps):
        voting = n_trees[rows].repeat(pieces.per_row, axis=0) if trees.ensemble.average else None
        prediction = np.ascontiguousarray(scoring.predict(pieces.sums, voting))
        for index, loss in enumerate(scoring.losses(prediction, rows, pieces.per_row)):
            per_row = (
                found.own_loss[index, rows],
                weight[rows],
                target.strata[rows],
                found.received[index, rows],
            )
            tally_losses(pieces, donors, loss, *per_row, found.given[index])
        tally_moves(pieces, donors, prediction, own[rows], found.slots[rows], weight[rows], found.moves)


def _along_curves(
    curves: Curves,
    share: Floats,
    predictor: TreePredictor,
    target: Target,
    metrics: Sequence[MeanMetric],
    found: Traced,
) -> None:
    """For small trees, where all steps are worked out for 64 rows at a time."""
    scoring, oob_mask = _Scoring(predictor.trees.ensemble, target, metrics), predictor.oob_mask
    ensemble = predictor.trees.ensemble
    slopes = ensemble.scale / np.where(ensemble.average, predictor.n_trees[:, 0], 1)
    for rows, filled in in_sixty_fours(len(target)):
        n_real = rows.stop - rows.start
        n_trees = predictor.n_trees[filled]
        weight = target.weight[filled] * (np.arange(len(filled)) < n_real)
        by_stratum = weight * (target.strata[filled] == np.arange(target.n_strata)[:, None])
        own_sums, stretches = curves.of(found.slots[filled], None if oob_mask is None else oob_mask[filled])
        own = scoring.predict(own_sums, n_trees)
        own_loss = np.array(scoring.losses(own, filled))
        own, own_sums = np.ascontiguousarray(own.T), np.ascontiguousarray(own_sums.T)
        received = np.zeros((len(metrics), len(found.moves), len(filled)))
        moves = np.zeros((*found.moves.shape, len(filled)))
        for columns, first_step, own_steps, sums in stretches:
            steps = slice(first_step[0], first_step[-1])
            if scoring.is_quadratic:  # It needs no pass of NumPy's, which would hold the other threads up.
                by_output = sums.transpose(2, 0, 1)
                tally_step_moves(first_step, share, by_output, own_sums, own_steps, moves[columns])
                slope, residual = slopes[filled], own[0] - target.one_hot[filled, 0]
                tally_step_squares(
                    first_step, share, by_output[0], own_sums[0], slope, residual, received[0, columns]
                )
                found.given[0, :, steps] += by_stratum @ by_output[0].T
                continue
            prediction = scoring.predict(sums, n_trees)
            for index, loss in enumerate(map(np.ascontiguousarray, scoring.losses(prediction, filled))):
                tally_step_losses(first_step, share, loss, own_loss[index], received[index, columns])
                found.given[index, :, steps] += by_stratum @ loss.T
            by_output = np.ascontiguousarray(prediction.transpose(2, 0, 1))
            tally_step_moves(first_step, share, by_output, own, own_steps, moves[columns])
        found.own_loss[:, rows] = own_loss[:, :n_real]
        found.received[:, rows] = received[..., :n_real].swapaxes(1, 2)
        found.moves[:] += moves @ (weight * slopes[filled] if scoring.is_quadratic else weight)
    found.given[:] = np.diff(found.given, prepend=0)


def caused_by_donors(trees: BoundEnsemble, given: Floats, shares: Floats) -> Floats:
    """For each step, the mean rise in loss when the donor is in it. `given` is (strata, steps)."""
    differences = shares[shares > 0] @ given[shares > 0]
    return np.concatenate([np.cumsum(part) for part in np.split(differences, trees.first_step[1:-1])])


def oriented(moves: Floats, trees: ModelTrees, columns: Ints, keys: Iterable[Floats | None]) -> Floats:
    """(sets, outputs, 2): the predictions' movement with each set's `order_key`, and in all."""
    found = np.zeros((len(columns), *moves.shape[1:]))
    for place, (column, key) in enumerate(zip(columns.tolist(), keys, strict=True)):
        if column >= 0 and key is not None:
            found[place] = moves[column]
            if trees.is_recoded(column):
                found[place, :, 0] *= _orientation(key, trees.steps(column))
    return found


def _orientation(key: Floats, steps: Ints) -> int:
    """1 if the steps rise with the key and -1 if they fall. A transformer may have made them do neither."""
    known = np.flatnonzero(~np.isnan(key))
    rises = np.diff(steps[known[np.argsort(key[known])]])
    return int((rises > 0).any()) - int((rises < 0).any())
