"""Do the decisions hold their level?

Usage: python -m benchmarks.decisions halves [runs] [route ...] | levels [runs]
"""

import sys

import numpy as np
from joblib import Parallel, delayed

from benchmarks.timing import header, row
from tests import decision_simulation as simulation
from tests.tables import REAL_FOLDER, real_table, with_codes

REAL = {"telco_churn": 3500, "ames": 1000, "adult": 2000}


def runs(function, n_runs, *arguments):
    jobs = (delayed(function)(*arguments, run % 2, np.random.default_rng([7, run])) for run in range(n_runs))
    return np.mean(Parallel(-1)(jobs), axis=0)


def one_halving(route, name, n_rows, seed):
    rng = np.random.default_rng([7, seed])
    if name in REAL:
        X, y, classes = real_table(name)
        X = with_codes(X.iloc[:, :: 1 + X.shape[1] // 25])
    else:
        X, y = simulation.related_table(2 * n_rows, classes := seed % 2, rng)
    return simulation.halves(route, X, y, classes, rng, n_rows)


def halves(n_runs=20, *routes):
    tables = [("generated", 300), ("generated", 2000), *(REAL.items() if REAL_FOLDER.is_dir() else ())]
    header("Differ: all / leading; top two above 0", *(f"{name}, {n_rows:,}" for name, n_rows in tables))
    for route in routes or simulation.REFITTED:
        found = [
            Parallel(-1)(delayed(one_halving)(route, *table, seed) for seed in range(int(n_runs)))
            for table in tables
        ]
        for method in found[0][0]:
            rates = (np.mean([run[method] for run in each if method in run], axis=0) for each in found)
            row(f"{route} {method}".strip(), *("{:.0%} / {:.0%}; {:.0%}".format(*one) for one in rates))


def levels(n_runs=100):
    sizes = {300: int(n_runs), 3000: int(n_runs) // 2}
    header("Decision", *(f"{size:,} rows" for size in sizes))
    row(
        "All ranks hold (mean width)",
        *("{:.0%} ({:.1f})".format(*runs(simulation.ranks_hold, n, size)) for size, n in sizes.items()),
    )
    row(
        "A paired change is held",
        *(f"{runs(simulation.paired_change_is_held, n, size):.0%}" for size, n in sizes.items()),
    )
    row(
        "Points of `analyze`'s effects that differ between samples",
        *(f"{runs(simulation.effects_differ, n, size):.0%}" for size, n in sizes.items()),
    )
    for title, function in (("segments", simulation.segments_differ), ("periods", simulation.periods_differ)):
        for method in simulation.METHODS:
            row(
                f"Any false difference between {title}, {method}",
                *(f"{runs(function, n, method, size):.0%}" for size, n in sizes.items()),
            )


if __name__ == "__main__":
    {"halves": halves, "levels": levels}[sys.argv[1]](*sys.argv[2:])
