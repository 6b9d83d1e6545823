"""The metrics that follow a model: are they quick, and do their intervals hold?

Usage: python -m benchmarks.objectives speed | levels [runs at 200 rows]
"""

import sys

import numpy as np
import pandas as pd
from lightgbm import LGBMRanker, LGBMRegressor
from sklearn import metrics as sk
from sklearn.inspection import permutation_importance
from sksurv.metrics import concordance_index_censored
from xgboost import XGBRanker, XGBRegressor

import varimp
from benchmarks.timing import header, row, timed
from tests.objective_simulation import OBJECTIVES, simulate
from tests.tables import benchmark_table

N_ROWS, QUERY_ROWS = 5000, 20


def c_index(times, risk):
    return concordance_index_censored(times > 0, np.abs(times), risk)[0]


def ndcg(relevance, scores):
    """Queries of one size let scikit-learn score them all in one call."""
    return sk.ndcg_score(2 ** relevance.reshape(-1, QUERY_ROWS) - 1, scores.reshape(-1, QUERY_ROWS))


def races(score, rng):
    """A name, two models, the target, and scikit-learn's scorer."""
    counts, time = rng.poisson(np.exp(score / 2)), rng.exponential(np.exp(-score))
    for name, theirs, power in (
        ("poisson", "count:poisson", 1),
        ("gamma", "reg:gamma", 2),
        ("tweedie", "reg:tweedie", 1.5),
    ):
        scorer = sk.make_scorer(sk.mean_tweedie_deviance, greater_is_better=False, power=power)
        yield (
            name,
            [LGBMRegressor(objective=name), XGBRegressor(objective=theirs)],
            counts + (power == 2) * time,
            scorer,
        )
    models = [
        LGBMRegressor(objective="quantile"),
        XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.9),
    ]
    yield "pinball", models, score, sk.make_scorer(sk.mean_pinball_loss, greater_is_better=False, alpha=0.9)
    yield (
        "c_index",
        [None, XGBRegressor(objective="survival:cox")],
        np.where(rng.random(len(time)) < 0.7, time, -time),
        sk.make_scorer(c_index),
    )
    yield "ndcg", [LGBMRanker(), XGBRanker()], np.digitize(score, [0, 1, 2]), sk.make_scorer(ndcg)


def race(name, model, X, y, scorer):
    fitting, query = (
        ({"group": [QUERY_ROWS] * (N_ROWS // QUERY_ROWS)}, np.arange(N_ROWS) // QUERY_ROWS)
        if name == "ndcg"
        else ({}, None)
    )
    model.set_params(n_jobs=1, verbosity=-1 if "LGBM" in type(model).__name__ else 0).fit(
        X[N_ROWS:], y[N_ROWS:], **fitting
    )
    X, y = X[:N_ROWS], y[:N_ROWS]
    theirs, expected = timed(lambda: permutation_importance(model, X, y, scoring=scorer, random_state=0))
    ours, found = timed(lambda: varimp.permutation(model, X, y, query=query, n_jobs=1), budget=20)
    assert np.corrcoef(found.values, expected.importances_mean)[0, 1] > 0.98
    return f"{theirs / ours:.0f}x ({ours:.2f} s)"


def speed():
    X, y = benchmark_table(2 * N_ROWS, 20)
    header("5,000 x 20", "LightGBM", "XGBoost")
    for name, models, target, scorer in races(np.asarray((y - y.mean()) / y.std()), np.random.default_rng(0)):
        row(
            name,
            *(
                "" if model is None else race(name, model, pd.DataFrame(X), target, scorer)
                for model in models
            ),
        )


def levels(n_runs=200):
    header("Coverage / false alarms / in drop-column", "200 rows", "2,000 rows")
    for metric in OBJECTIVES:
        found = (
            simulate(metric, n_rows, int(n_runs) // share, -1) for n_rows, share in ((200, 1), (2000, 2))
        )
        row(metric, *(" / ".join(f"{rate:.1%}" for rate in rates) for rates in found))


if __name__ == "__main__":
    {"speed": speed, "levels": levels}[sys.argv[1]](*sys.argv[2:])
