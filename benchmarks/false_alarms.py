"""How often columns that don't matter are called important: given a cause, and in time."""

from functools import partial

import numpy as np
from joblib import Parallel, delayed

import varimp
from benchmarks.timing import header, row
from tests.decision_simulation import echoes, in_time

CASES = {
    "conditional: a linear, a squared and a coarse echo of the cause": (echoes, 200),
    "The same on 5,000 rows": (partial(echoes, n_rows=5000), 60),
    "drop_column with time: an unrelated slow series": (in_time(varimp.drop_column), 200),
    "permutation with time: an unrelated slow series": (in_time(varimp.permutation), 200),
}

if __name__ == "__main__":
    header("Case", "Runs", "Rate")
    for label, (case, n_runs) in CASES.items():
        alarms = Parallel(-1)(delayed(case)(np.random.default_rng(seed)) for seed in range(n_runs))
        row(label, n_runs, f"{np.mean(alarms):.1%}")
