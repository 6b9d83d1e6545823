"""Find a column, or a few together, that all but give the target away."""

from collections.abc import Sequence
from itertools import combinations

from varimp.arrays import sampled_rows
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.dependence.relations import SAMPLED_ROWS, Dependence
from varimp.work import Workers

GIVEN_AWAY = 0.99  # of the target's variance
N_SUSPECTS, MOST_TOGETHER = 5, 3


def find_leak(table: Table, target: Target, ranking: Sequence[int], workers: Workers) -> list[int]:
    """The smallest such set among the top of a ranking, or nothing."""
    rows, suspects = sampled_rows(len(table), SAMPLED_ROWS), list(ranking[:N_SUSPECTS])
    dependence = Dependence(table.select(suspects).take(rows), workers)
    one_hot = target.one_hot[rows]
    centred = one_hot - one_hot.mean(axis=0)

    def explained(columns: Sequence[int]) -> float:
        return dependence.fit(centred, list(columns)).share

    if explained(range(len(suspects))) < GIVEN_AWAY - 0.05:
        return []
    subsets = (
        subset for size in range(1, MOST_TOGETHER + 1) for subset in combinations(range(len(suspects)), size)
    )
    leak = next((subset for subset in subsets if explained(subset) >= GIVEN_AWAY), ())
    return [suspects[place] for place in leak]
