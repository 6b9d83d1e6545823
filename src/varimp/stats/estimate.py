"""Estimates that carry their own sampling error through arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.data.target import Target


@dataclass(frozen=True, eq=False)
class Estimate:
    """Values of any shape, and each row's first-order part in their error along one more axis.

    Rows are paired by construction: the difference of two estimates has the difference of their
    influences. The influence is NaN where it isn't known.
    """

    value: Any
    influence: Floats

    @property
    def variance(self) -> Floats:
        return np.asarray(np.einsum("...i,...i", self.influence, self.influence))

    def reduced(self) -> Estimate:
        """With the same variance in one part, and so no covariances."""
        return Estimate(self.value, np.sqrt(self.variance)[..., None])

    def clustered(self, clusters: Ints | None) -> Estimate:
        """The same estimate with one influence per cluster, for rows that aren't independent."""
        if clusters is None:
            return self
        if clusters.ndim == 2:
            return self._clustered_both_ways(*clusters)
        order = np.argsort(clusters, kind="stable")
        starts = np.flatnonzero(np.diff(clusters[order], prepend=-1))
        return Estimate(self.value, np.add.reduceat(self.influence[..., order], starts, axis=-1))

    def in_sequence(self) -> Estimate:
        """For parts that follow each other in time. Where neighbours go together, the variance is larger."""
        together = np.einsum("...i,...i", self.influence[..., 1:], self.influence[..., :-1]).clip(min=0)
        return self.mapped(
            self.value, np.sqrt(1 + 2 * together / np.where(self.variance > 0, self.variance, 1))
        )

    def _clustered_both_ways(self, first: Ints, second: Ints) -> Estimate:
        """The two ways' variances add up, less what both count: the rows that agree in both."""
        one, other = self.clustered(first), self.clustered(second)
        in_both = self.clustered(first * (second.max() + 1) + second).variance
        beyond = np.maximum(1 - in_both / np.where(other.variance > 0, other.variance, 1), 0)
        return Estimate(
            self.value, np.concatenate([one.influence, other.influence * _per_row(np.sqrt(beyond))], axis=-1)
        )

    def __add__(self, other: Estimate) -> Estimate:
        return Estimate(self.value + other.value, self.influence + other.influence)

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate(self.value - other.value, self.influence - other.influence)

    def __truediv__(self, other: Estimate) -> Estimate:
        ratio = self.value / other.value
        return Estimate(ratio, (self.influence - _per_row(ratio) * other.influence) / _per_row(other.value))

    def mapped(self, value: Any, slope: Any) -> Estimate:
        """The estimate of a function of this one, given the function's value and slope there."""
        return Estimate(value, self.influence * _per_row(slope))

    def sqrt(self) -> Estimate:
        root = np.sqrt(np.maximum(self.value, 0))
        return self.mapped(root, 0.5 / np.where(root > 0, root, np.inf))


def correlated(values: Sequence[Any], covariance: Floats, rounding: Floats) -> list[Estimate]:
    """Estimates with this covariance (..., values, values), as if from that many rows.

    A variance within its `rounding` counts as 0, since its correlations would be noise.
    """
    covariance = np.nan_to_num(covariance, posinf=0, neginf=0)
    diagonal = np.diagonal(covariance, axis1=-2, axis2=-1)
    errors = np.sqrt(np.where(diagonal > rounding, diagonal, 0))[..., None]
    scale = np.where(errors > 0, errors, np.inf)
    variances, axes = np.linalg.eigh(covariance / scale / scale.swapaxes(-1, -2))
    influence = errors * axes * np.sqrt(variances.clip(min=0))[..., None, :]
    return [Estimate(value, influence[..., place, :]) for place, value in enumerate(values)]


def _per_row(value: Any) -> Floats:
    return np.asarray(value, dtype=np.float64)[..., None]


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that a model is scored on, among the `n_rows` of the whole table."""

    target: Target  # of these rows only
    rows: Ints
    n_rows: int

    def take(self, chosen: Ints) -> Sample:
        return Sample(self.target.take(chosen), self.rows[chosen], self.n_rows)

    def estimate(self, value: Any, influence: Floats) -> Estimate:
        """An estimate from influences (..., these rows)."""
        if len(self.rows) == self.n_rows:
            return Estimate(value, influence)
        everywhere = np.zeros((*influence.shape[:-1], self.n_rows))
        everywhere[..., self.rows] = influence
        return Estimate(value, everywhere)

    def mean(self, values: Floats, weight: Floats) -> Estimate:
        """The weighted mean over the last axis."""
        share = weight / weight.sum()
        influence = values * share
        mean = influence.sum(axis=-1)
        np.subtract(values, _per_row(mean), out=influence)
        return self.estimate(mean, np.multiply(influence, share, out=influence))

    def spread(self) -> Estimate:
        """The target's variance."""
        values, weight = self.target.values[:, 0], self.target.weight
        return self.mean(np.square(values - mean_of(values, weight)), weight)


def mean_of(values: Floats, weight: Floats) -> float:
    """A weighted mean that is exact for a constant."""
    first = values[weight.argmax()]
    return float(first + np.average(values - first, weights=weight))


def sample_of(target: Target, rows: Ints) -> Sample:
    """The sample of distinct, rising row numbers."""
    return Sample(target.take(rows), rows, len(target))


class FoldMean:
    """The mean of estimates that arrive one fold at a time."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._influence: Any = 0.0
        self._shares: list[tuple[Ints, Floats]] = []

    def add(self, sample: Sample, estimate: Estimate) -> None:
        self.values.append(estimate.value)
        self._influence = self._influence + estimate.influence if self._shares else estimate.influence
        self._shares.append((sample.rows, sample.target.weight / sample.target.weight.sum()))

    @property
    def rows(self) -> Ints:
        """Every row that was scored."""
        return np.flatnonzero(np.bincount(np.concatenate([rows for rows, _ in self._shares])))

    def estimate(self) -> Estimate:
        """A fold's influences are centred on its own mean, so the spread between folds is added back."""
        if len(self.values) == 1:
            return Estimate(self.values[0], self._influence)
        mean, influence = np.mean(self.values, axis=0), self._influence.copy()
        for (rows, share), value in zip(self._shares, self.values, strict=True):
            influence[..., rows] += _per_row(value - mean) * share
        return Estimate(mean, influence / len(self.values))


class RunningMean:
    """A weighted mean over the last axis, and its sampling variance, from one block of rows at a time."""

    def __init__(self) -> None:
        self._sums: Any = 0.0

    def add(self, values: Floats, weight: Floats) -> None:
        squared, ones = np.square(weight), np.ones(values.shape[:-1])
        terms = (values * weight, values * squared, np.square(values) * squared)
        self._sums = self._sums + np.array(
            [ones * weight.sum(), ones * squared.sum(), *(term.sum(axis=-1) for term in terms)]
        )

    def __bool__(self) -> bool:
        return bool(np.ndim(self._sums))

    def __add__(self, other: RunningMean) -> RunningMean:
        both = RunningMean()
        both._sums = self._sums + other._sums
        return both

    @property
    def value(self) -> Floats:
        return np.asarray(self._sums[2] / self._sums[0])

    @property
    def variance(self) -> Floats:
        total, of_squared_weights, _, of_values, of_squares = self._sums
        return np.asarray(
            np.maximum(of_squares - 2 * self.value * of_values + self.value**2 * of_squared_weights, 0)
            / total**2
        )
