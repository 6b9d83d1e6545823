import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import varimp
from tests.support import (
    as_classes,
    awkward_table,
    class_counts,
    forest_for,
    naive_leaf,
    needs_real_tables,
    outputs,
    plain_table,
    seeds,
)
from tests.tables import held_out_loss, real_table, with_codes
from varimp import ForestClassifier, ForestRegressor, InputError
from varimp.data.table import as_table
from varimp.forest.growth import bootstrap_draws, leaders_of, tree_seeds

NO_BOOTSTRAP_CAN_PASS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "a bootstrap draws repeated rows apart"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [ForestClassifier(10), ForestRegressor(10)], expected_failed_checks=lambda _: NO_BOOTSTRAP_CAN_PASS
)
def test_estimator_checks(estimator, check):
    check(estimator)


def draws_of(seed, n_trees, weight):
    return bootstrap_draws(tree_seeds(seed, n_trees), leaders_of(weight))


@given(seeds, class_counts)
def test_predictions_and_out_of_bag_follow_the_stored_trees(seed, n_classes):
    X, y = awkward_table(seed, n_classes=n_classes)
    forest = forest_for(n_classes, 6, random_state=seed).fit(X, y)
    ensemble, table = forest.ensemble_, as_table(X)
    rows = np.column_stack([feature.read(table, j) for j, feature in enumerate(ensemble.features)])
    votes = ensemble.value[[[naive_leaf(ensemble, tree, row) for tree in range(6)] for row in rows]]
    left_out = (draws_of(seed, 6, np.ones(len(X))) == 0).T[:, :, None]
    with np.errstate(invalid="ignore"):
        expected_oob = (votes * left_out).sum(axis=1) / left_out.sum(axis=1)
    oob = forest.oob_decision_function_ if n_classes else forest.oob_prediction_
    last = -votes.shape[2]
    np.testing.assert_allclose(
        outputs(forest, X).reshape(len(X), -1)[:, last:], votes.mean(axis=1), atol=1e-12
    )
    np.testing.assert_allclose(oob.reshape(len(X), -1)[:, last:], expected_oob, atol=1e-9)


@given(seeds, class_counts)
def test_the_root_split_is_scikit_learns_best(seed, n_classes):
    X, y = plain_table(seed, 120, n_classes)
    rng = np.random.default_rng(seed)
    X, weight = X.round(1).mask(rng.random(X.shape) < 0.2), rng.uniform(0.1, 3, len(X))
    ours = forest_for(n_classes, 1, max_depth=1, max_features=None, min_samples_leaf=7, random_state=seed)
    ensemble = ours.fit(X, y, weight).ensemble_
    stump = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(max_depth=1, min_samples_leaf=7)
    tree = stump.fit(X, y, weight * draws_of(seed, 1, weight)[0]).tree_
    assert ensemble.gain[0] == pytest.approx((tree.impurity * tree.weighted_n_node_samples) @ [1, -1, -1])
    assert ensemble.cover[0] == pytest.approx(tree.weighted_n_node_samples[0])


def test_a_category_is_split_into_its_best_two_sets():
    levels = np.tile(list("abcdef"), 30)
    y = np.isin(levels, list("adf")).astype(float)
    X = pd.DataFrame({"level": levels})
    np.testing.assert_allclose(ForestRegressor(5, max_depth=1).fit(X, y).predict(X), y, atol=1e-12)


def test_many_levels_of_noise_take_less_credit_than_a_weak_cause():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"flag": rng.integers(2, size=1000), "code": rng.integers(200, size=1000).astype(str)})
    y = 0.4 * X["flag"] + rng.normal(size=1000)
    forest = ForestRegressor(100, max_depth=1).fit(X, y)
    assert varimp.builtin(forest, kind="split_count")["flag"] >= 25
    assert np.mean((forest.oob_prediction_ - y) ** 2) < 1.1


def test_more_values_and_levels_than_bins():
    rng = np.random.default_rng(0)
    code = rng.zipf(1.3, 6000) % 900
    x = np.where(rng.random(6000) < 0.9, 0, rng.random(6000))
    X, y = pd.DataFrame({"code": code.astype(str), "x": x}), code % 2 + 3 * x
    assert X["code"].nunique() > 500
    assert np.mean((ForestRegressor(30).fit(X, y).oob_prediction_ - y) ** 2) < 0.15 * y.var()


def test_unseen_levels_and_missing_values_get_a_prediction():
    X, y = awkward_table(0)
    strange = X.assign(few="never seen", smooth=np.nan, many=None)
    prediction = ForestRegressor(10).fit(X, y).predict(strange)
    assert ((y.min() <= prediction) & (prediction <= y.max())).all()


def test_rows_without_weight_take_no_part():
    X, y = plain_table()
    weight = np.arange(len(y)) % 2
    spoilt = np.where(weight, y, 1000)
    assert ForestRegressor(10).fit(X, spoilt, weight).predict(X).max() <= y.max() + 1e-6


def test_threads_input_kinds_and_pickling_change_nothing():
    X, y = plain_table(n_rows=3000)
    expected = ForestRegressor(8, n_jobs=1).fit(X, y).predict(X)
    for form in (X, X.to_numpy(), sparse.csr_array(X.to_numpy())):
        forest = pickle.loads(pickle.dumps(ForestRegressor(8, n_jobs=3).fit(form, y)))
        np.testing.assert_array_equal(forest.predict(form), expected)


@pytest.mark.parametrize(
    "option",
    [
        {"n_estimators": 0},
        {"max_features": "most"},
        {"max_features": 1.5},
        {"min_samples_leaf": 0},
        {"max_depth": -1},
        {"n_jobs": 0},
        {"random_state": -1},
    ],
)
def test_a_bad_parameter_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        ForestRegressor(**option).fit(*plain_table())


@needs_real_tables
def test_as_accurate_as_scikit_learn_on_small_real_tables():
    ratios = []
    for name in ("titanic", "bank_additional"):
        X, y, classes = real_table(name)
        peer = (RandomForestClassifier if classes else RandomForestRegressor)(random_state=0)
        ratios.append(
            held_out_loss(forest_for(classes), X, y, classes) / held_out_loss(peer, with_codes(X), y, classes)
        )
    assert np.prod(ratios) ** 0.5 < 1.03


@pytest.mark.kernels
@pytest.mark.parametrize("n_classes", [0, 3])
def test_reading_sparse_columns_by_their_rare_rows_changes_nothing(n_classes, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((600, 11)) < np.linspace(0.02, 0.5, 11), rng.normal(size=(600, 11)).round(1), 0)
    X[:, 1], X[:, 2] = np.where(X[:, 1], X[:, 1], np.nan), np.where(X[:, 3] > 0, np.nan, X[:, 2])
    y = as_classes(np.nansum(X, axis=1) + 0.2 * rng.normal(size=600), n_classes)
    call = partial(varimp.drop_column, forest_for(n_classes, 6), X, y, sample_weight=rng.random(600))
    listed = call()
    monkeypatch.setattr("varimp.forest.growth.with_rare_rows", lambda data: data)
    assert listed == call()
