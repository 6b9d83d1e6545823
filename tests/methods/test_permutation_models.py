import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import metrics as sk
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import KNNImputer
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge, TweedieRegressor
from sklearn.model_selection import FixedThresholdClassifier, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, SplineTransformer, StandardScaler
from sklearn.svm import SVC, SVR
from xgboost import XGBRegressor

import varimp
from tests.support import plain_table, shuffles, swapped
from tests.zoo import cat_r, hist_c, hist_r, light_r, xg_r
from varimp import InputError
from varimp.models.wrappers import last_step


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "n_classes", "metric", "scoring"),
    [
        (SVR(), 0, None, "neg_mean_squared_error"),
        (MLPRegressor(max_iter=20, random_state=0), 0, "r2", "r2"),
        (
            make_pipeline(StandardScaler(copy=False), Ridge()),
            0,
            sk.mean_absolute_error,
            "neg_mean_absolute_error",
        ),
        (LinearRegression(), 0, sk.make_scorer(sk.median_absolute_error), "neg_median_absolute_error"),
        (LinearRegression(), 0, lambda model, X, y: model.score(X, y), "r2"),
        (KNeighborsClassifier(), 3, None, "neg_brier_score"),
        (LogisticRegression(), 3, "f1_macro", "f1_macro"),
        (LogisticRegression(), 3, "roc_auc", "roc_auc_ovr"),
        (SVC(), 2, None, "roc_auc"),
        (SVC(), 2, "average_precision", "average_precision"),
        (SVC(), 3, "accuracy", "accuracy"),
        (FixedThresholdClassifier(hist_c(), threshold=0.7), 2, "accuracy", "accuracy"),
    ],
)
def test_equal_to_a_plain_loop(model, n_classes, metric, scoring, monkeypatch):
    monkeypatch.setattr("varimp.evaluation.predictors.ROWS_PER_CALL", 300)
    X, y = plain_table(n_rows=150, n_classes=n_classes)
    X = X.assign(c=(X["c"] > 1) * 1.0)
    y = np.array(list("uvw"))[y] if n_classes == 3 else y
    model.fit(X.copy(), y)
    result = varimp.permutation(model, X, y, metric=metric, n_repeats=3)
    weight = sk.get_scorer(scoring)
    for column, samples in zip(X, result.samples, strict=True):
        expected = [
            weight(model, X.copy(), y) - weight(model, swapped(X, [column], donors).copy(), y)
            for donors in shuffles(0, 150, 3)
        ]
        np.testing.assert_allclose(samples, expected, atol=1e-12)
    is_linear = isinstance(last_step(model), Ridge | LinearRegression | LogisticRegression)
    assert result.route == ("linear shuffles" if is_linear else "model shuffles")
    assert result.to_frame().index[0] == "a"


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    ("step", "route"),
    [
        (make_column_transformer((OneHotEncoder(), ["kind"]), remainder=SplineTransformer()), "linear"),
        (make_column_transformer((OneHotEncoder(), ["kind", "b"]), sparse_threshold=1), "linear"),
        (make_column_transformer((PolynomialFeatures(), ["a", "b"])), "model"),
    ],
)
def test_coefficients_give_what_the_model_would_predict(step, route, n_classes):
    X, y = plain_table(n_rows=200, n_classes=n_classes)
    X = X.assign(b=X["b"].round(), kind=np.where(X["a"] > 0, "high", "low"))
    model = make_pipeline(clone(step), LogisticRegression() if n_classes else Ridge()).fit(X, y)
    found, expected = (
        varimp.permutation(one, X, y, metric="brier" if n_classes else "mse", groups={"both": ["a", "c"]})
        for one in (model, model.predict_proba if n_classes else model.predict)
    )
    assert found.route == f"{route} shuffles"
    np.testing.assert_allclose([found.values, found.high], [expected.values, expected.high], atol=1e-12)


@pytest.mark.parametrize("make", [Ridge, RandomForestRegressor])
def test_an_imputer_that_reads_other_columns_is_run_on_the_shuffled_rows(make):
    X, y = plain_table(n_rows=200)
    X = X.assign(b=X["a"], a=X["a"].mask(X.index % 2 == 0))
    model = make_pipeline(KNNImputer(), make()).fit(X[:100], y[:100])
    found, expected = (varimp.permutation(one, X[100:], y[100:]) for one in (model, model.predict))
    np.testing.assert_allclose(found.values, expected.values)


@pytest.mark.parametrize("metric", [{"r2": "neg_mean_absolute_error"}, {"mse", "mae"}])
def test_a_mapping_or_set_of_metrics_is_refused(metric):
    X, y = plain_table()
    with pytest.raises(InputError, match="There is no metric"):
        varimp.permutation(Ridge().fit(X, y), X, y, metric=metric)


def test_a_linear_model_with_another_link_goes_through_its_own_predict():
    X, y = plain_table()
    model = TweedieRegressor(power=0, link="log").fit(X, np.exp(y))
    assert varimp.permutation(model, X, np.exp(y)).route == "model shuffles"


@pytest.mark.parametrize("levels", [[3, 7, 9, 11], ["p", "q", "r", ""], ["p", 1, 2, "q"]])
def test_catboosts_target_statistics_get_the_same_levels_as_categories(levels):
    X, y = plain_table()
    X = X.assign(a=pd.Series([levels[code] for code in np.digitize(X["a"], [-1, 0, 1])]))
    model = cat_r(cat_features=["a"], one_hot_max_size=0).fit(X, y)
    found, expected = (varimp.permutation(one, X, y) for one in (model, model.predict))
    assert "CTRs" in found.notes[-1]
    np.testing.assert_allclose(found.values, expected.values)


def test_xgboost_takes_its_own_narrow_category_levels():
    X, y = plain_table()
    X = X.assign(a=X["a"].round().astype("int8").astype("category"))
    model = XGBRegressor(n_estimators=5, enable_categorical=True).fit(X, y)
    assert varimp.permutation(model, X, y).baseline == pytest.approx(
        sk.mean_squared_error(y, model.predict(X))
    )


def test_plain_functions_of_every_sort():
    X, y = plain_table(n_classes=3)
    model = GaussianNB().fit(X, y)
    for function, metric in ((model.predict_proba, None), (model.predict, "accuracy")):
        found, expected = (varimp.permutation(one, X, y, metric=metric) for one in (function, model))
        assert found.values.tolist() == expected.values.tolist()
    by_rule = varimp.permutation(
        lambda rows: np.where(rows["a"] > 0, "high", "low"), X, np.where(X["a"] > 0, "high", "low")
    )
    assert (by_rule.metric, by_rule.baseline, by_rule["b"]) == ("accuracy", 1, 0)

    def in_place(rows):
        rows *= 2
        return rows[:, 0]

    assert varimp.permutation(in_place, X.to_numpy(), 2 * X["a"]).values == pytest.approx(
        [8 * X["a"].var(), 0, 0], rel=0.05
    )


@pytest.mark.parametrize("make", [Ridge, RandomForestRegressor, hist_r, light_r, cat_r, xg_r])
@pytest.mark.parametrize("fitted_on", ["pandas", "numpy"])
@pytest.mark.filterwarnings("error")
def test_every_kind_of_table_gives_the_same_result(make, fitted_on):
    (train, y_train), (X, y) = plain_table(0), plain_table(1, 100)
    X = X.mask(X < -0.3, 0)
    model = make().fit(train if fitted_on == "pandas" else train.to_numpy(), y_train)
    locked = X.to_numpy(copy=True)
    locked.flags.writeable = False
    forms = [
        X.set_axis(range(5, 105)),
        X.astype("Float64"),
        pl.from_pandas(X),
        pa.table(X),
        locked,
        locked.tolist(),
    ]
    if make is not xg_r:  # XGBoost reads absent entries as missing.
        forms += [sparse.csr_array(locked), sparse.coo_matrix(locked)]
    expected = varimp.permutation(model, X, y)
    for form in forms:
        np.testing.assert_allclose(
            varimp.permutation(model, form, pl.Series(y)).values, expected.values, rtol=1e-9
        )


def test_the_users_data_is_neither_changed_nor_locked():
    X, y = plain_table()
    matrix, weight, before = X.to_numpy(copy=True), np.ones(400), X.to_numpy(copy=True)
    varimp.permutation(
        make_pipeline(StandardScaler(copy=False), Ridge()).fit(before.copy(), y),
        matrix,
        y,
        sample_weight=weight,
    )
    np.testing.assert_array_equal(matrix, before)
    assert [array.flags.writeable for array in (matrix, y, weight)] == [True] * 3


@pytest.mark.parametrize("make", [light_r, Ridge])
def test_columns_are_matched_by_name(make):
    X, y = plain_table()
    model = make().fit(X, y)
    expected = varimp.permutation(model, X, y)
    moved = varimp.permutation(model, X[["c", "b", "a"]].assign(extra="x"), y)
    assert moved.features == ("c", "b", "a", "extra")
    assert moved.values.tolist() == [*expected.values[::-1], 0]
    with pytest.raises(InputError, match="needs 'b'"):
        varimp.permutation(model, X[["a", "c"]], y)


def test_odd_names_and_dtypes_reach_the_model_as_they_are():
    X = pd.DataFrame(
        {
            "x y": [1.0, np.inf, np.nan, 4] * 10,
            "x_y": pd.array([1, None, 2, 3] * 10, "Float64"),
            "<a, [b]>": pd.Categorical(list("uvuw") * 10),
            "名": ["p", None, "q", "q"] * 10,
            7: [[1], [2]] * 20,
        }
    )

    def model(rows):
        assert rows.dtypes.equals(X.dtypes)
        return (rows["<a, [b]>"] == "u") * 1.0 + np.isinf(rows["x y"]) + rows[7].str[0]

    result = varimp.permutation(model, X, model(X))
    assert result.features == tuple(X)
    assert (result.values > 0).tolist() == [True, False, True, False, True]


def test_a_polars_function_gets_polars_and_a_pipeline_is_measured_per_input():
    X, y = plain_table()
    X["kind"] = np.where(X["b"] > 0, "up", "down")
    frame = pl.from_pandas(X)
    assert varimp.permutation(lambda rows: rows.select(2 * pl.col("a")).to_series(), frame, y).values[
        1:
    ].tolist() == [0, 0, 0]
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["kind"]), ("passthrough", ["a"])), Ridge()
    ).fit(X, y)
    assert varimp.permutation(model, frame, y).to_frame().index[:2].tolist() == ["a", "kind"]


def test_sparse_rows_are_never_made_dense_as_a_whole():
    X = sparse.csr_array(sparse.random(4000, 3000, density=0.002, random_state=0))
    y = X[:, :50].sum(axis=1)
    for model in (Ridge().fit(X, y), RandomForestRegressor(3, max_depth=20).fit(X, y)):
        varimp.permutation(model, X, y, features=["x0"], oob=False)
        tracemalloc.start()
        result = varimp.permutation(model, X, y, features=[f"x{j}" for j in range(50)], oob=False)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 0.7 * 4000 * 3000 * 8
        assert result.values.max() > 0


def test_a_group_is_shuffled_as_one():
    X, _ = plain_table()
    X["b"] = X["a"] + 0.05 * X["b"]
    y = 10 * (X["a"] - X["b"])
    result = varimp.permutation(LinearRegression().fit(X, y), X, y, groups={"both": ["a", "b"]})
    assert result["both"] == pytest.approx(2 * y.var(), rel=0.1)


def test_weights_reach_the_fit_and_the_score():
    X, _ = plain_table(n_rows=2000)
    heavy = np.arange(2000) % 10 == 0
    model = make_pipeline(StandardScaler(), LogisticRegression())
    y = np.where(heavy, X["a"], X["b"]) > 0
    result = varimp.permutation(model, X, y, cv=3, sample_weight=np.where(heavy, 100, 1))
    assert result["a"] > 10 * result["b"]
    np.testing.assert_allclose(
        *(varimp.permutation(model, X, y, cv=3, sample_weight=w).values for w in (None, np.ones(2000)))
    )


def test_columns_that_a_linear_model_ignores_cost_no_predictions(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 300))
    model, calls = Lasso(0.3).fit(X, X[:, 0] + X[:, 1]), []
    predict = model.predict
    monkeypatch.setattr(model, "predict", lambda rows: calls.append(1) or predict(rows))
    result = varimp.permutation(model, X, X[:, 0] + X[:, 1])
    assert np.flatnonzero(result.values).tolist() == [0, 1]
    assert len(calls) < 10


def test_two_processes_give_the_same_result():
    script = """
import varimp
from tests.support import awkward_table
X, y = awkward_table(0, n_classes=3)
groups = {"g": {"few", "tied", "many"}}
print(varimp.permutation(varimp.ForestClassifier(9), X, y.astype(str), cv=2, groups=groups).values.tolist())
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env={"PYTHONHASHSEED": seed}) for seed in "12"
    )
    assert first == second


def nan_when_shuffled(rows):
    return np.where(rows["b"] == rows["twin"], rows["a"], np.nan)


X, Y = plain_table()
RIDGE, SORTED_CLASSES = Ridge().fit(X, Y), np.repeat(list("uvw"), [190, 190, 20])


@pytest.mark.parametrize(
    ("model", "rows", "y", "options", "message"),
    [
        (Ridge(), X, Y, {}, "isn't fitted"),
        (3, X, Y, {}, "neither"),
        (RIDGE, X, Y[:9], {}, "y has shape"),
        (RIDGE, X.assign(a=np.nan), Y, {}, "can't predict.*NaN"),
        (RIDGE, X, np.column_stack([Y, Y]), {}, "1 values per row"),
        (RIDGE, X, Y, {"metric": "acuracy"}, "choices are 'mse'"),
        (RIDGE, X, Y, {"metric": "neg_mean_poisson_deviance"}, "isn't finite"),
        (RIDGE, X, Y, {"n_repeats": 0}, "n_repeats"),
        (RIDGE, X, Y, {"oob": True}, "bagged model"),
        (RIDGE, X, Y, {"cv": [(range(300), range(200, 400))]}, "rows that it trains on"),
        (RIDGE.predict, X, Y, {"cv": 3}, "can't be fitted again"),
        (nan_when_shuffled, X.assign(twin=X["b"]), Y, {}, "NaN or infinity with 'b' shuffled"),
        (SVC().fit(X, Y > 0), X, Y > 0, {"metric": "brier"}, "doesn't give"),
        (LogisticRegression().fit(X, Y > 0), X, SORTED_CLASSES, {}, "model's classes"),
        (LogisticRegression(), X, SORTED_CLASSES, {"cv": KFold(4)}, "class 'w'"),
    ],
)
def test_refusals(model, rows, y, options, message):
    with pytest.raises(InputError, match=message):
        varimp.permutation(model, rows, y, **options)
