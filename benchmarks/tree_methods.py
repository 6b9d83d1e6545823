"""SHAP beside each library's own, and surrogates beside rpart, on one thread.

Usage: python -m benchmarks.tree_methods [shap_values] [surrogates]. The second needs Rscript with rpart.
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import catboost
import numpy as np
import shap
import xgboost
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

import varimp
from benchmarks.permutation import HEADLINE, split
from benchmarks.tables import benchmark_table
from benchmarks.timing import header, row, timed

MODELS = HEADLINE | {
    "CatBoost": lambda: catboost.CatBoostRegressor(300, silent=True, allow_writing_files=False)
}
PEERS = {
    "XGBoost": lambda model, X: model.get_booster().predict(xgboost.DMatrix(X), pred_contribs=True)[:, :-1],
    "LightGBM": lambda model, X: model.predict(X, pred_contrib=True, num_threads=1)[:, :-1],
    "Random forest": lambda model, X: shap.TreeExplainer(model).shap_values(X, check_additivity=False),
    "CatBoost": lambda model, X: model.get_feature_importance(catboost.Pool(X), "ShapValues", thread_count=1)[
        :, :-1
    ],
}
PEER_ROWS = {"Random forest": 50, "XGBoost": 1000, "LightGBM": 1000, "CatBoost": 5000}


def shap_values():
    """The slower peers explain fewer rows, and their time is scaled up."""
    header("Model", "Columns", "Rows", "Peer", "varimp", "Speed-up")
    for name, peer in PEERS.items():
        for n_columns in (8, 20, 100):
            train, (X, _) = split(n_columns, n_test=500 if name == "Random forest" else 5000)
            model, n_rows = MODELS[name]().fit(*train), PEER_ROWS[name]
            if "n_jobs" in model.get_params():
                model.set_params(n_jobs=1)
            with threadpool_limits(1):
                seconds, expected = timed(partial(peer, model, X[:n_rows]), 1)
                ours, result = timed(
                    partial(varimp.shap, model, X, per_row=True, n_jobs=1, progress=False), 2
                )
            np.testing.assert_allclose(result.row_values[:n_rows], expected, atol=1e-5 * np.ptp(train[1]))
            seconds *= len(X) / n_rows
            row(name, n_columns, f"{len(X):,}", f"{seconds:.2f} s", f"{ours:.2f} s", f"{seconds / ours:.1f}x")


RPART = """
library(rpart); d <- as.data.frame(matrix(readBin("{path}", "double", 51e5), ncol = 51))
settings <- rpart.control(maxdepth = {depth}, minbucket = 20, minsplit = 40, cp = 0, xval = 0, maxcompete = 0)
seconds <- system.time(fit <- rpart(V51 ~ ., d, control = settings))[["elapsed"]]
cat(seconds, fit$variable.importance[c("V1", "V2", "V3")])
"""


def surrogates():
    X, y = benchmark_table(100_000, 50)
    header("Depth", "rpart", "scikit-learn's fit", "varimp's surrogates", "Speed-up, fit included")
    for depth in (6, 12):
        with TemporaryDirectory() as folder:
            np.vstack([X.T, y]).tofile(path := Path(folder, "table"))
            printed = subprocess.check_output(
                ["Rscript", "-e", RPART.format(path=path, depth=depth)], text=True
            )
        seconds, *expected = map(float, printed.split())
        fitting, tree = timed(
            partial(DecisionTreeRegressor(max_depth=depth, min_samples_leaf=20).fit, X, y), 1
        )
        ours, result = timed(partial(varimp.surrogate, tree, X, y, "rpart", n_jobs=1, progress=False), 2)
        np.testing.assert_allclose(result.values[:3], 100 * np.array(expected) / max(expected), rtol=0.01)
        row(
            depth,
            f"{seconds:.1f} s",
            f"{fitting:.1f} s",
            f"{ours:.1f} s",
            f"{seconds / (fitting + ours):.1f}x",
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["shap_values", "surrogates"]:
        globals()[part]()
        print()
