"""share and analyze: their cost in fits, how well they repeat, and whether their tests hold their level."""

import sys
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.stats import gmean
from sklearn.ensemble import RandomForestRegressor
from threadpoolctl import threadpool_limits

import varimp
from benchmarks.timing import header, row, timed
from tests.share_simulation import QUIET, noise_verdicts, simulate, simulate_drift
from tests.tables import benchmark_table, real_table, with_codes
from varimp.stats.agreement import spearman

TABLES = ["titanic", "telco_churn", "ames", "bank_additional", "adult", "bike_hour"]
HALF_ROWS, N_HALVINGS = 1000, 4


def numeric_table(name):
    X, y, classes = real_table(name)
    return X, pd.Series(np.unique(y, return_inverse=True)[1] if classes else y, name="target")


def one_fit(X, y):
    forest = RandomForestRegressor(100, min_samples_leaf=5, max_features=0.33)
    return timed(partial(forest.fit, X, y), 3, budget=3)[0]


def cost():
    header("Table", "A fit", "`share`, in fits", "`analyze`, in fits", "Two seeds agree at")
    varimp.analyze(pd.concat(numeric_table("titanic"), axis=1), "target", **QUIET)
    costs = []
    for name in TABLES:
        X, y = numeric_table(name)
        fit = one_fit(with_codes(X), y)
        alone = timed(partial(varimp.share, X, y, **QUIET), 3)[0]
        analyze = partial(varimp.analyze, pd.concat([X, y], axis=1), "target", **QUIET)
        whole, first = timed(analyze, 3, budget=3)
        runs = (first, analyze(random_state=1), analyze(random_state=2))
        seeds = np.mean([spearman(*pair) for pair in combinations((one.ranking.values for one in runs), 2)])
        costs.append((alone / fit, whole / fit))
        row(name, f"{fit:.2f} s", *(f"{one:.1f}" for one in costs[-1]), f"{seeds:.3f}")
    row("**Geometric mean**", "", *(f"**{mean:.1f}**" for mean in gmean(costs)), "")


def halves(name, seed):
    """The agreement of two halves' shares, and what analyze on the first expects of it."""
    X, y = numeric_table(name)
    rows = np.random.default_rng(seed).permutation(len(y))[: 2 * HALF_ROWS]
    tables = [pd.concat([X, y], axis=1).iloc[half] for half in np.array_split(rows, 2)]
    shares = [varimp.share(one.iloc[:, :-1], one["target"], **QUIET).values for one in tables]
    return spearman(*shares), varimp.analyze(tables[0], "target", **QUIET).repeatability


def agreement():
    header("Table", "Two halves agree at", "`analyze` expects", "Total share", "A forest's R², out of bag")
    for name in TABLES:
        X, y = numeric_table(name)
        found = np.mean(Parallel(-1)(delayed(halves)(name, seed) for seed in range(N_HALVINGS)), axis=0)
        shares = varimp.share(X, y, task="regression", progress=False)
        forest = varimp.ForestRegressor(200, min_samples_leaf=5, max_features=0.33).fit(X, y)
        explained = np.array([shares.values.sum(), y.var() - np.mean((forest.oob_prediction_ - y) ** 2)])
        row(name, *(f"{one:.2f}" for one in (*found, *explained / y.var())))


def levels():
    header("Rows", "Runs", "Numbers", "Classes", "With `time`")
    for n_rows, n_runs in ((500, 200), (5000, 60), (50_000, 12)):
        found = [simulate(n_rows, classes, n_runs, -1) for classes in (False, True)]
        found.append(simulate_drift(n_rows, n_runs, -1))
        row(f"{n_rows:,}", n_runs, *(" / ".join(f"{rate:.1%}" for rate in rates) for rates in found))


def verdicts():
    header("Rows", "Noise columns", "Given a verdict")
    for n_rows, n_runs in ((200, 100), (1000, 60), (5000, 30), (20_000, 20), (100_000, 8)):
        found = np.ravel(Parallel(-1)(delayed(noise_verdicts)(n_rows, seed) for seed in range(n_runs)))
        row(f"{n_rows:,}", len(found), np.count_nonzero(found != "no evidence"))


def large():
    header("Rows x columns", "Seconds on 2 threads", "The five leading columns")
    for shape in ((1_000_000, 50), (5000, 5000)):
        with threadpool_limits(2):
            seconds, result = timed(partial(varimp.share, *benchmark_table(*shape), progress=False), 1)
        row("{:,} x {:,}".format(*shape), f"{seconds:.0f}", result.order[:5])


if __name__ == "__main__":
    with threadpool_limits(1):
        for part in sys.argv[1:] or ["cost", "agreement", "levels", "verdicts", "large"]:
            globals()[part]()
            print()
