"""Booster drop-column, selection and conditional importance, each beside its peer."""

import io
import sys
from contextlib import redirect_stderr
from functools import partial

import numpy as np
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_selection import RFECV
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

import varimp
from benchmarks.tables import benchmark_table
from benchmarks.timing import header, row, timed

BOOSTERS = {
    "LightGBM": lambda threads: LGBMRegressor(verbose=-1, n_jobs=threads, random_state=0),
    "XGBoost": lambda threads: XGBRegressor(n_jobs=threads, random_state=0),
    "CatBoost": lambda threads: CatBoostRegressor(
        100, silent=True, allow_writing_files=False, thread_count=threads
    ),
    "Histogram boosting": lambda threads: HistGradientBoostingRegressor(random_state=0),
}


def plain_loop(model, X, y, folds):
    def loss(rows):
        errors = [
            clone(model).fit(rows[train], y[train]).predict(rows[test]) - y[test]
            for train, test in folds.split(rows)
        ]
        return np.mean([np.mean(error**2) for error in errors])

    return np.array([loss(np.delete(X, column, axis=1)) for column in range(X.shape[1])]) - loss(X)


def boosters():
    header("Learner", "Columns in use", "Threads", "Plain loop", "varimp", "Speed-up")
    (X, y), folds = benchmark_table(10_000, 20), KFold(2)
    half_idle = X * (np.arange(20) < 10)
    for name, make in BOOSTERS.items():
        cases = [("all", X, 1), ("all", X, 2), *[("half", half_idle, 1)] * (name in ("LightGBM", "XGBoost"))]
        for label, rows, threads in cases:
            with threadpool_limits(threads):
                seconds, expected = timed(partial(plain_loop, make(threads), rows, y, folds), 1)
                ours, result = timed(
                    partial(
                        varimp.drop_column, make(threads), rows, y, cv=folds, n_jobs=threads, progress=False
                    ),
                    1,
                )
            np.testing.assert_allclose(result.values, expected, atol=1e-6)
            row(name, label, threads, f"{seconds:.1f} s", f"{ours:.1f} s", f"{seconds / ours:.2f}x")


def selection(n_columns=100, step=0.1):
    """RFECV removes ten columns at a time here. Its default, one, takes about ten times as many fits."""
    X, y = benchmark_table(30_000, n_columns, classes=2)
    train, test = slice(10_000), slice(10_000, None)
    peer = RFECV(RandomForestClassifier(random_state=0, n_jobs=2), step=step, scoring="neg_brier_score")
    seconds, fitted = timed(partial(peer.fit, X[train], y[train]), 1)
    ours, result = timed(
        partial(varimp.select, varimp.ForestClassifier(), X[train], y[train], n_jobs=2, progress=False), 1
    )
    header("Method", "Time", "Columns kept", "Brier score on 20,000 new rows")
    for name, time, kept in (
        ("RFECV", seconds, fitted.support_),
        ("varimp.select", ours, [int(name[1:]) for name in result.keep]),
    ):
        forest = RandomForestClassifier(300, random_state=0, n_jobs=2).fit(X[train][:, kept], y[train])
        loss = np.mean((forest.predict_proba(X[test][:, kept])[:, 1] - y[test]) ** 2)
        row(name, f"{time:.1f} s", forest.n_features_in_, f"{loss:.4f}")


def conditional():
    from hidimstat import CFI

    X, y = benchmark_table(4000, 50)
    model, rows = LGBMRegressor(verbose=-1, n_jobs=1).fit(X[:2000], y[:2000]), (X[2000:], y[2000:])
    header("hidimstat's shuffles", "hidimstat CFI", "varimp.conditional", "Speed-up")
    with threadpool_limits(1), redirect_stderr(io.StringIO()):
        ours, result = timed(partial(varimp.conditional, model, *rows, n_jobs=1, progress=False))
        for n_shuffles in (50, 5):
            seconds, expected = timed(
                lambda n=n_shuffles: CFI(model, n_permutations=n).fit(X[:2000]).importance(*rows), 1
            )
            np.testing.assert_allclose(result.values, expected, atol=0.2 * result.values.max())
            row(n_shuffles, f"{seconds:.1f} s", f"{ours:.2f} s", f"{seconds / ours:.1f}x")


if __name__ == "__main__":
    varimp.conditional(varimp.ForestRegressor(2), *benchmark_table(50, 5), cv=2)
    for part in sys.argv[1:] or ["boosters", "selection", "conditional"]:
        globals()[part]()
        print()
