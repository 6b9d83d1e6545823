"""Average a quantity over all (row, donor) pairs, given its value on each piece of the rows' curves."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Floats, Ints
from varimp.kernels.curves import Pieces
from varimp.kernels.jit import kernel


class Donors(NamedTuple):
    column: NDArray[np.uint32]  # per step
    share_below: Floats  # per step: the share of all rows in earlier steps, so that differences count
    missing_step: NDArray[np.uint32]  # per column


@kernel
def tally_losses(
    pieces: Pieces,
    donors: Donors,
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
        row_received, row_given = received[row], given[stratum[row]]
        for _ in range(pieces.per_row[row]):
            low, high = pieces.low[piece], pieces.high[piece]
            share = donors.share_below[high] - donors.share_below[low]
            rise = (loss[piece] - own_loss[row]) * (share > 0)
            row_received[donors.column[low]] += share * rise
            row_given[low] += weight[row] * rise
            row_given[high] -= weight[row] * rise
            piece += np.uint64(1)


@kernel
def tally_moves(
    pieces: Pieces,
    donors: Donors,
    prediction: Floats,
    own: Floats,
    own_steps: Ints,
    weight: Floats,
    moves: Floats,
) -> None:
    """Total how far predictions move, leaving out missing values on either side.

    moves[column, output] gains the move with the column's value, and the move in either direction.
    """
    piece = np.uint64(0)
    for row in range(len(own)):
        for _ in range(pieces.per_row[row]):
            low = pieces.low[piece]
            column = donors.column[low]
            missing, own_step = donors.missing_step[column], own_steps[row, column]
            share = max(donors.share_below[min(pieces.high[piece], missing)] - donors.share_below[low], 0.0)
            share *= weight[row] * (own_step != missing)
            for output in range(own.shape[1]):
                move = share * (prediction[piece, output] - own[row, output])
                moves[column, output, 0] += move * (2 * (low > own_step) - 1)
                moves[column, output, 1] += abs(move)
            piece += np.uint64(1)
