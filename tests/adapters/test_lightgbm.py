import json
import pickle
import re
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from varimp import InputError
from varimp.adapters import adapter_for
from varimp.adapters import lightgbm as module
from varimp.adapters.saved import SavedModel
from varimp.data.table import as_table
from varimp.trees.bound import bind_ensemble
from varimp.trees.importers.libraries import try_apart
from varimp.trees.importers.lightgbm import LINKS
from varimp.work import Workers

SAVED = Path(__file__).parent / "saved"
SETTINGS = {"num_leaves": 6, "min_data_per_group": 3, "cat_smooth": 1, "num_threads": 1, "verbose": -1}
N_ROWS = 240
LEVELS = {
    "text": ["Zürich", "Köln", "東京", "دبي", "🙂"],
    "awkward text": [" p", "p", "", "true", "1.0", 'a"b\nTree=1', "2024-01-01"],
    "bool": [True, False],
    "float": [0.1, 1.0, -2.5, 1e-40],
    "float32": np.array([0.1, 1.0, -2.5], np.float32),
    "int": [7, -3, 2**40, 0],
    "small int": np.array([3, 1, 2], np.uint8),
}


@pytest.fixture(autouse=True)
def no_trials(monkeypatch):
    monkeypatch.setattr(module, "try_apart", lambda *_: None)


def table(levels=tuple("xyz"), ordered=False):
    rng = np.random.default_rng(0)
    codes, size = rng.integers(-1, len(levels), size=N_ROWS), rng.normal(size=N_ROWS)
    X = pd.DataFrame({"the size": size, "level": pd.Categorical.from_codes(codes, levels, ordered)})
    X.loc[::9, "the size"] = np.nan
    return X, size + 3 * (codes % 2)


def train(X, y, categorical_feature="auto", group=None, keep=False, **settings):
    rows = lightgbm.Dataset(X, y, categorical_feature=categorical_feature, group=group)
    return lightgbm.train(SETTINGS | settings, rows, 3, keep_training_booster=keep)


def opened(text, installed):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "is_installed", lambda _: installed)
        adapter = module.open_file(text.encode())
    assert isinstance(adapter, SavedModel) != installed
    return adapter


def every_way(booster):
    text = booster.model_to_string()
    return adapter_for(booster), opened(text, installed=True), opened(text, installed=False)


def by_library(adapter, X, response="number"):
    rows = adapter.prepare(as_table(X))
    return adapter.predict(adapter.converters(rows)[0](rows), response, 1)


def assert_gives(adapter, X, expected):
    """By its trees and, if it has it, by the library."""
    imported, rows = adapter.imported, as_table(X)
    assert (imported.obstacle, imported.unknown) == ("", "")
    ours = bind_ensemble(imported.ensemble_for(rows), rows, Workers(1)).predict(Workers(1))
    columns = np.reshape(expected, (len(rows), -1))
    np.testing.assert_allclose(ours, columns[:, 1:] if columns.shape[1] == 2 else columns, atol=1e-12)
    if adapter.can_predict:
        response = "probability" if adapter.n_classes else "number"
        np.testing.assert_allclose(by_library(adapter, X, response), expected, atol=1e-12)


def squared_error(scores, rows):
    return scores - rows.get_label(), np.ones_like(scores)


@pytest.mark.parametrize(
    "settings",
    [
        *({"objective": name} for name in LINKS if name != "custom"),
        {"objective": squared_error},
        *(
            {"objective": name, "reg_sqrt": True}
            for name in ("l2", "l1", "huber", "fair", "quantile", "mape")
        ),
        {"objective": "poisson", "reg_sqrt": True},
        {"objective": "binary", "sigmoid": 0.7},
        {"objective": "ova", "sigmoid": 0.7, "num_class": 2},
        {"objective": "softmax", "num_class": 2},
        {"objective": "binary", "boosting": "rf", "bagging_fraction": 0.7, "bagging_freq": 1},
        {"monotone_constraints": [1, 0]},
    ],
    ids=lambda settings: " ".join(getattr(value, "__name__", str(value)) for value in settings.values()),
)
def test_every_objective(settings):
    X, y = table()
    objective = settings.get("objective")
    if objective in ("multiclass", "multiclassova"):
        settings = settings | {"num_class": 3}
    n_classes = settings.get("num_class", 2 if objective == "binary" else 0)
    ranks = objective in ("lambdarank", "rank_xendcg")
    share = (y.argsort().argsort() + 0.5) / N_ROWS
    target = np.floor(share * (n_classes or 3)) if n_classes or ranks else share
    booster = train(X, target, group=[20] * 12 if ranks else None, **settings)
    for adapter in every_way(booster):
        assert (adapter.names, adapter.n_features) == (("the_size", "level"), 2)
        assert (adapter.classes, adapter.n_classes, adapter.is_bare) == (None, n_classes, True)
        assert adapter.spell("the size") == "the_size"
        assert_gives(adapter, X, booster.predict(X))


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("kind", LEVELS)
def test_levels_of_every_type(kind, ordered):
    X, y = table(LEVELS[kind], ordered)
    booster = train(X, y, min_data_in_leaf=5)
    assert booster.feature_importance()[1]
    some = X[X["level"] != LEVELS[kind][0]]
    fewer = some.assign(level=some["level"].cat.remove_unused_categories())
    plain = X.dropna().astype({"level": X["level"].cat.categories.dtype})
    for adapter in every_way(booster):
        assert adapter.categories == {1: tuple(LEVELS[kind])}
        assert_gives(adapter, X, booster.predict(X))
        assert_gives(adapter, fewer, booster.predict(some))
        assert_gives(adapter, plain, booster.predict(X.dropna()))


def test_dates_as_levels_predict_though_lightgbm_cannot_save_them():
    X, y = table(pd.date_range("2024-01-01", periods=3))
    with pytest.raises(ValueError, match="Circular reference"):
        train(X, y)
    booster = train(X, y > 1, keep=True, objective="binary")
    adapter = adapter_for(booster)
    assert adapter.n_classes == 2
    assert adapter.imported.obstacle
    np.testing.assert_array_equal(by_library(adapter, X), booster.predict(X))


def test_category_columns_are_told_from_columns_that_look_like_them():
    X, y = table()
    rng = np.random.default_rng(1)
    X.insert(0, "flag", rng.integers(2, size=N_ROWS))
    X.insert(0, "code", rng.integers(9, size=N_ROWS))
    plain = X.astype({"level": object})
    for declared in (["level"], ["code", "level"]):
        booster = train(X, y, declared)
        for adapter in every_way(booster):
            assert adapter.categories == {3: tuple("xyz")}
            assert_gives(adapter, plain, booster.predict(X))

    # As a number, the column is no different from the flag until a table shows its text.
    booster = train(X, y, ["code"])
    for adapter in every_way(booster):
        assert adapter.categories == {}
        assert_gives(adapter, plain, booster.predict(X))
    with pytest.raises(InputError, match="isn't clear which"):
        adapter_for(train(X, y, [])).converters(as_table(X.assign(level=1)))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, pd.DataFrame])
def test_a_model_without_names(container):
    X, y = table()
    numbers = X.assign(level=X["level"].cat.codes).to_numpy()
    booster = train(numbers, y, [1])
    for adapter in every_way(booster):
        assert (adapter.names, adapter.n_features, adapter.categories) == (None, 2, {})
        assert_gives(adapter, container(numbers), booster.predict(numbers))


def test_wrappers_keep_their_labels_and_survive_pickling():
    X, y = table()
    model = lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1)
    unfitted = adapter_for(model)
    assert (unfitted.names, unfitted.classes, unfitted.imported) == (None, None, None)
    assert unfitted.offers("probability")
    adapter = adapter_for(model.fit(X, np.where(y > 1, "yes", "no")))
    assert adapter.imported.classes == adapter.classes == ("no", "yes")
    adapter = pickle.loads(pickle.dumps(adapter))
    assert_gives(adapter, X, model.predict_proba(X))
    np.testing.assert_array_equal(by_library(adapter, X, "label"), model.predict(X))
    for adapter in every_way(model.booster_):
        assert_gives(pickle.loads(pickle.dumps(adapter)), X, model.booster_.predict(X))


@pytest.mark.parametrize(("scale", "settings"), [(1e19, {}), (1, {"linear_tree": True})])
def test_a_model_whose_trees_are_of_no_use_still_predicts(scale, settings):
    X, y = table()
    booster = train(X, y * scale, **settings)
    live, from_file, without_library = every_way(booster)
    for adapter in (live, from_file):
        np.testing.assert_allclose(by_library(adapter, X), booster.predict(X))
    assert "imported" not in vars(live)
    assert live.imported.obstacle == from_file.imported.obstacle == without_library.imported.obstacle != ""


@pytest.mark.parametrize(
    ("old", "new", "unknown"),
    [
        ("version=v4", "version=v5", "the format version v5"),
        ("objective=regression", "objective=novel", "the objective 'novel'"),
        ("objective=regression", "objective=regression cube", "the objective's setting 'cube'"),
        ("label_index=0", "label_index=0\nhalve_output", "the field 'halve_output'"),
        ("shrinkage=", "tree_weight=2\nshrinkage=", "the field 'tree_weight'"),
        ("leaf_value=", "leaf_vector=", "the field 'leaf_vector'"),
        ("decision_type=", "decision_type=16 ", "the decision type 16"),
    ],
)
def test_what_is_unknown_is_neither_guessed_at_nor_called_damaged(old, new, unknown):
    text = train(*table()).model_to_string().replace(old, new)
    with pytest.raises(InputError, match=f"has {unknown}, .* pip install lightgbm"):
        opened(text, installed=False)


def test_what_is_unknown_is_left_to_the_library_if_it_is_there():
    X, y = table()
    booster = train(X, y)
    adapter = opened(booster.model_to_string().replace("version=v4", "version=v5"), installed=True)
    assert adapter.imported.unknown == "the format version v5"
    assert adapter.imported.ensemble.n_trees == 3
    np.testing.assert_allclose(by_library(adapter, X), booster.predict(X))


@pytest.mark.parametrize("installed", [True, False])
def test_damaged_files_are_refused(installed):
    text = train(*table()).model_to_string()
    looped = re.sub(r"left_child=\S+", "left_child=0", text)
    for damaged in (text[:60], text[:900], text[:-200], text[:-5], looped):
        with pytest.raises(InputError, match=r"damaged|cut off"):
            opened(damaged, installed)


def test_the_library_first_tries_a_file_in_another_process(monkeypatch):
    monkeypatch.setattr(module, "try_apart", try_apart)
    text = train(*table()).model_to_string()
    assert opened(text, installed=True).can_predict
    with pytest.raises(InputError, match="upgrade lightgbm"):
        opened(text.replace("objective=regression", "objective=novel"), installed=True)


@pytest.mark.parametrize("installed", [True, False])
@pytest.mark.parametrize("release", ["2.2.3", "2.3.1", "3.3.5", "4.0.0"])
def test_files_from_older_releases(release, installed, capfd):
    expected = json.loads((SAVED / f"lightgbm-{release}.expected.json").read_text())
    adapter = opened((SAVED / f"lightgbm-{release}.txt").read_text(encoding="utf-8"), installed)
    assert adapter.categories == {1: ("Köln", "Oslo", "東京")}
    assert adapter.imported.ensemble.categorical_counts[1]
    assert_gives(adapter, pd.DataFrame(expected["rows"]), expected["predictions"])
    assert not capfd.readouterr().out
