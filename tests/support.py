"""Tables and naive twins shared by the tests."""

import sys
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from hypothesis import strategies as st

from tests.tables import REAL_FOLDER
from varimp import ForestClassifier, ForestRegressor
from varimp.data.tasks.classification import Classification
from varimp.data.tasks.regression import Regression

needs_real_tables = pytest.mark.skipif(
    not REAL_FOLDER.is_dir(), reason=f"the real tables aren't in {REAL_FOLDER}"
)
seeds = st.integers(0, 2**31)
class_counts = st.sampled_from([0, 2, 3])


def needs(library):
    """On the Python that CI uses, a missing library is an error."""
    if sys.version_info >= (3, 15):
        return pytest.importorskip(library, reason=f"{library} has no build for Python 3.15")
    return import_module(library)


def hide_libraries(monkeypatch):
    """Open model files as if their libraries weren't installed."""
    for name in ("lightgbm", "xgboost", "catboost"):
        monkeypatch.setattr(f"varimp.adapters.{name}.is_installed", lambda _: False)


def as_classes(y, n_classes):
    """Cut a numeric target into equal classes, or leave it as it is for 0."""
    return np.argsort(np.argsort(y)) * n_classes // len(y) if n_classes else y


def awkward_table(seed, n_rows=60, n_classes=0):
    """Ties, missing values, infinities, a copy, a constant, and categories with few and many levels."""
    rng = np.random.default_rng(seed)
    smooth = rng.normal(size=n_rows)
    tied = rng.integers(4, size=n_rows)
    level = rng.integers(4, size=n_rows)
    X = pd.DataFrame(
        {
            "smooth": smooth,
            "tied": tied,
            "copy": tied,
            "gappy": np.where(rng.random(n_rows) < 0.3, np.nan, rng.normal(size=n_rows).round(1)),
            "wild": rng.choice([-np.inf, 0.0, 1.0, np.inf], n_rows),
            "constant": 1.0,
            "few": np.array(["a", "b", "c", None], dtype=object)[level],
            "many": pd.Categorical(rng.integers(n_rows // 3, size=n_rows)),
        }
    )
    y = smooth + tied + 2 * (level % 2) + X["gappy"].isna().to_numpy() + rng.normal(size=n_rows)
    return X, as_classes(y.round(1), n_classes)


def plain_table(seed=0, n_rows=400, n_classes=0):
    """Standard normal a, b and c. The target follows a, and b a little."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    return X, as_classes((2 * X["a"] + 0.7 * X["b"]).to_numpy() + rng.normal(0, 0.5, n_rows), n_classes)


def task_for(n_classes):
    return Classification() if n_classes else Regression()


def forest_for(n_classes, *args, **options):
    return (ForestClassifier if n_classes else ForestRegressor)(*args, **options)


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def squared_losses(prediction, y):
    """Squared error, or the Brier score as scikit-learn scales it."""
    if prediction.ndim == 1:
        return (prediction - y) ** 2
    errors = ((prediction - np.eye(prediction.shape[1])[y]) ** 2).sum(axis=1)
    return errors / 2 if prediction.shape[1] == 2 else errors


def all_pairs(X, column):
    """Row i with row k's value of the column, at position i * n + k."""
    receivers, donors = np.divmod(np.arange(len(X) ** 2), len(X))
    pairs = X.iloc[receivers].reset_index(drop=True)
    pairs[column] = X[column].iloc[donors].reset_index(drop=True)
    return pairs, receivers


def naive_leaf(ensemble, tree, row):
    """Follow the written specification, one node at a time."""
    node = ensemble.starts[tree]
    while (feature := ensemble.feature[node]) >= 0:
        value, level_set = row[feature], ensemble.level_set[node]
        if np.isnan(value):
            goes_left = ensemble.missing_left[node]
        elif level_set < 0:
            goes_left = value <= ensemble.threshold[node]
        else:
            members = ensemble.set_bytes[ensemble.set_starts[level_set] : ensemble.set_starts[level_set + 1]]
            goes_left = int(value) in np.flatnonzero(np.unpackbits(members, bitorder="little"))
        node = ensemble.left[node] if goes_left else ensemble.right[node]
    return node


def shuffles(seed, n_rows, n_repeats):
    """The donors that a seed gives."""
    rng = np.random.default_rng(seed)
    return [rng.permutation(n_rows) for _ in range(n_repeats)]


def swapped(X, columns, donors):
    return X.assign(**{column: X[column].iloc[donors].set_axis(X.index) for column in columns})
