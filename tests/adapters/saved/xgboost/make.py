"""Save tiny models with the installed XGBoost, and its predictions, in a folder named after its release.

Run it in an environment that has an old release: python make.py
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

RELEASE = tuple(int(part) for part in xgboost.__version__.split(".")[:2])
SMALL = {"n_estimators": 2, "max_depth": 2, "n_jobs": 1, "learning_rate": 0.8, "tree_method": "hist"}
CITIES = ["Zürich", "Köln", "Bern", "Genève"]
N_KEPT = 12


def table():
    rng = np.random.RandomState(0)
    codes = np.arange(120) % 4
    X = pd.DataFrame({"a": rng.normal(size=120).round(2), "b": rng.normal(size=120).round(2)})
    y = X["a"].to_numpy() + 4.0 * (codes % 2) + codes
    X.loc[::5, "a"] = np.nan
    X["letter"] = pd.Categorical.from_codes(codes, list("zyxw"))
    X["number"] = pd.Categorical.from_codes(codes, np.array([30000, 3, -200, 7], "int16"))
    X["city"] = pd.Categorical.from_codes(codes, CITIES)
    return X, y


def models(X, y):
    """Each one's name, with the suffix that picks its format, the fitted model, and its columns."""
    plain = X[["a", "b"]]
    dart = xgboost.XGBRegressor(**{**SMALL, "n_estimators": 3}, booster="dart", rate_drop=0.9)
    yield "dart.json", dart.fit(plain, y), plain
    stumps = {**SMALL, "max_depth": 1}
    yield "classes.json", xgboost.XGBClassifier(**stumps).fit(plain, np.digitize(y, [1, 6])), plain
    stopped = xgboost.XGBClassifier(**{**stumps, "n_estimators": 9}, num_parallel_tree=2)
    contrary = {"eval_set": [(plain, y < 3)], "verbose": False}
    if RELEASE < (1, 6):
        yield "stopped.json", stopped.fit(plain, y > 3, early_stopping_rounds=1, **contrary), plain
        return
    yield "stopped.ubj", stopped.set_params(early_stopping_rounds=1).fit(plain, y > 3, **contrary), plain
    for name in ("letter.json", "number.ubj", "city.ubj"):
        rows = X[["a", name.partition(".")[0]]]
        yield name, xgboost.XGBRegressor(**SMALL, enable_categorical=True).fit(rows, y), rows
    if RELEASE >= (2, 0):
        vectors = xgboost.XGBRegressor(**SMALL, multi_strategy="multi_output_tree")
        yield "vectors.ubj", vectors.fit(plain, np.column_stack([y, X["b"]])), plain


if __name__ == "__main__":
    folder = Path(__file__).with_name(".".join(map(str, RELEASE)))
    folder.mkdir(exist_ok=True)
    predictions = {}
    for name, model, rows in models(*table()):
        model.save_model(str(folder / name))
        predict = getattr(model, "predict_proba", model.predict)
        predictions[name] = predict(rows[:N_KEPT]).astype(float).round(6).tolist()
    (folder / "predictions.json").write_text(json.dumps(predictions) + "\n")
