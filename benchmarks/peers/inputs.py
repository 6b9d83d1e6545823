"""The tables and models of the race. The kernels weren't tuned on them."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn import datasets, ensemble
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from xgboost import XGBClassifier, XGBRegressor

from tests.tables import REAL_FOLDER, real_table, with_codes

TREE_MODELS = ("Random forest", "Histogram boosting", "LightGBM", "XGBoost", "CatBoost")
MODELS = (*TREE_MODELS, "Linear pipeline")


def models_for(name, models=MODELS):
    """A forest of full depth takes too long on the long table."""
    return [one for one in models if (one, name) != ("Random forest", "long")]


class Input(NamedTuple):
    X: Any  # numbers only, as every peer takes them
    y: Any
    n_classes: int
    categories: tuple = ()

    def halves(self, model):
        """Training and test rows, in the form that a user of this model would have."""
        X = self.X
        if model in ("Histogram boosting", "LightGBM", "XGBoost") and self.categories:
            X = X.astype(dict.fromkeys(self.categories, "category"))
        if model == "Histogram boosting" and sparse.issparse(X):
            X = X.toarray()
        middle = len(self.y) * 2 // 3
        return (X[:middle], self.y[:middle]), (X[middle:], self.y[middle:])

    @property
    def scoring(self):
        return "neg_brier_score" if self.n_classes else "neg_mean_squared_error"


def dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X, float)


def _shuffled(X, y, n_classes, categories=()):
    order = np.random.default_rng(0).permutation(len(y))
    y = pd.factorize(np.asarray(y), sort=True)[0] if n_classes else np.asarray(y, float)
    return Input(X.iloc[order].reset_index(drop=True), y[order], n_classes, categories)


def _telco():
    X, y, _ = real_table("telco_churn")
    return _shuffled(with_codes(X).fillna(0), y, 2, tuple(X.select_dtypes(exclude="number")))


def _sparse():
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 200), density=0.02, format="csr", rng=rng)
    return Input(sparse.csr_matrix(X), X[:, :60] @ rng.normal(size=60) + rng.normal(0, 0.1, 3000), 0)


INPUTS = {
    "small": lambda: _shuffled(*datasets.load_diabetes(return_X_y=True, as_frame=True), 0),
    "large": lambda: Input(*datasets.make_friedman1(30_000, 15, noise=1, random_state=0), 0),
    "long": lambda: Input(*datasets.make_friedman1(300_000, 15, noise=1, random_state=1), 0),
    "wide": lambda: Input(*datasets.make_classification(1200, 200, n_informative=15, random_state=0), 2),
    "categorical": _telco,
    "10 classes": lambda: Input(*datasets.load_digits(return_X_y=True), 10),
    "sparse": _sparse,
}
if not REAL_FOLDER.is_dir():
    del INPUTS["categorical"]


@cache
def table(name):
    return INPUTS[name]()


def learner(model, data):
    """Each library's defaults, on one thread. Only CatBoost's 1,000 rounds are cut to the others' 100."""
    classify = bool(data.n_classes)
    if model == "Linear pipeline":
        return make_pipeline(MaxAbsScaler(), LogisticRegression(max_iter=500) if classify else Ridge())
    quiet_cat = {"iterations": 100, "silent": True, "allow_writing_files": False, "thread_count": 1}
    kinds, settings = {
        "Random forest": (
            (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier),
            forest_settings(data),
        ),
        "Histogram boosting": (
            (ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier),
            {},
        ),
        "LightGBM": ((LGBMRegressor, LGBMClassifier), {"verbose": -1, "n_jobs": 1}),
        "XGBoost": ((XGBRegressor, XGBClassifier), {"n_jobs": 1, "enable_categorical": True}),
        "CatBoost": (
            (CatBoostRegressor, CatBoostClassifier),
            quiet_cat | {"cat_features": list(data.categories) or None},
        ),
    }[model]
    return kinds[classify](random_state=0, **settings)


def forest_settings(data):
    """Breiman's, which are also ranger's for classes."""
    n_columns = data.X.shape[1]
    if data.n_classes:
        return {"max_features": int(n_columns**0.5), "min_samples_split": 2}
    return {"max_features": n_columns // 3, "min_samples_split": 6}


@cache
def fitted(model, name):
    """The model, its training rows and its test rows."""
    train, test = table(name).halves(model)
    return learner(model, table(name)).fit(*train), train, test
