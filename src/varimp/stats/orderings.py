"""Metrics that read only the order of the predictions: the C-index and NDCG."""

from dataclasses import dataclass, field

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.data.tasks.ranking import Ranking
from varimp.errors import InputError
from varimp.kernels.orderings import dense_ranks, discount_gains, weigh_earlier_below
from varimp.stats.estimate import Estimate, Sample
from varimp.stats.metrics import Metric


@dataclass(frozen=True)
class Concordance(Metric):
    """Harrell's C-index, in n log n time. A pair counts if the row with the shorter time had its event.

    A target of plain numbers is taken as times, none of them censored.
    """

    predicts_time: bool = True

    def of_finished(self, prediction: Floats, sample: Sample) -> Estimate:
        values = sample.target.values
        event = values[:, 1] if values.shape[1] > 1 else np.ones(len(values))
        # A row that is censored at the time of an event has outlasted it.
        keys = 2 * np.unique(values[:, 0], return_inverse=True)[1] + (event == 0)
        by_time = np.argsort(keys, kind="stable")
        rows = keys[by_time], event[by_time], sample.target.weight[by_time]
        times = prediction.reshape(-1, len(keys)).take(by_time, axis=1) * (1 if self.predicts_time else -1)
        concordant, comparable = _pairs_in_order(times, *rows), 2 * _pairs_in_order(0 * times[:1], *rows)
        if not (n_pairs := comparable.sum() / 2):
            raise InputError(
                f"{self.name} needs a row that outlasts another's event, and some rows to be scored "
                "together have none. Use fewer folds."
            )
        value = concordant.sum(axis=1) / 2 / n_pairs
        influence = np.empty_like(concordant)
        influence[:, by_time] = (concordant - value[:, None] * comparable) / n_pairs
        return sample.estimate(value.reshape(prediction.shape[:-2]), influence.reshape(prediction.shape[:-1]))


def _pairs_in_order(times: Floats, keys: Ints, event: Floats, weight: Floats) -> Floats:
    """(sets, rows): the weight of each row's pairs that the predicted times put in order. Ties count half."""
    ranks, sums = np.empty(times.shape, np.int64), np.empty(len(keys) + 1)
    dense_ranks(times, np.argsort(times, axis=1), ranks)
    as_later, as_earlier = np.empty((2, *times.shape))
    weigh_earlier_below(keys, ranks, weight * event, sums, as_later)
    weigh_earlier_below(keys[::-1].copy(), len(sums) - ranks[:, ::-1], weight[::-1].copy(), sums, as_earlier)
    return np.asarray(weight * (as_later + event * as_earlier[:, ::-1]))


@dataclass(frozen=True)
class DiscountedGain(Metric):
    """NDCG: the mean over queries, each weighted by its rows' mean weight. One with no relevant row has 1."""

    task: Ranking = field(default_factory=Ranking)
    depth: float = np.inf  # how many places count

    def of_finished(self, prediction: Floats, sample: Sample) -> Estimate:
        target = sample.target
        assert target.query is not None
        _, query, sizes = np.unique(target.query, return_inverse=True, return_counts=True)
        gains = self.task.gain_of(target.values[:, 0])
        if gains.min() < 0:
            raise InputError(f"{self.name} needs a relevance of 0 or more in every row.")
        found = self._gained(prediction.reshape(-1, len(query)), query, sizes, gains)
        best = self._gained(gains[None], query, sizes, gains)
        by_query = np.divide(found, best, out=np.ones_like(found), where=best > 0)
        return sample.mean(
            by_query.take(query, axis=1).reshape(prediction.shape[:-1]), target.weight / sizes[query]
        )

    def _gained(self, scores: Floats, query: Ints, sizes: Ints, gains: Floats) -> Floats:
        places, found = np.arange(sizes.max()), np.zeros((len(scores), len(sizes)))
        discounts, starts = (places < self.depth) / np.log2(places + 2), np.append(0, sizes.cumsum())
        scores, buffers = np.array(scores, order="C"), (np.empty_like(query), np.empty_like(sizes))
        discount_gains(scores, np.argsort(scores, axis=1), starts, query, gains, discounts, *buffers, found)
        return found
