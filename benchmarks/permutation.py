"""Permutation importance beside scikit-learn's with 5 repeats, on 5,000 held-out rows and one thread."""

import sys
from functools import partial

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.stats import gmean
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

import varimp
from benchmarks.tables import benchmark_table
from benchmarks.timing import header, row, timed

N_TRAIN, N_TEST = 10_000, 5_000

HEADLINE = {
    "Random forest": lambda: RandomForestRegressor(100, max_features=1 / 3, n_jobs=-1, random_state=0),
    "LightGBM": lambda: LGBMRegressor(n_estimators=300, verbose=-1),
    "XGBoost": lambda: XGBRegressor(n_estimators=300),
}


def split(n_columns, classes=0, categories=False, n_train=N_TRAIN, n_test=N_TEST):
    X, y = benchmark_table(n_train + n_test, n_columns, classes=classes)
    if categories:
        X = pd.DataFrame(X).add_prefix("x")
        X[X.columns[::3]] = X[X.columns[::3]].mul(6).round().astype(int).astype("category")
    return (X[:n_train], y[:n_train]), (X[n_train:], y[n_train:])


def measure(label, model, train, test, repeats=(None, 5)):
    """Print and return the speed-up for each value of n_repeats."""
    model.fit(*train)
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=1)
    scoring = "neg_brier_score" if hasattr(model, "predict_proba") else "neg_mean_squared_error"
    peer = OneThread(model) if isinstance(model, CatBoostRegressor) else model
    with threadpool_limits(1):
        seconds, expected = timed(
            lambda: permutation_importance(peer, *test, scoring=scoring, random_state=0), 1
        )
        runs = [
            timed(lambda n=n: varimp.permutation(model, *test, n_repeats=n, n_jobs=1, progress=False))
            for n in repeats
        ]
        two_threads = timed(lambda: varimp.permutation(model, *test, n_jobs=2, progress=False))[0]
    for _, result in runs:
        np.testing.assert_allclose(result.values, expected.importances_mean, atol=0.1 * result.values.max())
    cells = [f"{ours:.2f} s, {seconds / ours:.1f}x" for ours, _ in runs]
    row(label, f"{seconds:.2f} s", *cells, *[f"{runs[0][0] / two_threads:.2f}x"] * (len(runs) > 1))
    return [seconds / ours for ours, _ in runs]


class OneThread(RegressorMixin, BaseEstimator):
    """CatBoost takes its thread count with each call."""

    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.model.predict(X, thread_count=1)


def headline():
    header("Model", "scikit-learn", "Exact", "5 shuffles on trees", "Two threads")
    for n_columns in (20, 100):
        ratios = [
            measure(f"{name}, {n_columns} columns", make(), *split(n_columns))
            for name, make in HEADLINE.items()
        ]
        row(f"Geometric mean, {n_columns} columns", "", *(f"{mean:.1f}x" for mean in gmean(ratios)), "")


def other_trees():
    header("Model, 20 columns", "scikit-learn", "Exact", "5 shuffles on trees", "Two threads")
    measure("CatBoost", CatBoostRegressor(300, silent=True, allow_writing_files=False), *split(20))
    measure("LightGBM, 2 classes", LGBMClassifier(n_estimators=300, verbose=-1), *split(20, classes=2))
    measure("LightGBM, 8 classes", LGBMClassifier(n_estimators=100, verbose=-1), *split(20, classes=8))
    measure("LightGBM, 7 categorical", HEADLINE["LightGBM"](), *split(20, categories=True))
    measure("LightGBM, 300 rows", HEADLINE["LightGBM"](), *split(20, n_test=300))


def against_ydf():
    """Boosters of like size. YDF's default is one shuffle; its other analyses are turned off."""
    import ydf

    header("Columns", "Shuffles", "YDF", "varimp, same shuffles", "varimp, exact")
    for n_columns in (20, 100):
        train, test = ((pd.DataFrame(X).add_prefix("x"), y) for X, y in split(n_columns))
        settings = {"num_trees": 300, "max_depth": 6, "early_stopping": "NONE", "validation_ratio": 0.0}
        learner = ydf.GradientBoostedTreesLearner("y", task=ydf.Task.REGRESSION, **settings)
        peer, ours = learner.train(train[0].assign(y=train[1]), verbose=0), HEADLINE["LightGBM"]().fit(*train)
        rows = test[0].assign(y=test[1])
        only = {"partial_dependence_plot": False, "conditional_expectation_plot": False, "shap_values": False}
        analyse = partial(peer.analyze, rows, num_threads=1, maximum_duration=None, **only)
        permute = partial(varimp.permutation, ours, *test, n_jobs=1, progress=False)
        for rounds in (1, 5):
            seconds = timed(partial(analyse, permutation_variable_importance_rounds=rounds))[0]
            with threadpool_limits(1):
                times = [timed(partial(permute, n_repeats=n_repeats))[0] for n_repeats in (rounds, None)]
            row(
                n_columns,
                rounds,
                f"{seconds:.2f} s",
                *(f"{one:.2f} s, {seconds / one:.1f}x" for one in times),
            )


def other_models():
    header("Model", "scikit-learn", "varimp")
    small = {"n_train": 1000, "n_test": 1000}
    measure("Scaler and ridge, 20 columns", make_pipeline(StandardScaler(), Ridge()), *split(20), [5])
    measure(
        "Scaler and ridge, 1,000 rows", make_pipeline(StandardScaler(), Ridge()), *split(20, **small), [5]
    )
    measure("Linear, 100 columns", LinearRegression(), *split(100), [5])
    measure("Neural network", MLPRegressor(early_stopping=True, random_state=0), *split(20), [5])
    measure("Support vectors, 1,000 rows", SVR(), *split(20, **small), [5])
    measure("Nearest neighbours, 1,000 rows", KNeighborsRegressor(), *split(20, **small), [5])


if __name__ == "__main__":
    for part in sys.argv[1:] or ["headline", "other_trees", "against_ydf", "other_models"]:
        globals()[part]()
        print()
