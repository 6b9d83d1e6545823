"""Do the intervals hold their level? The truth is the same fitted models' value on a large fresh sample.

Usage: python -m benchmarks.coverage [runs at 200 rows] [route ...]
"""

import io
import sys
import warnings
from contextlib import redirect_stderr

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.model_selection import KFold

from benchmarks.timing import header, row
from tests.simulation import ROUTES, WEAK, booster, cross_validated, draw, forest, out_of_bag, simulate


def one_power_run(n_rows, classes, seed):
    """Whether each test finds a cause that is only just detectable."""
    from hidimstat import PFICV
    from sklearn.metrics import log_loss, mean_squared_error

    X, y = draw(
        n_rows, classes, np.random.default_rng(seed), weak_effect=(6 if classes else 4) / np.sqrt(n_rows)
    )
    options = {"method": "predict_proba", "loss": log_loss} if classes else {"loss": mean_squared_error}
    found = []
    for route, model in ((out_of_bag, forest(classes)), (cross_validated, booster(classes))):
        peer = PFICV(clone(model), KFold(5), n_permutations=10, random_state=0, **options)
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            peer.fit_importance(X, y)
        found += [
            route(X, y, classes, None, None)[0].p_values[WEAK] < 0.05,
            np.ravel(peer.pvalues_)[WEAK] < 0.05,
        ]
    return found


def main(n_runs=200, *routes):
    cases = [
        (n_rows, classes, int(n_runs) // share)
        for n_rows, share in ((200, 1), (2000, 2))
        for classes in (False, True)
    ]
    titles = [f"{n_rows:,} rows, {'classes' if classes else 'regression'}" for n_rows, classes, _ in cases]
    header("Coverage / false alarms", *titles)
    for route in [route for route in routes or ROUTES if route in ROUTES]:
        found = [
            None if "AUC" in route and not case[1] else simulate(route, *case, n_jobs=-1) for case in cases
        ]
        row(route, *(f"{rates[0]:.1%} / {rates[1]:.1%}" if rates else "" for rates in found))
    if not routes or "power" in routes:
        print()
        header("Power: varimp / hidimstat", *titles)
        power = [
            np.mean(Parallel(-1)(delayed(one_power_run)(n, c, seed) for seed in range(runs // 4)), axis=0)
            for n, c, runs in cases
        ]
        for place, route in ((0, "out of bag"), (2, "cross-validated")):
            row(route, *(f"{rates[place]:.0%} / {rates[place + 1]:.0%}" for rates in power))


if __name__ == "__main__":
    main(*sys.argv[1:])
