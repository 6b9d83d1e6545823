import contextlib
import pickle
import subprocess
import sys
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from scipy import sparse
from sklearn.ensemble import GradientBoostingRegressor

import varimp
from tests.support import hide_libraries, needs, seeds
from tests.zoo import ZOO, fitted, hard_rows, light_r, own_prediction, table_for, xg_r
from varimp import InputError
from varimp.adapters import adapter_for
from varimp.adapters.files import open_file
from varimp.data.table import as_table
from varimp.trees.bound import bind_ensemble
from varimp.work import Workers


def import_model(model):
    return adapter_for(model).imported


def our_prediction(imported, X):
    table = as_table(X)
    return bind_ensemble(imported.ensemble_for(table), table, Workers()).predict(Workers(1))


def assert_close(ours, theirs, name):
    precision = 2e-6 if name.startswith("xgboost") else 1e-12
    np.testing.assert_allclose(ours, np.reshape(theirs, ours.shape), rtol=precision, atol=precision)


@pytest.mark.parametrize("name", ZOO)
@settings(max_examples=4)
@given(seeds)
def test_predictions_equal_the_librarys_on_hard_rows(name, seed):
    model, X, _ = fitted(name, seed)
    imported = import_model(model)
    assert not imported.obstacle
    for rows in (X, hard_rows(name, imported.ensemble, seed)):
        assert_close(our_prediction(imported, rows), own_prediction(model, rows), name)


def coded_table(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(70, size=900), rng.poisson(0.7, 900)]).astype(float)
    return X, (X[:, 0] % 3 == 0) + 0.3 * X[:, 1]


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_bare_boosters_on_codes_and_sparse_rows(name):
    X, y = coded_table(0)
    odd = np.column_stack([[-0.5, -1, 3.7, 69.9, 70, 1e6, np.nan, 0], np.zeros(8)])
    if name == "lightgbm":
        booster = lightgbm.train(
            {"verbose": -1, "min_data_per_group": 3}, lightgbm.Dataset(X, y, categorical_feature=[0]), 5
        )
        predict = booster.predict
    else:
        booster = xgboost.train(
            {}, xgboost.DMatrix(X, y, feature_types=["c", "q"], enable_categorical=True), 5
        )
        predict = booster.inplace_predict
    for rows in (X, odd, sparse.csr_matrix(X)):
        assert_close(our_prediction(import_model(booster), rows), predict(rows), name)


def test_early_stopping_keeps_the_trees_that_predict_uses():
    X, y = table_for("forest", 0)
    unrelated = [(X, y[::-1])]
    wrapper = xg_r(n_estimators=60, early_stopping_rounds=20).fit(X, y, eval_set=unrelated, verbose=False)
    light = light_r(n_estimators=60).fit(
        X, y, eval_set=unrelated, callbacks=[lightgbm.early_stopping(9, verbose=False)]
    )
    plain = GradientBoostingRegressor(n_estimators=500, n_iter_no_change=2, random_state=0).fit(
        X.fillna(0), y
    )
    assert import_model(wrapper).ensemble.n_trees == wrapper.best_iteration + 1
    assert import_model(wrapper.get_booster()).ensemble.n_trees == wrapper.best_iteration + 21
    for model in (wrapper, light, plain):
        assert_close(our_prediction(import_model(model), X.fillna(0)), model.predict(X.fillna(0)), "xgboost")


FILES = [
    ("lightgbm, dart", "model.txt"),
    ("xgboost, parallel trees", "model.json"),
    ("xgboost, parallel trees", "model.ubj"),
    ("catboost, one-hot", "model.cbm"),
    ("catboost, depthwise", "model.json"),
]


def saved(name, path):
    model, X, _ = fitted(name)
    options = {"format": path.suffix[1:]} if name.startswith("catboost") else {}
    getattr(model, "booster_", model).save_model(str(path), **options)
    return model, X


@pytest.mark.parametrize(("name", "file"), FILES)
def test_files_give_the_live_models_predictions_and_importances(name, file, tmp_path):
    model, X = saved(name, tmp_path / file)
    assert_close(our_prediction(open_file(tmp_path / file).imported, X), own_prediction(model, X), name)
    np.testing.assert_allclose(
        varimp.builtin(tmp_path / file).values, varimp.builtin(model).values, rtol=1e-6
    )


@pytest.mark.parametrize(("name", "file"), FILES)
@pytest.mark.parametrize("with_library", [False, True])
def test_damaged_files_are_refused_or_still_valid(name, file, with_library, tmp_path, monkeypatch):
    path = tmp_path / file
    _, X = saved(name, path)
    if not with_library:
        hide_libraries(monkeypatch)
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    n_trials = 2 if with_library else 150  # A library tries each file in a process of its own.
    for length in rng.integers(len(whole) * 0.9, size=n_trials // 2):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError):
            varimp.builtin(path)
    for _ in range(n_trials):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(len(whole), size=2)] = rng.choice(list(b"0123456789-.e \xff\x00\x7f"), 2)
        path.write_bytes(damaged.tobytes())
        with contextlib.suppress(InputError):
            assert len(varimp.builtin(path, None if name.startswith("catboost") else X).values) >= 6


def test_a_pickle_is_refused_unopened(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "opened").touch, ()

    (tmp_path / "model.bin").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(InputError, match="is a pickle"):
        varimp.builtin(tmp_path / "model.bin")
    assert not (tmp_path / "opened").exists()


def test_the_boosting_libraries_are_optional(tmp_path):
    paths = [tmp_path / file for _, file in FILES[:4]]
    for (name, _), path in zip(FILES, paths, strict=False):
        saved(name, path)
    script = """
import sys
sys.modules.update(lightgbm=None, xgboost=None, catboost=None)
import varimp
for path in sys.argv[1:]:
    try:
        print(len(varimp.builtin(path)))
    except varimp.InputError as error:
        print(error)
"""
    lines = subprocess.check_output([sys.executable, "-c", script, *paths], text=True).splitlines()
    assert lines[:3] == ["6"] * 3
    assert lines[3].endswith("pip install catboost")


def test_a_bare_catboost_model_is_read():
    X, y = table_for("catboost, lossguide", 0)
    model = needs("catboost").CatBoost(
        {"iterations": 4, "loss_function": "MultiClass", "silent": True, "allow_writing_files": False}
    )
    assert_close(
        our_prediction(import_model(model.fit(X, y)), X), model.predict(X, "Probability"), "catboost"
    )


def changed(array, position, value):
    array = array.copy()
    array[position] = value
    return array


@pytest.mark.parametrize(
    ("field", "position", "value", "fault"),
    [
        ("left", 0, 0, "isn't after its parent"),
        ("right", 0, 10**6, "isn't after its parent"),
        ("right", 0, 1, "two parents"),
        ("feature", 0, 99, "column that it doesn't have"),
        ("feature", 0, -1, "can't be reached"),
        ("level_set", 0, 0, "level set is out of range"),
        ("first_output", 0, 1, "output is out of range"),
        ("threshold", 0, np.nan, "threshold is NaN"),
        ("value", -1, np.inf, "aren't finite"),
        ("starts", 1, 0, "don't match its nodes"),
    ],
)
def test_an_ensemble_checks_itself(field, position, value, fault):
    ensemble = import_model(fitted("forest")[0]).ensemble
    with pytest.raises(InputError, match=fault):
        replace(ensemble, **{field: changed(getattr(ensemble, field), position, value)})
