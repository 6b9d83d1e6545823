"""Does analyze stay right on messy tables? Usage: python -m benchmarks.messes [rows ...]"""

import sys
from itertools import combinations

import numpy as np
from joblib import Parallel, delayed

from benchmarks.timing import header, row
from tests.messes import CAUSES, MESSES, errors

PAIRS = list(combinations(MESSES, 2))
RUNS = {200: 12, 2000: 4, 20_000: 2, 100_000: 2}


def cell(n_rows, cases, n_runs):
    jobs = [(messes, number * n_runs + run) for number, messes in enumerate(cases) for run in range(n_runs)]
    found = np.array(Parallel(-1)(delayed(errors)(n_rows, *job) for job in jobs))
    for (messes, seed), (alarms, _, missed) in zip(jobs, found, strict=True):
        if alarms or missed:
            print(f"{n_rows} rows, {messes}, seed {seed}: {alarms} alarms, {missed} missed", file=sys.stderr)
    alarms, n_noise, missed = found.sum(axis=0)
    return f"{alarms} of {n_noise} / {missed} of {len(CAUSES) * len(jobs)}"


if __name__ == "__main__":
    sizes = list(map(int, sys.argv[1:])) or list(RUNS)
    header("Noise given a verdict / causes missed", *(f"{size:,} rows" for size in sizes))
    for mess in MESSES:
        row(mess.capitalize(), *(cell(size, [[mess]], RUNS[size]) for size in sizes))
    row(
        "Each pair", *(cell(size, PAIRS, max(RUNS[size] // 4, 1)) if size < 100_000 else "" for size in sizes)
    )
