from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import make_scorer, median_absolute_error
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import varimp
from tests import selection_simulation as simulation
from tests.selection_simulation import QuickRidge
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


def test_each_row_is_scored_with_columns_that_were_chosen_without_it():
    X, y = plain_table()
    uses = set()

    class Recording(Ridge):
        def fit(self, X, y):
            self.rows_ = frozenset(X.index)
            return super().fit(X, y)

        def predict(self, X):
            uses.add((self.rows_, frozenset(X.index)))
            return super().predict(X)

    result = varimp.select(Recording(), X, y, tolerance=0.05, n_jobs=1)
    searched = {train | test for train, test in uses if train.isdisjoint(test)}
    folds = [(sorted(train), sorted(test)) for train, test in uses if len(test) == 100 and train in searched]
    assert sorted(row for _, test in folds for row in test) == list(X.index)

    def loss(part):
        errors = [Ridge().fit(part.iloc[a], y[a]).predict(part.iloc[b]) - y[b] for a, b in folds]
        return np.mean(np.square(errors))

    assert (result.keep, result.n_rows_checking, result.n_resamples) == (("a", "b"), 400, 4)
    assert result.cost == pytest.approx(loss(X[["a", "b"]]) - loss(X))
    assert result.relative_cost == pytest.approx(result.cost / loss(X))
    assert f"costs {result.relative_cost:z.1%} of the loss" in repr(result)


def runs(table, n_rows, n_columns, n_runs):
    rngs = map(np.random.default_rng, range(n_runs))
    found = [simulation.generated(QuickRidge(), table, n_rows, n_columns, 0.01, rng) for rng in rngs]
    return simulation.Outcome(*np.transpose(found))


def test_the_true_cost_is_within_the_tolerance_where_the_search_alone_misses_it():
    found = runs(simulation.related, 200, 15, 10)
    assert np.mean(found.true_cost <= 0.01) >= 0.9
    assert np.mean(found.unchecked_cost <= 0.01) <= 0.5


def test_enough_rows_let_noise_and_copies_go_and_the_interval_holds_the_cost():
    found = runs(simulation.copies, 2000, 8, 10)
    assert np.mean(found.n_kept == 3) >= 0.9
    assert found.true_cost.max() <= 0.01
    assert found.is_covered.mean() >= 0.9


def test_columns_that_are_put_back_are_named_and_leave_the_curve():
    result = varimp.select(QuickRidge(), *simulation.weak(np.random.default_rng(0), 200, 10))
    assert set() < set(result.put_back) < set(result.keep)
    assert result.curve["n_features"].iloc[-1] == len(result.keep)
    assert set(result.curve["removed"].sum()) == set(result.drop)
    assert "Put back" in repr(result)


def test_a_family_is_firm_where_its_members_are_not():
    X, y = plain_table(n_rows=800)
    errors = np.random.default_rng(1).normal(0, 0.01, (len(X), 4))
    readings = {f"a{number}": X["a"] + errors[:, number] for number in range(4)}
    result = varimp.select(Ridge(), X.drop(columns="a").assign(**readings), y, tolerance=0.05)
    assert [(family.members, family.firmness) for family in result.families] == [(tuple(readings), 1)]
    assert max(result.firmness[name] for name in readings) < 1
    assert (result.firmness["b"], result.firmness["c"]) == (1, 0)
    assert result.to_frame()["family_firmness"].to_dict() == dict.fromkeys([*readings, "b"], 1) | {"c": 0}
    assert "dropped relatives" in repr(result)


def test_the_search_makes_no_refit_twice_to_try_one_column():
    X, y = plain_table()
    fits = Counter()

    class Counting(Ridge):
        def fit(self, X, y):
            fits[tuple(X.columns), tuple(X.index)] += 1
            return super().fit(X, y)

    result = varimp.select(Counting(), X[["a", "b"]], y, n_jobs=1)
    assert [step.accepted for step in result.steps] == [True, False, False]
    assert set(fits.values()) == {1}
    assert "No removal could be shown to be safe" in repr(result)


@pytest.mark.parametrize(
    "options",
    [
        {"time": np.arange(800), "gap": 5},
        {"cv_groups": np.arange(800) // 8},
        {"time": np.arange(800) // 40, "cv_groups": np.arange(800) % 40},
        {"cv": list(KFold(3).split(np.arange(800)))},
        {"metric": make_scorer(median_absolute_error, greater_is_better=False)},
        {"metric": "r2"},
    ],
    ids=["time", "cv_groups", "panel", "given folds", "scorer", "score"],
)
def test_the_check_follows_the_options(options):
    result = varimp.select(QuickRidge(), *map(np.asarray, plain_table(n_rows=800)), 0.1, **options)
    assert result.keep == ("x0", "x1")
    assert result.cost_low <= result.cost <= result.cost_high
    assert abs(result.relative_cost) < 0.1


def test_a_group_goes_whole_and_the_workers_change_nothing():
    X, y = simulation.sparse(np.random.default_rng(0), 400, 7)
    groups = {"mixed": ["x0", "x3"], "idle": ["x4", "x5"]}
    one, three = (varimp.select(QuickRidge(), X, y, 0.05, groups=groups, n_jobs=n) for n in (1, 3))
    assert one.keep == ("x0", "x1", "x2", "x3")
    assert one == three


def test_a_selection_of_format_1_prints_its_cost_in_the_metrics_units():
    result = varimp.load(Path(__file__).parents[1] / "saved" / "selection-1.json")
    assert (result.relative_cost, dict(result.firmness)) == (None, {})
    assert "The removal costs 0 (95% interval 0 to 0)" in repr(result)
    assert result.to_frame().columns.tolist() == ["keep", "reason"]


def test_rounding_errors_keep_no_column_in_a_perfect_model():
    X = np.random.default_rng(0).normal(size=(60, 5))
    result = varimp.select(LinearRegression(), X, X[:, 0] - 2 * X[:, 1])
    assert (result.keep, result.relative_cost) == (("x0", "x1"), None)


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
        Selector(LogisticRegression(), method="permutation", cv=2),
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
