"""Generated and real tables for the benchmarks and tests."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from sklearn.model_selection import KFold, cross_val_score

# The real tables aren't part of the project. docs/benchmarks.md says where they come from.
REAL_FOLDER = Path(os.environ.get("VARIMP_TABLES", Path(__file__).parents[2] / "shared" / "data"))

ADULT_COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
    *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week", "native-country"),
    "income",
]

# For each table: its target, whether that holds classes, the columns to leave out, and how to read it.
REAL_TABLES = {
    "titanic": ("Survived", True, ["PassengerId", "Name"], {}),
    "penguins_raw": ("Species", True, ["Sample Number", "Individual ID", "Comments"], {}),
    "ames": ("SalePrice", False, ["Order", "PID"], {"keep_default_na": False, "na_values": [""]}),
    "bank_additional": ("y", True, [], {"sep": ";"}),
    "telco_churn": ("Churn", True, ["customerID"], {"na_values": [" "]}),
    "bike_hour": ("cnt", False, ["instant", "dteday", "casual", "registered"], {}),
    "adult": ("income", True, [], {"names": ADULT_COLUMNS, "skipinitialspace": True}),
    "rent": ("interest_level", True, [], {}),
}


def real_table(name):
    """Columns, target, and whether the target holds classes."""
    target, classes, unused, options = REAL_TABLES[name]
    frame = pd.read_csv(REAL_FOLDER / f"{name}.csv", **options).drop(columns=unused)
    return frame.drop(columns=target), frame[target], classes


def with_codes(frame):
    """Text as whole-number codes, for peers that take only numbers."""
    text = frame.select_dtypes(exclude="number")
    return frame.assign(**{name: text[name].astype("category").cat.codes for name in text})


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


def autoregression(n_rows, rng, n_lags=4):
    """A slow series seen through noise, its own lags, and an unrelated slow series."""
    level, drift = lfilter([1], [1, -0.97], rng.normal(size=(2, n_rows + 200)))[:, 200 - n_lags :]
    series = pd.Series(level + rng.normal(0, 1.5, len(level)))
    X = pd.DataFrame({f"lag_{lag}": series.shift(lag) for lag in range(1, n_lags + 1)}).assign(drift=drift)
    return X[n_lags:].reset_index(drop=True), series[n_lags:].to_numpy()


def held_out_loss(model, X, y, classes):
    scoring = "neg_brier_score" if classes else "neg_mean_squared_error"
    y = np.unique(y, return_inverse=True)[1] if classes else y
    return -cross_val_score(model, X, y, scoring=scoring, cv=KFold(5, shuffle=True, random_state=0)).mean()
