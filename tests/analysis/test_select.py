import numpy as np
import pytest
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import varimp
from tests.support import plain_table
from varimp import ForestClassifier, ForestRegressor, Selector, WithImportance


@pytest.mark.parametrize("model", [Ridge(), ForestRegressor(min_samples_leaf=3)])
@pytest.mark.parametrize("method", ["drop_column", "permutation"])
def test_noise_and_one_of_two_copies_go(model, method, tmp_path):
    X, y = plain_table(n_rows=800)
    result = varimp.select(model, X.assign(twin=X["a"]), y, tolerance=0.05, method=method)
    (gone,) = {"a", "twin"} & set(result.drop)
    assert set(result.drop) == {gone, "c"}
    assert result.reasons[gone].startswith("replaceable by")
    assert result.curve["n_features"].iloc[[0, -1]].tolist() == [4, 2]
    assert result.curve["loss"].max() <= 1.05 * result.curve["loss"][0]
    assert result.cost == pytest.approx(result.score - result.full_score)
    result.save(tmp_path / "selection.json")
    assert varimp.load(tmp_path / "selection.json") == result


def test_the_cost_comes_from_rows_that_no_fit_has_seen():
    X, y = plain_table()
    seen = set()

    class Recording(Ridge):
        def fit(self, X, y):
            seen.update(X.index)
            return super().fit(X, y)

    result = varimp.select(Recording(), X, y, n_jobs=1)
    train, test = sorted(seen), sorted(set(X.index) - seen)
    losses = [
        np.mean((Ridge().fit(part.iloc[train], y[train]).predict(part.iloc[test]) - y[test]) ** 2)
        for part in (X, X[list(result.keep)])
    ]
    assert (len(test), result.cost) == (result.n_rows_checking, pytest.approx(losses[1] - losses[0]))


def test_a_wide_tolerance_also_removes_a_weak_cause():
    assert varimp.select(Ridge(), *plain_table(), tolerance=5).keep == ("a",)


def test_two_thousand_noise_columns_show_no_skill():
    rng = np.random.default_rng(0)
    result = varimp.select(
        ForestClassifier(), rng.normal(size=(160, 2000)), rng.integers(2, size=160), metric="roc_auc"
    )
    assert "no better than guessing" in result.notes[0]
    assert result.score < 0.68


def test_in_pipelines_and_scikit_learns_selectors():
    X, y = plain_table()
    assert make_pipeline(Selector(Ridge()), Ridge()).fit(X, y)[0].get_feature_names_out().tolist() == [
        "a",
        "b",
    ]
    for method in ("permutation", "drop_column", "conditional"):
        wrapped = WithImportance(KNeighborsRegressor(), method)
        assert RFE(wrapped, n_features_to_select=1).fit(X, y).ranking_.tolist() == [1, 2, 3]
        assert SelectFromModel(wrapped, threshold=1e-9).fit(X, y).get_support()[:2].all()


@parametrize_with_checks(
    [
        Selector(Ridge(), cv=2),
        WithImportance(Ridge()),
        WithImportance(LogisticRegression()),
        Selector(LogisticRegression(), cv=2),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [varimp.Selector, varimp.WithImportance])
def test_fit_uses_groups_and_refuses_other_keywords(kind):
    X, y = plain_table()
    groups = np.arange(len(y)) // 8
    fitted = kind(Ridge(), cv=3).fit(X, y, groups=groups)
    if kind is varimp.Selector:
        assert fitted.selection_ == varimp.select(Ridge(), X, y, cv=3, cv_groups=groups)
    else:
        assert fitted.importance_.n_independent == 50
    with pytest.raises(varimp.InputError, match="Did you mean 'sample_weight'"):
        kind(Ridge()).fit(X, y, sample_weights=groups)
