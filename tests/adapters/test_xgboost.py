"""XGBoost's models, live and from files, against XGBoost's own predictions."""

import datetime
import json
import pickle
import re
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import varimp
from varimp.adapters import adapter_for
from varimp.adapters import xgboost as adapting
from varimp.adapters.files import open_file
from varimp.data.table import as_table
from varimp.errors import InputError
from varimp.trees.bound import bind_ensemble
from varimp.trees.importers import ubjson
from varimp.trees.importers.libraries import try_apart
from varimp.trees.importers.xgboost_format import OBJECTIVE_LINKS
from varimp.work import Workers

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated", "ignore:Found embedded NUL")

SAVED = Path(__file__).parent / "saved" / "xgboost"
SMALL = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1}
CITIES = ["Zürich", "Köln", "Bern"]


def table(levels=CITIES, n_rows=150):
    rng = np.random.default_rng(0)
    codes = np.arange(n_rows) % (len(levels) + 1) - 1
    X = pd.DataFrame({"a": rng.normal(size=n_rows), "level": pd.Categorical.from_codes(codes, levels)})
    y = X["a"].to_numpy() + 2 * codes + rng.normal(size=n_rows)
    X.loc[::7, "a"] = np.nan
    return X, y


def train(params, X, y, n_rounds=4, **options):
    rows = xgboost.DMatrix(X, y, nthread=1, **options)
    return xgboost.train({"nthread": 1, "max_depth": 3} | params, rows, n_rounds)


def opened(content, installed, trial=lambda *_: None):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adapting, "is_installed", lambda _: installed)
        patch.setattr(adapting, "try_apart", trial)
        document = None if content.startswith(b"{L") else json.loads(content)
        return adapting.open_file(bytes(content), document)


def every_way(booster):
    """Live, and from both formats with the library and without."""
    files = [booster.save_raw("json"), booster.save_raw("ubj")]
    return [adapter_for(booster), *(opened(file, installed) for file in files for installed in (True, False))]


def by_trees(adapter, X):
    rows = as_table(X)
    assert not adapter.imported.obstacle
    return bind_ensemble(adapter.imported.ensemble_for(rows), rows, Workers(1)).predict(Workers(1))


def by_library(adapter, X):
    rows = as_table(X)
    (form,) = adapter.converters(rows)
    return adapter.predict(form(rows), adapter.task.response, 1)


def assert_predicts(adapter, X, expected):
    def columns(output):
        output = np.reshape(output, (X.shape[0], -1))
        return output[:, -1:] if adapter.n_classes == 2 else output

    assert not adapter.imported.unknown
    np.testing.assert_allclose(columns(by_trees(adapter, X)), columns(expected), rtol=1e-5, atol=5e-6)
    if adapter.can_predict:
        np.testing.assert_allclose(columns(by_library(adapter, X)), columns(expected), rtol=1e-5, atol=5e-6)


def assert_read_every_way(booster, X, expected=None):
    for adapter in every_way(booster):
        assert_predicts(adapter, X, booster.inplace_predict(X) if expected is None else expected)


def test_every_objective_of_the_installed_release_is_known():
    with pytest.raises(xgboost.core.XGBoostError) as refusal:
        train({"objective": "none"}, *table())
    assert set(re.findall(r"Objective candidate: (\S+)", str(refusal.value))) == set(OBJECTIVE_LINKS)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
@pytest.mark.parametrize("objective", OBJECTIVE_LINKS)
def test_objectives(objective, strategy):
    X, y = table()
    params, options = {"objective": objective, "multi_strategy": strategy}, {}
    if objective.startswith(("binary:", "rank:", "reg:logistic")):
        y = y > 1
    elif objective.startswith("multi:"):
        y, params["num_class"] = np.digitize(y, [0, 2]), 3
    else:
        y = np.exp(y / 4)
    if objective == "survival:aft":
        options = {"label_lower_bound": y, "label_upper_bound": y + 1}
    if objective in ("reg:quantileerror", "reg:expectileerror"):
        params[objective.removeprefix("reg:").replace("error", "_alpha")] = [0.1, 0.5, 0.9]
    booster = train(params, X, y, **options)
    expected = None
    if objective == "multi:softmax":
        expected = train(params | {"objective": "multi:softprob"}, X, y).inplace_predict(X)
    assert_read_every_way(booster, X, expected)


TEXT = st.lists(st.text(st.characters(codec="utf-8"), max_size=4), min_size=2, max_size=6, unique=True)


@settings(max_examples=12, deadline=None)
@given(TEXT)
def test_levels_in_any_script(levels):
    X, y = table(levels)
    assert_read_every_way(train({}, X, y), X)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])
def test_whole_number_levels_match_in_any_dtype(dtype):
    limits = np.iinfo(dtype)
    X, y = table(np.array([min(limits.max, 2**53), 1, max(limits.min, -(2**53))], dtype))
    booster = train({}, X, y)
    for adapter in every_way(booster):
        assert adapter.categories == {1: tuple(X["level"].cat.categories)}
        for level in (X["level"], X["level"].astype(float), X["level"].astype(float).astype("category")):
            assert_predicts(adapter, X.assign(level=level), booster.inplace_predict(X))


@pytest.mark.parametrize("levels", [[b"b", b"a"], [b"\xff", b"a"], ["True", "False"], ["1.0", " p", ""]])
def test_levels_that_look_like_something_else(levels):
    X, y = table(levels)
    assert_read_every_way(train({}, X, y), X)


@pytest.mark.parametrize(
    "levels",
    [[True, False], [0.5, 1.0], [datetime.date(2024, 1, 1)], pd.to_datetime(["2024-01-01"])],
    ids=["bool", "float", "date", "timestamp"],
)
def test_xgboost_itself_refuses_other_levels(levels):
    """Once it takes one of these, that needs a test of parity."""
    with pytest.raises((TypeError, xgboost.core.XGBoostError), match="Category index"):
        train({}, *table(levels))


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_rows_that_lack_a_level(dtype):
    X, y = table()
    booster = train({}, X, y)
    rows = X[X["level"] != "Köln"]
    assert_read_every_way(
        booster, rows.astype({"level": object}).astype({"level": dtype}), booster.inplace_predict(rows)
    )


def test_an_unseen_level_is_missing():
    X, y = table()
    booster = train({}, X, y)
    rows = X.assign(level=X["level"].cat.add_categories("Wien").fillna("Wien"))
    assert_read_every_way(booster, rows, booster.inplace_predict(X))


def test_numbers_are_read_by_value_whatever_their_dtype():
    X, y = table()
    X["a"] = X["a"].round() * 10
    booster = train({}, X, y)
    for dtype in ("category", object, "Int64"):
        assert_read_every_way(booster, X.astype({"a": dtype}), booster.inplace_predict(X))


def test_an_array_holds_codes():
    X, y = table()
    booster = train({}, X, y)
    codes = np.column_stack([X["a"], X["level"].cat.codes.replace(-1, np.nan)])
    for rows in (codes, codes.astype(object)):
        assert_read_every_way(booster, rows, booster.inplace_predict(X))


def test_a_model_fitted_on_codes_needs_them_or_their_dtype():
    X, y = table()
    codes = np.column_stack([X["a"], X["level"].cat.codes.replace(-1, np.nan)])
    booster = train({}, codes, y, feature_types=["q", "c"])
    for rows in (X, pd.DataFrame(codes)):
        assert_read_every_way(booster, rows, booster.inplace_predict(codes))
    fewer = X.assign(level=X["level"].cat.remove_categories(["Zürich", "Köln"]))
    for rows in (X.astype({"level": object}), fewer):
        with pytest.raises(InputError, match="doesn't store its category levels"):
            by_trees(adapter_for(booster), rows)


@pytest.mark.parametrize(
    "params",
    [{"rate_drop": 0.5}, {"one_drop": 1}, {"booster": "dart", "rate_drop": 0.5}, {"booster": "dart"}],
)
def test_dart(params):
    X, y = table()
    assert_read_every_way(train(params, X, y, 6), X)


def test_absent_entries_are_missing_whatever_it_was_fitted_on():
    rng = np.random.default_rng(0)
    dense = rng.poisson(0.7, (200, 2)).astype(float)
    rows, y = sparse.csr_matrix(dense), 3 * (dense[:, 0] == 0) + dense[:, 1]
    assert_read_every_way(train({}, rows, y, feature_names=["a", "b"]), rows)
    assert_read_every_way(train({}, rows, y), rows)
    wrapper = xgboost.XGBRegressor(**SMALL).fit(pd.DataFrame(dense, columns=["a", "b"]), y)
    assert_predicts(adapter_for(wrapper), rows, wrapper.predict(rows))


def test_quantiles_that_cross_are_sorted_but_their_raw_scores_are_not():
    X, y = table()
    booster = train({"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]}, X, y, 10)
    raw = booster.inplace_predict(X, predict_type="margin")
    assert (np.diff(raw) < -0.01).any()
    assert_read_every_way(booster, X)
    ensemble = adapter_for(booster).imported.ensemble_for(as_table(X))
    unlinked = bind_ensemble(replace(ensemble, link="identity"), as_table(X), Workers(1))
    np.testing.assert_allclose(unlinked.predict(Workers(1)), raw, atol=1e-5)


@pytest.mark.parametrize("params", [{}, {"expectile_alpha": 0.8}, {"base_score": 2}])
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_expectiles_at_any_scale(params, scale):
    X, y = table()
    params = {"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.5, 0.9]} | params
    booster = train(params, X, y * scale)
    np.testing.assert_allclose(
        by_trees(adapter_for(booster), X).squeeze(), booster.inplace_predict(X), atol=1e-5 * scale, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("objective", "constant"), [("binary:logistic", 0), ("binary:logistic", 1), ("count:poisson", 0)]
)
def test_a_label_that_never_varies(objective, constant):
    X, y = table()
    booster = train({"objective": objective}, X, np.column_stack([y > 1, np.full(len(y), constant)]))
    for adapter in every_way(booster):
        np.testing.assert_allclose(by_trees(adapter, X), booster.inplace_predict(X), rtol=1e-5)


def test_wrappers():
    X, y = table()
    several = xgboost.XGBClassifier(**SMALL).fit(X, np.column_stack([y > 1, y > 99]))
    three = xgboost.XGBClassifier(**SMALL, objective="multi:softmax").fit(X, np.digitize(y, [0, 2]))
    two = xgboost.XGBRFClassifier(**SMALL).fit(X, y > 1)
    for model, classes in ((several, None), (three, (0, 1, 2)), (two, (0, 1))):
        adapter = pickle.loads(pickle.dumps(adapter_for(model)))
        assert (adapter.names, adapter.classes, adapter.is_bare) == (("a", "level"), classes, False)
        assert_predicts(adapter, X, model.predict_proba(X))
        assert_predicts(pickle.loads(pickle.dumps(adapter)), X, model.predict_proba(X))


def test_an_unfitted_wrapper_knows_nothing():
    adapter = adapter_for(xgboost.XGBClassifier())
    assert (adapter.names, adapter.n_features, adapter.classes, adapter.categories) == (None, 0, None, {})
    assert adapter.imported is None


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_only_a_wrappers_file_stops_at_the_best_round(tmp_path, suffix):
    X, y = table()
    model = xgboost.XGBRegressor(**SMALL, objective="binary:logistic", early_stopping_rounds=2)
    model.fit(X, y > 1, eval_set=[(X, y < 1)], verbose=False)
    path = tmp_path / f"model{suffix}"
    model.save_model(path)
    for adapter in (adapter_for(model), opened(path.read_bytes(), True), opened(path.read_bytes(), False)):
        assert (adapter.imported.ensemble.n_trees, adapter.n_classes) == (1, 0)
        assert_predicts(adapter, X, model.predict(X))
    assert_read_every_way(model.get_booster(), X)


def test_a_linear_model_predicts_without_trees():
    X, y = table()
    X = X[["a"]].fillna(0)
    model = xgboost.XGBRegressor(booster="gblinear", n_estimators=3, n_jobs=1).fit(X, y)
    for adapter in (adapter_for(model), *every_way(model.get_booster())):
        assert adapter.imported.obstacle == "it is a linear model"
        for rows in (X, X.to_numpy(), sparse.csr_matrix(X)) if adapter.can_predict else ():
            np.testing.assert_allclose(by_library(adapter, rows), model.predict(X), rtol=1e-5)


def test_predicting_reads_no_trees(monkeypatch):
    X, y = table()
    booster = train({}, X, y)
    monkeypatch.setattr(xgboost.Booster, "save_raw", None)
    adapter = adapter_for(booster)
    assert adapter.categories == {1: tuple(CITIES)}
    np.testing.assert_array_equal(by_library(adapter, X), booster.inplace_predict(X))
    assert "can't read its trees" in adapter.imported.obstacle


def test_a_file_whose_gains_overflow_still_predicts():
    X, y = table()
    booster = train({}, X, y)
    adapter = opened(edited(booster, [*TREE, "loss_changes", 0], np.inf), installed=True)
    np.testing.assert_array_equal(by_library(adapter, X), booster.inplace_predict(X))


def test_trees_of_both_sorts_are_not_misread():
    X, y = table()
    rows = xgboost.DMatrix(X, np.column_stack([y, -y]))
    first = xgboost.train({"nthread": 1}, rows, 1)
    booster = xgboost.train({"nthread": 1, "multi_strategy": "multi_output_tree"}, rows, 1, xgb_model=first)
    assert "mixes trees" in adapter_for(booster).imported.obstacle


MODEL = ["learner", "gradient_booster", "model"]
TREE = [*MODEL, "trees", 1]


def edited(booster, path, value):
    document = holder = json.loads(booster.save_raw("json"))
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return json.dumps(document).encode()


@pytest.mark.parametrize(
    ("path", "value", "phrase"),
    [
        (["version"], [3, 6, 0], "the format of XGBoost 3.6"),
        (["foo"], 1, "the field 'foo'"),
        ([*MODEL, "foo"], [], "the field 'foo'"),
        ([*TREE, "foo"], [], "the field 'foo'"),
        ([*MODEL, "cats", "enc", 1], {"utf16": []}, "the field 'utf16'"),
        (["learner", "objective", "name"], "x", "the objective 'x'"),
        (["learner", "gradient_booster"], {"name": "x"}, "the booster 'x'"),
        (["learner", "feature_types", 0], "x", "the feature type 'x'"),
    ],
)
def test_an_unknown_file_asks_for_the_library(path, value, phrase):
    with pytest.raises(InputError, match=f"{phrase}, which .* pip install xgboost"):
        opened(edited(train({}, *table()), path, value), installed=False)


def test_a_newer_binary_file_is_not_called_damaged():
    content = bytes(train({}, *table()).save_raw("ubj"))
    start = content.rindex(b"i\x03i")
    newer = content[:start].replace(b"[$d", b"[$h") + b"i\x04i\x00i\x00}"
    with pytest.raises(InputError, match=r"the format of XGBoost 4\.0"):
        opened(newer, installed=False)


@pytest.mark.parametrize(("path", "value"), [(["version"], [3, 6, 0]), ([*TREE, "foo"], [])])
def test_with_the_library_an_unknown_file_is_read(path, value):
    X, y = table()
    booster = train({}, X, y)
    adapter = opened(edited(booster, path, value), installed=True)
    assert adapter.imported.unknown
    np.testing.assert_allclose(by_trees(adapter, X).ravel(), booster.inplace_predict(X), atol=1e-5)


@pytest.mark.parametrize("installed", [True, False])
def test_damaged_files_are_refused(installed):
    booster = train({}, *table())
    binary = bytes(booster.save_raw("ubj"))
    for content in (
        binary[:-3],
        binary[: len(binary) // 2],
        edited(booster, [*TREE, "left_children", 2], 10**6),
        edited(booster, [*TREE, "split_indices", 2], 10**6),
        edited(booster, [*MODEL, "tree_info", 0], 5),
        edited(booster, [*MODEL, "trees"], []),
    ):
        with pytest.raises(InputError, match="damaged"):
            opened(content, installed)


def test_the_library_tries_a_file_apart_first():
    content = edited(train({}, *table()), ["learner", "objective", "name"], "x")
    with pytest.raises(InputError, match="installed xgboost can't open"):
        opened(content, installed=True, trial=try_apart)


def test_binary_trees_are_read_all_at_once():
    document = ubjson.decode(bytes(train({}, *table()).save_raw("ubj")))
    assert isinstance(document["learner"]["gradient_booster"]["model"]["trees"], ubjson.Records)


def test_a_file_gives_the_live_models_importances(tmp_path):
    X, y = table()
    model = xgboost.XGBRegressor(**SMALL, rate_drop=0.5).fit(X, y)
    model.save_model(tmp_path / "model.ubj")
    assert open_file(tmp_path / "model.ubj").can_predict
    kept = (X["level"] != "Köln").to_numpy()
    live = varimp.permutation(model, X[kept], y[kept])
    saved = varimp.permutation(tmp_path / "model.ubj", X[kept].astype({"level": object}), y[kept])
    assert live.baseline == pytest.approx(np.mean((model.predict(X[kept]) - y[kept]) ** 2), rel=1e-5)
    np.testing.assert_allclose(saved.values, live.values, rtol=1e-6)


def saved_case(name):
    """A file from an older release, rows for it, and that release's predictions."""
    path = SAVED / name
    expected = np.array(json.loads(path.with_name("predictions.json").read_text())[path.name])
    X, _ = runpy.run_path(SAVED / "make.py")["table"]()
    return path.read_bytes(), X[["a", path.stem if path.stem in X else "b"]][: len(expected)], expected


OLD_FILES = sorted(f"{path.parent.name}/{path.name}" for path in SAVED.glob("[0-9]*/[!p]*"))
OLD_VECTORS = ["2.1/vectors.ubj", "3.0/vectors.ubj"]


@pytest.mark.parametrize("installed", [True, False])
@pytest.mark.parametrize("name", [name for name in OLD_FILES if name not in OLD_VECTORS])
def test_files_from_older_releases(name, installed):
    content, X, expected = saved_case(name)
    assert_predicts(opened(content, installed), X, expected)


@pytest.mark.parametrize("installed", [True, False])
@pytest.mark.parametrize("name", OLD_VECTORS)
def test_early_vector_leaves_which_crash_xgboost_are_refused(name, installed):
    with pytest.raises(InputError, match=r"dropped since 3\.2"):
        opened(saved_case(name)[0], installed)


@pytest.mark.parametrize("installed", [True, False])
@pytest.mark.parametrize("release", ["3.2", "3.3", "3.4"])
@pytest.mark.parametrize("lacking", ["Zürich", "Genève"])
def test_levels_that_older_releases_cut_off(release, lacking, installed):
    content, X, expected = saved_case(f"{release}/city.ubj")
    kept = (X["city"] != lacking).to_numpy()
    for dtype in (object, "category"):
        rows = X[kept].astype({"city": object}).astype({"city": dtype})
        assert_predicts(opened(content, installed), rows, expected[kept])


def test_cut_levels_that_are_ambiguous_are_refused():
    content, X, _ = saved_case("3.2/city.ubj")
    with pytest.raises(InputError, match="cut off category levels"):
        by_trees(opened(content, installed=False), X[:2].assign(city=["Genève", "Genova"]))
