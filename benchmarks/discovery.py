"""discover: whether its false share holds, and its power and time beside Boruta and ipss."""

import multiprocessing
import signal
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import sem
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from threadpoolctl import threadpool_limits

from benchmarks.timing import header, row
from tests import discovery_simulation as known
from tests.discovery_simulation import LEVELS, discovered, judged, simulate
from tests.tables import REAL_FOLDER, real_table

TABLES = {
    "500 x 500, ten additive causes": known.additive,
    "Madelon's design, 2,000 x 500, 20 relevant": known.madelon,
    "200 x 1,000, five causes in blocks of ten": known.blocks,
    "Friedman's first, 1,000 x 200, five causes": known.friedman,
    "800 x 400 genotypes, two classes, eight causes": known.genotypes,
}
PATIENCE = 100  # CPU seconds for one run of a peer
N_RUNS, N_LARGE_RUNS, N_REAL_RUNS = 200, 20, 40
REAL = ("titanic", "bank_additional", "ames")


def boruta_py(table):
    from boruta import BorutaPy

    forest = RandomForestClassifier if table.y.dtype.kind == "i" else RandomForestRegressor
    boruta = BorutaPy(forest(max_depth=5, max_features="sqrt"), n_estimators="auto", random_state=0)
    return np.flatnonzero(boruta.fit(table.X, table.y).support_)


def ipss(table):
    from ipss import ipss

    np.random.seed(0)  # noqa: NPY002  It has no seed of its own.
    return ipss(table.X, table.y, target_fdr=0.1)["selected_features"]


def boruta_fru(table):
    from boruta_fru import Boruta

    y = pd.Series(table.y.astype(str), dtype="category") if table.y.dtype.kind == "i" else pd.Series(table.y)
    boruta = Boruta(seed=0, threads=1)
    boruta.fit(pd.DataFrame(table.X).rename(columns=str), y)
    return np.flatnonzero(boruta.final_decision() == "Confirmed")


def outcome(method, table):
    with threadpool_limits(1):
        start = time.process_time()
        found = list(method(table))
        return "{} / {} / {}, {:.2f} s".format(*judged(table, found), time.process_time() - start)


def _within_patience(method, table, answers):
    signal.setitimer(signal.ITIMER_PROF, PATIENCE)  # Unlike an exception, it also ends compiled code.
    answers.put(outcome(method, table))


def race(method, table):
    answers = multiprocessing.SimpleQueue()
    process = multiprocessing.Process(target=_within_patience, args=(method, table, answers))
    process.start()
    process.join()
    if process.exitcode == -signal.SIGPROF:
        return f"over {PATIENCE} s"
    return "failed" if process.exitcode else answers.get()


def peers():
    """Causes / informative columns / false discoveries, and CPU time."""
    header("Table", "varimp", "ipss", "BorutaPy", "boruta-fru")
    discovered(known.many_levels(0))
    for name, make in TABLES.items():
        table = make(0)
        ours = outcome(discovered, table)
        row(name, ours, *(race(peer, table) for peer in (ipss, boruta_py, boruta_fru)))


def rates(tables, n_runs):
    header("Table", "Runs", "Causes found", "False share", "Its standard error")
    for name, make in tables.items():
        power, false = simulate(make, range(n_runs))
        found = f"{power:.0%}" if len(make(0).causes) else ""
        row(name, n_runs, found, f"{false.mean():.3f}", f"{sem(false):.3f}")


def halves():
    tables = {
        f"{name}, {kind}": partial(known.half_of, *real_table(name)[:2], signal=signal)
        for name in (REAL if REAL_FOLDER.is_dir() else ())
        for kind, signal in (("only noise", False), ("beside noise", True))
    }
    rates(tables, N_REAL_RUNS)


PARTS = {
    "levels": partial(rates, LEVELS, N_RUNS),
    "large": partial(rates, TABLES, N_LARGE_RUNS),
    "halves": halves,
    "peers": peers,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
        print()
