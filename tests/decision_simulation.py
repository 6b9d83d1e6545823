"""Do ranks, segments, differences and the intervals of refitted models hold their level?"""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

import varimp
from tests.simulation import EFFECTS, QUIET, booster, draw, forest
from tests.tables import autoregression

N_LEADING = 4


def related_table(n_rows, classes, rng):
    """Twelve columns in related threes. Five are causes, of falling strength."""
    X = rng.normal(size=(n_rows, 4)).repeat(3, axis=1) + rng.normal(size=(n_rows, 12))
    y = X[:, [0, 1, 3, 6, 7]] @ [0.6, 0.4, 0.5, 0.2, 0.1] + np.sin(X[:, 3]) + rng.normal(0, 1.5, n_rows)
    return X, (y > 0).astype(int) if classes else y


def _in_analyze(X, y, classes):
    return varimp.analyze(pd.DataFrame(X).assign(y=np.asarray(y)), "y", **QUIET).importances


REFITTED = {
    "permutation, cv": lambda X, y, classes: {"": varimp.permutation(booster(classes), X, y, cv=5, **QUIET)},
    "permutation, time": lambda X, y, classes: {
        "": varimp.permutation(booster(classes), X, y, time=np.arange(len(y)), **QUIET)
    },
    "drop_column, cv": lambda X, y, classes: {"": varimp.drop_column(booster(classes), X, y, **QUIET)},
    "analyze": _in_analyze,
}


def halves(route, X, y, classes, rng, n_rows):
    """For two disjoint samples, by method: the shares of all and of the leading columns that differ.

    Also how many of the top two are clear of 0.
    """
    first, second = (
        REFITTED[route](X.take(rows, axis=0), np.asarray(y)[rows], classes)
        for rows in rng.permutation(len(y))[: 2 * n_rows].reshape(2, -1)
    )
    found = {}
    for method, one in first.items():
        other = second[method]
        if one.has_ranks and one.features == other.features:
            quantile = stdtrit(one.n_observations + other.n_observations - 2, 0.975)
            differ = np.abs(one.values - other.values) > quantile * np.hypot(one.errors, other.errors)
            leading = np.argsort(-one.values - other.values)[:N_LEADING]
            found[method] = differ.mean(), differ[leading].mean(), np.mean(one.low[leading[:2]] > 0)
    return found


def ranks_hold(n_rows, classes, rng, n_fresh=40_000):
    """Whether every column's range holds its true rank for one model; and the ranges' mean width."""
    model = booster(classes).fit(*related_table(1000, classes, rng))
    result, truth = (
        varimp.permutation(model, *related_table(size, classes, rng), **QUIET) for size in (n_rows, n_fresh)
    )
    ranks = 1 + np.argsort(np.argsort(-truth.values))
    return ((result.rank_low <= ranks) & (ranks <= result.rank_high)).all(), np.mean(
        result.rank_high - result.rank_low
    )


def _by(method, X, y, classes, model, **options):
    if method == "share":
        return varimp.share(X, y, **options, **QUIET)
    if method == "drop_column":
        return varimp.drop_column(forest(classes).set_params(n_estimators=60), X, y, **options, **QUIET)
    if method == "shap":
        return varimp.shap(model, X, **options, **QUIET)
    return varimp.permutation(model, X, y, **options, **QUIET)


METHODS = ("permutation", "drop_column", "share", "shap")


def segments_differ(method, n_rows, classes, rng):
    """Whether any column is said to differ between three random segments of unlike sizes."""
    model, segments = booster(classes).fit(*draw(500, classes, rng)), rng.choice(3, n_rows, p=[0.6, 0.3, 0.1])
    return (
        _by(method, *draw(n_rows, classes, rng), classes, model, segments=segments).segment_p_values < 0.05
    ).any()


def periods_differ(method, n_rows, classes, rng):
    """Whether any column is said to change between two samples from one source."""
    model = booster(classes).fit(*draw(500, classes, rng))
    return bool(
        varimp.difference(
            *(_by(method, *draw(n_rows, classes, rng), classes, model) for _ in range(2))
        ).changed
    )


def paired_change_is_held(n_rows, classes, rng, n_fresh=40_000):
    """For two like models on the same rows: how many of the causes' intervals hold the true change."""
    X, y = draw(600, classes, rng)
    models = booster(classes).fit(X, y), booster(classes).fit(X[:500], y[:500])
    found, truth = (
        varimp.difference(*(varimp.permutation(model, *rows, **QUIET) for model in models))
        for rows in (draw(n_rows, classes, rng), draw(n_fresh, classes, rng))
    )
    return ((found.low <= truth.values) & (truth.values <= found.high))[EFFECTS > 0].mean()


def effects_differ(n_rows, classes, rng):
    """For two samples from one source: how many of the points in analyze's effects differ significantly."""

    def points():
        X = (rng.integers(3, size=(n_rows, 1)) + rng.integers(3, size=(n_rows, 4))).astype(float)
        y = 0.6 * X[:, 0] - 0.2 * (X[:, 1] - 2) ** 2 + rng.normal(size=n_rows)
        found = varimp.analyze(pd.DataFrame(X).assign(y=y > 1 if classes else y), "y", **QUIET).effects
        return pd.concat({column: found[column].set_index("value") for column in range(4)})

    one, other = points().align(points(), join="inner")
    margin = np.hypot(one["high"] - one["low"], other["high"] - other["low"]) / 2
    return np.mean(abs(one["effect"] - other["effect"]) > margin)


def echoes(rng, n_rows=1000):
    """Whether conditional takes each of three echoes of a cause for one."""

    def table():
        cause, *noise = rng.normal(size=(5, n_rows))
        X = np.column_stack(
            [
                cause,
                cause + 0.4 * noise[0],
                cause**2 + 0.3 * noise[1],
                np.digitize(cause + 0.3 * noise[2], [-1, 0, 1]),
            ]
        )
        return X, cause + cause**2 + noise[3]

    model = varimp.ForestRegressor(50, max_features=1, min_samples_leaf=5, n_jobs=1).fit(*table())
    return varimp.conditional(model, *table(), **QUIET).p_values[1:] < 0.05


def in_time(method):
    """Whether it takes an unrelated slow series for a cause."""

    def run(rng):
        X, y = autoregression(1000, rng)
        return (
            method(booster(False), X, y, time=np.arange(len(y)), gap=5, features=["drift"], **QUIET).p_values
            < 0.05
        )

    return run
