"""How often columns that don't matter are called important: given a cause, and in time."""

import numpy as np
from joblib import Parallel, delayed

import varimp
from benchmarks.timing import header, row
from tests.simulation import QUIET, booster
from tests.tables import autoregression


def echoes(rng):
    def table():
        cause, *noise = rng.normal(size=(5, 1000))
        X = np.column_stack(
            [
                cause,
                cause + 0.4 * noise[0],
                cause**2 + 0.3 * noise[1],
                np.digitize(cause + 0.3 * noise[2], [-1, 0, 1]),
            ]
        )
        return X, cause + cause**2 + noise[3]

    model = varimp.ForestRegressor(50, max_features=1, min_samples_leaf=5, n_jobs=1).fit(*table())
    return varimp.conditional(model, *table(), **QUIET).p_values[1:] < 0.05


def in_time(method):
    def run(rng):
        X, y = autoregression(1000, rng)
        return (
            method(booster(False), X, y, time=np.arange(len(y)), gap=5, features=["drift"], **QUIET).p_values
            < 0.05
        )

    return run


CASES = {
    "conditional: a linear, a squared and a coarse echo of the cause": (echoes, 100),
    "drop_column with time: an unrelated slow series": (in_time(varimp.drop_column), 200),
    "permutation with time: an unrelated slow series": (in_time(varimp.permutation), 200),
}

if __name__ == "__main__":
    header("Case", "Runs", "Rate")
    for label, (case, n_runs) in CASES.items():
        alarms = Parallel(-1)(delayed(case)(np.random.default_rng(seed)) for seed in range(n_runs))
        row(label, n_runs, f"{np.mean(alarms):.1%}")
