from itertools import combinations
from math import comb

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from sklearn.linear_model import LinearRegression, LogisticRegression

import varimp
from tests.support import awkward_table, class_counts, forest_for, outputs, plain_table, seeds, squared_losses
from tests.zoo import fitted, own_prediction
from varimp import InputError

SLOPES, CORRELATION = np.array([2, 1, 0.5, 0]), 0.5 ** np.abs(np.subtract.outer(range(4), range(4)))


def gaussian(seed, n_rows):
    rng = np.random.default_rng(seed)
    X = rng.multivariate_normal(np.zeros(4), CORRELATION, n_rows)
    return X, X @ SLOPES + rng.normal(size=n_rows)


def by_all_subsets(predict, X, loss):
    """Every row takes its unknown columns from every row."""
    names, (own, other) = list(X), np.divmod(np.arange(len(X) ** 2), len(X))
    worth = {}
    for known in (frozenset(one) for size in range(len(names) + 1) for one in combinations(names, size)):
        mixed = pd.DataFrame({name: X[name].array[own if name in known else other] for name in names})
        worth[known] = -loss(predict(mixed).reshape(len(X), len(X), -1).mean(axis=1)).mean()
    return [
        sum(
            (worth[one | {name}] - worth[one]) / comb(len(names) - 1, len(one))
            for one in worth
            if name not in one
        )
        / len(names)
        for name in names
    ]


@pytest.mark.parametrize("through_predict", [False, True])
def test_a_linear_model_has_the_closed_form(through_predict):
    """With related columns, each one's value is its slope times its covariance with the prediction."""
    X, y = gaussian(0, 20_000)
    model = LinearRegression().fit(X, X @ SLOPES)
    result = varimp.sage(model.predict if through_predict else model, X, y)
    np.testing.assert_allclose(result.values, SLOPES * (CORRELATION @ SLOPES), atol=0.15)


@pytest.mark.parametrize("n_rows", [100, 3000])
def test_intervals_cover_the_closed_form(n_rows):
    truth, covered = SLOPES * (CORRELATION @ SLOPES), []
    model = LinearRegression(fit_intercept=False).fit(np.eye(4), SLOPES)
    for seed in range(60):
        result = varimp.sage(model, *gaussian(seed, n_rows), tolerance=0.05, random_state=seed)
        covered.append(((result.low <= truth) & (truth <= result.high))[:3])
    assert np.mean(covered) >= 0.9


@pytest.mark.kernels
@pytest.mark.parametrize(("metric", "n_classes"), [("mse", 0), ("mae", 0), ("brier", 3), ("log_loss", 2)])
def test_trees_have_the_values_of_all_subsets(metric, n_classes):
    X, y = plain_table(n_classes=n_classes)
    kind = lightgbm.LGBMClassifier if n_classes else lightgbm.LGBMRegressor
    model, X, y = kind(n_estimators=15, verbose=-1, n_jobs=1).fit(X, y), X[:60], y[:60]
    loss = {
        "mse": lambda p: (p[:, 0] - y) ** 2,
        "mae": lambda p: np.abs(p[:, 0] - y),
        "brier": lambda p: squared_losses(p, y),
        "log_loss": lambda p: -np.log(p[np.arange(len(y)), y]),
    }[metric]
    expected = by_all_subsets(lambda rows: outputs(model, rows), X, loss)
    result = varimp.sage(model, X, y, metric=metric, tolerance=0.005)
    np.testing.assert_allclose(result.values, expected, atol=0.02 * max(expected))
    assert result.values.sum() == pytest.approx(sum(expected))


@pytest.mark.kernels
@settings(max_examples=6)
@given(seeds, class_counts)
def test_walking_the_trees_is_the_same_as_calling_predict(seed, n_classes):
    X, y = awkward_table(seed, 200, n_classes)
    X = X.drop(columns=["constant", "copy"])
    forest = forest_for(n_classes, 8, max_features=1, random_state=seed).fit(X[50:], y[50:])
    walked, called = (
        varimp.sage(one, X[:50], y[:50], tolerance=1) for one in (forest, lambda rows: outputs(forest, rows))
    )
    np.testing.assert_allclose(walked.values, called.values, atol=1e-8)


def test_groups_weights_and_a_forests_own_rows():
    X, y = plain_table(n_rows=1500)
    result = varimp.sage(varimp.ForestRegressor(30).fit(X, y), X, y, groups={"causes": ["a", "b"]})
    assert any("out of bag" in note for note in result.notes)
    assert result["causes"] == pytest.approx(4.4, rel=0.15)
    assert abs(result["c"]) < 0.03
    model, kept = LinearRegression().fit(X, y), X["a"] > 0
    weighed = varimp.sage(model, X, y, sample_weight=kept)
    np.testing.assert_allclose(weighed.values, varimp.sage(model, X[kept], y[kept]).values, atol=1e-9)


def test_a_model_with_no_splits_has_nothing_to_share():
    model, X, y = fitted("lightgbm, no splits")
    assert np.ptp(own_prediction(model, X)) == 0
    assert not varimp.sage(model, X, y).values.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "roc_auc"}, "mean over rows"),
        ({"groups": {"one": ["a", "b"], "other": ["b", "c"]}}, "'b' can be in only one group"),
        ({"tolerance": 0}, "above 0"),
    ],
)
def test_bad_options_are_named(options, message):
    X, y = plain_table(n_classes=2)
    with pytest.raises(InputError, match=message):
        varimp.sage(LogisticRegression().fit(X, y), X, y, **options)


def test_it_does_not_stop_before_it_has_met_a_rare_weighty_row():
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    X[:, 1] = np.arange(len(X)) == 7
    y = X @ [1, 500]
    for seed in range(3):
        found = varimp.sage(LinearRegression().fit(X, y), X, y, tolerance=0.05, random_state=seed)
        assert found.values == pytest.approx([1, 2.5], abs=0.1)


def test_a_metric_that_does_not_suit_is_named():
    X = np.random.default_rng(0).normal(size=(50, 2))
    with pytest.raises(varimp.InputError, match="poisson isn't finite"):
        varimp.sage(LinearRegression().fit(X, X[:, 0]), X, abs(X[:, 0]), metric="poisson")
