from functools import partial
from itertools import combinations
from math import comb

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import varimp
from tests.support import awkward_table, class_counts, forest_for, needs, plain_table, seeds
from tests.zoo import ZOO, built, cat_c, fitted, own_prediction, xg_r
from varimp import InputError
from varimp.data.table import as_table
from varimp.models.fitted import FittedModel
from varimp.trees.bound import bind_ensemble
from varimp.work import Workers

pytestmark = pytest.mark.kernels


def by_all_subsets(predict, X, background):
    """(rows, columns, outputs), from the definition."""
    names, n_others = list(X), len(background)
    own = X.iloc[np.arange(len(X)).repeat(n_others)].reset_index(drop=True)
    other = background.iloc[np.tile(np.arange(n_others), len(X))].reset_index(drop=True)
    subsets = [frozenset(one) for size in range(len(names) + 1) for one in combinations(names, size)]
    mixed = pd.concat(
        [pd.DataFrame({name: (own if name in known else other)[name] for name in names}) for known in subsets]
    )
    means = np.reshape(predict(mixed.reset_index(drop=True)), (len(subsets), len(X), n_others, -1)).mean(
        axis=2
    )
    worth = dict(zip(subsets, means, strict=True))
    return np.stack(
        [
            sum(
                (worth[one | {name}] - worth[one]) / comb(len(names) - 1, len(one))
                for one in subsets
                if name not in one
            )
            for name in names
        ],
        axis=1,
    ) / len(names)


def raw_score(model):
    """Plain walks, which other tests hold to each library's own predictions."""

    def predict(rows):
        table = as_table(rows)
        trees = bind_ensemble(FittedModel.of(model, table).imported.ensemble_for(table), table, Workers(1))
        return trees.ensemble.raw(trees.sums(np.arange(len(rows)), Workers(1)), trees.n_trees)

    return predict


def by_row(model, X, **options):
    return np.atleast_3d(varimp.shap(model, X, per_row=True, **options).row_values)


@pytest.mark.parametrize("name", ZOO)
def test_every_kind_of_trees_is_exact_with_many_rows_and_with_one(name):
    model, X, _ = fitted(name)
    background = X[100:170]
    expected = by_all_subsets(raw_score(model), X[:3], background)
    np.testing.assert_allclose(by_row(model, X, background=background)[:3], expected, atol=1e-9)
    np.testing.assert_allclose(by_row(model, X[:1], background=background), expected[:1], atol=1e-9)


@settings(max_examples=6)
@given(seeds, class_counts)
def test_deep_trees_on_awkward_tables_are_exact(seed, n_classes):
    X, y = awkward_table(seed, 120, n_classes)
    forest = forest_for(n_classes, 3, random_state=seed).fit(X, y)
    expected = by_all_subsets(lambda rows: own_prediction(forest, rows), X[:2], X[50:57])
    np.testing.assert_allclose(by_row(forest, X[:2], background=X[50:57]), expected, atol=1e-7)


def test_long_paths_agree_with_the_shap_package_and_threads_change_nothing():
    X = np.random.default_rng(0).normal(size=(3000, 25)).astype(np.float32)
    forest = RandomForestRegressor(3, random_state=0).fit(X, X.sum(axis=1))
    expected = needs("shap").TreeExplainer(forest, X[-100:]).shap_values(X[:300], check_additivity=False)
    found = by_row(forest, X[:300], background=X[-100:], n_jobs=1)
    np.testing.assert_allclose(found[..., 0], expected, atol=1e-5)
    np.testing.assert_array_equal(
        found, by_row(forest, sparse.csr_array(X[:300]), background=X[-100:], n_jobs=2)
    )


@pytest.mark.parametrize("length", [16, 17, 63])
def test_paths_that_fill_a_word_agree_with_the_shap_package(length):
    tree = DecisionTreeRegressor(random_state=0).fit(np.eye(length + 1), np.arange(length + 1))
    rows, others = 1.0 * (np.random.default_rng(0).random((2, 90, length + 1)) < 0.05)
    expected = needs("shap").TreeExplainer(tree, others).shap_values(rows, check_additivity=False)
    result = varimp.shap(tree, rows, background=others, per_row=True)
    assert (result.route, tree.get_depth()) == ("exact", length)
    np.testing.assert_allclose(result.row_values, expected, atol=1e-3)


def test_a_path_of_too_many_columns_is_sampled():
    X = np.eye(80)
    tree = DecisionTreeRegressor().fit(X, np.arange(80))
    result = varimp.shap(tree, X[40:41], background=X[:1])
    assert (result.route, result.row(0).base, result.row(0).prediction) == ("sampled", 0, pytest.approx(40))
    assert set(np.flatnonzero(result.row_values)) <= {0, 40}


def test_an_encoded_column_is_one_player():
    X, y = plain_table()
    X["kind"] = np.array(list("uvwx"))[np.digitize(X.pop("c"), [-1, 0, 1])]
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(encoder, RandomForestRegressor(3, random_state=0)).fit(
        X, y * X["kind"].map(ord).mod(4)
    )
    found = by_row(model, X[:4], background=X[50:80][["kind", "b", "a"]])
    np.testing.assert_allclose(found, by_all_subsets(model.predict, X[:4], X[50:80]), atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("make", "route"),
    [
        (lambda: lightgbm.LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1), "rescaled"),
        (lambda: RandomForestClassifier(5, random_state=0), "exact"),
        (LogisticRegression, "sampled"),
        (
            lambda: CalibratedClassifierCV(RandomForestClassifier(3, max_depth=3, random_state=0), cv=2),
            "sampled",
        ),
    ],
)
def test_probabilities_add_up_and_stay_near_the_exact_values(make, route, n_classes):
    X, y = plain_table(n_classes=n_classes)
    model, background = make().fit(X, y), X[200:260]
    result = varimp.shap(
        model, X[:40], background=background, output="probability", per_row=True, n_repeats=500
    )
    values, n_outputs = np.atleast_3d(result.row_values), len(result.base_values)
    assert result.route == route
    assert any("aren't its exact" in note for note in result.notes) == (route == "rescaled")
    np.testing.assert_allclose(result.base_values, model.predict_proba(background).mean(axis=0)[-n_outputs:])
    np.testing.assert_allclose(
        values.sum(axis=1) + result.base_values, model.predict_proba(X[:40])[:, -n_outputs:], atol=1e-9
    )
    exact = by_all_subsets(model.predict_proba, X[:40], background)[..., -n_outputs:]
    assert np.abs(values - exact).mean() < {"rescaled": 0.03, "exact": 1e-9, "sampled": 0.002}[route]


@pytest.mark.parametrize("n_others", [10, 200])
def test_sampled_values_have_honest_errors(n_others):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(260, 5)), columns=list("abcde"))

    def model(rows):
        return np.tanh(rows["a"] * rows["b"] * rows["c"] + rows["d"] * rows["e"] + rows["a"])

    result = varimp.shap(model, X[:60], background=X[-n_others:], per_row=True, n_repeats=60)
    misses = (result.row_values - by_all_subsets(model, X[:60], X[-n_others:])[..., 0]) / result.row_errors
    assert 0.7 < misses.std() < 1.15
    assert abs(misses.mean()) < 0.2


def test_a_pipeline_that_mixes_columns_gets_values_per_input():
    X, y = plain_table()
    model = make_pipeline(PCA(2), SVR()).fit(X, y)
    found = by_row(model, X[:3], background=X[:20])
    np.testing.assert_allclose(found, by_all_subsets(model.predict, X[:3], X[:20]), atol=1e-9)
    np.testing.assert_allclose(by_row(model, X[:3], background=X[:20], n_repeats=500), found, atol=0.01)
    assert varimp.shap(model, X[:30]).to_frame().index[0] == "a"


def test_a_linear_model_is_exact_and_bad_input_is_named():
    X, y = plain_table()
    model = LinearRegression().fit(X, y)
    np.testing.assert_allclose(by_row(model, X)[..., 0], (X - X.mean()) * model.coef_, atol=1e-12)
    with pytest.raises(InputError, match="In the background"):
        varimp.shap(model, X, background=X[["a"]])
    with pytest.raises(InputError, match="gives probabilities"):
        varimp.shap(model, X, output="probability")


def test_weights_count_in_the_default_background():
    X = pd.DataFrame({"a": [0.0, 10.0] * 50})
    assert varimp.shap(LinearRegression().fit(X, X["a"]), X, sample_weight=[9, 1] * 50)["a"] == pytest.approx(
        1.8
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_catboosts_target_statistics_get_the_raw_scores_values(n_classes):
    X, y = plain_table(n_classes=n_classes)
    X["a"] = (2 * X["a"]).round().astype(int).astype(str)
    model = built(partial(cat_c, cat_features=["a"])).fit(X, y)
    expected = by_all_subsets(partial(model.predict, prediction_type="RawFormulaVal"), X[:3], X[50:90])
    np.testing.assert_allclose(by_row(model, X[:3], background=X[50:90]), expected, atol=1e-6)


def test_sampling_keeps_a_rare_column():
    X = np.random.default_rng(0).normal(size=(6000, 11))
    X[:, 0], slopes = np.arange(6000) % 2000 == 1, np.r_[1000, np.ones(10)]
    exact = (X - X.mean(axis=0)) * slopes
    some = varimp.shap(lambda rows: rows @ slopes, X[:50], background=X, per_row=True)
    np.testing.assert_allclose(some.row_values, exact[:50], atol=1e-9)
    assert varimp.shap(lambda rows: rows @ slopes, X, n_repeats=4).values == pytest.approx(
        np.abs(exact).mean(axis=0), rel=0.06
    )


def test_a_background_of_another_kind_is_read_like_the_rows():
    X, y = plain_table()
    X = X.assign(c=pd.Categorical(1 + np.digitize(X["a"], [-1, 0, 1]))).drop(columns="a")
    model = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1).fit(X, y)
    expected = by_row(model, X[:5], background=X)
    np.testing.assert_allclose(by_row(model, X[:5], background=X.to_numpy(float)), expected)
    with pytest.raises(InputError, match="text in only one"):
        varimp.shap(model, X[:5], background=X.astype({"c": str}))
    zeros = plain_table()[0].clip(lower=0).to_numpy()
    model = xg_r().fit(zeros, y)
    np.testing.assert_allclose(
        by_row(model, zeros[:5], background=sparse.csr_array(zeros)),
        by_row(model, zeros[:5], background=zeros),
    )


def test_an_explanation_takes_its_colours_by_name():
    X, y = plain_table()
    result = varimp.shap(LinearRegression().fit(X, y), X[:5], features=["c", "a"], per_row=True)
    explanation = result.to_explanation(X[:5])
    np.testing.assert_array_equal(explanation.data, X[:5][explanation.feature_names])
