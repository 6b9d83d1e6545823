"""Tables whose informative columns are known, and how often discover is right about them.

Each table is X, y, the causes, and all columns that carry information, which includes the causes' relatives.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

import varimp


class Known(NamedTuple):
    X: Any
    y: Any
    causes: Any
    real: Any
    options: Any = None


def in_blocks(rng, n_rows, n_columns, size, correlation):
    shared = rng.normal(size=(n_rows, n_columns // size)).repeat(size, axis=1)
    return correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.normal(size=shared.shape)


def additive(seed, n_rows=500, n_columns=500, n_causes=10, noise=1.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    y = X[:, :n_causes].sum(axis=1) + noise * rng.normal(size=n_rows)
    return Known(X, y, range(n_causes), range(n_causes))


def madelon(seed):
    X, y = make_classification(
        2000, 500, n_informative=5, n_redundant=15, n_clusters_per_class=16, shuffle=False, random_state=seed
    )
    rows = np.random.default_rng(seed).permutation(len(y))
    return Known(X[rows], y[rows], range(20), range(20))


def blocks(seed, n_rows=200, n_columns=1000, n_causes=5, size=10, correlation=0.7):
    rng = np.random.default_rng(seed)
    X, causes = in_blocks(rng, n_rows, n_columns, size, correlation), np.arange(n_causes) * size
    return Known(X, X[:, causes].sum(axis=1) + rng.normal(size=n_rows), causes, range(n_causes * size))


def friedman(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((1000, 200))
    a, b, c, d, e = X.T[:5]
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=len(X))
    return Known(X, y, range(5), range(5))


def genotypes(seed):
    rng = np.random.default_rng(seed)
    X = rng.binomial(2, rng.uniform(0.2, 0.5, 400), (800, 400)).astype(float)
    score = X[:, :8] @ np.linspace(0.6, 1.3, 8)
    return Known(X, (score + rng.logistic(size=len(X)) > np.median(score)).astype(int), range(8), range(8))


def many_levels(seed, n_causes=2, n_rows=400):
    """Noise of 2 to 200 levels, some of it missing."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 10)))
    y = X.iloc[:, :n_causes].sum(axis=1) + 1.5 * rng.normal(size=n_rows)
    for column, n_levels in enumerate([2, 5, 20, 50, 200] * 4, 10):
        X[column] = pd.Categorical(rng.integers(-1, n_levels, n_rows), range(-1, n_levels))
    return Known(X.mask(rng.random(X.shape) < 0.1), y, range(n_causes), range(n_causes))


def subjects(seed, n_causes=1):
    """Subjects of unequal sizes differ in y, and in every second column."""
    rng = np.random.default_rng(seed)
    who = np.arange(60).repeat(rng.integers(2, 14, 60))
    X = rng.normal(size=(len(who), 20))
    X[:, 1::2] = rng.normal(size=(60, 10))[who]
    y = 1.5 * X[:, :n_causes].sum(axis=1) + rng.normal(size=60)[who] + 0.5 * rng.normal(size=len(who))
    return Known(X, y, range(n_causes), range(n_causes), {"cv_groups": who})


def walks(seed, n_causes=1, n_subjects=1, n_times=600):
    """The target and all columns but the causes are unrelated random walks. Subjects share them."""
    rng = np.random.default_rng(seed)
    time, who = np.divmod(np.arange(n_times * n_subjects), n_subjects)
    X = rng.normal(size=(n_times, 20)).cumsum(axis=0)[time]
    X[:, :n_causes] = rng.normal(size=(len(time), n_causes))
    y = 2 * X[:, :n_causes].sum(axis=1) + rng.normal(size=n_times).cumsum()[time]
    options = {"time": time}
    if n_subjects > 1:
        X[:, 10:] = rng.normal(size=(n_subjects, 10))[who]
        y, options["cv_groups"] = y + rng.normal(size=n_subjects)[who], who
    return Known(X, y, range(n_causes), range(n_causes), options)


def half_of(X, y, seed, signal):
    """A random half of a real table. Beside it are its columns from the other half, which are noise.

    Without `signal` only those are left. With it, all the table's own columns count as informative.
    """
    own, other = np.random.default_rng(seed).permutation(len(X))[: len(X) // 2 * 2].reshape(2, -1)
    parts = [X.iloc[own]] * signal + [X.iloc[other].add_prefix("other ")]
    real = range(X.shape[1] * signal)
    return Known(
        pd.concat([part.reset_index(drop=True) for part in parts], axis=1), y.to_numpy()[own], real, real
    )


LEVELS = {
    "No signal, independent columns": partial(additive, n_rows=200, n_columns=50, n_causes=0),
    "No signal, blocks correlated at 0.9": partial(blocks, n_columns=50, n_causes=0, correlation=0.9),
    "No signal, up to 200 levels": partial(many_levels, n_causes=0),
    "No signal, subjects": partial(subjects, n_causes=0),
    "No signal, random walks": partial(walks, n_causes=0),
    "One cause in 100 columns": partial(additive, n_rows=200, n_columns=100, n_causes=1),
    "Two causes in 100 columns": partial(additive, n_rows=200, n_columns=100, n_causes=2),
    "One cause, blocks correlated at 0.9": partial(blocks, n_columns=50, n_causes=1, correlation=0.9),
    "Two causes, up to 200 levels": many_levels,
    "One cause, subjects": subjects,
    "One cause, random walks": walks,
    "One cause, a panel": partial(walks, n_subjects=12, n_times=72),
}


def discovered(table):
    """The positions of the columns found."""
    result = varimp.discover(table.X, table.y, n_jobs=1, progress=False, **(table.options or {}))
    return np.flatnonzero(result.support)


def judged(table, found):
    """The causes found, the informative columns found, and the false discoveries."""
    real = np.isin(found, table.real).sum()
    return np.isin(found, table.causes).sum(), real, len(found) - real


def simulate(make, seeds):
    """The share of the causes that are found, and each run's false share."""
    tables = [make(seed) for seed in seeds]
    causes, real, false = np.transpose([judged(table, discovered(table)) for table in tables])
    return causes.mean() / max(len(tables[0].causes), 1), false / np.maximum(real + false, 1)
