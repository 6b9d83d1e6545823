import re

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import varimp
from tests.support import plain_table
from tests.zoo import ZOO, cat_c, cat_r, fitted, light_r, table_for, xg_r
from varimp import InputError

XGBOOST_NAMES = {
    "split_count": "weight",
    "total_gain": "total_gain",
    "mean_gain": "gain",
    "total_cover": "total_cover",
    "mean_cover": "cover",
}


def own_figures(name, model, X):
    """What the library itself reports, by our name for it."""
    if name.startswith("lightgbm"):
        frame = model.booster_.trees_to_dataframe() if "no splits" not in name else None
        names = model.booster_.feature_name()
        cover = (
            {}
            if frame is None
            else {"total_cover": frame.groupby("split_feature")["count"].sum().reindex(names, fill_value=0)}
        )
        return {
            "split_count": model.booster_.feature_importance("split"),
            "total_gain": model.booster_.feature_importance("gain"),
        } | cover
    if name.startswith("xgboost"):
        scores = {
            kind: model.get_booster().get_score(importance_type=own) for kind, own in XGBOOST_NAMES.items()
        }
        return {kind: [score.get(column, 0) for column in X] for kind, score in scores.items()}
    if name.startswith("catboost"):
        return {"prediction_change": model.get_feature_importance(type="PredictionValuesChange")}
    if name.startswith("bagging"):
        total = np.zeros(X.shape[1])
        for tree, columns in zip(model.estimators_, model.estimators_features_, strict=True):
            np.add.at(total, columns, tree.feature_importances_)
        return {"impurity": total / total.sum()}
    return {"impurity": model.feature_importances_}


@pytest.mark.parametrize("name", [name for name in ZOO if not name.startswith("histogram")])
def test_equal_to_the_librarys_own_figures(name):
    model, X, _ = fitted(name)
    for kind, expected in own_figures(name, model, X).items():
        result = varimp.builtin(model, X, kind=kind)
        assert (result.features, result.notes, result["idle"]) == (tuple(X), (), 0)
        np.testing.assert_allclose(result.values, expected, rtol=2e-5, atol=1e-9, err_msg=kind)


def test_histogram_boostings_gain_is_its_drop_in_squared_error():
    X, y = table_for("histogram", 0)
    model = ZOO["histogram"][0](max_iter=1, learning_rate=1).fit(X, y)
    gain = varimp.builtin(model)
    assert gain.method == "total_gain"
    assert gain.values.sum() == pytest.approx(len(y) * (y.var() - (model.predict(X) - y).var()), rel=1e-5)
    assert gain["level"] > 100 > gain["idle"] == 0
    np.testing.assert_allclose(varimp.builtin(model, kind="impurity").values, gain.values / gain.values.sum())


def test_a_regression_trees_prediction_change_is_its_impurity():
    model = fitted("tree")[0]
    np.testing.assert_allclose(
        varimp.builtin(model, kind="prediction_change").values, 100 * model.feature_importances_
    )


def test_a_symmetric_level_is_one_split():
    model = fitted("catboost")[0]
    assert (
        varimp.builtin(model, kind="split_count").values.sum() == np.log2(model.get_tree_leaf_counts()).sum()
    )


def test_the_default_is_total_gain_so_a_rare_flag_is_not_first():
    a, flag = np.random.default_rng(0).normal(size=200), np.arange(200) < 6
    model = xg_r(n_estimators=100).fit(pd.DataFrame({"a": a, "flag": flag}), 3 * np.sin(3 * a) + 8 * flag)
    assert varimp.builtin(model).to_frame().index[0] == "a"
    assert varimp.builtin(model, kind="mean_gain").to_frame().index[0] == "flag"


def test_trees_past_the_best_round_are_not_counted():
    X, y = table_for("forest", 0)
    model = xg_r(n_estimators=60, early_stopping_rounds=50).fit(
        X, y, eval_set=[table_for("forest", 1)], verbose=False
    )
    in_use = model.get_booster()[: model.best_iteration + 1].get_score()
    assert varimp.builtin(model, kind="split_count").values.tolist() == [in_use.get(name, 0) for name in X]


def test_groups_add_totals_and_pool_means():
    model, groups = fitted("xgboost")[0], {"both": ["smooth", re.compile("^cou")]}
    gain, count = (varimp.builtin(model, kind=kind) for kind in ("total_gain", "split_count"))
    pooled = varimp.builtin(model, kind="mean_gain", groups=groups, features=["both"])
    assert pooled.values == pytest.approx(
        [(gain["smooth"] + gain["count"]) / (count["smooth"] + count["count"])]
    )


def test_by_class_follows_each_trees_own_class():
    model, X, _ = fitted("xgboost, parallel trees")
    nodes = model.get_booster().trees_to_dataframe().query("Feature != 'Leaf'")
    for label, result in varimp.builtin(model, kind="split_count").by_class.items():
        counts = nodes[nodes["Tree"] // 2 % 3 == label]["Feature"].value_counts()
        assert result.values.tolist() == counts.reindex(X.columns, fill_value=0).tolist()
    assert list(varimp.builtin(model).by_class) == [0, 1, 2]
    assert not varimp.builtin(fitted("extra trees, 3 classes")[0]).by_class


def test_per_fold_and_side_by_side():
    X, y = plain_table()
    folds = KFold(3)
    models = [light_r().fit(X.iloc[train], y[train]) for train, _ in folds.split(X)]
    result = varimp.builtin(light_r(), X, y, cv=folds)
    own = np.column_stack([model.booster_.feature_importance("gain") for model in models])
    assert result == varimp.builtin(models)
    np.testing.assert_allclose(result.to_frame().loc[list(X), ["fold_1", "fold_2", "fold_3"]], own, rtol=1e-5)
    np.testing.assert_allclose(
        [result.values, result.spread], [own.mean(axis=1), own.std(axis=1, ddof=1)], rtol=1e-3
    )
    others = {"xgboost": varimp.builtin(xg_r(), X, y, cv=3), "catboost": varimp.builtin(cat_r(), X, y, cv=3)}
    comparison = varimp.compare({"lightgbm": result, **others})
    assert comparison.to_frame().columns.tolist() == ["lightgbm", "xgboost", "catboost"]
    assert comparison.summary["spearman"].tolist() == [1, 1]


@pytest.mark.parametrize("make", [light_r, xg_r, cat_r, RandomForestRegressor, varimp.ForestRegressor])
@pytest.mark.parametrize("names", [["x y", "год", "年齢"], [10, 5, 7], [2, 0, 1]])
def test_results_carry_the_users_own_names(make, names):
    X, y = plain_table()
    X.columns = names
    result = varimp.builtin(make().fit(X, y), X)
    assert (result.features, result.notes) == (tuple(names), ())
    assert result.to_frame().index.tolist() == names


def test_columns_are_matched_by_name_and_arrays_get_default_names():
    X, y = plain_table()
    model = light_r().fit(X, y)
    assert varimp.builtin(model, X[["c", "a", "b"]])["a"] == varimp.builtin(model)["a"]
    numbered = cat_r().fit(X.set_axis(range(3), axis=1), y)
    assert varimp.builtin(numbered, X.set_axis(range(3), axis=1)[[2, 0, 1]]).to_frame().index[0] == 0
    with pytest.raises(InputError, match="needs 'b'"):
        varimp.builtin(model, X[["a", "c"]])
    for make in (light_r, xg_r, cat_r, DecisionTreeRegressor):
        assert varimp.builtin(make().fit(X.to_numpy(), y)).features == ("x0", "x1", "x2")


def tree():
    return DecisionTreeRegressor(max_depth=4, random_state=0)


def test_one_hot_outputs_are_traced_by_structure():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "a": rng.choice(["b_c", "d"], 200),
            "n": rng.normal(size=200),
            "a_b": rng.choice(["c", "e"], 200),
            "skip": 1,
        }
    )
    y = 5.0 * (X["a_b"] == "c") + (X["a"] == "d")
    encode = ColumnTransformer(
        [("n", "passthrough", ["n"]), ("text", OneHotEncoder(), make_column_selector(dtype_exclude="number"))]
    )
    search = GridSearchCV(make_pipeline(encode, tree()), {"decisiontreeregressor__max_depth": [2]}, cv=2).fit(
        X, y
    )
    own = search.best_estimator_[-1].feature_importances_
    for result in (varimp.builtin(search), varimp.builtin(search, X)):
        assert (result.features, result.notes) == (tuple(X), ())
        np.testing.assert_allclose(result.values, [own[1:3].sum(), own[0], own[3:].sum(), 0])


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize(
    "steps",
    [
        [SimpleImputer(add_indicator=True)],
        [SimpleImputer(), StandardScaler(), SelectKBest(f_regression, k=2)],
        [
            ColumnTransformer(
                [("last", FunctionTransformer(np.exp), slice("b", "c"))], remainder=SimpleImputer()
            )
        ],
        [make_union(SimpleImputer(), make_pipeline(SimpleImputer(), StandardScaler()))],
    ],
)
def test_removed_and_reordered_columns_keep_their_own_values(steps):
    X, y = plain_table()
    X.insert(0, "empty", np.nan)
    result = varimp.builtin(make_pipeline(*steps, tree()).fit(X, y), X)
    assert (result.features, result.notes) == (tuple(X), ())
    assert result["a"] > 0.8 > result["b"] > result["empty"] == 0


def test_outputs_that_mix_inputs_keep_their_own_names():
    X, y = plain_table()
    reduce = ColumnTransformer([("mix", PCA(2), ["b", "c"])], remainder="passthrough")
    assert varimp.builtin(make_pipeline(reduce, tree()).fit(X, y)).features == ("a", "mix__pca0", "mix__pca1")
    product = varimp.builtin(
        make_pipeline(PolynomialFeatures(include_bias=False), tree()).fit(X, X["a"] * X["c"])
    )
    assert product.to_frame().index[0] == "a c"
    opaque = varimp.builtin(make_pipeline(FunctionTransformer(np.fliplr), tree()).fit(X, y))
    assert opaque.to_frame().index[0] == "functiontransformer2"
    assert "can't be traced" in opaque.notes[0]


def test_target_statistics_come_from_catboost_itself_even_per_fold():
    X, y = table_for("catboost, one-hot", 0)
    model = cat_c(cat_features=["level", "code"], iterations=20).fit(X, y)
    result = varimp.builtin(model, X)
    np.testing.assert_allclose(result.values, model.feature_importances_)
    assert "from the library itself" in result.notes[0]
    assert varimp.builtin(model, X, y, cv=2).samples.sum(axis=0) == pytest.approx([100, 100])
    with pytest.raises(InputError, match="It has 'prediction_change'"):
        varimp.builtin(model, kind="split_count")


class Shifted(DecisionTreeRegressor):
    def predict(self, X):
        return super().predict(X) + 1


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (light_r(linear_tree=True, importance_type="gain"), "linear models"),
        (GradientBoostingRegressor(init=LinearRegression(), n_estimators=5), "another model"),
        (AdaBoostRegressor(n_estimators=5), "AdaBoost"),
        (Shifted(), "don't give its predictions"),
    ],
)
def test_a_model_that_cannot_be_reproduced_says_so(model, reason):
    X, y = plain_table()
    result = varimp.builtin(model.fit(X, y), X)
    np.testing.assert_allclose(result.values, model.feature_importances_, rtol=1e-5)
    assert reason in result.notes[0]


@pytest.mark.parametrize(
    ("model", "kind", "message"),
    [
        (
            lambda: fitted("catboost")[0],
            "total_gain",
            "It has 'split_count', 'total_cover', 'mean_cover', 'prediction_change'",
        ),
        (lambda: fitted("xgboost")[0], "impurity", "no meaning"),
        (lambda: fitted("xgboost")[0], "gain", "no kind 'gain'"),
        (lambda: LinearRegression().fit(*plain_table()), None, "Use permutation"),
        (lambda: xg_r(booster="gblinear", max_depth=None).fit(*plain_table()), None, "linear model"),
        *(
            (make, None, "isn't fitted")
            for make in (light_r, xg_r, cat_r, RandomForestRegressor, varimp.ForestRegressor)
        ),
        (lambda: "absent.json", None, "no file"),
    ],
)
def test_refusals(model, kind, message):
    with pytest.raises(InputError, match=message):
        varimp.builtin(model(), kind=kind)


def test_features_may_be_a_generator_with_folds():
    result = varimp.builtin(light_r(), *plain_table(), cv=2, features=(name for name in "ab"))
    assert result.features == ("a", "b")
