"""Exact permutation on trees: each row's mean rise in loss over every donor of each column."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.kernels.tally import Donors, tally_losses, tally_moves
from varimp.methods.permutation.predictors import TreePredictor
from varimp.models.trees import Trees
from varimp.stats.metrics import MeanMetric
from varimp.tables.target import Target
from varimp.trees.tracing import Tracer
from varimp.trees.walk import Walk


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
    walk, tracer = predictor.trees.walk, Tracer(predictor.trees.walk, measured)
    ensemble, n_columns = walk.ensemble, len(walk.used)
    share_below = np.append(0, np.cumsum(counts)) / max(counts.sum() / max(n_columns, 1), 1)
    donors = Donors(walk.step_column, share_below, (walk.first_step[1:] - 2).astype(np.uint32))

    def trace(block: slice) -> Traced:
        slots, n_voters = walk.slots[predictor.rows[block]], predictor.n_voters[block]
        ideal, weight, strata = target.ideal[block], target.weight[block], target.strata[block]
        jumps = tracer.jumps(slots, walk.voters(block, predictor.voters))
        own = np.ascontiguousarray(ensemble.finish(jumps.sums, n_voters))
        own_loss = np.array([metric.losses(own, ideal) for metric in metrics])
        received = np.zeros((len(metrics), len(own), n_columns))
        given, moves = (
            np.zeros((len(metrics), target.n_strata, len(counts))),
            np.zeros((n_columns, own.shape[1], 2)),
        )
        for rows, pieces in tracer.curves(jumps):
            voting = n_voters[rows].repeat(pieces.per_row, axis=0) if ensemble.average else None
            prediction = np.ascontiguousarray(ensemble.finish(pieces.sums, voting))
            wanted = ideal[rows].repeat(pieces.per_row, axis=0)
            for index, metric in enumerate(metrics):
                loss, row_figures = (
                    metric.losses(prediction, wanted),
                    (own_loss[index, rows], weight[rows], strata[rows]),
                )
                tally_losses(pieces, donors, loss, *row_figures, received[index, rows], given[index])
            tally_moves(pieces, donors, prediction, own[rows], slots[rows], weight[rows], moves)
        return Traced(block, slots, own_loss, received, given, moves)

    return predictor.workers.map(trace, walk.row_blocks(len(target)), "Permuting")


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
