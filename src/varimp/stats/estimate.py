"""Estimates that carry their own sampling error through arithmetic."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.tables.target import Target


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

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value + other.value, self.influence + other.influence)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence)

    def __truediv__(self, other: "Estimate") -> "Estimate":
        ratio = self.value / other.value
        return Estimate(ratio, (self.influence - _per_row(ratio) * other.influence) / _per_row(other.value))

    def mapped(self, value: Any, slope: Any) -> "Estimate":
        """The estimate of a function of this one, given the function's value and slope there."""
        return Estimate(value, self.influence * _per_row(slope))

    def sqrt(self) -> "Estimate":
        root = np.sqrt(np.maximum(self.value, 0))
        return self.mapped(root, 0.5 / np.where(root > 0, root, np.inf))


def _per_row(value: Any) -> Floats:
    return np.asarray(value, dtype=np.float64)[..., None]


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that a model is scored on, among the `n_rows` of the whole table."""

    target: Target  # of these rows only
    rows: Ints
    n_rows: int

    def take(self, chosen: Ints) -> "Sample":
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
        mean = (values * share).sum(axis=-1)
        return self.estimate(mean, (values - _per_row(mean)) * share)


def sample_of(target: Target, rows: Ints) -> Sample:
    """The sample of distinct, rising row numbers."""
    return Sample(target.take(rows), rows, len(target))


def mean_of_folds(folds: Iterable[tuple[Sample, Estimate]]) -> tuple[Estimate, Floats]:
    """The mean estimate, and the folds' values along a last axis.

    A fold's influences are centred on its own mean, so the spread between folds is added back.
    """
    values, samples, total = [], [], np.zeros(1)
    for sample, estimate in folds:
        values.append(estimate.value)
        samples.append(sample)
        total = total + estimate.influence
    mean = np.mean(values, axis=0)
    if len(samples) > 1:
        for sample, value in zip(samples, values, strict=True):
            total[..., sample.rows] += _per_row(value - mean) * (
                sample.target.weight / sample.target.weight.sum()
            )
    return Estimate(mean, total / len(values)), np.stack(values, axis=-1)
