"""The headline figures, on one thread: each beside scikit-learn, and as a multiple of its floor."""

import os
import subprocess
import sys
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
from lightgbm import LGBMRegressor
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.ensemble import RandomForestRegressor
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

import varimp
from benchmarks.peers import rivals
from benchmarks.peers.inputs import Input
from benchmarks.peers.races import QUIET, forest_of
from benchmarks.timing import compile_kernels, header, row, timed
from tests.tables import REAL_FOLDER, benchmark_table

SHAPES = [(891, 35, 2), (10_000, 20, 0), (10_000, 100, 2), (2_000, 500, 2)]
MODELS = {
    "Random forest": RandomForestRegressor(100, max_features=1 / 3, random_state=0),
    "LightGBM": LGBMRegressor(n_estimators=300, verbose=-1),
    "XGBoost": XGBRegressor(n_estimators=300),
}


def drop_column():
    header(
        "Rows x columns",
        "varimp",
        "Against scikit-learn",
        "Against oneDAL",
        "In fits of its own",
        "Gain from 2 threads",
    )
    for n_rows, n_columns, n_classes in SHAPES:
        data = Input(*benchmark_table(n_rows, n_columns, classes=n_classes), n_classes)
        call = partial(varimp.drop_column, forest_of(data), data.X, data.y, progress=False)
        (one, result), (two, threaded) = (timed(partial(call, n_jobs=n_jobs), budget=5) for n_jobs in (1, 2))
        assert result == threaded
        floor = timed(partial(forest_of(data).set_params(n_jobs=1).fit, data.X, data.y))[0]
        fits = (rivals.sklearn_fit(data), rivals.onedal_fit(data))
        ratios = (f"{seconds * (n_columns + 1) / one:.0f}x" if seconds else "" for seconds in fits)
        label = f"{n_rows:,} x {n_columns}, {'2 classes' if n_classes else 'regression'}"
        row(label, f"{one:.3g} s", *ratios, f"{one / floor:.1f}", f"{one / two:.2f}x")


def permutation():
    header(
        "Model",
        "Columns",
        "Exact",
        "Against scikit-learn",
        "5 shuffles, against it",
        "In predicts",
        "Gain from 2 threads",
    )
    for n_columns in (20, 100):
        (X, y), ratios = benchmark_table(15_000, n_columns), []
        for name, learner in MODELS.items():
            with threadpool_limits(2):
                model = clone(learner).set_params(n_jobs=2).fit(X[:10_000], y[:10_000]).set_params(n_jobs=1)
            call = partial(varimp.permutation, model, *(test := (X[10_000:], y[10_000:])), **QUIET)
            (exact, result), shuffled, two = (
                timed(partial(call, **more)) for more in ({}, {"n_repeats": 5}, {"n_jobs": 2})
            )
            peer, expected = rivals.sklearn_permutation(model, *test, "neg_mean_squared_error")
            np.testing.assert_allclose(result.values, expected, atol=0.05 * expected.max())
            ratios.append((peer / exact, peer / shuffled[0]))
            floor = timed(partial(model.predict, test[0]))[0]
            cells = (f"{exact:.2g} s", *(f"{ratio:.0f}x" for ratio in ratios[-1]), f"{exact / floor:.1f}")
            row(name, n_columns, *cells, f"{exact / two[0]:.2f}x")
        row("**Geometric mean**", n_columns, "", *(f"**{mean:.0f}x**" for mean in gmean(ratios)), "", "")


def titanic():
    command = [sys.executable, "-m", "varimp", "analyze", REAL_FOLDER / "titanic.csv", "-t", "Survived"]
    header("Whole process", "Seconds")
    with TemporaryDirectory() as folder:
        run = partial(
            subprocess.run, check=True, capture_output=True, env=os.environ | {"NUMBA_CACHE_DIR": folder}
        )
        for label, words, repeats in [
            ("First run, compiling included", command, 1),
            ("Later runs", command, 3),
            ("Later runs on one thread", [*command, "--jobs", "1"], 3),
            (
                "Importing pandas, scikit-learn and Numba alone",
                [sys.executable, "-c", "import pandas, sklearn.ensemble, numba"],
                3,
            ),
        ]:
            row(label, f"{timed(partial(run, words), repeats, budget=20)[0]:.1f}")


if __name__ == "__main__":
    compile_kernels()
    with threadpool_limits(1):
        for part in sys.argv[1:] or ["drop_column", "permutation", *["titanic"] * REAL_FOLDER.is_dir()]:
            globals()[part]()
            print()
