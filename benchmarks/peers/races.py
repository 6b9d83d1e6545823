"""One function per method. Each gives the races of one table, by the model's name."""

import subprocess
import sys
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_selection import RFECV
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import varimp
from benchmarks.peers import rivals
from benchmarks.peers.inputs import (
    MODELS,
    TREE_MODELS,
    dense,
    fitted,
    forest_settings,
    learner,
    models_for,
    table,
)
from benchmarks.timing import timed

QUIET = {"n_jobs": 1, "progress": False}
ONEDAL_TOLERANCE = 0.03  # It differs from the libraries themselves on values that equal a threshold.
FOREST_SHAP_ROWS = {"large": 20, "sparse": 10}  # The shap package takes seconds per row on these.
MANY_COLUMNS = 30  # Past this, a race of real refits takes too long and shows nothing new.


class Race(NamedTuple):
    seconds: float
    peer: str
    peer_seconds: float


def race(ours, tolerance, peers):
    """Time our call, check it against each peer that has figures, and set it beside the quickest."""
    seconds, result = timed(ours)
    ran = {name: found for name, found in peers.items() if found}
    for name, (_, values) in ran.items():
        if values is not None:
            share = ONEDAL_TOLERANCE if name == "oneDAL" else tolerance
            np.testing.assert_allclose(result.values, values, atol=share * np.abs(values).max(), err_msg=name)
    best = min(ran, key=lambda name: ran[name][0], default=None)
    return best and Race(seconds, best, ran[best][0])


def permutation(name):
    data = table(name)
    own_models = cache(partial(rivals.ydf_permutation, data))
    for kind in models_for(name):
        model, _, test = fitted(kind, name)
        peers = {"scikit-learn": rivals.sklearn_permutation(model, *test, data.scoring)}
        if kind in TREE_MODELS:
            peers["YDF"] = own_models(kind != "Random forest")
        yield kind, race(partial(varimp.permutation, model, *test, **QUIET), 0.5, peers)


def shap(name):
    for kind in models_for(name, TREE_MODELS):
        model, _, (X, _) = fitted(kind, name)
        X = X[
            : FOREST_SHAP_ROWS.get(name, 300)
            if kind == "Random forest"
            else 30_000
            if name == "long"
            else 3000
        ]
        asked = {
            "its own": rivals.own_shap,
            "shap": rivals.shap_package,
            "oneDAL": rivals.onedal_shap,
            "woodelf": rivals.woodelf_shap,
        }
        yield (
            kind,
            race(
                partial(varimp.shap, model, X, **QUIET),
                1e-4,
                {peer: ask(model, X) for peer, ask in asked.items()},
            ),
        )


def background(name):
    """Up to 3,000 rows against as many others, or 30,000 on the long table."""
    for kind in ("Histogram boosting", "LightGBM", "XGBoost"):
        model, (others, _), (X, _) = fitted(kind, name)
        X, others = (one[: 30_000 if name == "long" else 3000] for one in (X, others))
        peers = {
            "shap": rivals.shap_against(model, X, others),
            "woodelf": rivals.woodelf_shap(model, X, others),
        }
        yield kind, race(partial(varimp.shap, model, X, background=others, **QUIET), 0, peers)


def effects(name):
    """Partial dependence of every column."""
    for kind in models_for(name):
        model, _, (X, _) = fitted(kind, name)
        peers = {
            "scikit-learn": rivals.sklearn_dependence(model, X),
            "woodelf": rivals.woodelf_dependence(model, X),
        }
        yield kind, race(partial(varimp.effects, model, X, "partial", **QUIET), 0, peers)


def interactions(name):
    for kind in (
        ("Histogram boosting", "LightGBM", "XGBoost", "CatBoost") if name in ("small", "large") else ()
    ):
        model, _, (X, _) = fitted(kind, name)
        peers = {
            "its own": rivals.own_interactions(model, X[:500]),
            "shap": rivals.shap_interactions(model, X[:500]),
        }
        yield kind, race(partial(varimp.interactions, model, X[:500], **QUIET), 0, peers)


def builtin(name):
    for kind in TREE_MODELS if name != "long" else ():
        model = fitted(kind, name)[0]
        peers = {"its own": rivals.own_importance(model), "treelite": rivals.treelite_load(model)}
        yield kind, race(partial(varimp.builtin, model), 1e-4, peers)


def conditional(name):
    for kind in (
        ("Random forest", "LightGBM", "Linear pipeline") if name in ("small", "large", "wide") else ()
    ):
        model, train, (X, y) = fitted(kind, name)
        peers = {"hidimstat": rivals.hidimstat_conditional(model, train, test := (X[:3000], y[:3000]))}
        yield kind, race(partial(varimp.conditional, model, *test, **QUIET), 0, peers)


def forest_of(data, n_trees=100):
    return (varimp.ForestClassifier if data.n_classes else varimp.ForestRegressor)(
        n_trees, **forest_settings(data)
    )


@cache
def forest_refits(name):
    """A peer's time is that of one fit of 100 trees, times the number of columns plus one."""
    data = table(name)
    fits = {peer: fit(data) for peer, fit in rivals.FOREST_FITS.items()}
    return {peer: (seconds * (data.X.shape[1] + 1), None) for peer, seconds in fits.items() if seconds}


def drop_column(name):
    if name == "long":
        return
    data = table(name)
    X = data.X.astype(dict.fromkeys(data.categories, "category")) if data.categories else data.X
    yield (
        "Embedded forest",
        race(partial(varimp.drop_column, forest_of(data), X, data.y, **QUIET), 0, forest_refits(name)),
    )
    for kind in MODELS[1:] if data.X.shape[1] <= MANY_COLUMNS else ():
        (X, y), model, folds = data.halves(kind)[1], learner(kind, data), KFold(2)
        peers = {"a plain loop": rivals.plain_loop(model, X, y, folds, data.scoring)}
        if (
            kind != "CatBoost" and not data.categories
        ):  # lofo can't clone it, and makes numbers of categories.
            found = rivals.lofo(model, X, y, folds, data.scoring)
            peers["lofo"] = found and (found[0], None)  # It reorders the columns, which moves ties.
        yield kind, race(partial(varimp.drop_column, model, X, y, cv=folds, **QUIET), 1e-4, peers)


def surrogate(name):
    data = table(name)
    tree = (DecisionTreeClassifier if data.n_classes else DecisionTreeRegressor)(
        max_depth=8, min_samples_leaf=20
    )
    peers = {"rpart": rivals.rpart(data, 8)}
    call = partial(varimp.surrogate, tree, data.X, data.y, "rpart", **QUIET)
    yield "One tree, with its fit", race(call, 0, peers)
    tree.fit(data.X, data.y)
    yield "One tree, already fitted", race(call, 0, peers)


def select(name):
    data = table(name)
    if name in ("small", "categorical"):  # Both sides take many minutes on the others.
        peer = RFECV(
            learner("Random forest", data).set_params(max_features="sqrt"), step=0.1, scoring=data.scoring
        )
        forest = forest_of(data).set_params(max_features="sqrt")
        peers = {"RFECV": (timed(partial(peer.fit, data.X, data.y))[0], None)}
        yield "Embedded forest", race(partial(varimp.select, forest, data.X, data.y, **QUIET), 0, peers)


PEER_SCRIPT = """
import lightgbm, pandas, sklearn.inspection, sklearn.metrics
lightgbm.Booster.fit = print  # scikit-learn asks only that it has one.
X = pandas.read_csv("rows.csv"); y = X.pop("y").to_numpy(); model = lightgbm.Booster(model_file="model.txt")
def score(model, X, y):
    found = model.predict(X, num_threads=1)
    return -((found - (y if found.ndim == 1 else y[:, None] == range(found.shape[1]))) ** 2).mean()
sklearn.inspection.permutation_importance(model, X.to_numpy(), y, scoring=score)
model.predict(X.to_numpy(), pred_contrib=True, num_threads=1), model.feature_importance("gain")
"""


def command(name):
    """Whole processes. The peers are scripts that do the least of what the command does."""
    data = table(name)
    (X, y), (rows, labels) = ((dense(X), y) for X, y in data.halves(""))
    with TemporaryDirectory() as folder:

        def seconds(*words):
            return timed(
                partial(
                    subprocess.run, [sys.executable, *words], cwd=folder, check=True, capture_output=True
                ),
                1,
            )[0]

        learner("LightGBM", data).fit(X, y).booster_.save_model(Path(folder, "model.txt"))
        pd.DataFrame(rows).add_prefix("x").assign(y=labels).to_csv(Path(folder, "rows.csv"), index=False)
        explaining = seconds("-m", "varimp", "explain", "model.txt", "rows.csv", "-t", "y", "-j", "1")
        yield "explain, LightGBM", Race(explaining, "a script", seconds("-c", PEER_SCRIPT))

        if name == "long":  # analyze would take a sample.
            return
        analysing = seconds("-m", "varimp", "analyze", "rows.csv", "-t", "y", "-j", "1", "--max-trees", "100")
        starting = seconds("-c", "import pandas, sklearn.ensemble; pandas.read_csv('rows.csv')")
        same = data._replace(X=rows, y=labels)
        settings = {
            "max_features": int(np.ceil(0.7 * rows.shape[1])),
            "min_samples_leaf": min(len(rows) // 50, 5),
        }
        fits = {peer: rivals.FOREST_FITS[peer](same, settings) for peer in ("scikit-learn", "oneDAL")}
        peer = min((peer for peer in fits if fits[peer]), key=fits.get)
        yield "analyze, 100 trees", Race(analysing, peer, starting + fits[peer] * (rows.shape[1] + 1))


METHODS = [
    permutation,
    shap,
    background,
    effects,
    interactions,
    conditional,
    drop_column,
    select,
    surrogate,
    builtin,
    command,
]
