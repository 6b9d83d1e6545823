"""How often the true cost of `select` is within its tolerance, and how many columns it keeps.

Usage: python -m benchmarks.selection [linear | real | forest ...]
"""

import sys
from functools import cache

import numpy as np
from sklearn.preprocessing import scale

import varimp
from benchmarks.timing import header, row
from tests import selection_simulation as simulation
from tests.selection_simulation import QuickRidge, chain, copies, noise, related, sparse, weak
from tests.tables import REAL_FOLDER, real_table, with_codes

LINEAR, FOREST = QuickRidge(), varimp.ForestRegressor(60, min_samples_leaf=10, max_features=1.0, n_jobs=1)

# The model, the table, its rows and columns, the tolerance, and the number of runs. A real table gives
# half its rows, or at most 2,000.
CASES = {
    "linear": [
        (LINEAR, related, 300, 62, 0.01, 30),
        (LINEAR, related, 2000, 62, 0.05, 10),
        (LINEAR, chain, 500, 24, 0.01, 30),
        (LINEAR, weak, 300, 20, 0.01, 30),
        (LINEAR, weak, 3000, 20, 0.01, 20),
        (LINEAR, sparse, 300, 20, 0.01, 20),
        (LINEAR, copies, 2000, 20, 0.01, 20),
        (LINEAR, noise, 300, 20, 0.01, 20),
    ],
    "real": [
        (LINEAR, "ames", 1465, 27, 0.01, 20),
        (LINEAR, "telco_churn", 2000, 19, 0.01, 20),
        (LINEAR, "bike_hour", 2000, 12, 0.01, 20),
        (FOREST, "titanic", 445, 9, 0.05, 30),
        (FOREST, "bike_hour", 2000, 12, 0.01, 10),
    ],
    "forest": [(FOREST, related, 300, 62, 0.01, 5), (FOREST, copies, 1000, 12, 0.01, 10)],
}


@cache
def as_numbers(name, n_columns):
    """Evenly spaced columns, coded and scaled. Classes become 0 and 1, so the loss is the Brier score."""
    X, y, classes = real_table(name)
    X = with_codes(X.iloc[:, np.linspace(0, X.shape[1] - 1, n_columns).round().astype(int)])
    return scale(X.fillna(X.median())), (y.factorize()[0] if classes else y.to_numpy()).astype(float)


def one_run(model, table, n_rows, n_columns, tolerance, seed):
    rng = np.random.default_rng([8, seed])
    if callable(table):
        return simulation.generated(model, table, n_rows, n_columns, tolerance, rng)
    X, y = as_numbers(table, n_columns)
    order = rng.permutation(len(y))
    return simulation.outcome(model, X[order], y[order], n_rows, tolerance)


def main(kinds):
    titles = ("Within", "Without the check", "Worst cost", "Kept", "Interval holds")
    header("Model, table", "Size", "Tolerance", "Runs", *titles)
    for model, table, n_rows, n_columns, tolerance, n_runs in (case for one in kinds for case in CASES[one]):
        runs = [one_run(model, table, n_rows, n_columns, tolerance, seed) for seed in range(n_runs)]
        n_kept, costs, unchecked, is_covered = np.transpose(runs)
        removed = n_kept < n_columns
        row(
            f"{'Forest' if model is FOREST else 'Ridge'}, {getattr(table, '__name__', table)}",
            f"{n_rows:,} x {n_columns}",
            f"{tolerance:.0%}",
            n_runs,
            *(f"{np.mean(each <= tolerance):.0%}" for each in (costs, unchecked)),
            f"{costs.max():z.1%}",
            f"{n_kept.mean():.1f}",
            f"{is_covered[removed].sum():.0f} of {removed.sum()}",
        )


if __name__ == "__main__":
    main(sys.argv[1:] or [kind for kind in CASES if kind != "real" or REAL_FOLDER.is_dir()])
