"""Average over all (row, donor) pairs, given a quantity's value on each piece of the rows' curves."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Floats, Ints
from varimp.kernels.bits import ONE
from varimp.kernels.jit import kernel
from varimp.kernels.permutation.pieces import Pieces


class DonorShares(NamedTuple):
    column: Ints  # per step
    share_below: Floats  # per step: the share of all rows in earlier steps, so that differences count
    missing_step: NDArray[np.uint32]  # per column; only the empty step comes after it


@kernel
def tally_losses(
    pieces: Pieces,
    donors: DonorShares,
    loss: Floats,
    own_loss: Floats,
    weight: Floats,
    stratum: Ints,
    received: Floats,
    given: Floats,
) -> None:
    """Total each piece's rise in loss from both sides of the pair.

    received[row, column] gains the row's mean over donors. given[stratum] gains the differences, from
    step to step, of the weighted sum over rows that a donor in that step causes.
    """
    piece = np.uint64(0)
    for row in range(len(own_loss)):
        end = piece + np.uint64(pieces.per_row[row])
        own = own_loss[row]
        row_weight = weight[row]
        row_given = given[stratum[row]]
        while piece < end:
            column = donors.column[pieces.low[piece]]
            last_step, mean = donors.missing_step[column] + 1, 0.0
            while piece < end and pieces.low[piece] <= last_step:
                low, high = pieces.low[piece], pieces.high[piece]
                share = donors.share_below[high] - donors.share_below[low]
                rise = loss[piece] - own if share > 0 else 0.0
                mean += share * rise
                row_given[low] += row_weight * rise
                row_given[high] -= row_weight * rise
                piece += ONE
            received[row, column] += mean


@kernel
def tally_moves(
    pieces: Pieces,
    donors: DonorShares,
    prediction: Floats,
    own: Floats,
    slots: Ints,
    weight: Floats,
    moves: Floats,
) -> None:
    """Total how far predictions move, leaving out missing values on either side.

    moves[column, output] gains the move with the column's value, and the move in either direction.
    """
    for output in range(own.shape[1]):
        piece = np.uint64(0)
        for row in range(len(own)):
            end = piece + np.uint64(pieces.per_row[row])
            while piece < end:
                column = donors.column[pieces.low[piece]]
                missing, own_step, net, total = donors.missing_step[column], slots[row, 2 * column], 0.0, 0.0
                while piece < end and pieces.low[piece] <= missing + 1:
                    low, high = min(pieces.low[piece], missing), min(pieces.high[piece], missing)
                    share = donors.share_below[high] - donors.share_below[low]
                    move = share * (prediction[piece, output] - own[row, output])
                    net += move if low > own_step else -move
                    total += abs(move)
                    piece += ONE
                if own_step != missing:
                    moves[column, output, 0] += weight[row] * net
                    moves[column, output, 1] += weight[row] * total


@kernel
def tally_terms(
    slots: Ints, stratum: Ints, common: Floats, rises: Floats, by_step: Floats, products: Floats
) -> None:
    """Total the rows' terms per step, and their products with the weighted rise per column.

    common[row] starts with the row's weight. The weighted rise is the last term.
    """
    n_common = common.shape[1]
    for row in range(len(rises)):
        for column in range(rises.shape[1]):
            rise = common[row, 0] * rises[row, column]
            in_step, with_rise = by_step[stratum[row], slots[row, 2 * column]], products[stratum[row], column]
            for term in range(n_common):
                in_step[term] += common[row, term]
                with_rise[term] += common[row, term] * rise
            in_step[n_common] += rise
            with_rise[n_common] += rise * rise


@kernel
def tally_step_losses(
    first_step: Ints, share: Floats, loss: Floats, own_loss: Floats, received: Floats
) -> None:
    """As `tally_losses`, for whole curves. loss[step, row] becomes the rise in loss."""
    for column in range(len(received)):
        mean = received[column]
        for at in range(first_step[column], first_step[column + 1]):
            rises, donors = loss[at - first_step[0]], share[at]
            for row in range(len(rises)):
                rises[row] = rise = rises[row] - own_loss[row] if donors > 0 else 0.0
                mean[row] += donors * rise


@kernel
def tally_step_squares(
    first_step: Ints,
    share: Floats,
    sums: Floats,
    own: Floats,
    slope: Floats,
    residual: Floats,
    received: Floats,
) -> None:
    """The same for squared error, where the prediction is linear in the sums. They become the rises."""
    for column in range(len(received)):
        mean = received[column]
        for at in range(first_step[column], first_step[column + 1]):
            rises, donors = sums[at - first_step[0]], share[at]
            for row in range(len(rises)):
                move = (rises[row] - own[row]) * slope[row]
                rises[row] = rise = move * (move + 2 * residual[row]) if donors > 0 else 0.0
                mean[row] += donors * rise


@kernel
def tally_step_moves(
    first_step: Ints, share: Floats, prediction: Floats, own: Floats, own_steps: Ints, moves: Floats
) -> None:
    """As `tally_moves`, for whole curves (outputs, steps, rows). `moves` is (columns, outputs, 2, rows)."""
    for column in range(len(moves)):
        missing, own_step = first_step[column + 1] - 2, own_steps[column]
        for output in range(len(own)):
            net, total, start = moves[column, output, 0], moves[column, output, 1], own[output]
            for at in range(first_step[column], missing):
                curve, donors = prediction[output, at - first_step[0]], share[at]
                for row in range(len(curve)):
                    move = donors * (curve[row] - start[row]) if own_step[row] != missing else 0.0
                    net[row] += move if at > own_step[row] else -move
                    total[row] += abs(move)
