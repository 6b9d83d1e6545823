"""Exact permutation on trees: each row's mean rise in loss over every donor of each column."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.kernels.tally import Donors, tally_losses, tally_moves, tally_step_losses, tally_step_moves
from varimp.methods.permutation.predictors import TreePredictor
from varimp.models.trees import Trees
from varimp.stats.metrics import MeanMetric
from varimp.tables.target import Target
from varimp.trees.curves import ROWS_PER_JOB, Curves, in_sixty_fours, terms_if_quicker
from varimp.trees.tracing import Tracer
from varimp.trees.walk import Walk
from varimp.work import blocks


class Traced(NamedTuple):
    """A block of rows, each paired with every donor. Columns are the walk's."""

    rows: slice
    slots: Ints
    own_loss: Floats  # (metrics, rows)
    received: Floats  # (metrics, rows, columns): the row's mean rise in loss
    given: Floats  # (metrics, strata, steps): see `tally_losses`
    moves: Floats  # (columns, outputs, 2): see `tally_moves`


def trace_pairs(
    predictor: TreePredictor, target: Target, measured: Ints, counts: Floats, metrics: Sequence[MeanMetric]
) -> Iterator[Traced]:
    """`target` is of the predictor's rows, and `counts` has the number of donors in each step."""
    walk = predictor.trees.walk
    share = counts / max(counts.sum() / max(len(walk.used), 1), 1)
    if terms := terms_if_quicker(walk, measured, len(target), predictor.voters):
        trace = partial(_along_curves, Curves(walk, terms, measured), share)
        jobs = blocks(len(target), ROWS_PER_JOB)
    else:
        donors = Donors(
            walk.step_column, np.append(0, np.cumsum(share)), (walk.first_step[1:] - 2).astype(np.uint32)
        )
        trace = partial(_along_pieces, Tracer(walk, measured), donors)
        jobs = walk.row_blocks(len(target))

    def one_job(rows: slice) -> Traced:
        some, own = predictor.of(rows), target.take(rows)
        n_metrics, n_columns = len(metrics), len(walk.used)
        found = Traced(
            rows,
            walk.slots[some.rows],
            own_loss=np.empty((n_metrics, len(own))),
            received=np.zeros((n_metrics, len(own), n_columns)),
            given=np.zeros((n_metrics, own.n_strata, len(share))),
            moves=np.zeros((n_columns, own.ideal.shape[1], 2)),
        )
        with np.errstate(all="ignore"):  # A loss that isn't finite is refused later, by name.
            trace(some, own, metrics, found)
        return found

    return predictor.workers.map(one_job, jobs, "Permuting")


def _along_pieces(
    tracer: Tracer,
    donors: Donors,
    predictor: TreePredictor,
    target: Target,
    metrics: Sequence[MeanMetric],
    found: Traced,
) -> None:
    """For large trees, where a row meets few of the steps."""
    walk, n_voters, weight = predictor.trees.walk, predictor.n_voters, target.weight
    jumps = tracer.jumps(found.slots, walk.voters(slice(0, len(target)), predictor.voters))
    own = np.ascontiguousarray(walk.ensemble.finish(jumps.sums, n_voters))
    found.own_loss[:] = [metric.losses(own, target.ideal) for metric in metrics]
    for rows, pieces in tracer.curves(jumps):
        voting = n_voters[rows].repeat(pieces.per_row, axis=0) if walk.ensemble.average else None
        prediction = np.ascontiguousarray(walk.ensemble.finish(pieces.sums, voting))
        ideal = target.ideal[rows].repeat(pieces.per_row, axis=0)
        for index, metric in enumerate(metrics):
            per_row = (
                found.own_loss[index, rows],
                weight[rows],
                target.strata[rows],
                found.received[index, rows],
            )
            tally_losses(pieces, donors, metric.losses(prediction, ideal), *per_row, found.given[index])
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
    ensemble, voters = predictor.trees.walk.ensemble, predictor.voters
    for rows, filled in in_sixty_fours(len(target)):
        n_real = rows.stop - rows.start
        n_voters = predictor.n_voters[filled]
        ideal = target.ideal[filled]
        weight = target.weight[filled] * (np.arange(len(filled)) < n_real)
        by_stratum = weight * (target.strata[filled] == np.arange(target.n_strata)[:, None])
        own_sums, stretches = curves.of(found.slots[filled], None if voters is None else voters[filled])
        own = ensemble.finish(own_sums, n_voters)
        own_loss = np.array([metric.losses(own, ideal) for metric in metrics])
        own = np.ascontiguousarray(own.T)
        received = np.zeros((len(metrics), len(found.moves), len(filled)))
        moves = np.zeros((*found.moves.shape, len(filled)))
        for columns, first_step, own_steps, sums in stretches:
            prediction = ensemble.finish(sums, n_voters)
            for index, metric in enumerate(metrics):
                loss = np.ascontiguousarray(metric.losses(prediction, ideal))
                tally_step_losses(first_step, share, loss, own_loss[index], received[index, columns])
                found.given[index, :, first_step[0] : first_step[-1]] += by_stratum @ loss.T
            by_output = np.ascontiguousarray(prediction.transpose(2, 0, 1))
            tally_step_moves(first_step, share, by_output, own, own_steps, moves[columns])
        found.own_loss[:, rows] = own_loss[:, :n_real]
        found.received[:, rows] = received[..., :n_real].swapaxes(1, 2)
        found.moves[:] += moves @ weight
    found.given[:] = np.diff(found.given, prepend=0)


def caused_by_donors(walk: Walk, given: Floats, shares: Floats) -> Floats:
    """For each step, the mean rise in loss when the donor is in it. `given` is (strata, steps)."""
    differences = shares[shares > 0] @ given[shares > 0]
    return np.concatenate([np.cumsum(part) for part in np.split(differences, walk.first_step[1:-1])])


def oriented(moves: Floats, trees: Trees, columns: Ints, keys: Iterable[Floats | None]) -> Floats:
    """(units, outputs, 2): the predictions' movement with each unit's `order_key`, and in all."""
    found = np.zeros((len(columns), *moves.shape[1:]))
    for place, (column, key) in enumerate(zip(columns.tolist(), keys, strict=True)):
        if column >= 0 and key is not None:
            found[place] = moves[column]
            if trees.is_recoded(column):
                found[place, :, 0] *= _orientation(key, trees.walk.steps(column))
    return found


def _orientation(key: Floats, steps: Ints) -> int:
    """1 if the steps rise with the key and -1 if they fall. A transformer may have made them do neither."""
    known = np.flatnonzero(~np.isnan(key))
    rises = np.diff(steps[known[np.argsort(key[known])]])
    return int((rises > 0).any()) - int((rises < 0).any())
