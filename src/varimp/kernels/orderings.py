"""Sums for the metrics that read only the order of the predictions. Each takes many sets of them."""

from varimp.arrays import Floats, Ints
from varimp.kernels.jit import kernel, step


@kernel
def dense_ranks(scores: Floats, orders: Ints, ranks: Ints) -> None:
    """From 1, and equal for equal scores. All are (sets, rows), and `orders` sorts the scores."""
    for one in range(len(scores)):
        score, order, rank = scores[one], orders[one], 0
        for place in range(len(order)):
            rank += place == 0 or score[order[place]] != score[order[place - 1]]
            ranks[one, order[place]] = rank


@kernel
def weigh_earlier_below(keys: Ints, ranks: Ints, weight: Floats, sums: Floats, found: Floats) -> None:
    """For each row, the weight of the rows with an earlier key and a lower rank. An equal rank counts half.

    Rows with one key are together. `sums` is room for a Fenwick tree over the ranks.
    """
    for one in range(len(ranks)):
        rank, n_added = ranks[one], 0
        for place in range(len(sums)):
            sums[place] = 0
        for row in range(len(keys)):
            while keys[n_added] != keys[row]:
                place = rank[n_added]
                while place < len(sums):
                    sums[place] += weight[n_added]
                    place += place & -place
                n_added += 1
            found[one, row] = (_up_to(sums, rank[row] - 1) + _up_to(sums, rank[row])) / 2


@step
def _up_to(sums: Floats, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += sums[rank]
        rank &= rank - 1
    return total


@kernel
def discount_gains(
    scores: Floats,
    orders: Ints,
    starts: Ints,
    query: Ints,
    gains: Floats,
    discounts: Floats,
    ranked: Ints,
    filled: Ints,
    found: Floats,
) -> None:
    """Add each query's discounted gain to `found` (sets, queries). Tied rows share their places.

    `orders` sorts the scores upward. A query has `starts[query + 1] - starts[query]` rows.
    """
    for one in range(len(scores)):
        score, order = scores[one], orders[one]
        for number in range(len(filled)):
            filled[number] = starts[number]
        for place in range(len(order) - 1, -1, -1):
            ranked[filled[query[order[place]]]] = order[place]
            filled[query[order[place]]] += 1
        for number in range(len(filled)):
            found[one, number] += _discounted(
                score, ranked[starts[number] : starts[number + 1]], gains, discounts
            )


@step
def _discounted(score: Floats, ranked: Ints, gains: Floats, discounts: Floats) -> float:
    total, tied_gain, tied_discount, n_tied = 0.0, 0.0, 0.0, 0
    for place in range(len(ranked)):
        tied_gain += gains[ranked[place]]
        tied_discount += discounts[place]
        n_tied += 1
        if place + 1 == len(ranked) or score[ranked[place + 1]] != score[ranked[place]]:
            total += tied_gain * tied_discount / n_tied
            tied_gain, tied_discount, n_tied = 0.0, 0.0, 0
    return total
