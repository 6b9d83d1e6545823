import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.tree import DecisionTreeClassifier

import varimp
from tests.share_simulation import noise_verdicts
from tests.support import needs_real_tables, plain_table
from tests.tables import REAL_FOLDER
from varimp import ForestRegressor, Importance, InputError
from varimp.analysis.verdicts import Relatives, give_verdicts
from varimp.data.screening import profile
from varimp.stats.inference import infer


def frame(n_classes=0, n_rows=300):
    X, y = plain_table(0, n_rows, n_classes)
    return X.assign(y=y)


def quick(table, **options):
    return varimp.analyze(table, "y", max_trees=60, **options)


@needs_real_tables
def test_titanic():
    first, second = (
        varimp.analyze(REAL_FOLDER / "titanic.csv", "Survived", random_state=seed) for seed in (0, 1)
    )
    assert first.to_frame().index[0] == "Sex"
    assert first.verdicts["Sex"] == "needed"
    assert [name for name, verdict in first.verdicts.items() if verdict == "set aside"] == [
        "PassengerId",
        "Name",
    ]
    assert stats.spearmanr(first.ranking.values, second.ranking.values).statistic >= 0.98
    assert first.no_information_accuracy == pytest.approx(549 / 891)
    assert first.no_information_score == pytest.approx(549 * 342 / 891**2)


def test_causes_are_needed_and_noise_has_no_evidence():
    result = varimp.analyze(frame(), "y")
    assert dict(result.verdicts) == {"a": "needed", "b": "needed", "c": "no evidence"}
    assert list(result.importances)[:4] == ["drop_column", "permutation", "split_count", "impurity"]
    assert result.score < 0.2 * result.no_information_score
    assert not result.notes


def test_each_verdict_in_order():
    def result(values):
        values = np.array(values)
        inference = infer(values, np.full(5, 1e-6), 1000)._asdict()
        return Importance.of("method", tuple("abcde"), values, **inference, baseline=1.0, n_independent=1000)

    alone = Relatives([], [None] * 5, [], [False] * 5)
    shares, refits = result([0.2, 0, 0, 0.1, 0]), result([0.1, -0.1, -0.009, 0.002, 0])
    verdicts = give_verdicts(
        shares, refits, 1.0, result([0.1, 0.1, 0, 0, 0]), alone, [], [], np.zeros(5, bool)
    )
    assert verdicts == ["needed", "harmful", "no evidence", "used", "no evidence"]


@pytest.mark.parametrize("seed", range(2))
def test_noise_gets_no_verdict_on_a_long_table(seed):
    assert noise_verdicts(20_000, seed) == ["no evidence"] * 3


def test_the_ranking_is_by_share_where_a_refit_misses_nothing():
    table = frame(n_rows=800)
    result = quick(table.assign(twin=table["a"]))
    assert set(result.to_frame().index[:2]) == {"a", "twin"}
    assert result.reference["a"] < 0.1 * result.reference["b"]
    (family,) = result.groups
    assert family.share == pytest.approx(result.ranking["a"] + result.ranking["twin"])
    assert family.share / result.ranking.signal == pytest.approx(4 / 4.49, abs=0.03)
    assert result.explained == pytest.approx(4.49 / 4.74, abs=0.03)


def test_lags_of_one_series_are_a_family_even_if_unrelated():
    series, other = (pd.Series(one) for one in np.random.default_rng(0).normal(size=(2, 400)))
    lags = {f"lag {lag}": series.shift(lag) for lag in (1, 2, 7)}
    result = quick(pd.DataFrame(lags).assign(other=other, y=lags["lag 2"] + other))
    assert [(group.members[0], set(group.members)) for group in result.groups] == [("lag 2", set(lags))]


def test_repeatability_is_low_among_equals_and_high_among_unequals():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1000, 6)))
    equals, unequals = (quick(X.assign(y=X @ slopes)) for slopes in (np.ones(6), 1.6 ** np.arange(6)))
    assert equals.repeatability < 0.7 < 0.9 < unequals.repeatability


def test_a_noise_target_is_called_out_first():
    result = quick(frame().assign(y=np.random.default_rng(5).normal(size=300)))
    assert "no better than guessing" in result.notes[0]


def test_the_tree_limit_is_kept():
    assert varimp.analyze(frame(), "y", max_trees=20).n_trees == 20


def test_the_reference_is_drop_column_on_the_given_forest():
    table, forest = frame(), ForestRegressor(60, max_features=2, random_state=4)
    ours = quick(table, model=forest)
    alone = varimp.drop_column(forest, table[list("abc")], table["y"])
    np.testing.assert_array_equal(ours.reference.values, alone.values)

    # With so few trees, the intervals also hold the seed error, which the two half forests show.
    seed_error = np.abs(np.diff(alone.halves)).sum() / 2 * np.sqrt(np.pi / 2) / alone.errors.sum()
    np.testing.assert_allclose(ours.reference.errors, alone.errors * np.hypot(1, seed_error), rtol=0.01)


def test_the_task_is_guessed_and_can_be_set():
    assert [one.n_rows for one in quick(frame(3)).classes] == [100, 100, 100]
    assert quick(frame(3), task="regression").metric == quick(frame()).metric == "mse"


def test_rows_without_a_target_are_left_out_and_counted():
    table = frame()
    result = quick(table.assign(y=table["y"].mask(table.index < 30)), sample_weight=np.ones(300))
    assert (result.n_rows, result.n_rows_without_target) == (270, 30)
    assert result.importances == quick(table[30:]).importances


def test_a_file_and_every_kind_of_frame_agree(tmp_path):
    table = frame(2).round(3).assign(kind=["u", "v", "NA"] * 100)
    table.to_csv(tmp_path / "commas.csv", index=False)
    table.to_csv(tmp_path / "semicolons.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    expected = quick(table)
    for source in (
        tmp_path / "commas.csv",
        str(tmp_path / "semicolons.csv"),
        pl.from_pandas(table),
        pl.from_pandas(table).to_arrow(),
    ):
        assert quick(source) == expected


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "objection"),
    [
        ("n", np.arange(300), "counts the rows"),
        ("n", np.arange(300) % 120, "counts the rows"),
        ("n", RNG.permutation(900)[:300], "no value repeats"),
        ("order_id", RNG.integers(10**12, size=300), "by its name"),
        ("code", [f"K{number}" for number in range(300)], "identifier"),
        ("remark", [f"the parcel was {number % 250} hours late" for number in range(300)], "free text"),
        ("unit", ["kg"] * 300, "constant"),
        ("blank", [np.nan] * 300, "empty"),
        ("hour", np.arange(300) % 24, ""),
        ("paid", RNG.integers(10**12, size=300), ""),
        ("length", RNG.normal(size=300), ""),
        ("ticked", ["x", None] * 150, ""),
    ],
)
def test_screening(name, values, objection):
    found = profile(name, pd.Series(values), np.arange(len(values))).objection
    assert objection in found
    assert bool(found) == bool(objection)


def test_what_an_ignored_column_holds_never_stops_a_run(tmp_path):
    table = frame().assign(day=["01/02/2020", "03/04/2020"] * 150)
    table.to_csv(tmp_path / "table.csv", index=False)
    with_lists = quick(table.assign(tags=[[1, 2]] * 300), ignore=["day", "tags"])
    assert with_lists.importances == quick(frame()).importances
    assert quick(tmp_path / "table.csv", ignore="day").verdicts["day"] == "set aside"


def test_keep_overrides_screening():
    table = frame().assign(row=np.arange(300))
    assert quick(table).verdicts["row"] == "set aside"
    assert quick(table, keep=["row"]).verdicts["row"] == "no evidence"


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (frame().rename(columns={"y": "yy"}), "Did you mean 'yy'"),
        (frame().assign(y="yes"), "only one class"),
        (frame()[:10], "Too few rows"),
        (frame().assign(y=[np.inf, 1, 2.5] * 100), "infinite in 100"),
        (frame().assign(y=["unknown", *map(str, range(299))]), "but also 'unknown'"),
        (frame()[["y"]].assign(row=range(300)), "No column is left"),
        (frame().set_axis(list("aaby"), axis=1), "More than one column is named 'a'"),
        (frame().assign(a=[[1]] * 300), "neither numbers nor labels"),
    ],
)
def test_refusals(table, message):
    with pytest.raises(InputError, match=message):
        quick(table)


def test_a_few_wild_targets_do_not_decide_the_ranking():
    table = frame(n_rows=3000)
    table.loc[:1, "y"] = 1e5
    assert quick(table).verdicts["b"] == "needed"
    assert quick(table).explained > 0.8 > 0.1 > quick(table, metric="mse").explained


def test_a_users_model_keeps_its_labels_and_their_splits_keep_their_rows():
    table = frame(2).assign(y=lambda rows: (rows["y"] + 1).mask(rows.index < 10))
    model = DecisionTreeClassifier(max_depth=1, class_weight={1: 50})
    X = table[list("abc")]
    result = varimp.analyze(table, "y", model, cv=[(np.arange(100), np.arange(100, 150))])
    chance = model.fit(X[10:100], table["y"][10:100]).predict_proba(X[100:150])[:, 1]
    assert result.score == pytest.approx(np.mean((chance - (table["y"][100:150] == 2)) ** 2))
