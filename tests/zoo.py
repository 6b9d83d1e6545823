"""Small fitted models of every library and mode, and tables that probe their edge cases."""

from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble as ens
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier

from tests.support import as_classes, needs

_LIGHT = {
    "n_estimators": 6,
    "min_child_samples": 4,
    "min_data_per_group": 3,
    "cat_smooth": 1,
    "verbose": -1,
    "n_jobs": 1,
}
_CAT = {"iterations": 6, "depth": 4, "silent": True, "allow_writing_files": False, "thread_count": 1}
light_r = partial(LGBMRegressor, **_LIGHT)
light_c = partial(LGBMClassifier, **_LIGHT)
xg_r, xg_c = (
    partial(kind, n_estimators=6, max_depth=4, n_jobs=1, enable_categorical=True)
    for kind in (XGBRegressor, XGBClassifier)
)
hist_r, hist_c = (
    partial(kind, max_iter=6, min_samples_leaf=4)
    for kind in (ens.HistGradientBoostingRegressor, ens.HistGradientBoostingClassifier)
)
boost_r, boost_c = (
    partial(kind, n_estimators=6) for kind in (ens.GradientBoostingRegressor, ens.GradientBoostingClassifier)
)
FROM_DTYPE = {"categorical_features": "from_dtype"}
ONE_HOT = {"cat_features": ["level", "code"], "one_hot_max_size": 100}


def cat_r(**options):
    return needs("catboost").CatBoostRegressor(**_CAT | options)


def cat_c(**options):
    return needs("catboost").CatBoostClassifier(**_CAT | options)


def built(model):
    """A CatBoost model is listed as a function that makes it, so that only its own case is skipped."""
    return model if hasattr(model, "fit") else model()


# Name: how to make it, its target, and what its columns may hold besides finite numbers.
ZOO = {
    "tree": (DecisionTreeRegressor, "number", "nan"),
    "tree, 3 classes": (DecisionTreeClassifier, 3, "nan"),
    "extra tree, 2 outputs": (ExtraTreeRegressor, "outputs", ""),
    "forest": (partial(ens.RandomForestRegressor, 5), "number", "nan"),
    "forest, 2 classes": (partial(ens.RandomForestClassifier, 5), 2, "nan"),
    "forest, 2 labels": (partial(ens.RandomForestClassifier, 5), "labels", "nan"),
    "extra trees, 3 classes": (partial(ens.ExtraTreesClassifier, 5), 3, "nan"),
    "tree, categories": (partial(DecisionTreeRegressor, **FROM_DTYPE), "number", "nan categories"),
    "forest, categories": (partial(ens.RandomForestClassifier, 5, **FROM_DTYPE), 2, "nan categories"),
    "extra trees, categories": (partial(ens.ExtraTreesClassifier, 5, **FROM_DTYPE), 3, "nan categories"),
    "bagging": (partial(ens.BaggingRegressor, max_features=0.8, bootstrap_features=True), "number", "nan"),
    "bagging, 3 classes": (partial(ens.BaggingClassifier, max_features=0.6, max_samples=10), 3, "nan"),
    "boosting, huber": (partial(boost_r, loss="huber", subsample=0.7), "number", ""),
    "boosting, exponential": (partial(boost_c, loss="exponential"), 2, ""),
    "boosting, 3 classes": (boost_c, 3, ""),
    "boosting, from zero": (partial(boost_r, init="zero"), "number", ""),
    "histogram": (hist_r, "number", "nan inf categories"),
    "histogram, poisson": (partial(hist_r, loss="poisson"), "positive", "nan inf"),
    "histogram, 2 classes": (hist_c, 2, "nan inf categories"),
    "histogram, 3 classes": (hist_c, 3, "nan inf categories"),
    "lightgbm": (light_r, "number", "nan inf categories"),
    "lightgbm, zero is missing": (partial(light_r, zero_as_missing=True), "number", "nan inf"),
    "lightgbm, no missing": (partial(light_r, use_missing=False), "number", "nan inf"),
    "lightgbm, sqrt": (partial(light_r, reg_sqrt=True), "number", "nan"),
    "lightgbm, tweedie": (partial(light_r, objective="tweedie"), "positive", "nan"),
    "lightgbm, softplus": (partial(light_r, objective="cross_entropy_lambda"), "share", "nan"),
    "lightgbm, dart": (partial(light_c, boosting_type="dart", skip_drop=0, sigmoid=0.7), 2, "nan categories"),
    "lightgbm, forest": (partial(light_c, boosting_type="rf", subsample=0.7, subsample_freq=1), 3, "nan"),
    "lightgbm, one against all": (partial(light_c, objective="multiclassova"), 3, "nan categories"),
    "lightgbm, no splits": (partial(light_r, min_child_samples=500), "number", "nan"),
    "xgboost": (xg_r, "number", "nan inf categories"),
    "xgboost, pruned": (
        partial(xg_r, tree_method="exact", gamma=8, enable_categorical=False),
        "number",
        "nan",
    ),
    "xgboost, marked missing": (partial(xg_r, missing=0.1), "number", "nan"),
    "xgboost, poisson": (partial(xg_r, objective="count:poisson"), "positive", "nan"),
    "xgboost, 2 outputs": (xg_r, "outputs", "nan"),
    "xgboost, 2 labels": (xg_c, "labels", "nan"),
    "xgboost, vector leaves": (partial(xg_c, multi_strategy="multi_output_tree"), 3, "nan"),
    "xgboost, dart": (partial(xg_c, booster="dart", rate_drop=0.5), 2, "nan categories"),
    "xgboost, parallel trees": (partial(xg_c, num_parallel_tree=2, subsample=0.7), 3, "nan categories"),
    "xgboost, softmax": (partial(xg_c, objective="multi:softmax"), 3, "nan"),
    "xgboost, forest": (partial(XGBRFClassifier, n_estimators=4, n_jobs=1), 2, "nan"),
    "catboost": (cat_r, "number", "nan inf"),
    "catboost, missing is high": (partial(cat_c, nan_mode="Max"), 2, "nan inf"),
    "catboost, one-hot": (partial(cat_c, **ONE_HOT), 3, "nan labels"),
    "catboost, depthwise": (partial(cat_r, grow_policy="Depthwise", **ONE_HOT), "number", "nan labels"),
    "catboost, lossguide": (partial(cat_c, grow_policy="Lossguide"), 3, "nan"),
    "catboost, poisson": (partial(cat_r, loss_function="Poisson", learning_rate=0.05), "positive", "nan"),
    "catboost, 2 outputs": (partial(cat_r, loss_function="MultiRMSE"), "outputs", "nan"),
    "catboost, one against all": (partial(cat_c, loss_function="MultiClassOneVsAll"), 3, "nan"),
}


def table_for(name, seed, n_rows=200):
    _, target, holds = ZOO[name]
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "smooth": rng.normal(size=n_rows),
            "round one": rng.normal(0, 0.3, n_rows).round(1),
            "count": rng.poisson(1, n_rows) - 1.0,
            "idle": 0.5,
        }
    )
    level, code = rng.integers(5, size=n_rows), rng.integers(40, size=n_rows)
    y = (
        X["smooth"]
        + 3 * X["round one"]
        + X["count"]
        + 2 * (level % 2)
        + (code % 3 == 0)
        + rng.normal(size=n_rows)
    ).to_numpy()
    if "nan" in holds:
        X.loc[(y > 1) & (rng.random(n_rows) < 0.4), "smooth"] = np.nan
        X.loc[rng.random(n_rows) < 0.1, "round one"] = np.nan
    if "categories" in holds:
        X.insert(1, "level", pd.Categorical.from_codes(level - 1, list("zyxw")))
        X["code"] = pd.Categorical.from_codes(code, np.arange(40) * 7 + 3)
    if "labels" in holds:
        X.insert(1, "level", np.array(list("zyxwé"), dtype=object)[level])
        X["code"] = code
    if isinstance(target, int):
        return X, as_classes(y, target)
    both = np.column_stack([y, X["count"]])
    return X, {
        "number": y,
        "positive": np.exp(y / 4),
        "share": 1 / (1 + np.exp(-y)),
        "outputs": both,
        "labels": (both > 0) * 1,
    }[target]


def fitted(name, seed=0):
    X, y = table_for(name, seed)
    model = ZOO[name][0]()
    return model.set_params(random_state=seed % 1000).fit(X, y), X, y


def own_prediction(model, X):
    """The library's prediction, with one column for two classes."""
    if not hasattr(model, "predict_proba"):
        return model.predict(X).reshape(len(X), -1)
    chances = model.predict_proba(X)
    if isinstance(chances, list):
        return np.column_stack([one[:, 1] for one in chances])
    return chances[:, 1:] if np.allclose(chances.sum(axis=1), 1) and chances.shape[1] == 2 else chances


def hard_rows(name, ensemble, seed, n_rows=300):
    """Values on and beside the thresholds, zeros, NaN, infinities, and levels unseen or in another order."""
    X, _ = table_for(name, seed + 1, n_rows)
    rng, holds = np.random.default_rng(seed), ZOO[name][2]
    for position, column in enumerate(X):
        if column in ("level", "code"):
            continue
        cuts = ensemble.threshold[ensemble.feature == position].clip(-1e30, 1e30)
        single = cuts.astype(np.float32)
        beside = [
            np.nextafter(near, np.array(way, near.dtype))
            for near in (cuts, single)
            for way in (-np.inf, np.inf)
        ]
        special = [
            0.0,
            -0.0,
            1e-36,
            -1e-36,
            0.1,
            *[np.nan] * ("nan" in holds),
            *[np.inf, -np.inf] * ("inf" in holds),
        ]
        X[column] = rng.choice(
            np.concatenate([cuts, single, *beside, special * (len(cuts) // 4 + 1)]), n_rows
        )
    if "labels" in holds:
        X.loc[::7, "level"] = "unseen"
    if "categories" in holds:
        X["level"] = X["level"].cat.reorder_categories(list("wxyz"))
        if not name.startswith("xgboost"):  # It refuses unseen levels.
            X["level"] = X["level"].cat.add_categories("unseen")
            X.loc[::7, "level"] = "unseen"
    return X
