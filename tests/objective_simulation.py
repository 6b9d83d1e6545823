"""Do the intervals of the metrics that follow a model hold their level? See `tests.simulation`."""

import numpy as np
from joblib import Parallel, delayed
from lightgbm import LGBMRanker, LGBMRegressor
from xgboost import XGBRegressor

import varimp
from tests.simulation import CAUSES, EFFECTS, QUIET

SMALL = {"n_estimators": 30, "num_leaves": 8, "min_child_samples": 10, "n_jobs": 1, "verbose": -1}
OBJECTIVES = ("poisson", "gamma", "tweedie", "pinball", "c_index", "ndcg")
FRESH_ROWS = 40_000


def draw(metric, n_rows, rng):
    """X, y and the options that go with them."""
    X = rng.normal(size=(n_rows, len(EFFECTS)))
    score = X @ EFFECTS
    if metric == "poisson":
        offset = rng.normal(0, 0.5, n_rows)
        return X, rng.poisson(np.exp(score / 2 + offset)), {"offset": offset}
    if metric in ("gamma", "tweedie"):
        n_claims = rng.poisson(2 * np.exp(score / 2)) if metric == "tweedie" else 3
        return X, rng.gamma(n_claims, 1 if metric == "tweedie" else np.exp(score / 2)), {}
    if metric == "c_index":
        time, leaving = rng.exponential(np.exp(-score)), rng.exponential(2, n_rows)
        return X, np.where(time <= leaving, time, -leaving), {}
    y = score + rng.normal(0, 0.7, n_rows)
    if metric == "ndcg":
        return X, np.digitize(y, [0, 1, 2]), {"query": np.sort(rng.integers(n_rows // 6, size=n_rows))}
    return X, y, {}


def learner(metric):
    if metric == "c_index":
        return XGBRegressor(
            objective="survival:cox", n_estimators=30, max_depth=3, learning_rate=0.1, n_jobs=1
        )
    if metric == "ndcg":
        return LGBMRanker(**SMALL)
    return LGBMRegressor(objective=metric.replace("pinball", "quantile"), alpha=0.8, **SMALL)


def one_run(metric, n_rows, seed, n_fresh):
    """Whether each cause's interval holds the truth; and each noise column's false alarm, by two methods."""
    rng = np.random.default_rng([seed, n_rows])
    trained, scored, fresh = (draw(metric, size, rng) for size in (n_rows, n_rows, n_fresh))
    options = trained[2]
    group = {"group": np.unique(options["query"], return_counts=True)[1]} if "query" in options else {}
    model = learner(metric).fit(
        *trained[:2], **group, **({"init_score": options["offset"]} if "offset" in options else {})
    )
    result = varimp.permutation(model, *scored[:2], **scored[2], **QUIET)
    truth = varimp.permutation(model, *fresh[:2], **fresh[2], n_repeats=2, **QUIET).values
    noise = [name for name, is_cause in zip(result.features, CAUSES, strict=True) if not is_cause]
    refits = varimp.drop_column(learner(metric), *scored[:2], **scored[2], features=noise[:2], cv=3, **QUIET)
    assert result.metric == refits.metric == metric
    return (
        ((result.low <= truth) & (truth <= result.high))[CAUSES],
        result.p_values[~CAUSES] < 0.05,
        refits.p_values < 0.05,
    )


def simulate(metric, n_rows, n_runs, n_jobs=1, n_fresh=FRESH_ROWS):
    """Coverage, and the false-alarm rates of permutation and of drop-column."""
    runs = Parallel(n_jobs)(delayed(one_run)(metric, n_rows, seed, n_fresh) for seed in range(n_runs))
    return tuple(np.mean(part) for part in zip(*runs, strict=True))
