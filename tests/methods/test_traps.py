"""Tables on which importance tools are known to mislead."""

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

import varimp
import varimp.models.trees
from tests.support import needs_real_tables, plain_table
from tests.tables import REAL_FOLDER, real_table, with_codes
from varimp import ForestClassifier, InputError


@needs_real_tables
@pytest.mark.parametrize("model", [ForestClassifier(), RandomForestClassifier(30)], ids=["ours", "sklearn"])
def test_drop_column_with_defaults_puts_sex_first_on_titanic(model):
    X, y, _ = real_table("titanic")
    assert varimp.drop_column(model, with_codes(X), y).to_frame().index[0] == "Sex"


def test_a_constant_scores_exactly_zero_when_rows_are_subsampled():
    X, y = plain_table()
    X = X.assign(constant=7.0)
    model = LGBMRegressor(n_estimators=20, subsample=0.5, subsample_freq=1, verbose=-1).fit(X, y)
    rows = X.sample(100, random_state=0)
    for result in (varimp.drop_column(model, X, y), varimp.permutation(model, rows, y[rows.index])):
        assert result.to_frame().loc["constant", ["value", "low", "high"]].tolist() == [0, 0, 0]


@pytest.mark.parametrize("method", [varimp.drop_column, varimp.permutation])
def test_a_class_missing_from_a_fold_gives_a_result_or_is_named(method):
    X, y = plain_table()
    labels = np.where(y > 0, "high", "low")
    labels[[0, -1]] = "rare"  # Three of the five folds have none to test on.
    assert np.isfinite(method(LogisticRegression(), X, labels, cv=KFold(5)).low).all()
    labels[-1] = "low"
    with pytest.raises(InputError, match="Fold 1 has no training rows of class 'rare'"):
        method(LogisticRegression(), X, labels, cv=KFold(5))


@needs_real_tables
def test_an_unbalanced_target_is_scored_by_probability():
    result = varimp.analyze(REAL_FOLDER / "bank_additional.csv", "y", max_trees=40, time=False)
    assert (result.metric, result.to_frame().index[0]) == ("brier", "duration")
    assert result.no_information_accuracy == pytest.approx(0.89, abs=0.005)


def test_only_the_columns_in_use_are_walked(monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 5000))
    model, walks = DecisionTreeRegressor(max_leaf_nodes=15).fit(X, X[:, :14].sum(axis=1)), []
    bind_ensemble = varimp.models.trees.bind_ensemble
    monkeypatch.setattr(
        "varimp.models.trees.bind_ensemble", lambda *given: walks.append(bind_ensemble(*given)) or walks[-1]
    )
    result, used = (
        varimp.permutation(model, X, X[:, :14].sum(axis=1)),
        np.flatnonzero(model.feature_importances_),
    )
    assert (len(result), np.flatnonzero(result.values).tolist()) == (5000, used.tolist())
    assert [walk.slots.shape for walk in walks] == [(300, 2 * len(used))]


@needs_real_tables
def test_a_row_number_in_a_sorted_table_is_set_aside():
    X, y, _ = real_table("penguins_raw")
    result = varimp.analyze(X.assign(row=range(len(X)), species=y), "species", max_trees=40)
    assert result.verdicts["row"] == "set aside"


@needs_real_tables
def test_the_bike_tables_leak_is_named():
    result = varimp.analyze(REAL_FOLDER / "bike_hour.csv", "cnt", max_trees=20, max_rows=2000)
    assert result.notes[0].startswith("Probable leak: 'registered', 'casual' together")


@needs_real_tables
def test_the_year_is_measured_although_it_is_constant_inside_forward_folds():
    X, y, _ = real_table("bike_hour")
    model = HistGradientBoostingRegressor(max_iter=30)
    result = varimp.permutation(model, X, y, cv=5, time=np.arange(len(y)))
    assert X["yr"][-len(y) // 6 :].nunique() == 1
    assert result.to_frame().loc["yr", "fold_5"] > 0.1 * result.baseline
