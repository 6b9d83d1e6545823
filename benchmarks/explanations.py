"""Effects, background SHAP, sampled SHAP and SAGE beside their peers, on one thread.

Usage: python -m benchmarks.explanations [effects | background | sampled | sage ...]
"""

import contextlib
import io
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_friedman1
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor, StackingRegressor
from sklearn.inspection import partial_dependence
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

import varimp
from benchmarks.timing import compile_kernels, header, row, timed
from tests.tables import benchmark_table

QUIET = {"n_jobs": 1, "progress": False}
BOOSTERS = {
    "LightGBM": partial(LGBMRegressor, verbose=-1, n_jobs=1),
    "XGBoost": partial(XGBRegressor, n_jobs=1),
}


def frame(n_rows, n_columns=20):
    X, y = benchmark_table(n_rows, n_columns)
    return pd.DataFrame(X.astype(np.float32).astype(float)).add_prefix("x"), y


def silently(function, repeats=3):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return timed(function, repeats)


def against(ours, theirs):
    return f"{theirs / ours:.0f}x" if theirs / ours >= 10 else f"{theirs / ours:.1f}x"


def effects():
    """scikit-learn gets our points, and the others 20 per column."""
    import effector
    from woodelf.pdp import woodelf_pdp

    header("10,000 x 20", "Partial", "scikit-learn", "woodelf-explainer", "ALE", "effector")
    X, y = frame(10_000)
    X += np.random.default_rng(0).normal(0, 0.1, X.shape)
    for name, make in BOOSTERS.items():
        model = make().fit(X, y)
        (partial_time, result), (local_time, _) = (
            timed(partial(varimp.effects, model, X, kind, **QUIET)) for kind in ("partial", "ale")
        )
        brute_time = 0
        for column in X:
            grid = {column: result[column]["value"]}
            seconds, found = timed(
                partial(partial_dependence, model, X, [column], custom_values=grid, method="brute"), 1
            )
            np.testing.assert_allclose(
                np.diff(result[column]["effect"]), np.diff(found["average"][0]), atol=1e-4
            )
            brute_time += seconds
        wood = silently(partial(woodelf_pdp, model, X, k=20, verbose=False))[0]
        local = silently(lambda model=model: effector.ALE(X.to_numpy(), model.predict).fit())[0]
        cells = against(partial_time, brute_time), against(partial_time, wood)
        row(name, f"{partial_time:.2g} s", *cells, f"{local_time:.2g} s", against(local_time, local))


def background():
    from woodelf.explainer import WoodelfExplainer

    header("Model, 20 columns", "Rows", "Background", "varimp", "woodelf-explainer")
    X, y = frame(100_000)
    cases = [(name, make(), size) for name, make in BOOSTERS.items() for size in (5_000, 50_000)]
    cases += [
        (
            f"10 trees of depth {depth}",
            RandomForestRegressor(10, max_depth=depth, max_features=1 / 3, random_state=0),
            1_000,
        )
        for depth in (12, 18)
    ]
    for name, model, size in cases:
        model.fit(X[:10_000], y[:10_000])
        rows, others = X[:size], X[-size:]
        ours, result = timed(partial(varimp.shap, model, rows, background=others, per_row=True, **QUIET))
        theirs, values = silently(
            lambda model=model, rows=rows, others=others: WoodelfExplainer(model, others).shap_values(rows)
        )
        np.testing.assert_allclose(
            result.row_values.sum(axis=1) + result.base_values, model.predict(rows), atol=1e-4
        )
        assert np.isclose(result.row_values, values, atol=1e-3).mean() > 0.9999  # It rounds a few thresholds.
        row(name, f"{size:,}", f"{size:,}", f"{ours:.2g} s", against(ours, theirs))


def over_seeds(function):
    runs = [silently(partial(function, seed), 1) for seed in range(4)]
    return np.mean([seconds for seconds, _ in runs]), np.array([values for _, values in runs])


def at_equal_error(ours, theirs, truth):
    """Each side is its seconds and its values, by seed. The peer's time is scaled by the ratio of squared
    errors. Its own is only its spread between seeds, since more samples wouldn't remove a bias."""
    error, spread = np.mean(np.square(ours[1] - truth)), np.var(theirs[1], axis=0, ddof=1).mean()
    return against(ours[0], theirs[0] * spread / error)


def sampled():
    import shap

    header(
        "20 rows against 100, 20 columns",
        "varimp",
        "Error, of the largest value",
        "shap's permutation explainer",
    )
    X, y = benchmark_table(2000, 20)
    light = {"n_estimators": 30, "verbose": -1, "n_jobs": 1}
    models = {
        "A stack": StackingRegressor([("trees", LGBMRegressor(**light)), ("line", Ridge())]).fit(X, y),
        "A calibrated booster": CalibratedClassifierCV(LGBMClassifier(**light), cv=2).fit(X, y > 0),
        "PCA and a network": make_pipeline(PCA(10), MLPRegressor(max_iter=60, random_state=0)).fit(X, y),
    }
    for name, model in models.items():
        call = partial(varimp.shap, model, X[:20], background=X[-100:], per_row=True, **QUIET)
        predict = (
            (lambda rows, model=model: model.predict_proba(rows)[:, 1]) if "calib" in name else model.predict
        )
        explainer = shap.explainers.Permutation(predict, X[-100:], seed=0)
        explainer(X[:1], silent=True)  # It compiles too.
        truth, (seconds, result) = call(n_repeats=4000, random_state=1).row_values, timed(call)
        theirs = over_seeds(lambda _, explainer=explainer: explainer(X[:20], silent=True).values)
        error = np.sqrt(np.mean(np.square(result.row_values - truth))) / np.abs(truth).max()
        row(
            name,
            f"{seconds:.2g} s",
            f"{error:.2%}",
            at_equal_error((seconds, result.row_values), theirs, truth),
        )


def sage():
    import hidimstat
    import sage as peer

    header("LightGBM, 500 x 15", "varimp", "Error, of the largest value", "sage-importance", "hidimstat")
    X, y = make_friedman1(5500, 15, noise=1, random_state=0)
    model, X, y = BOOSTERS["LightGBM"]().fit(X[500:], y[500:]), X[:500], y[:500]
    truth = varimp.sage(model, X, y, tolerance=0.0015, random_state=99, **QUIET).values

    imputer = peer.MarginalImputer(model.predict, X)
    peers = [
        over_seeds(
            lambda seed: (
                peer.PermutationEstimator(imputer, "mse", random_state=seed)(
                    X, y, batch_size=64, detect_convergence=False, n_permutations=256, bar=False
                ).values
            )
        ),
        over_seeds(
            lambda seed: (
                hidimstat.SAGE(model, n_subsets=4, n_permutations=25, random_state=seed)
                .fit(X, y)
                .importance(X, y)
            )
        ),
    ]
    for name, given in (("Through `predict`", model.predict), ("On the trees", model)):
        ours = over_seeds(
            lambda seed, given=given: varimp.sage(given, X, y, random_state=seed, **QUIET).values
        )
        error = np.sqrt(np.mean(np.square(ours[1] - truth))) / truth.max()
        row(
            name,
            f"{ours[0]:.2g} s",
            f"{error:.2%}",
            *(at_equal_error(ours, theirs, truth) for theirs in peers),
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in sys.argv[1:] or ["effects", "background", "sampled", "sage"]:
            compile_kernels()
            globals()[part]()
            print()
