"""Tables on which a search flatters itself, and what a selection truly costs on fresh rows."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from sklearn.base import BaseEstimator, RegressorMixin, clone

import varimp

FRESH_ROWS = 20_000


class QuickRidge(RegressorMixin, BaseEstimator):
    """`Ridge()` without its checks of the input, which take most of its time on a small table."""

    def fit(self, X, y):
        means = X.mean(axis=0)
        centred = X - means
        self.coef_ = np.linalg.solve(centred.T @ centred + np.eye(len(means)), centred.T @ y)
        self.intercept_ = y.mean() - means @ self.coef_
        return self

    def predict(self, X):
        return X @ self.coef_ + self.intercept_


def related(rng, n_rows, n_columns):
    """Families of five noisy readings of one cause. The causes fall off in strength."""
    causes = rng.normal(size=(n_rows, -(-n_columns // 5)))
    X = causes.repeat(5, axis=1)[:, :n_columns] + 0.6 * rng.normal(size=(n_rows, n_columns))
    return X, causes @ (2 / np.arange(1, causes.shape[1] + 1) ** 0.5) + rng.normal(size=n_rows)


def chain(rng, n_rows, n_columns):
    """Each column follows the last at 0.9. Every fourth is a cause, and the errors have heavy tails."""
    X = lfilter([0.19**0.5], [1, -0.9], rng.normal(size=(n_rows, n_columns + 30)))[:, 30:]
    return X, 0.4 * X[:, ::4].sum(axis=1) + rng.standard_t(5, size=n_rows)


def weak(rng, n_rows, n_columns):
    """Every column adds a little."""
    X = rng.normal(size=(n_rows, n_columns))
    return X, X @ np.linspace(0.05, 0.25, n_columns) + rng.normal(size=n_rows)


def sparse(rng, n_rows, n_columns):
    """Three causes, and the rest is noise."""
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, :3] @ [1, 0.7, 0.5] + rng.normal(size=n_rows)


def copies(rng, n_rows, n_columns):
    """Three causes among noise, and an exact copy of every column."""
    X, y = sparse(rng, n_rows, n_columns // 2)
    return np.tile(X, 2), y


def noise(rng, n_rows, n_columns):
    return rng.normal(size=(n_rows, n_columns)), rng.normal(size=n_rows)


class Outcome(NamedTuple):
    """Costs are shares of the full model's loss on the fresh rows."""

    n_kept: int
    true_cost: float
    unchecked_cost: float  # had no column been put back
    is_covered: bool


def outcome(model, X, y, n_given, tolerance):
    """Select on the first rows, refit on them with and without the dropped columns, and score on the rest."""
    selection = varimp.select(model, X[:n_given], y[:n_given], tolerance, n_jobs=1, progress=False)

    def loss(names):
        part = X[:, sorted(int(name.removeprefix("x")) for name in names)]
        fitted = clone(model).fit(part[:n_given], y[:n_given])
        return np.mean(np.square(fitted.predict(part[n_given:]) - y[n_given:]))

    keep = set(selection.keep)
    full, kept, unchecked = map(loss, (keep | set(selection.drop), keep, keep - set(selection.put_back)))
    is_covered = selection.cost_low <= kept - full <= selection.cost_high
    return Outcome(len(keep), kept / full - 1, unchecked / full - 1, is_covered)


def generated(model, table, n_rows, n_columns, tolerance, rng):
    return outcome(model, *table(rng, n_rows + FRESH_ROWS, n_columns), n_rows, tolerance)
