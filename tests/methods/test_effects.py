from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from xgboost import XGBRegressor

import varimp
from tests.support import awkward_table, class_counts, forest_for, plain_table, seeds
from tests.zoo import ZOO, fitted, own_prediction
from varimp import InputError
from varimp.analysis.explain import explain


def centred(values, frame):
    return values - np.average(values, weights=frame["rows"])


def naive_ale(predict, X, name, edges):
    """Apley and Zhu's estimator. Rows beyond the outer points count in the end bins."""
    bins = np.clip(np.searchsorted(edges, X[name]), 1, len(edges) - 1)
    steps = [
        np.mean(
            predict(X[bins == k].assign(**{name: edges[k]}))
            - predict(X[bins == k].assign(**{name: edges[k - 1]}))
        )
        for k in range(1, len(edges))
    ]
    return np.append(0, np.cumsum(steps))


MODELS = {
    "booster": lambda: lightgbm.LGBMRegressor(n_estimators=20, verbose=-1, n_jobs=1),
    "deep forest": lambda: RandomForestRegressor(4, random_state=0),
    "linear": LinearRegression,
    "neighbours": KNeighborsRegressor,
}


@pytest.mark.parametrize("name", MODELS)
def test_partial_dependence_is_brute_force_and_ale_its_naive_twin(name, monkeypatch):
    monkeypatch.setattr("varimp.methods.effects.curves.CELLS_PER_BATCH", 20_000)
    X, y = plain_table(n_rows=1500)
    model = MODELS[name]().fit(X, y + X["a"] * X["c"])
    everywhere, local = varimp.effects(model, X, "partial"), varimp.effects(model, X)
    for column in X:
        frame = everywhere[column]
        brute = partial_dependence(model, X, [column], custom_values={column: frame["value"]}, method="brute")
        assert list(frame) == ["value", "effect", "low", "high", "rows"]
        assert (len(frame), frame["rows"].sum()) == (22, len(X))
        np.testing.assert_allclose(frame["effect"], centred(brute["average"][0], frame), atol=1e-9)
        twin = naive_ale(model.predict, X, column, frame["value"].to_numpy())
        np.testing.assert_allclose(local[column]["effect"], centred(twin, frame), atol=1e-9)


@pytest.mark.parametrize("name", ZOO)
def test_every_kind_of_trees_gives_what_its_own_predict_gives(name):
    model, X, _ = fitted(name)
    if not isinstance(X, pd.DataFrame):
        X = X.toarray() if sparse.issparse(X) else X
    result = varimp.effects(model, X, "partial")
    plain = varimp.effects(lambda rows: own_prediction(model, rows), X, "partial")
    ours = result.by_class[list(result.by_class)[-1]] if result.by_class else result
    theirs = plain.by_class[list(plain.by_class)[-1]] if plain.by_class else plain
    scale = 100 if result.in_points else 1
    for one, other in zip(ours.curves, theirs.curves, strict=True):
        if one.kind == other.kind:
            np.testing.assert_allclose(np.divide(one.effects, scale), other.effects, atol=1e-4, rtol=1e-4)


def test_ale_finds_a_known_curve_where_partial_dependence_strays_from_the_rows():
    rng = np.random.default_rng(0)
    a = rng.uniform(-2, 2, 4000)
    X = pd.DataFrame({"a": a, "b": a + 0.15 * rng.normal(size=len(a))})

    def model(rows):
        """It is right where the rows lie, and wild elsewhere."""
        return rows["a"] ** 2 + rows["b"] + 5 * ((rows["a"] - rows["b"]).abs() - 0.8).clip(lower=0)

    local, everywhere = (varimp.effects(model, X, kind)["a"] for kind in ("ale", "partial"))
    truth = centred(local["value"] ** 2, local)
    assert np.abs(local["effect"] - truth).max() < 0.02
    assert np.abs(everywhere["effect"] - truth).max() > 1


def mixed_table(n_rows=3000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "plan": rng.choice(["basic", "plus", "max", None], n_rows),
            "age": np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(20, 80, n_rows)),
            "member": rng.random(n_rows) < 0.3,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(366, size=n_rows), "D"),
            "size": pd.Categorical(rng.choice(list("SML"), n_rows), list("SML"), ordered=True),
        }
    )
    X.loc[:2, "plan"] = ["one", "of", "kind"]
    return X


def additive(rows):
    plan = rows["plan"].map({"basic": 0, "plus": 5, "max": 20}).fillna(-7).astype(float)
    age = (rows["age"] / 10).fillna(30)
    return plan + age + 3 * rows["member"] + rows["day"].dt.month + rows["size"].cat.codes ** 2


@pytest.mark.parametrize("kind", ["ale", "partial"])
def test_levels_dates_and_missing_values_get_an_effect_each(kind):
    result = varimp.effects(additive, mixed_table(), kind)
    plan, age, day = result["plan"], result["age"], result["day"]
    assert plan["value"].fillna("missing").tolist() == [
        "basic",
        "kind",
        "max",
        "of",
        "one",
        "plus",
        "missing",
    ]
    assert day["value"].tolist() == [f"2024-{month:02}" for month in range(1, 13)]
    assert result["size"]["value"].tolist() == list("SML")
    truths = {
        "plan": [0, -7, 20, -7, -7, 5, -7],
        "age": (age["value"] / 10).fillna(30),
        "member": [0, 3],
        "day": range(12),
        "size": [0, 1, 4],
    }
    for name, truth in truths.items():
        np.testing.assert_allclose(result[name]["effect"], centred(np.array(truth), result[name]), atol=1e-8)
    assert result.directions == {
        "plan": "max raises",
        "age": "missing raises",
        "member": "True raises",
        "day": "2024-12 raises",
        "size": "L raises",
    }


@settings(max_examples=10)
@given(seeds, class_counts)
def test_effects_have_a_mean_of_zero_and_trees_agree_with_predict(seed, n_classes):
    X, y = awkward_table(seed, 150, n_classes)
    forest = forest_for(n_classes, 5, random_state=seed).fit(X, y)
    result = varimp.effects(forest, X, positive=1 if n_classes else None)
    plain = varimp.effects(
        lambda rows: 100 * forest.predict_proba(rows)[:, 1] if n_classes else forest.predict(rows), X
    )
    for name in X:
        frame = result[name]
        assert frame["rows"].sum() == len(X)
        assert frame["effect"] @ frame["rows"] == pytest.approx(0, abs=1e-6)
        np.testing.assert_allclose(frame.iloc[:, 1:], plain[name].iloc[:, 1:], atol=1e-5)


def test_weights_count_like_repeated_rows():
    X = pd.DataFrame(np.random.default_rng(0).integers(4, size=(200, 2)), columns=["a", "b"])
    weight = np.random.default_rng(1).integers(3, size=200)
    weighed = varimp.effects(lambda rows: rows["a"] * rows["b"], X, sample_weight=weight)
    repeated = varimp.effects(lambda rows: rows["a"] * rows["b"], X.loc[X.index.repeat(weight)])
    np.testing.assert_allclose(weighed["a"]["effect"], repeated["a"]["effect"])


@pytest.mark.parametrize("kind", ["ale", "partial"])
@pytest.mark.parametrize("n_rows", [100, 3000])
def test_bands_cover_the_effect_over_all_rows(kind, n_rows):
    covered = []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        X = np.column_stack([np.arange(n_rows) % 4, rng.normal(1, 1, n_rows)])
        frame = varimp.effects(lambda rows: rows[:, 0] * rows[:, 1], X, kind, features="x0")["x0"]
        covered.append(frame["low"][3] <= 1.5 <= frame["high"][3])
    assert 0.9 <= np.mean(covered) <= 0.99


def test_classes_are_in_percentage_points_of_the_positive_one():
    X, y = plain_table(n_classes=2)
    labels = np.where(X["a"] > 1, "bad", "good")
    model = HistGradientBoostingClassifier(max_iter=10).fit(X, labels)
    rare, other = varimp.effects(model, X, "partial"), varimp.effects(model, X, "partial", positive="GOOD")
    brute = partial_dependence(model, X, ["a"], custom_values={"a": rare["a"]["value"]}, method="brute")
    assert (rare.positive, rare.outcome, other.positive) == ("bad", "the chance of bad", "good")
    np.testing.assert_allclose(
        other["a"]["effect"], centred(100 * brute["average"][0], other["a"]), atol=1e-8
    )
    np.testing.assert_allclose(rare["a"]["effect"], -other["a"]["effect"])
    for no, yes in (("No", "Yes"), (False, True), (0, 1)):
        common = LogisticRegression().fit(X, np.where(X["a"] > -1, yes, no))
        assert varimp.effects(common, X).positive == yes
    margins = varimp.effects(LinearSVC().fit(X, y), X)
    assert (margins.outcome, margins.in_points) == ("the score of class 1", False)


def test_three_classes_add_up_to_nothing():
    X, _ = plain_table()
    labels = np.array(["low", "mid", "top"])[np.digitize(X["a"], [-0.2, 1.2])]
    result = varimp.effects(LogisticRegression().fit(X, labels), X)
    assert result.positive == "top"
    assert [one.directions["a"] for one in result.by_class.values()][::2] == [
        "higher lowers",
        "higher raises",
    ]
    np.testing.assert_allclose(sum(one["a"]["effect"] for one in result.by_class.values()), 0, atol=1e-9)


def test_a_pipeline_and_a_sparse_table_give_the_dense_result():
    X = mixed_table(600)[["plan", "member"]].fillna("none")
    y = (X["plan"] == "max") * (1 + X["member"])
    encoder = make_column_transformer((OneHotEncoder(), ["plan"]), remainder="passthrough")
    model = make_pipeline(encoder, RandomForestRegressor(3, random_state=0)).fit(X, y)
    assert varimp.effects(model, X, pairs=1).to_frame()["effect"].tolist() == pytest.approx(
        varimp.effects(lambda rows: model.predict(rows), X).to_frame()["effect"].tolist()
    )
    matrix = sparse.random(400, 4, 0.4, "csr", rng=0)
    forest = RandomForestRegressor(3, random_state=0).fit(matrix, matrix.toarray()[:, :2].prod(axis=1))
    found, dense = (varimp.effects(forest, one, "partial", pairs=1) for one in (matrix, matrix.toarray()))
    pd.testing.assert_frame_equal(found.to_frame(), dense.to_frame())
    pd.testing.assert_frame_equal(found["x0", "x1"], dense["x0", "x1"])


def test_surfaces_are_of_the_strongest_interaction():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1500, 5)), columns=list("abcde"))
    model = HistGradientBoostingRegressor(max_iter=40).fit(X, 3 * X["a"] + 2 * X["c"] * X["e"])
    result = varimp.effects(model, X, "partial", pairs=1)
    assert set(result.pairs[0]) == {"c", "e"}
    frame = result["c", "e"]
    grid = {"c": frame["value"].unique(), "e": frame["other_value"].unique()}
    brute = partial_dependence(model, X, ["c", "e"], custom_values=grid, method="brute")["average"].ravel()
    np.testing.assert_allclose(frame["effect"], centred(brute, frame), atol=1e-8)

    related = X.assign(e=X["c"] + 0.4 * X["e"])
    local = varimp.effects(lambda rows: rows["c"] * rows["e"] + rows["a"], related, pairs=[("e", "c")])[
        "c", "e"
    ]
    filled = local[local["rows"] > 0]
    assert np.abs(filled["effect"] - centred(filled["value"] * filled["other_value"], filled)).max() < 1e-6
    assert not varimp.effects(LinearRegression().fit(X, X["a"] + X["b"]), X, pairs=2).pairs


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "pdp"}, "no kind 'pdp'"),
        ({"positive": "yes"}, "names a class"),
        ({"pairs": ("a", "b")}, "a list such as"),
        ({"pairs": [("a", "z")]}, "no column among the features 'z'"),
        ({"n_points": 1000}, "up to 200"),
    ],
)
def test_bad_options_are_named(options, message):
    X, y = plain_table()
    with pytest.raises(InputError, match=message):
        varimp.effects(LinearRegression().fit(X, y), X, **options)


@pytest.mark.parametrize("model", ["forest", "lightgbm"])
def test_an_analysis_names_levels_and_follows_positive(model):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"sex": rng.choice(["female", "male"], 1500), "fare": rng.random(1500)})
    table["fate"] = np.where(rng.random(1500) < 0.6 - 0.5 * (table["sex"] == "male"), "saved", "lost")
    result, other = (varimp.analyze(table, "fate", model, positive=one) for one in (None, "lost"))
    assert "male lowers" in repr(result)
    assert "male raises" in repr(other)
    assert "male lowers" in repr(result.importances["permutation"])
    assert other.importances["permutation"].directions[0] == "raises"
    assert result.effects["sex"]["effect"].diff()[1] == pytest.approx(-50, abs=6)


@pytest.mark.parametrize(("labels", "metric"), [(("no", "yes"), None), ((2, 1), "roc_auc")])
def test_a_booster_that_is_fitted_to_codes_has_directions_about_the_label(labels, metric):
    X, y = plain_table()
    table = X.assign(y=np.where(y > y.mean(), *labels[::-1]))
    found = varimp.analyze(table, "y", "xgboost", metric=metric).importances["permutation"]
    assert (found.positive, found.directions[0]) == (labels[1], "raises")


def test_explain_has_a_page_for_a_metric_without_intervals(tmp_path):
    X, y = plain_table()
    XGBRegressor(n_estimators=5, n_jobs=1).fit(X, y).save_model(tmp_path / "model.json")
    result = explain(tmp_path / "model.json", X.assign(y=y), "y", metric="neg_median_absolute_error")
    result.save(tmp_path / "page.html")
    assert "relies most on a" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_an_analysis_on_a_log_scale_gives_effects_in_the_targets_units():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.integers(2, size=3000), "b": rng.normal(size=3000)})
    result = varimp.analyze(table.assign(y=100 * np.exp(2 * table["a"] + 1.8 * rng.normal(size=3000))), "y")
    assert "logarithm" in result.warnings[0]
    assert result.effects["a"]["effect"].diff()[1] == pytest.approx(100 * np.expm1(2), rel=0.25)


def test_permutation_has_directions_about_the_rarer_class():
    X, _ = plain_table()
    labels = np.where(X["a"] > 1, "bad", "good")
    model = LogisticRegression().fit(X, labels)
    for metric in ("brier", "roc_auc"):
        rare, named = (
            varimp.permutation(model, X, labels, metric=metric, positive=one) for one in (None, "good")
        )
        assert (rare.positive, rare.directions[0], named.directions[0]) == ("bad", "raises", "lowers")


@pytest.mark.parametrize("seed", range(3))
def test_a_thin_tail_and_a_rare_level_speak_when_they_stand_far_out(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=5000), "idle": rng.normal(size=5000)})
    X["kind"] = rng.choice(["a", "b", "vip"], 5000, p=[0.6, 0.395, 0.005])
    result = varimp.effects(
        lambda rows: 100.0 * (rows["x"] > 2.1) + rows["kind"].map({"a": 0, "b": 1, "vip": 50}) + 0.1, X
    )
    assert result.directions == {"x": "higher raises", "idle": "", "kind": "vip raises"}
    assert np.ptp(result["x"]["effect"]) == pytest.approx(100)
    assert (
        varimp.effects(lambda rows: -np.exp(-(rows["x"] ** 2) * 9), X)
        .directions["x"]
        .startswith("lowest near")
    )


def test_an_enum_reaches_a_function_as_it_was_given():
    X = pl.DataFrame({"size": pl.Series(list("mls") * 20, dtype=pl.Enum(list("sml")))})
    result = varimp.effects(lambda rows: 10.0 * rows["size"].to_physical().to_numpy(), X)
    assert result["size"]["effect"].tolist() == pytest.approx([-10, 0, 10])


def test_a_saved_models_effects_and_rows_are_per_unit_of_exposure(tmp_path):
    rng = np.random.default_rng(0)
    X, years = pd.DataFrame({"a": rng.integers(2, size=800) * 1.0}), rng.uniform(5, 20, 800)
    y = rng.poisson(years * (1 + X["a"]))
    model = XGBRegressor(objective="count:poisson", n_jobs=1).fit(X, y, base_margin=np.log(years))
    model.save_model(tmp_path / "model.json")
    rates = model.predict(pd.DataFrame({"a": [0.0, 1.0]}), base_margin=np.zeros(2))
    ask = partial(explain, tmp_path / "model.json", X.assign(n=y, years=years), "n", exposure="years")
    assert ask().effects["a"]["effect"].diff()[1] == pytest.approx(rates[1] - rates[0], rel=1e-4)
    assert np.exp(ask(row=3).prediction) == pytest.approx(rates[int(X["a"][3])], rel=1e-4)
