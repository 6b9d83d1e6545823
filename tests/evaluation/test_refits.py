from copy import deepcopy

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import varimp
from tests.support import as_classes, awkward_table, outputs, plain_table, shuffles, squared_losses, swapped
from tests.tables import benchmark_table
from tests.zoo import built, cat_c, cat_r, hist_r, light_c, light_r, table_for, xg_c, xg_r
from varimp import ForestClassifier, InputError
from varimp.adapters import adapter_for
from varimp.data.rows import read_structure
from varimp.data.table import as_table
from varimp.data.target import as_target
from varimp.data.tasks.regression import Regression

FOLDS = KFold(2, shuffle=True, random_state=0)


def held_out_loss(model, X, y, weight=None):
    losses = []
    for train, test in FOLDS.split(X):
        fitted = deepcopy(model).fit(
            X.iloc[train], y[train], **({} if weight is None else {"sample_weight": weight[train]})
        )
        errors = squared_losses(outputs(fitted, X.iloc[test]).astype(float), y[test])
        losses.append(np.average(errors, weights=None if weight is None else weight[test]))
    return np.array(losses)


def tiered_table(n_classes):
    """Columns that boosting uses at once, later, and never."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 5)), columns=list("abcde")).assign(
        rare=np.arange(400) < 2, level=pd.Categorical(rng.integers(4, size=400))
    )
    y = (4 * X["a"] + X["b"] + 0.5 * X["c"] + (X["level"] == 1)).to_numpy()
    return X.assign(c=X["c"].mask(X["d"] > 1)), as_classes(y, n_classes)


@pytest.mark.parametrize(
    ("model", "n_classes", "skips", "resumes"),
    [
        (light_r(n_estimators=40, num_leaves=3), 0, True, True),
        (light_r(n_estimators=40, num_leaves=3, objective="l1"), 0, True, True),
        (light_c(n_estimators=25, num_leaves=3), 2, True, True),
        (light_c(n_estimators=15, num_leaves=3), 3, True, True),
        (light_r(n_estimators=40, num_leaves=3, subsample=0.7, subsample_freq=1), 0, True, False),
        (light_r(colsample_bytree=0.5), 0, False, False),
        (light_r(extra_trees=True), 0, False, False),
        (xg_r(n_estimators=20, max_depth=2), 0, True, True),
        (xg_c(n_estimators=15, max_depth=2), 2, True, True),
        (xg_c(n_estimators=10, max_depth=2), 3, True, True),
        (xg_r(n_estimators=20, max_depth=2, subsample=0.7), 0, True, False),
        (xg_r(colsample_bynode=0.5), 0, False, False),
        (hist_r(max_iter=15, max_leaf_nodes=3), 0, True, False),
        (hist_r(max_features=0.5), 0, False, False),
        (RandomForestRegressor(5), 0, False, False),
    ],
)
def test_equal_to_a_plain_loop_with_shortcuts_only_where_exact(model, n_classes, skips, resumes):
    (X, y), weight = tiered_table(n_classes), np.linspace(0.5, 2, 400)
    result = varimp.drop_column(
        model,
        X,
        y,
        metric="brier" if n_classes else "mse",
        cv=FOLDS,
        sample_weight=weight,
        groups={"d and b": ["d", "b"]},
        random_state=3,
    )
    seeded = clone(model).set_params(random_state=3)
    full = held_out_loss(seeded, X, y, weight)
    assert bool(adapter_for(clone(seeded).fit(X, y)).warm_start()) == resumes
    assert ("skipped" in result.notes[-1]) == skips
    for name, samples in zip(result.features, result.samples, strict=True):
        without = held_out_loss(clone(seeded), X.drop(columns=name.split(" and ")), y, weight)
        np.testing.assert_allclose(
            samples, without - full, atol=1e-6 if "XGB" in str(model) else 1e-12, err_msg=name
        )


@pytest.mark.parametrize(
    "columns", [(["kind"], ["a", "c"]), ([3], [0, 2]), ([False, False, False, True], slice("a", "c"))]
)
def test_a_column_transformer_is_refitted_per_input_column(columns):
    X, y = plain_table()
    X["kind"] = np.where(X["b"] > 0, "up", "down")
    encode = make_column_transformer(
        (OneHotEncoder(), columns[0]), (StandardScaler(), columns[1]), remainder="passthrough"
    )
    result = varimp.drop_column(
        GridSearchCV(make_pipeline(encode, Ridge(1e-9)), {"ridge__tol": [1e-4]}, cv=2), X, y, cv=FOLDS
    )
    coded = X.assign(kind=X["kind"] == "up")
    expected = [
        (
            held_out_loss(Ridge(1e-9), coded.drop(columns=name), y) - held_out_loss(Ridge(1e-9), coded, y)
        ).mean()
        for name in X
    ]
    np.testing.assert_allclose(result.values, expected, atol=1e-7)


@pytest.mark.parametrize("cat_features", [["level", "code"], [1, 5]])
def test_catboost_keeps_its_categories(cat_features):
    X, y = table_for("catboost, one-hot", 0)
    result = varimp.drop_column(
        cat_c(cat_features=cat_features), X, y, cv=FOLDS, features=["smooth", "level"]
    )
    full = held_out_loss(cat_c(cat_features=["level", "code"]), X, y)
    np.testing.assert_allclose(
        result.samples[1], held_out_loss(cat_c(cat_features=["code"]), X.drop(columns="level"), y) - full
    )


def test_the_embedded_forest_per_fold_equals_refits_on_constants():
    X, y = awkward_table(0, 120, 3)
    forest, groups = ForestClassifier(9, random_state=2), {"twins": ["tied", "copy"]}
    result = varimp.drop_column(forest, X, y, cv=FOLDS, groups=groups)
    for name, samples in zip(result.features, result.samples, strict=True):
        flat = X.assign(**dict.fromkeys(groups.get(name, [name]), 0))
        np.testing.assert_allclose(
            samples, held_out_loss(forest, flat, y) - held_out_loss(forest, X, y), atol=1e-9
        )


def test_shuffle_and_refit():
    X, y = plain_table()
    result = varimp.permutation(Ridge(), X, y, refit=True, cv=FOLDS, n_repeats=2)
    losses = [held_out_loss(Ridge(), swapped(X, ["b"], donors), y) for donors in shuffles(0, 400, 2)]
    np.testing.assert_allclose(result.samples[1], np.mean(losses, axis=0) - held_out_loss(Ridge(), X, y))


@pytest.mark.parametrize("model", [Ridge(), light_r(), cat_r])
def test_threads_backends_and_odd_names_change_nothing(model):
    model = built(model)
    X, y = plain_table()
    expected = varimp.drop_column(model, X, y, cv=2, n_jobs=1).values
    odd = X.set_axis(["x y", "x_y", "a, [b] < c"], axis=1)
    np.testing.assert_array_equal(varimp.drop_column(model, odd, y, cv=2, n_jobs=2).values, expected)
    with joblib.parallel_config(backend="loky"):
        np.testing.assert_allclose(varimp.drop_column(model, X, y, cv=2).values, expected, rtol=1e-12)


def test_a_lone_column_is_compared_with_the_mean():
    X, y = plain_table()
    assert varimp.drop_column(Ridge(), X[["a"]], y)["a"] == pytest.approx(
        np.cov(X["a"], y)[0, 1] ** 2 / X["a"].var(), rel=0.02
    )


def test_a_failed_refit_names_the_column_and_fold():
    model = make_pipeline(FunctionTransformer(lambda rows: rows.assign(twice=2 * rows["b"])), Ridge())
    with pytest.raises(InputError, match="without 'b' on fold 1"):
        varimp.drop_column(model, *plain_table())
    with pytest.raises(InputError, match="continuous"):
        varimp.drop_column(LogisticRegression(), *plain_table())


def test_forward_folds_keep_the_gap_and_ties_and_groups_stay_whole():
    rng = np.random.default_rng(0)
    days, customers = rng.integers(50, size=300), rng.integers(30, size=300)
    table = as_table(pd.DataFrame({"day": pd.to_datetime(days, unit="D"), "who": customers, "x": 0}))
    target = as_target(days, 300, Regression())
    design, rest = read_structure(table, time="day", gap=10)
    assert rest.names == ("who", "x")
    for train, test in design.splits(None, table, target, 0):
        assert np.sum((days > days[train].max()) & (days < days[test].min())) >= 10
    design, rest = read_structure(table, cv_groups="who")
    assert rest.names == ("day", "x")
    assert all(
        not set(customers[train]) & set(customers[test]) for train, test in design.splits(3, table, target, 0)
    )
    with pytest.raises(InputError, match="go forward"):
        read_structure(table, time=days)[0].splits(KFold(3), table, target, 0)


@pytest.mark.parametrize("method", [varimp.drop_column, varimp.permutation])
def test_repeated_rows_are_not_extra_evidence(method):
    X, y = plain_table(n_rows=100)
    rows = np.arange(1000) % 100
    once = method(Ridge(), X, y, cv=5)
    tenfold = method(Ridge(), X.iloc[rows], y[rows], cv_groups=rows)
    assert tenfold.n_independent == 100
    assert 0.5 < tenfold.errors[0] / once.errors[0] < 1.5


@pytest.mark.parametrize("make", [light_r, xg_r])
def test_resumed_refits_side_by_side_equal_those_in_turn(make):
    X, y = benchmark_table(6000, 12)
    in_turn, side_by_side = (
        varimp.drop_column(make(n_estimators=40), X, y, cv=2, n_jobs=n_jobs) for n_jobs in (1, 4)
    )
    assert in_turn == side_by_side


@pytest.mark.parametrize(
    "model",
    [
        lambda: cat_r(iterations=30, ignored_features=[1]),
        light_r(n_estimators=30, interaction_constraints=[[0], [2]]),
        xg_r(interaction_constraints=[["a"], ["c"]], monotone_constraints="(0,0,1)"),
        make_pipeline(StandardScaler(), make_column_transformer(("passthrough", [0, 2])), Ridge()),
        VotingRegressor([("one", make_pipeline(make_column_transformer(("passthrough", ["a"])), Ridge()))]),
    ],
)
def test_settings_that_count_columns_keep_their_meaning(model):
    model = built(model)
    X, y = plain_table()
    result = varimp.drop_column(model, X[["c", "b", "a"]], y, cv=FOLDS)
    assert abs(result["c"]) < 0.05 * result["a"]


def test_xgboost_with_labels_as_its_objective():
    X, y = plain_table(n_classes=3)
    softmax, softprob = (
        varimp.drop_column(xg_c(objective=f"multi:{name}"), X, y, cv=FOLDS)
        for name in ("softmax", "softprob")
    )
    np.testing.assert_allclose(softmax.values, softprob.values, atol=1e-6)
