"""False-discovery rates from the places that columns take among shuffled copies of the table."""

import numpy as np

from varimp.arrays import Floats, Ints


def q_values(real: Ints, copies: Ints) -> Floats:
    """For each column, the least estimated false share of any cut that it is above.

    `real` (columns,) and `copies` (sets, columns) are places in one ranking, where 0 is the strongest.
    """
    order, n_sets = np.argsort(real), len(copies)
    ahead = np.array([np.searchsorted(np.sort(one), real[order]) for one in copies])
    # The real noise is one more set, and may be the luckiest. Correlated columns are lucky together.
    n_false = (ahead.sum(axis=0) + ahead.max(axis=0).clip(min=1)) / n_sets
    rates = np.minimum.accumulate((n_false / np.arange(1, len(real) + 1))[::-1])[::-1]
    # With no signal, every discovery is false. So no rate is below the exact p-value of the leader.
    of_leader = (np.count_nonzero(ahead[:, 0]) + 1) / (n_sets + 1)
    return np.asarray(rates.clip(of_leader, 1)[np.argsort(order)])
