"""Exact permutation of independent rows, from sums whose size depends on the model and not on the rows.

A row's part in the error is linear in its terms, which are its weight times (1, own loss, squared
distance from the mean target, rise in loss), plus an amount for the step that it is in as a donor. So sums
of the terms per step, and of their products, give the variance that the rows one by one would give.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.data.target import Target
from varimp.evaluation.differences import Scores
from varimp.evaluation.predictors import TreePredictor
from varimp.kernels.permutation.tally import tally_terms
from varimp.methods.permutation.pairs import caused_by_donors, trace_pairs
from varimp.stats.buckets import N_BUCKETS, bucket_of
from varimp.stats.estimate import correlated
from varimp.stats.metrics import MeanMetric, Metric
from varimp.trees.bound import BoundEnsemble
from varimp.work import blocks

N_TERMS = 4  # The last depends on the column, and the others are common to all.


class Census(NamedTuple):
    """What any part of a table must know about the whole."""

    n_rows: int
    counts: Floats  # rows per step
    mean_weight: float
    mean_target: float


class PairSums(NamedTuple):
    """Those of a table's parts add up, field by field, to the whole table's."""

    n_rows: Floats  # (strata,)
    common: Floats  # (metrics, strata, 3)
    common_products: Floats  # (metrics, strata, 3, 3)
    rise_products: Floats  # (metrics, strata, columns, terms)
    by_step: Floats  # (metrics, strata, steps, terms)
    given: Floats
    moves: Floats
    by_bucket: Floats  # (buckets, columns + 1): the first metric's weighted rises, and the weights


def sum_pairs(
    predictor: TreePredictor, target: Target, measured: Ints, census: Census, metrics: Sequence[MeanMetric]
) -> PairSums:
    """`target` is of the predictor's rows, which all have weight."""
    n_columns = len(predictor.trees.used)
    n_steps = len(census.counts)
    each = (len(metrics), target.n_strata)
    shapes = ((3,), (3, 3), (n_columns, N_TERMS), (n_steps, N_TERMS), (n_steps,))
    common, common_products, rise_products, by_step, given = (np.zeros((*each, *shape)) for shape in shapes)
    moves = np.zeros((n_columns, target.one_hot.shape[1], 2))
    by_bucket, members = np.zeros((N_BUCKETS, n_columns + 1)), np.eye(N_BUCKETS)
    buckets = bucket_of(predictor.rows)
    for block in trace_pairs(predictor, target, measured, census.counts, metrics):
        weight = target.weight[block.rows] / census.mean_weight
        strata = target.strata[block.rows]
        spread = np.square(target.values[block.rows, 0] - census.mean_target)
        with np.errstate(all="ignore"):  # A loss that isn't finite is refused later, by name.
            for index, own_loss in enumerate(block.own_loss):
                terms = np.column_stack([weight, weight * own_loss, weight * spread])
                np.add.at(common[index], strata, terms)
                np.add.at(common_products[index], strata, terms[:, :, None] * terms[:, None])
                tally_terms(
                    block.slots, strata, terms, block.received[index], by_step[index], rise_products[index]
                )
            in_bucket = members[buckets[block.rows]].T * weight
            by_bucket += np.column_stack([in_bucket @ block.received[0], in_bucket.sum(axis=1)])
            given += block.given / census.mean_weight
        moves += block.moves
    n_rows = np.bincount(target.strata, minlength=target.n_strata).astype(np.float64)
    return PairSums(n_rows, common, common_products, rise_products, by_step, given, moves, by_bucket)


@dataclass(frozen=True, eq=False)
class SummedPairs:
    """Scores for the trees' `columns`."""

    sums: PairSums
    census: Census
    trees: BoundEnsemble
    columns: Ints
    metrics: Sequence[Metric]

    def n_rows(self, label: int | None) -> int:
        return int(self.sums.n_rows.sum() if label is None else self.sums.n_rows[label])

    def scores(self, metric: Metric, label: int | None) -> Scores:
        assert isinstance(metric, MeanMetric)
        index = self.metrics.index(metric)
        strata = np.flatnonzero(self.sums.n_rows) if label is None else np.array([label])
        common, common_products, rise_products, by_step, given = (
            part[index, strata] for part in self.sums[1:-2]
        )
        shares, n_columns = metric.shares(common[:, 0]), len(self.columns)

        # Below, k counts strata, c columns, m the three means (own loss, spread, rise), and t and u terms.
        totals = np.empty((len(strata), n_columns, 3))
        totals[:, :, :2], totals[:, :, 2] = common[:, None, 1:], self._per_column(by_step)[:, :, 3]
        means = np.einsum("k,kcm->cm", shares, totals)
        as_recipient = np.zeros((len(strata), n_columns, 3, N_TERMS))
        as_recipient[..., 0] = -totals / common[:, :1, None] if metric.balanced else -means
        as_recipient[..., 1:] = np.eye(3)
        as_recipient *= shares[:, None, None, None]
        products = np.empty((len(strata), n_columns, N_TERMS, N_TERMS))
        products[:, :, :3, :3] = common_products[:, None]
        products[:, :, 3, :] = products[:, :, :, 3] = rise_products[:, self.columns]
        covariance = (as_recipient @ products @ as_recipient.swapaxes(2, 3)).sum(axis=0)

        mean_rise = np.zeros(len(self.trees.used))
        mean_rise[self.columns] = means[:, 2]
        as_donor = (
            caused_by_donors(self.trees, given, shares) - mean_rise[self.trees.step_column]
        ) / self.census.n_rows
        in_both_roles = np.einsum("kcmt,kct->cm", as_recipient, self._per_column(by_step * as_donor[:, None]))
        covariance[:, 2, :] += in_both_roles
        covariance[:, :, 2] += in_both_roles
        covariance[:, 2, 2] += self._per_column((self.census.counts * as_donor**2)[None])[0]

        rounding = 1e-12 * np.einsum("k,kctt->ct", shares**2, products)[:, 1:]
        own, spread, rise = correlated(
            [shares @ common[:, 1], shares @ common[:, 2], means[:, 2]], covariance, rounding
        )
        return Scores(metric.finish(own, lambda: spread), metric.finish(own + rise, lambda: spread))

    def buckets(self) -> Floats:
        """(columns, buckets): parts in the error of the first metric's mean rise, as receivers and donors."""
        trees, rises, weights = self.trees, self.sums.by_bucket[:, :-1].T, self.sums.by_bucket[:, -1]
        mean = rises.sum(axis=1) / weights.sum()
        found = (rises - mean[:, None] * weights) / weights.sum()
        shares = np.full(len(self.sums.n_rows), 1 / weights.sum())
        as_donor = (
            caused_by_donors(trees, self.sums.given[0], shares) - mean[trees.step_column]
        ) / self.census.n_rows
        members, buckets = np.eye(N_BUCKETS), bucket_of(np.arange(len(trees.slots)))
        for rows in blocks(len(buckets), 2**17 // max(len(mean), N_BUCKETS)):
            found += as_donor[trees.slots[rows][:, : 2 * len(mean) : 2]].T @ members[buckets[rows]]
        return np.asarray(found[self.columns])

    def _per_column(self, by_step: Floats) -> Floats:
        """Total (strata, steps, ...) to (strata, columns, ...)."""
        if not len(self.columns):
            return by_step[:, :0]
        return np.asarray(np.add.reduceat(by_step, self.trees.first_step[:-1], axis=1)[:, self.columns])
