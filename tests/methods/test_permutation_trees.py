import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from sklearn import metrics as sk
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, OneHotEncoder, StandardScaler

import varimp
from tests.support import all_pairs, outputs, plain_table, seeds, shuffles, squared_losses, swapped
from tests.zoo import ZOO, cat_c, fitted, hist_c, hist_r, light_c, light_r, own_prediction, table_for, xg_r
from varimp import InputError

pytestmark = pytest.mark.kernels

pytestmark = pytest.mark.usefixtures("each_way_of_walking")


def squared_metric(model):
    return "brier" if hasattr(model, "predict_proba") else "mse"


def losses(model, X, y):
    prediction = own_prediction(model, X).astype(float)
    if y.ndim == 1 and prediction.shape[1] > 1:
        return ((prediction - np.eye(prediction.shape[1])[y]) ** 2).sum(axis=1)
    return ((prediction - y.reshape(len(y), -1)) ** 2).mean(axis=1)


@pytest.mark.parametrize("name", ZOO)
def test_exact_equals_brute_force_over_all_pairs(name):
    model = fitted(name)[0]
    (X, y) = table_for(name, 1, 30)
    weight = np.linspace(0.2, 2, 30)
    result = varimp.permutation(model, X, y, metric=squared_metric(model), sample_weight=weight)
    assert result.route == "exact"
    assert result.baseline == pytest.approx(np.average(losses(model, X, y), weights=weight), abs=1e-6)
    for column in X:
        pairs, receivers = all_pairs(X, column)
        expected = np.average(losses(model, pairs, y[receivers]), weights=weight[receivers]) - result.baseline
        assert result[column] == pytest.approx(expected, abs=1e-6, rel=1e-6)
    assert result["idle"] == 0


@pytest.mark.parametrize("name", ZOO)
def test_shuffles_on_trees_equal_the_models_own_predict(name):
    model, (X, y) = fitted(name)[0], table_for(name, 1, 150)
    groups = {"pair": ["smooth", "count"], "overlapping": [X.columns[1], "count", "idle"]}
    result = varimp.permutation(
        model, X, y, metric=squared_metric(model), groups=groups, n_repeats=3, random_state=7
    )
    assert result.route == "tree shuffles"
    for unit, samples in zip(result.features, result.samples, strict=True):
        shuffled = [swapped(X, groups.get(unit, [unit]), donors) for donors in shuffles(7, 150, 3)]
        expected = [losses(model, rows, y).mean() - losses(model, X, y).mean() for rows in shuffled]
        np.testing.assert_allclose(samples, expected, atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "metrics"),
    [
        (
            "lightgbm, tweedie",
            ["r2", "neg_root_mean_squared_error", "neg_mean_absolute_error", "neg_mean_poisson_deviance"],
        ),
        ("histogram, 3 classes", ["neg_log_loss", "accuracy", "balanced_accuracy"]),
        ("forest, 2 classes", ["accuracy", "neg_brier_score"]),
    ],
)
def test_several_exact_metrics_in_one_pass(name, metrics):
    model, (X, y) = fitted(name)[0], table_for(name, 1, 30)
    result = varimp.permutation(model, X, y, metric=metrics)
    (pairs, receivers) = all_pairs(X, "smooth")
    assert (result.route, result.metric, list(result.by_metric)) == ("exact", metrics[0], metrics)
    for metric in metrics:
        score = sk.get_scorer(metric)
        assert result.by_metric[metric]["smooth"] == pytest.approx(
            score(model, X, y) - score(model, pairs, y[receivers])
        )


@pytest.mark.parametrize(
    "metric",
    [
        "roc_auc",
        "f1",
        "average_precision",
        sk.make_scorer(sk.hinge_loss, response_method="decision_function", greater_is_better=False),
    ],
)
def test_other_metrics_use_shuffles(metric):
    X, y = plain_table(n_classes=2)
    # Without the penalty, pure leaves differ only by rounding, and the library ranks them by that.
    model = hist_c(l2_regularization=1).fit(*plain_table(1, n_classes=2))
    score = sk.get_scorer(metric)
    result = varimp.permutation(model, X, y, metric=metric)
    expected = [
        score(model, X, y) - score(model, swapped(X, ["a"], donors), y) for donors in shuffles(0, 400, 5)
    ]
    np.testing.assert_allclose(result.samples[0], expected)
    assert np.isnan(result.low).all() == (metric != "roc_auc") == ("no intervals" in result.notes[-1])


def test_by_class_and_ratio():
    model = fitted("histogram, 3 classes")[0]
    (X, y) = table_for("histogram, 3 classes", 1, 30)
    result = varimp.permutation(model, X, y, form="ratio")
    (pairs, receivers) = all_pairs(X, "level")
    own, permuted = losses(model, X, y), losses(model, pairs, y[receivers])
    assert (result["level"], result["idle"]) == pytest.approx((permuted.mean() / own.mean(), 1))
    for label in range(3):
        assert result.by_class[label]["level"] == pytest.approx(
            permuted[y[receivers] == label].mean() / own[y == label].mean()
        )


@settings(max_examples=10)
@given(seeds)
def test_many_shuffles_approach_the_exact_value_and_error(seed):
    model, (X, y) = light_r().fit(*plain_table(seed)), plain_table(seed + 1, 100)
    exact, shuffled = (varimp.permutation(model, X, y, n_repeats=n_repeats) for n_repeats in (None, 400))
    np.testing.assert_allclose(shuffled.values, exact.values, atol=0.25 * exact.errors.max())
    np.testing.assert_allclose(shuffled.errors, exact.errors, rtol=0.1, atol=1e-4)


def test_folds_score_their_own_rows_with_donors_from_the_whole_table():
    X, y = plain_table(n_rows=40)
    X["period"] = np.repeat([0, 1], 20)
    y = y + 5 * X["period"].to_numpy()
    folds = list(KFold(4).split(X))
    result = varimp.permutation(light_r(), X, y, cv=iter(folds))
    (pairs, receivers) = all_pairs(X, "period")
    for (train, test), value in zip(folds, result.samples[3], strict=True):
        model = light_r().fit(X.iloc[train], y[train])
        rise = (
            losses(model, pairs, y[receivers])[np.isin(receivers, test)].mean()
            - losses(model, X, y)[test].mean()
        )
        assert value == pytest.approx(rise)
        assert value > 0
    assert result["period"] == pytest.approx(result.samples[3].mean())
    assert varimp.permutation(Ridge(), X, y, cv=LeaveOneOut()).errors[0] > 0.5


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (RandomForestRegressor(30, max_samples=0.5, min_samples_leaf=3), 0),
        (RandomForestClassifier(60, class_weight="balanced"), 3),
        (ExtraTreesRegressor(30, bootstrap=True, max_depth=1), 0),
        (BaggingClassifier(n_estimators=30, max_features=2), 2),
        (BaggingRegressor(Ridge(), n_estimators=30), 0),
    ],
)
def test_training_rows_of_bagged_models_are_scored_out_of_bag(model, n_classes):
    X, y = plain_table(n_classes=n_classes)
    model.set_params(oob_score=True, random_state=0).fit(X, y)
    result = varimp.permutation(model, X, y)
    stored = model.oob_decision_function_ if n_classes else model.oob_prediction_
    assert result.baseline == pytest.approx(squared_losses(stored, y).mean())
    assert "out of bag" in result.notes[1]
    assert result.p_values[0] < 1e-9
    assert result.p_values[2] > 0.05
    longer = pd.concat([X, X[:50]]), np.append(y, y[:50])
    for rows, target in ((X[::-1], y[::-1]), plain_table(1, n_classes=n_classes), (X[:300], y[:300]), longer):
        other = varimp.permutation(model, rows, target)
        assert other.baseline == pytest.approx(squared_losses(outputs(model, rows), target).mean())
        with pytest.raises(InputError, match="same order"):
            varimp.permutation(model, rows, target, oob=True)


def test_per_tree_is_breimans_mean_over_trees():
    X, y = plain_table(n_rows=30)
    forest = RandomForestRegressor(4, random_state=0).fit(X, y)
    result = varimp.permutation(forest, X, y, oob="per_tree")
    (pairs, receivers) = all_pairs(X, "a")
    for tree, drawn, value in zip(
        forest.estimators_, forest.estimators_samples_, result.samples[0], strict=True
    ):
        rise = losses(tree, pairs.to_numpy(), y[receivers]) - losses(tree, X.to_numpy(), y)[receivers]
        assert value == pytest.approx(rise[~np.isin(receivers, drawn)].mean())
    shuffled = varimp.permutation(forest, X, y, oob="per_tree", n_repeats=300)
    np.testing.assert_allclose(shuffled.samples, result.samples, atol=0.5)


@pytest.mark.parametrize(
    ("steps", "route"),
    [
        ([make_column_transformer((StandardScaler(copy=False), ["c", "a"]))], "exact"),
        (
            [
                make_column_transformer(
                    (OneHotEncoder(), ["kind"]), remainder=SimpleImputer(add_indicator=True)
                )
            ],
            "tree shuffles",
        ),
        ([make_column_transformer((PCA(2), ["a", "c"]))], "model shuffles"),
        ([make_column_transformer((Normalizer(), ["a", "c"]))], "model shuffles"),
    ],
)
def test_pipelines_use_their_trees_where_that_is_right(steps, route):
    X, y = plain_table()
    X = X.assign(b=X["b"].mask(X["b"] > 1), kind=np.array(list("uvw"))[np.arange(400) % 3])
    model = make_pipeline(*steps, RandomForestRegressor(30, random_state=0, oob_score=True)).fit(X.copy(), y)
    before = X.copy()
    out_of_bag = varimp.permutation(model, X, y)
    assert out_of_bag.route == route
    assert out_of_bag.baseline == pytest.approx(np.mean((model[-1].oob_prediction_ - y) ** 2))
    ours = varimp.permutation(model, X, y, oob=False, n_repeats=2)
    np.testing.assert_allclose(
        ours.values, varimp.permutation(model.predict, X, y, n_repeats=2).values, atol=1e-9
    )
    pd.testing.assert_frame_equal(X, before)


def test_models_beyond_an_ensemble_go_through_their_own_predict(tmp_path):
    X, y = table_for("catboost, one-hot", 0)
    with_statistics = cat_c(cat_features=["level", "code"]).fit(X, y)
    linear = light_r(linear_tree=True).fit(*plain_table())
    with_statistics.save_model(str(tmp_path / "model.cbm"))
    linear.booster_.save_model(tmp_path / "model.txt")
    for model, path, rows in ((with_statistics, "model.cbm", (X, y)), (linear, "model.txt", plain_table(1))):
        result = varimp.permutation(model, *rows)
        assert (result.route, "own predict is used" in result.notes[-1]) == ("model shuffles", True)
        assert result.baseline == pytest.approx(losses(model, *rows).mean())
        np.testing.assert_allclose(varimp.permutation(tmp_path / path, *rows).values, result.values)


def test_a_bare_booster_takes_its_labels_from_y():
    X, y = plain_table(n_classes=2)
    labels = np.array(["no", "yes"])[y]
    model = light_c().fit(X, labels)
    bare = varimp.permutation(model.booster_, X, labels)
    np.testing.assert_array_equal(bare.values, varimp.permutation(model, X, labels).values)
    assert "'no', 'yes'" in bare.notes[-1]


@pytest.mark.parametrize("route", ["exact", "tree shuffles", "model shuffles"])
def test_directions(route):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 3)), columns=["rising", "falling", "u"])
    X = X.assign(
        two=pd.Categorical(rng.choice(["no", "yes"], 3000), ["yes", "no"]),
        three=pd.Categorical(rng.integers(3, size=3000)),
        idle=0,
    )
    y = (
        np.exp(X["rising"] / 2)
        - X["falling"]
        + X["u"] ** 2
        - 2 * (X["two"] == "yes")
        + X["three"].astype(int)
    )
    X.loc[::10, "rising"] = np.nan
    options = {} if route == "exact" else {"n_repeats": 3}
    model = xg_r(n_estimators=60).fit(X, y)
    result = varimp.permutation(model.predict if route == "model shuffles" else model, X, y, **options)
    assert (result.route, result.directions) == (route, ("raises", "lowers", "mixed", "lowers", None, None))
    classes = varimp.permutation(
        hist_c(max_iter=30).fit(X, np.digitize(y, [1, 3])), X, np.digitize(y, [1, 3]), **options
    )
    assert [classes.by_class[label].directions[1] for label in (0, 2)] == ["raises", "lowers"]


def test_direction_is_about_the_input_and_not_its_transform():
    X, y = plain_table()
    model = make_pipeline(FunctionTransformer(np.negative), hist_r(max_iter=40)).fit(X, y)
    result = varimp.permutation(model, X, y)
    assert (result.route, result.directions[0]) == ("exact", "raises")
