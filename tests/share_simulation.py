"""Do share's tests and intervals hold their level? The truth is the method's own mean over samples."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import varimp

CAUSES, NOISE = ["strong", "weak", "echo"], ["noise", "coin", "many levels"]
QUIET = {"n_jobs": 1, "progress": False}


def draw(n_rows, classes, rng):
    strong, weak, other, noise, error = rng.normal(size=(5, n_rows))
    columns = {
        "strong": strong,
        "weak": weak,
        "echo": 0.7 * strong + 0.7 * other,
        "noise": noise,
        "coin": rng.integers(2, size=n_rows),
        "many levels": rng.integers(100, size=n_rows).astype(str),
    }
    y = strong + 0.4 * weak + error
    return pd.DataFrame(columns), y > 0 if classes else y


def independent_rows(n_rows, classes, seed):
    return varimp.share(
        *draw(n_rows, classes, np.random.default_rng([seed, n_rows])), random_state=seed, **QUIET
    )


def drifting_rows(n_rows, seed):
    """The target follows a quick cause and a random walk. The table has three other walks."""
    rng = np.random.default_rng([seed, n_rows])
    level, *walks = rng.normal(size=(4, n_rows)).cumsum(axis=1)
    cause, noise, error = rng.normal(size=(3, n_rows))
    X = np.column_stack([cause, noise, *walks])
    y = cause + level / level.std() + error
    return varimp.share(X, y, time=np.arange(n_rows), random_state=seed, **QUIET)


def simulate(n_rows, classes, n_runs, n_jobs=1):
    """The coverage for the causes and for noise, and noise's false alarms."""
    runs = Parallel(n_jobs)(delayed(independent_rows)(n_rows, classes, seed) for seed in range(n_runs))
    values, low, high, p_values = (
        np.array([getattr(run, name) for run in runs]) for name in ("values", "low", "high", "p_values")
    )
    covered = (low <= values.mean(axis=0)) & (values.mean(axis=0) <= high)
    return covered[:, :3].mean(), covered[:, 3:].mean(), (p_values[:, 3:] < 0.05).mean()


def simulate_drift(n_rows, n_runs, n_jobs=1):
    """How often the cause is found, and the false alarms for quick noise and for the walks."""
    runs = Parallel(n_jobs)(delayed(drifting_rows)(n_rows, seed) for seed in range(n_runs))
    found = np.array([run.p_values < 0.05 for run in runs])
    return found[:, 0].mean(), found[:, 1].mean(), found[:, 2:].mean()


def noise_verdicts(n_rows, seed):
    """analyze's verdicts on the noise columns. The target has classes in every other run."""
    X, y = draw(n_rows, seed % 2, np.random.default_rng([seed, n_rows]))
    found = varimp.analyze(X.assign(y=y), "y", keep=NOISE, random_state=seed, **QUIET).verdicts
    return [found[name] for name in NOISE]
