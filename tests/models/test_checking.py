"""Trees that are misread, or can't be read, must never give a wrong figure."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import varimp
from tests.support import plain_table
from tests.zoo import built, cat_c, cat_r, hist_r, light_r, xg_r
from varimp.adapters import adapter_for


def rare_cases(n_rows=6000):
    """One rare level, a few gaps and one rare value beside a threshold each move the target."""
    rng, rows = np.random.default_rng(1), np.arange(n_rows)
    X = pd.DataFrame(
        {
            "kind": pd.Categorical(np.where(rows % 1000 == 1, "rare", rng.choice(["p", "q"], n_rows))),
            "gappy": np.where(rows % 1000 == 2, np.nan, rng.normal(size=n_rows)),
            "smooth": rng.normal(size=n_rows),
        }
    )
    return X, X["smooth"] + 30 * (X["kind"] == "rare") + 30 * X["gappy"].isna()


def lose_a_level(ensemble):
    first, *others = ensemble.features
    levels = tuple("lost" if level == "rare" else level for level in first.levels)
    return replace(ensemble, features=(replace(first, levels=levels), *others))


def send_gaps_the_other_way(ensemble):
    return replace(ensemble, missing_left=ensemble.missing_left ^ (ensemble.feature == 1))


def mistake_the_operator(ensemble):
    return replace(ensemble, threshold=np.nextafter(ensemble.threshold.astype(np.float32), np.inf))


@pytest.mark.parametrize(
    ("model", "misread"),
    [
        (hist_r(min_samples_leaf=1, max_leaf_nodes=4), send_gaps_the_other_way),
        (xg_r(n_estimators=2, max_depth=3), lose_a_level),
        (xg_r(n_estimators=2, max_depth=3), mistake_the_operator),
    ],
)
def test_a_misreading_that_shows_in_few_rows_is_caught(model, misread, monkeypatch):
    X, y = rare_cases()
    kind, imported = type(adapter_for(model.fit(X, y))), adapter_for(model).imported
    expected = varimp.permutation(model, X, y, oob=False, n_repeats=2)
    monkeypatch.setattr(kind, "read_trees", lambda _: replace(imported, ensemble=misread(imported.ensemble)))
    result = varimp.permutation(model, X, y, oob=False, n_repeats=2)
    assert (expected.route, result.route) == ("tree shuffles", "model shuffles")
    np.testing.assert_allclose(result.values, expected.values, rtol=1e-4)


@pytest.mark.parametrize("model", [light_r(), xg_r(), cat_r, hist_r()])
def test_trees_that_cannot_be_read_leave_predict(model, monkeypatch):
    X, y = plain_table()
    model = built(model).fit(X, y)
    expected = varimp.permutation(model, X, y, n_repeats=2), varimp.drop_column(model, X, y, cv=2)
    monkeypatch.setattr(type(adapter_for(model)), "read_trees", lambda _: {}["a new field"])
    found = varimp.permutation(model, X, y, n_repeats=2), varimp.drop_column(model, X, y, cv=2)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.values, theirs.values, rtol=1e-4, atol=1e-6)
    assert "can't read its trees (KeyError: 'a new field')" in found[0].notes[-1]
    with pytest.raises(varimp.InputError, match=r"can't read its trees.*Use permutation"):
        varimp.interactions(model, X)
    sampled = varimp.shap(model, X[:10], n_repeats=8)
    assert (sampled.route, "can't read its trees" in sampled.notes[-1]) == ("sampled", True)


@pytest.mark.parametrize("model", [xg_r(colsample_bytree=0.7), light_r(colsample_bytree=0.7), cat_r])
def test_refits_that_need_no_trees_read_none(model, monkeypatch):
    model, read = built(model), []
    monkeypatch.setattr(type(adapter_for(model)), "read_trees", read.append)
    assert varimp.drop_column(model, *plain_table(), cv=2).order[0] == 0
    assert not read


def test_drop_column_takes_a_huge_target():
    X, y = plain_table()
    huge, plain = (varimp.drop_column(light_r(), X, y * scale, cv=2).values for scale in (1e18, 1))
    np.testing.assert_allclose(huge[0] / 1e36, plain[0], rtol=0.1)


@pytest.mark.parametrize("model", [light_r(), make_pipeline(StandardScaler(), light_r()), cat_r])
def test_loss_change_goes_through_a_transformed_target(model):
    X, y = plain_table()
    y = np.exp(y / 4)
    model = TransformedTargetRegressor(built(model), func=np.log, inverse_func=np.exp).fit(X, y)
    values = varimp.shap(model.regressor_, X, per_row=True).row_values
    raw = model.regressor_.predict(X)
    errors = np.sqrt(
        np.mean((np.exp(raw[:, None] - np.c_[np.zeros(len(y)), values]) - y[:, None]) ** 2, axis=0)
    )
    result = varimp.builtin(model, X, y, kind="loss_change")
    np.testing.assert_allclose(result.values, errors[1:] - errors[0], atol=1e-9)


def test_loss_change_on_target_statistics_goes_through_the_link():
    X, y = plain_table()
    X["kind"], y = (X.index % 7).astype(str), np.exp(y / 4)
    model = cat_r(loss_function="Poisson", cat_features=["kind"], iterations=30).fit(X, y)
    result = varimp.builtin(model, X, y, kind="loss_change", metric="mse")
    assert result.baseline == pytest.approx(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize("method", [varimp.drop_column, varimp.permutation])
@pytest.mark.parametrize("names", [["b", "a"], ["c", "a", "b"]])
def test_catboosts_own_order_of_classes_is_followed_in_refits(method, names):
    X, y = plain_table(n_classes=len(names))
    y = np.array(list("abc"))[y]
    own, usual = (
        method(cat_c(class_names=order, iterations=30), X, y, cv=2) for order in (names, sorted(names))
    )
    assert list(own.by_class) == names
    assert own["a"] == pytest.approx(usual["a"], rel=0.2)
