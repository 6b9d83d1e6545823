import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import varimp
from tests.support import needs
from varimp import InputError
from varimp.adapters import adapter_for
from varimp.adapters import catboost as module
from varimp.adapters.files import open_file
from varimp.data.table import as_table
from varimp.trees.bound import bind_ensemble
from varimp.trees.importers.catboost_format import CLASS_LINKS, LINKS
from varimp.trees.importers.libraries import try_apart
from varimp.work import Workers

catboost = needs("catboost")

SAVED = Path(__file__).parent / "saved"
SETTINGS = {"iterations": 4, "depth": 3, "thread_count": 1, "silent": True, "allow_writing_files": False}
ONE_HOT = {"cat_features": [1], "one_hot_max_size": 20}
STATISTICS = {"cat_features": [1], "one_hot_max_size": 1}
N_ROWS = 120
LEVELS = {
    "text": ["Zürich", "Köln", "東京", "دبي", "🙂"],
    "awkward text": [" p", "p", "", "True", "1.0", 'a"b\n', "nan", "2024-01-01"],
    "bytes": [b"a", "é".encode()],
    "bool": [True, False],
    "int": [7, -3, 2**40, 0],
}
LOSS_SETTINGS = {
    "Focal": ":focal_alpha=0.3;focal_gamma=2",
    "Lq": ":q=3",
    "Huber": ":delta=1",
    "Expectile": ":alpha=0.3",
    "Tweedie": ":variance_power=1.5",
    "MultiQuantile": ":alpha=0.2,0.8",
    "StochasticRank": ":metric=NDCG",
}
RANKING = ("Pair", "Yeti", "Lambda", "Group", "Query", "Stochastic")


@pytest.fixture(autouse=True)
def no_trials(monkeypatch):
    monkeypatch.setattr(module, "try_apart", lambda *_: None)


def table(levels=tuple("xyz")):
    rng = np.random.default_rng(0)
    codes, size = rng.integers(len(levels), size=N_ROWS), rng.normal(size=N_ROWS)
    X = pd.DataFrame({"size": size, "level": pd.Index(levels)[codes]})
    X.loc[::9, "size"] = np.nan
    return X, size + 3 * (codes % 2)


def regressor(**settings):
    return catboost.CatBoostRegressor(**SETTINGS | settings)


def classifier(**settings):
    return catboost.CatBoostClassifier(**SETTINGS | settings)


def opened(path, installed=True):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "is_installed", lambda _: installed)
        adapter = open_file(path)
    assert adapter.can_predict == installed
    return adapter


def saved(model, folder, file_format="json"):
    path = folder / f"model.{file_format}"
    model.save_model(str(path), format=file_format)
    return path


def every_way(model, folder):
    text, binary = saved(model, folder), saved(model, folder, "cbm")
    return adapter_for(model), opened(binary), opened(text), opened(text, installed=False)


def by_library(adapter, X, response):
    rows = adapter.prepare(as_table(X))
    return adapter.predict(adapter.converters(rows)[0](rows), response, 1)


def assert_gives(adapter, X, expected, response="number"):
    """By its trees and, if it has it, by the library."""
    imported, rows = adapter.imported, as_table(X)
    assert (imported.obstacle, imported.unknown) == ("", "")
    ours = bind_ensemble(imported.ensemble_for(rows), rows, Workers(1)).predict(Workers(1))
    columns = np.reshape(expected, (len(rows), -1))
    np.testing.assert_allclose(ours, columns[:, 1:] if adapter.n_classes == 2 else columns, atol=1e-7)
    if adapter.can_predict:
        np.testing.assert_allclose(by_library(adapter, X, response), expected, atol=1e-7)


def target_for(loss, y):
    share = (y.argsort().argsort() + 0.5) / len(y)
    if loss in ("MultiClass", "MultiClassOneVsAll"):
        return np.array(["low", "middle", "high"])[(share * 3).astype(int)]
    if loss in ("Logloss", "Focal"):
        return np.where(share > 0.5, 7, 3)
    if loss == "MultiLogloss":
        return np.column_stack([share > 0.3, share > 0.6]).astype(int)
    if loss in ("MultiRMSE", "MultiRMSEWithMissingValues", "MultiCrossEntropy", "SurvivalAft"):
        return np.column_stack([share / 2, share])
    return share


@pytest.mark.parametrize("loss", LINKS)
def test_every_loss(loss, tmp_path):
    X, y = table()
    settings = SETTINGS | ONE_HOT | {"loss_function": loss + LOSS_SETTINGS.get(loss, "")}
    if loss.startswith(RANKING):
        X = X.assign(level=X["level"].map(ord))  # The pairwise losses have no one-hot splits.
        model = catboost.CatBoostRanker(**SETTINGS, loss_function=settings["loss_function"])
        model.fit(X, target_for(loss, y), group_id=np.arange(N_ROWS) // 10)
    elif LINKS[loss] in ("sigmoid", "softmax"):
        model = classifier(**settings).fit(X, target_for(loss, y))
    else:
        model = regressor(**settings).fit(X, target_for(loss, y))
    classes = tuple(model.classes_.tolist()) if loss in CLASS_LINKS else None
    for adapter in every_way(model, tmp_path):
        assert (adapter.names, adapter.n_features) == (("size", "level"), 2)
        assert (adapter.classes, adapter.n_classes) == (classes, len(classes or ()))
        if hasattr(model, "predict_proba"):
            assert_gives(adapter, X, model.predict_proba(X), "probability")
        else:
            assert_gives(adapter, X, model.predict(X))


class SquaredError:
    def calc_ders_range(self, scores, targets, weights):
        return [(targets[row] - scores[row], -1.0) for row in range(len(targets))]


def test_the_users_own_loss(tmp_path):
    X, y = table()
    numbers = regressor(loss_function=SquaredError(), eval_metric="RMSE", **ONE_HOT).fit(X, y)
    classes = classifier(loss_function=SquaredError(), eval_metric="Logloss", **ONE_HOT).fit(X, (y > 1) * 1)
    for adapter in every_way(numbers, tmp_path):
        assert_gives(adapter, X, numbers.predict(X))
    for adapter in every_way(classes, tmp_path):
        assert adapter.classes == (0, 1)
        assert_gives(adapter, X, classes.predict_proba(X), "probability")


def test_a_sum_of_models_keeps_its_link(tmp_path):
    X, y = table()
    total = catboost.sum_models([classifier(**ONE_HOT).fit(X, (y > 1) * 1)] * 2)
    for adapter in every_way(total, tmp_path):
        assert adapter.n_classes == 2
        assert_gives(adapter, X, total.predict(X, "Probability"), "probability")


@pytest.mark.parametrize("kind", LEVELS)
def test_levels_of_every_type(kind, tmp_path):
    X, y = table(LEVELS[kind])
    model = regressor(grow_policy="Depthwise", **ONE_HOT).fit(X, y)
    assert model.feature_importances_[1]
    for adapter in every_way(model, tmp_path):
        assert adapter.categories == {1: None}
        for rows in (X, X.astype({"level": "category"}), X[X["level"] != LEVELS[kind][0]]):
            assert_gives(adapter, rows, model.predict(rows))
    model = regressor(**STATISTICS).fit(X, y)
    for adapter in every_way(model, tmp_path)[:3]:
        np.testing.assert_allclose(by_library(adapter, X, "number"), model.predict(X), atol=1e-7)


@pytest.mark.parametrize("levels", [[0.5, 1.5], pd.date_range("2024-01-01", periods=2)])
def test_catboost_takes_neither_floats_nor_dates_as_levels(levels):
    with pytest.raises((catboost.CatBoostError, TypeError)):
        regressor(**ONE_HOT).fit(*table(levels))


def test_a_file_with_a_bool_category_scores_as_the_live_model(tmp_path):
    X, y = table(LEVELS["bool"])
    model = regressor(**ONE_HOT).fit(X, y)
    live = varimp.permutation(model, X, y).values
    assert live.min() > 0
    np.testing.assert_allclose(varimp.permutation(saved(model, tmp_path), X, y).values, live)


def test_a_probability_threshold_decides_the_labels(tmp_path):
    X, y = table()
    labels = np.where(y > 1, "yes", "no")
    model = classifier(**ONE_HOT).fit(X, labels)
    assert not adapter_for(model).imported.own_labels
    usual = model.predict(X)
    model.set_probability_threshold(0.8)
    assert (model.predict(X) != usual).any()
    for adapter in every_way(model, tmp_path):
        assert adapter.imported.own_labels
        assert_gives(adapter, X, model.predict_proba(X), "probability")
        if adapter.can_predict:
            np.testing.assert_array_equal(by_library(adapter, X, "label"), model.predict(X))

    def importances(source):
        return varimp.permutation(source, X, labels, metric="accuracy").values

    with_threshold = importances(model)
    np.testing.assert_allclose(importances(saved(model, tmp_path)), with_threshold)
    model.set_probability_threshold(0.5)
    assert not np.allclose(importances(model), with_threshold)


@pytest.mark.parametrize("names", [["z", "a"], ["m", "z", "a"], [5, 1, 3]])
def test_classes_are_in_the_models_own_order(names, tmp_path):
    X, y = table()
    labels = np.array(names)[y.argsort().argsort() * len(names) // N_ROWS]
    model = classifier(class_names=names, **ONE_HOT).fit(X, labels)
    for adapter in every_way(model, tmp_path):
        assert adapter.classes == tuple(names)
        assert_gives(adapter, X, model.predict_proba(X), "probability")


def test_classes_that_never_occurred_are_left_to_predict(tmp_path):
    X, y = table()
    model = classifier(loss_function="MultiClass", classes_count=4, **ONE_HOT).fit(X, np.where(y > 1, 3, 1))
    for adapter in every_way(model, tmp_path):
        assert adapter.classes == (0, 1, 2, 3)
        assert "weren't among its training rows" in adapter.imported.obstacle


def test_poisson_with_target_statistics_goes_through_its_link(tmp_path):
    X, y = table(tuple("uvwxyz"))
    counts = np.random.default_rng(0).poisson(np.exp(y / 3))
    model = regressor(loss_function="Poisson", learning_rate=0.2, **STATISTICS).fit(X, counts)
    *live, without_library = every_way(model, tmp_path)
    raw = model.predict(X, "RawFormulaVal")

    def loss(scores):
        return np.mean(np.exp(scores) - counts * scores)

    for adapter in live:
        imported = adapter.imported
        assert (imported.ensemble, imported.own_link) == (None, "exp")
        values = imported.own_shap(X)
        np.testing.assert_allclose(np.exp(values.sum(axis=1)), model.predict(X), rtol=1e-6)
        changes = [loss(raw - column) - loss(raw) for column in values.T[:-1]]
        assert min(changes) > 0
        np.testing.assert_allclose(imported.own_loss_change(X, counts, None), changes, rtol=1e-5)
    with pytest.raises(InputError, match="pip install catboost"):
        without_library.imported.own_shap(X)


def test_numbered_columns_are_told_from_columns_without_names(tmp_path):
    X, y = table()
    for rows, names in ((X.to_numpy(), None), (X.set_axis([0, 1], axis=1), ("0", "1"))):
        model = regressor(**ONE_HOT).fit(rows, y)
        for adapter in every_way(model, tmp_path):
            assert adapter.names == names
            assert_gives(adapter, rows, model.predict(rows))


def test_adapters_take_unfitted_models_and_survive_pickling(tmp_path):
    X, y = table()
    model = classifier(**ONE_HOT)
    unfitted = adapter_for(model)
    assert (unfitted.names, unfitted.classes, unfitted.imported) == (None, None, None)
    assert unfitted.offers("probability")
    for adapter in every_way(model.fit(X, y > 1), tmp_path):
        assert adapter.imported.classes == (False, True)
        assert_gives(pickle.loads(pickle.dumps(adapter)), X, model.predict_proba(X), "probability")


@pytest.mark.parametrize(
    ("policy", "old", "new", "unknown"),
    [
        ("SymmetricTree", '"RMSE"', '"Novel"', "the loss 'Novel'"),
        ("SymmetricTree", '"oblivious_trees"', '"jungles"', "the field 'jungles'"),
        ("SymmetricTree", '"float_features"', '"half_features"', "the field 'half_features'"),
        ("SymmetricTree", '"has_nans"', '"shift"', "the field 'shift'"),
        ("SymmetricTree", '"AsFalse"', '"AsMean"', "the treatment of missing values 'AsMean'"),
        ("SymmetricTree", '"leaf_values"', '"leaf_models"', "the field 'leaf_models'"),
        ("SymmetricTree", '"FloatFeature"', '"Oblique"', "the kind of split 'Oblique'"),
        ("Depthwise", '"split_index"', '"slope"', "the field 'slope'"),
        ("Depthwise", '"weight"', '"slope"', "the field 'slope'"),
    ],
)
def test_what_is_unknown_is_neither_guessed_at_nor_called_damaged(policy, old, new, unknown, tmp_path):
    path = saved(regressor(grow_policy=policy, **ONE_HOT).fit(*table()), tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"has {unknown}, .* pip install catboost"):
        opened(path, installed=False)


def test_what_is_unknown_is_left_to_the_library_if_it_is_there(tmp_path):
    X, y = table()
    model = regressor(**ONE_HOT).fit(X, y)
    path = saved(model, tmp_path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"novel": 1}))
    adapter = opened(path)
    assert adapter.imported.unknown == "the field 'novel'"
    assert adapter.imported.ensemble.n_trees == 4
    np.testing.assert_allclose(by_library(adapter, X, "number"), model.predict(X))


@pytest.mark.parametrize("installed", [True, False])
def test_a_damaged_file_is_refused(installed, tmp_path):
    path = saved(regressor(**ONE_HOT).fit(*table()), tmp_path)
    document = json.loads(path.read_text())
    document["oblivious_trees"][0]["leaf_values"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match="damaged"):
        opened(path, installed)


def test_the_library_first_tries_a_file_in_another_process(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "try_apart", try_apart)
    X, y = table(["red fox", "old hen", "red hen"])
    words = {"dictionaries": [{"dictionary_id": "Word", "occurrence_lower_bound": "1"}]}
    model = classifier(text_features=[1], feature_calcers=["BoW"], **words).fit(X, y > 1)
    path = saved(model, tmp_path, "cbm")
    adapter = opened(path)
    assert adapter.imported.obstacle == "it has text or embedding columns"
    np.testing.assert_allclose(by_library(adapter, X, "probability"), model.predict_proba(X))
    with pytest.raises(InputError, match="pip install catboost"):
        opened(path, installed=False)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="cut off or damaged"):
        opened(path)


def test_files_from_an_older_release():
    expected = json.loads((SAVED / "catboost-1.0.6-one-hot.expected.json").read_text())
    X, chances = pd.DataFrame(expected["rows"]), np.array(expected["predictions"])
    for installed in (True, False):
        adapter = opened(SAVED / "catboost-1.0.6-one-hot.json", installed)
        assert adapter.classes == ("no", "yes")
        assert adapter.imported.ensemble.categorical_counts[1]
        assert_gives(adapter, X, np.column_stack([1 - chances, chances]), "probability")

    expected = json.loads((SAVED / "catboost-1.0.6-statistics.expected.json").read_text())
    adapter = opened(SAVED / "catboost-1.0.6-statistics.cbm")
    assert "target statistics" in adapter.imported.obstacle
    chances = by_library(adapter, pd.DataFrame(expected["rows"]), "probability")
    np.testing.assert_allclose(chances[:, 1], expected["predictions"])
