"""Time and peak memory on large tables, at ten times the usual size, and on one and two Dask workers."""

import multiprocessing
import resource
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd
import psutil
import pyarrow.csv
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.linear_model import Ridge

import varimp
from benchmarks.timing import compile_kernels, header, row, timed
from tests.tables import benchmark_table


def apart(function, *arguments):
    """In a fresh process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(function, *arguments).result()


def gigabytes(who=resource.RUSAGE_SELF):
    return f"{resource.getrusage(who).ru_maxrss / (2**30 if sys.platform == 'darwin' else 2**20):.2f} GB"


def frame(n_rows, n_columns):
    X, y = benchmark_table(n_rows, n_columns)
    return pd.DataFrame(X, copy=False).add_prefix("x").assign(y=y)


def analyse_frame(n_rows, n_columns):
    seconds, result = timed(partial(varimp.analyze, frame(n_rows, n_columns), "y"), 1)
    assert result.verdicts["x0"] in ("needed", "replaceable")
    return f"{seconds:.0f} s", gigabytes(), f"{result.n_rows:,} rows, {result.n_trees} trees"


def analyse_file(path):
    command = [sys.executable, "-m", "varimp", "analyze", path, "-t", "y"]
    seconds = timed(partial(subprocess.run, command, check=True, capture_output=True), 1)[0]
    return f"{seconds:.0f} s", gigabytes(resource.RUSAGE_CHILDREN), ""


def on_sparse(method):
    rng = np.random.default_rng(0)
    X = sparse.random_array((100_000, 50_000), density=0.001, format="csr", rng=rng)
    y = X[:, :3000] @ rng.normal(size=3000) + rng.normal(0, 0.1, 100_000)
    model = LGBMRegressor(verbose=-1).fit(X, y)
    seconds, result = timed(partial(getattr(varimp, method), model, X, *[y] * (method != "shap")), 1)
    return f"{seconds:.1f} s", gigabytes(), f"{np.count_nonzero(result.values):,} columns in use"


def large():
    header("Job, 2 threads", "Time", "Peak memory", "")
    for shape in ((1_000_000, 50), (5000, 5000)):
        row("`analyze`, frame of {:,} x {:,}".format(*shape), *apart(analyse_frame, *shape))
    with TemporaryDirectory() as folder:
        table = frame(1_000_000, 50)
        table.to_parquet(f"{folder}/table.parquet")
        pyarrow.csv.write_csv(pyarrow.Table.from_pandas(table), f"{folder}/table.csv")
        del table
        for path in sorted(Path(folder).iterdir()):
            row(
                f"`varimp analyze`, {path.stat().st_size / 2**30:.1f} GB {path.suffix}",
                *apart(analyse_file, path),
            )
    for method in ("permutation", "shap"):
        row(f"`{method}`, sparse 100,000 x 50,000", *apart(on_sparse, method))


def call_of(method, n_rows, n_columns, n_trees):
    X, y = benchmark_table(n_rows + 10_000, n_columns)
    rows, quiet = (X[:n_rows], y[:n_rows]), {"n_jobs": 1, "progress": False}
    forest = varimp.ForestRegressor(n_trees // 5, max_features="sqrt", min_samples_split=6)
    if method in ("drop_column", "select"):
        return partial(getattr(varimp, method), forest, *rows, **quiet)
    if method in ("surrogate", "oob_impurity"):
        function = varimp.surrogate if method == "surrogate" else partial(varimp.builtin, kind=method)
        return partial(function, forest.fit(*rows), *rows, **quiet)
    booster = LGBMRegressor(n_estimators=n_trees, learning_rate=10 / n_trees, verbose=-1).fit(
        X[n_rows:], y[n_rows:]
    )
    booster.set_params(n_jobs=1)
    return {
        "permutation, exact": partial(varimp.permutation, booster, *rows, **quiet),
        "permutation, shuffles": partial(varimp.permutation, booster, *rows, n_repeats=5, **quiet),
        "conditional": partial(varimp.conditional, booster, *rows, **quiet),
        "shap": partial(varimp.shap, booster, rows[0], **quiet),
        "interactions": partial(varimp.interactions, booster, rows[0], **quiet),
        "total_gain": partial(varimp.builtin, booster, rows[0], **quiet),
    }[method]


def cost_of(method, *shape):
    """Seconds, and the most memory that the call adds to the process."""
    call_of(method, 200, 5, 20)()
    call, process, done = call_of(method, *shape), psutil.Process(), threading.Event()
    seen = [process.memory_info().rss]

    def watch():
        while not done.wait(0.005):
            seen.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    seconds = timed(call, 1)[0]
    done.set()
    return min(seconds, timed(call, 2)[0]) if seconds < 1 else seconds, (max(seen) - seen[0]) / 2**20


def tenfold():
    header("Method, 1 thread", "5,000 x 20", "10x rows", "10x columns", "10x trees")
    methods = ["permutation, exact", "permutation, shuffles", "conditional", "shap", "interactions"]
    for method in (*methods, "total_gain", "oob_impurity", "surrogate", "drop_column", "select"):
        shapes = ((5000, 20, 100), (50_000, 20, 100), (5000, 200, 100), (5000, 20, 1000))
        (usual, memory), *larger = (apart(cost_of, method, *shape) for shape in shapes)
        cells = (f"{seconds / usual:.1f}x, {added:.0f} MB" for seconds, added in larger)
        row(method, f"{usual:.3f} s, {memory:.0f} MB", *cells)


def cluster():
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    table, small = frame(2_000_000, 20), benchmark_table(10_000, 20)
    booster = LGBMRegressor(n_estimators=300, verbose=-1).fit(table.iloc[:10_000, :-1], table["y"][:10_000])
    ridge = Ridge().fit(table.iloc[:10_000, :-1], table["y"][:10_000])
    booster.set_params(n_jobs=1)
    with TemporaryDirectory() as folder:
        dd.from_pandas(table, 16).to_parquet(folder)
        rows = dd.read_parquet(folder)
        X, y = rows.drop(columns="y"), rows["y"]
        jobs = {
            "Exact permutation, 2,000,000 x 20": partial(varimp.permutation, booster, X, y),
            "SHAP, the same": partial(varimp.shap, booster, X),
            "Permutation of a linear model, the same": partial(varimp.permutation, ridge, X, y),
            "LightGBM drop-column, 10,000 x 20": partial(
                varimp.drop_column, LGBMRegressor(verbose=-1), *small
            ),
            "Forest drop-column, the same": partial(varimp.drop_column, varimp.ForestRegressor(200), *small),
        }
        seconds = {name: [] for name in jobs}
        for n_workers in (1, 2):
            local = LocalCluster(n_workers=n_workers, threads_per_worker=1, dashboard_address="127.0.0.1:0")
            with local, Client(local), joblib.parallel_config(backend="dask"):
                for warm_up in (varimp.shap, partial(varimp.permutation, y=y.sample(frac=0.001))):
                    warm_up(booster, X.sample(frac=0.001))
                for name, job in jobs.items():
                    seconds[name].append(timed(job, 1)[0])
    header("Job", "1 worker", "2 workers", "Gain")
    for name, (one, two) in seconds.items():
        row(name, f"{one:.1f} s", f"{two:.1f} s", f"{one / two:.2f}x")


if __name__ == "__main__":
    compile_kernels()
    for part in sys.argv[1:] or ["large", "tenfold", "cluster"]:
        globals()[part]()
        print()
