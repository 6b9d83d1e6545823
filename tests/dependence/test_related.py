import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge

import varimp
from tests.support import needs, needs_real_tables, plain_table
from tests.tables import autoregression, real_table
from tests.zoo import light_r
from varimp.data.table import as_table
from varimp.dependence.relations import Dependence
from varimp.work import Workers


def test_dependence_of_every_sort_is_found():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 8)), columns=list("abcdefgh"))
    level = rng.integers(12, size=1500)
    X = X.assign(
        square=X["a"] ** 2,
        total=X["b"] + X["c"] + X["d"],
        either=(X["e"] > 0) ^ (X["f"] > 0),
        label=level.astype(str),
        code=rng.permutation(12)[level],
        many=rng.integers(300, size=1500).astype(str),
    )
    dependence = Dependence(as_table(X), Workers())
    found = {
        name: {X.columns[other] for other in one.columns}
        for name, one in zip(X, dependence.stand_ins, strict=True)
    }
    assert (found["square"], found["total"], found["either"], found["label"], found["code"]) == (
        {"a"},
        set("bcd"),
        set("ef"),
        {"code"},
        {"label"},
    )
    assert found["g"] == found["many"] == set()
    assert [list(X.columns[members]) for members in dependence.clusters] == [
        ["a", "square"],
        [*"bcd", "total"],
        [*"ef", "either"],
        ["label", "code"],
    ]


def test_auto_groups_among_two_thousand_columns():
    X = np.random.default_rng(0).normal(size=(300, 2000))
    X[:, 1500] = np.exp(X[:, 7])
    y = X[:, 7]
    result = varimp.permutation(light_r().fit(X, y), X, y, groups="auto")
    assert (len(result), result.to_frame().index[0]) == (1999, "x7 + x1500")


def test_conditional_matches_the_gaussian_closed_form():
    covariance = 0.7 ** np.abs(np.subtract.outer(range(4), range(4)))
    effects = np.array([1, 0, 2, 0.5])
    rng = np.random.default_rng(0)
    X = rng.multivariate_normal(np.zeros(4), covariance, 8000)
    y = X @ effects + rng.normal(size=8000)
    result = varimp.conditional(lambda rows: rows @ effects, X, y)
    expected = 2 * effects**2 / np.diag(np.linalg.inv(covariance))
    assert (np.abs(result.values - expected) <= 3 * result.errors).all()
    assert (result.errors < 0.03 * expected.max()).all()


@pytest.mark.parametrize(
    "echo",
    [
        lambda a, noise: a + 0.4 * noise,
        lambda a, noise: a**2 + 0.3 * noise,
        lambda a, noise: np.digitize(a + 0.3 * noise, [-1, 0, 1]),
    ],
)
def test_a_column_that_only_follows_a_cause_keeps_its_level(echo):
    def draw(seed):
        a, noise, error = np.random.default_rng(seed).normal(size=(3, 400))
        return np.column_stack([a, echo(a, noise)]), a + a**2 + error

    model = RandomForestRegressor(20, max_features=1, min_samples_leaf=5, random_state=0).fit(*draw(0))
    results = [varimp.conditional(model, *draw(seed)) for seed in range(1, 41)]
    assert np.mean([result.p_values[1] < 0.05 for result in results]) <= 0.15
    assert np.mean([result["x1"] for result in results]) < 0.1 * varimp.permutation(model, *draw(1))["x1"]


def test_conditional_on_trees_equals_the_models_own_predict():
    X, y = plain_table()
    X["kind"] = pd.Categorical(np.digitize(X["a"] + X["c"], [-1, 1]))
    model = light_r().fit(X, y)
    np.testing.assert_allclose(
        varimp.conditional(model, X, y).values, varimp.conditional(model.predict, X, y).values, atol=1e-12
    )


@pytest.mark.parametrize("model", [None, "lightgbm"])
def test_ten_copies_are_each_replaceable_and_their_group_is_needed(model):
    X, _ = plain_table()
    copies = [f"a{number}" for number in range(10)]
    result = varimp.analyze(
        X[["b"]].assign(**dict.fromkeys(copies, X["a"]), y=X["a"] > 0), "y", model, max_trees=200
    )
    assert dict(result.verdicts) == {"b": "no evidence"} | dict.fromkeys(copies, "replaceable")
    assert set(result.stand_ins["a0"]) == set(copies[1:])
    assert [(sorted(group.members), group.verdict) for group in result.groups] == [(copies, "needed")]


def test_a_cause_with_a_loose_echo_is_still_needed():
    X, y = plain_table(n_rows=1000)
    result = varimp.analyze(X.assign(echo=X["a"] + 0.7 * X["c"], y=y).drop(columns="c"), "y", max_trees=200)
    assert dict(result.verdicts) == {"a": "needed", "b": "needed", "echo": "replaceable"}


@needs_real_tables
def test_adults_two_educations_name_each_other():
    X, y, _ = real_table("adult")
    result = varimp.analyze(X.assign(y=y)[:6000], "y", max_trees=100)
    assert result.verdicts["education"] == result.verdicts["education-num"] == "replaceable"
    assert (result.stand_ins["education"], result.stand_ins["education-num"]) == (
        ("education-num",),
        ("education",),
    )


def test_a_sum_that_gives_the_target_away_is_named_first():
    X, y = plain_table()
    assert "'a', 'b' together" in varimp.analyze(X.assign(y=2 * X["a"] + X["b"]), "y", max_trees=50).notes[0]
    assert (
        "'hint' all but gives"
        in varimp.analyze(X.assign(hint=np.where(y > 0, "p", "q"), y=y > 0), "y", max_trees=50).notes[0]
    )


def test_single_lags_are_replaceable_and_their_group_is_not():
    X, y = autoregression(1500, np.random.default_rng(0))
    result = varimp.analyze(X.assign(y=y), "y", LinearRegression(), time=np.arange(len(y)), gap=5)
    assert {result.verdicts[name] for name in X if name.startswith("lag")} == {"replaceable"}
    assert (result.groups[0].verdict, result.verdicts["drift"]) == ("needed", "no evidence")


def test_time_order_is_noticed_from_dates_or_from_errors():
    X, y = plain_table(n_rows=600)
    wandering = X.assign(y=y + np.cumsum(np.random.default_rng(1).normal(size=600)))
    dated = X.assign(day=pd.date_range("2020-01-01", periods=600)[::-1], y=y)
    for table in (wandering, dated):
        assert "folds" in varimp.analyze(table, "y", max_trees=40).model
        assert "out of bag" in varimp.analyze(table, "y", max_trees=40, time=False).model
    assert varimp.analyze(dated, "y", max_trees=40).verdicts["day"] == "no evidence"
    for sorted_by in ("y", "a"):
        assert "out of bag" in varimp.analyze(X.assign(y=y).sort_values(sorted_by), "y", max_trees=40).model


@pytest.mark.parametrize("model", ["lightgbm", "xgboost", "catboost", "hgb", RandomForestRegressor(20)])
def test_analyze_with_other_learners(model):
    if model == "catboost":
        needs(model)
    X, y = plain_table(n_rows=200)
    X = X.assign(c=X["c"].mask(X["c"] > 1, np.inf), **{"size [m]": np.where(X["b"] > 0, "big", None)}).drop(
        columns="b"
    )
    y = y if not isinstance(model, str) else np.where(y > 0, "yes", "no")
    result = varimp.analyze(X.assign(y=y), "y", model, cv=3)
    assert (result.verdicts["a"], result.importances["permutation"].features) == ("needed", tuple(X))
    assert list(result.importances["drop_column"].by_class) == (
        ["no", "yes"] if isinstance(model, str) else []
    )
    assert len(result.importances) >= 4


def test_a_linear_model_has_no_tree_methods():
    X, y = plain_table()
    assert list(varimp.analyze(X.assign(y=y), "y", Ridge()).importances) == [
        "drop_column",
        "permutation",
        "share",
    ]
