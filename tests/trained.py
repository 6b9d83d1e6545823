"""Tables with known causes for counts, quantiles, survival and ranking, and plain twins of their metrics."""

import numpy as np
import pandas as pd
from sklearn.metrics import ndcg_score

from varimp.data.tasks.survival import as_records


def columns(rng, n_rows, names="abc"):
    return pd.DataFrame(rng.normal(size=(n_rows, len(names))), columns=list(names))


def claims(rng, n_rows=3000):
    """The rate follows a, and b a little against it. The exposure follows b."""
    X = columns(rng, n_rows)
    offset = (0.9 * X["b"] + rng.normal(0, 0.2, n_rows)).to_numpy()
    return X, rng.poisson(np.exp(0.6 * X["a"] - 0.4 * X["b"] + offset)), offset


def spread(rng, n_rows=3000):
    """a sets the mean, and b only the spread."""
    X = columns(rng, n_rows)
    return X, (0.5 * X["a"] + np.exp(0.6 * X["b"]) * rng.normal(size=n_rows)).to_numpy()


def lifetimes(rng, n_rows=1000):
    """The hazard follows a, and b less. Censoring follows c, which says nothing about the event."""
    X = columns(rng, n_rows)
    time, leaving = rng.exponential(np.exp(-X["a"] - 0.5 * X["b"])), rng.exponential(2 * np.exp(X["c"] / 2))
    return X, as_records(np.minimum(time, leaving).round(2) + 0.01, time <= leaving)


def signed(y):
    return np.where(y["event"], y["time"], -y["time"])


def searches(rng, n_queries=200):
    """Relevance follows a and b, but b is constant within each query. The rows are shuffled."""
    query = rng.permutation(np.repeat(np.arange(n_queries), rng.integers(2, 20, n_queries)))
    X = columns(rng, len(query)).assign(b=rng.normal(size=n_queries)[query])
    relevance = 3 + 0.7 * (X["a"] + X["b"] + rng.normal(0, 0.7, len(query)))
    return X, relevance.round().clip(lower=0).to_numpy(int), query


def tags(rng, n_rows=1000):
    """Three labels, of which two follow a and one b."""
    X = columns(rng, n_rows)
    return X, (X[["a", "a", "b"]].to_numpy() * [2, -1, 1.5] + rng.normal(size=(n_rows, 3)) > 0).astype(int)


def sequences(rng, n_rows=400):
    """(rows, 4 steps, 3 channels). The target is how far the second channel rises."""
    X = rng.normal(size=(n_rows, 4, 3))
    return X, X[:, -1, 1] - X[:, 0, 1] + rng.normal(0, 0.5, n_rows)


def naive_c_index(y, risk, weight=None):
    time, event = y["time"], y["event"]
    outlasts = (time[None] > time[:, None]) | ((time[None] == time[:, None]) & ~event[None])
    pairs = (event[:, None] & outlasts) * (1.0 if weight is None else np.outer(weight, weight))
    return (pairs * (np.sign(risk[:, None] - risk[None]) + 1) / 2).sum() / pairs.sum()


def naive_ndcg(gains, scores, query, k=None):
    each = [(gains[query == one], scores[query == one]) for one in np.unique(query)]
    return np.mean(
        [ndcg_score([own], [score], k=k) if own.any() and len(own) > 1 else 1 for own, score in each]
    )
