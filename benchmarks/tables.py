"""Generated tables for the benchmarks."""

import numpy as np


def benchmark_table(n_rows, n_columns, *, classes=0, seed=0):
    """Normal columns: column 1 follows column 0 at 0.9, and the upper half has only a few levels."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    X[:, 1] = 0.9 * X[:, 0] + np.sqrt(1 - 0.9**2) * X[:, 1]
    X[:, n_columns // 2 :] = X[:, n_columns // 2 :].round()
    y = X @ (1 / np.arange(1, n_columns + 1)) + np.sin(2 * X[:, 2]) * X[:, 3] + rng.normal(0, 0.5, n_rows)
    if classes == 2:
        return X, (y > 0).astype(int)
    if classes:
        return X, np.searchsorted(np.quantile(y, np.arange(1, classes) / classes), y)
    return X, y
