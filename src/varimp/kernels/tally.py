"""Average a quantity over all (row, donor) pairs, given its value on each piece of the rows' curves."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Floats, Ints
from varimp.kernels.curves import Pieces
from varimp.kernels.jit import kernel


class Donors(NamedTuple):
    """Per step."""

    column: NDArray[np.uint32]
    share_below: Floats  # the share of all rows in the column's earlier steps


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
