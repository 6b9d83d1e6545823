from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from hypothesis import given, settings
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import varimp
from tests.support import needs, plain_table, seeds
from tests.zoo import ZOO, cat_c, cat_r, fitted, light_r, own_prediction, table_for, xg_c, xg_r
from varimp import InputError
from varimp.adapters import adapter_for

pytestmark = pytest.mark.kernels


def own_contributions(name, model, X):
    """(rows, columns, outputs) from the library, or from the shap package for scikit-learn."""
    if name.startswith("lightgbm"):
        found = model.predict(X, pred_contrib=True).reshape(len(X), -1, X.shape[1] + 1) / (
            6 if "forest" in name else 1
        )
    elif name.startswith("xgboost"):
        found = model.get_booster().predict(
            xgboost.DMatrix(X, enable_categorical=True, missing=model.missing), pred_contribs=True
        )
    elif name.startswith("catboost"):
        found = model.get_feature_importance(
            needs("catboost").Pool(X, cat_features=model.get_cat_feature_indices()), type="ShapValues"
        )
    else:
        return shap.TreeExplainer(model).shap_values(X).reshape(*X.shape, -1)
    return found.reshape(len(X), -1, X.shape[1] + 1)[:, :, :-1].transpose(0, 2, 1)


# Neither the shap package nor the library has contributions for these.
NO_PEER = (
    "tree, categories",
    "forest, categories",
    "extra trees, categories",
    "bagging",
    "boosting, exp",
    "boosting, 3",
    "boosting, from",
    "histogram",
    "forest, 2 labels",
    "xgboost, vector",
)


@pytest.mark.parametrize("name", ZOO)
def test_rows_add_up_and_equal_the_librarys_own(name):
    model, (X, _) = fitted(name)[0], table_for(name, 1, 150)
    result = varimp.shap(model, X, per_row=True)
    values = result.row_values.reshape(*X.shape, -1)
    prediction = adapter_for(model).imported.ensemble.from_raw(values.sum(axis=1) + result.base_values)
    np.testing.assert_allclose(prediction, own_prediction(model, X), atol=1e-5, rtol=1e-5)
    np.testing.assert_allclose(result.values, np.abs(values).mean(axis=(0, 2)))
    if not name.startswith(NO_PEER):
        expected = own_contributions(name, model, X)[:, :, -values.shape[2] :]
        np.testing.assert_allclose(values, expected, atol=1e-5 * max(np.abs(expected).max(), 1e-3))


def expectation(tree, row, known, node=0):
    if (left := tree.children_left[node]) < 0:
        return tree.value[node, 0, 0]
    right, cover = tree.children_right[node], tree.weighted_n_node_samples
    if tree.feature[node] in known:
        return expectation(
            tree, row, known, left if row[tree.feature[node]] <= tree.threshold[node] else right
        )
    return sum(cover[child] * expectation(tree, row, known, child) for child in (left, right)) / cover[node]


@settings(max_examples=10)
@given(seeds)
def test_interactions_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(4, size=(60, 4)).astype(float)
    model = DecisionTreeRegressor(max_depth=5).fit(X, rng.normal(size=60))
    result = varimp.interactions(model, X[:5])
    for pair in combinations(range(4), 2):
        others = [column for column in range(4) if column not in pair]
        signed = [((), 1), (pair, 1), (pair[:1], -1), (pair[1:], -1)]
        per_row = [
            sum(
                factorial(size)
                * factorial(2 - size)
                / factorial(3)
                * sign
                * expectation(model.tree_, row, {*rest, *extra})
                for size in range(3)
                for rest in combinations(others, size)
                for extra, sign in signed
            )
            for row in X[:5]
        ]
        assert result[f"x{pair[1]}", f"x{pair[0]}"] == pytest.approx(np.abs(per_row).mean(), abs=1e-10)


@pytest.mark.parametrize("depth", [1, 7])
def test_interactions_equal_xgboosts_own_with_classes_gaps_and_levels(depth):
    rng = np.random.default_rng(depth)
    X = pd.DataFrame(rng.normal(size=(700, 5))).add_prefix("x").mask(rng.random((700, 5)) < 0.1)
    X["kind"] = pd.Categorical(rng.choice(list("pqrs"), 700))
    model = xg_c(max_depth=depth).fit(X, rng.integers(3, size=700))
    own = model.get_booster().predict(xgboost.DMatrix(X, enable_categorical=True), pred_interactions=True)
    expected = 2 * np.abs(own).mean(axis=(0, 1))[np.triu_indices(6, 1)]
    result = varimp.interactions(model, X, n_jobs=1)
    np.testing.assert_allclose(result.values, expected, atol=1e-6)
    assert result == varimp.interactions(model, X, n_jobs=2)


def test_a_model_without_splits_has_no_interactions():
    X = np.eye(3)
    assert varimp.interactions(DecisionTreeRegressor().fit(X, np.ones(3)), X).values.tolist() == [0, 0, 0]


def test_an_additive_model_has_no_interactions_and_a_product_comes_first(tmp_path):
    X, y = plain_table(n_rows=1500)
    y = y + 2 * X["b"] * X["c"]
    additive = xg_r(n_estimators=30, interaction_constraints=[["a"], ["b"], ["c"]]).fit(X, y)
    assert varimp.interactions(additive, X).values.tolist() == [0, 0, 0]
    model = cat_r(iterations=60).fit(X, y)
    result = varimp.interactions(model, X)
    assert (result.to_frame().index[0], "sample of 1,000" in result.notes[0]) == (("b", "c"), True)
    first, second, strength = model.get_feature_importance(type="Interaction")[0]
    assert (
        varimp.interactions(model, measure="catboost")[X.columns[int(first)], X.columns[int(second)]]
        == strength
    )
    result.save(tmp_path / "pairs.json")
    assert "b x c" in repr(varimp.load(tmp_path / "pairs.json"))


def test_a_very_deep_tree_stays_accurate():
    X = np.tril(np.ones((121, 120)), -1) * 1.0
    model = DecisionTreeRegressor().fit(np.eye(121, 120), 1.2 ** np.arange(121.0)[::-1])
    result = varimp.shap(model, X, per_row=True)
    assert model.get_depth() > 80
    np.testing.assert_allclose(
        result.row_values.sum(axis=1) + result.base_values,
        model.predict(X),
        atol=1e-9 * model.predict(X).max(),
    )


def test_groups_intervals_chunks_and_plots(monkeypatch):
    X, y = plain_table(n_rows=2500)
    model = light_r().fit(X, y)
    whole = varimp.shap(model, X, per_row=True)
    monkeypatch.setattr("varimp.evaluation.shapley.CELLS_PER_CHUNK", 1)
    chunked = varimp.shap(model, X, groups={"pair": ["a", "b"]}, n_jobs=1)
    sizes = np.abs(whole.row_values[:, :2].sum(axis=1))
    assert (chunked.low[0], chunked.high[0]) == pytest.approx(
        stats.ttest_1samp(sizes, 0).confidence_interval()
    )
    assert chunked.row_values.size == 0
    assert [
        label.get_text()
        for label in shap.plots.beeswarm(whole.to_explanation(X), show=False).get_yticklabels()
    ] == ["c", "b", "a"]


def test_pipelines_are_credited_per_input_and_classes_apart():
    X, y = plain_table(n_classes=3)
    X["kind"] = pd.cut(X.pop("a"), 4, labels=list("pqrs")).astype(str)
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough"), cat_c()
    ).fit(X, y)
    result = varimp.shap(model, X, per_row=True)
    assert result.to_frame().index[0] == "kind"
    np.testing.assert_allclose(result.by_class[2].values, np.abs(result.row_values[:, :, 2]).mean(axis=0))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("catboost", {}),
        ("catboost", {"loss_function": "MAE"}),
        ("catboost, missing is high", {"class_weights": [1, 5]}),
        ("catboost, missing is high", {}),
        ("catboost, one-hot", {"one_hot_max_size": 2}),
    ],
)
def test_loss_change_is_catboosts_loss_function_change(name, options):
    X, y = table_for(name, 0)
    model = ZOO[name][0](**options).fit(X, y)
    pool = needs("catboost").Pool(X, y, cat_features=model.get_cat_feature_indices())
    ours = varimp.builtin(model, X, y, kind="loss_change").values
    np.testing.assert_allclose(ours, model.get_feature_importance(pool, type="LossFunctionChange"), atol=1e-7)
    per_row = varimp.shap(model, X, per_row=True).row_values.reshape(*X.shape, -1)
    np.testing.assert_allclose(per_row, own_contributions(name, model, X), atol=1e-9)


def test_loss_change_for_other_libraries_and_per_fold():
    assert varimp.builtin(light_r(), *plain_table(), kind="loss_change", cv=2).to_frame().index.tolist() == [
        "a",
        "b",
        "c",
    ]


@pytest.mark.parametrize(("model", "route"), [(Ridge(), "exact"), (light_r(linear_tree=True), "sampled")])
def test_other_models_add_up_against_their_own_rows(model, route):
    X, y = plain_table()
    result = varimp.shap(model.fit(X, y), X[:50], per_row=True, n_repeats=8)
    assert result.route == route
    np.testing.assert_allclose(result.row_values.sum(axis=1) + result.base_values, model.predict(X[:50]))
    with pytest.raises(InputError, match="its own background"):
        varimp.shap(model, X[:1])


def test_rows_that_share_a_symmetric_trees_leaf_get_catboosts_values():
    model = fitted("catboost, one-hot")[0]
    (X, _) = table_for("catboost, one-hot", 1, 1000)
    expected = own_contributions("catboost", model, X)
    np.testing.assert_allclose(varimp.shap(model, X, per_row=True).row_values, expected, atol=1e-9)
