"""Tables that mislead a plain analysis, each with a known answer."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold

import varimp
from tests.messes import MESSES, errors
from tests.support import needs_real_tables, plain_table
from tests.tables import REAL_TABLES, real_table
from varimp import ForestRegressor, InputError
from varimp.analysis.select_table import select_from_table
from varimp.data.table import as_table
from varimp.data.target import as_target
from varimp.data.tasks.classification import Classification
from varimp.data.tasks.regression import Regression
from varimp.dependence.repeats import find_repeats

NOISE = [f"noise {number}" for number in range(5)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def normal_table(rng, n_rows, *names):
    return pd.DataFrame(rng.normal(size=(n_rows, len(names))), columns=names)


def found(result):
    return {name for name, verdict in result.verdicts.items() if verdict not in ("no evidence", "set aside")}


def notes(result):
    return " ".join(result.notes)


def doubled(rng):
    table = normal_table(rng, 600, "a", *NOISE)
    table["y"] = table["a"] + rng.normal(size=600)
    return pd.concat([table, table]).sample(frac=1, random_state=0).reset_index(drop=True)


def repeats_of(X, y):
    return find_repeats(as_table(X), as_target(y, len(y), Regression()))


def test_copies_stay_together(rng):
    table = doubled(rng)
    result = varimp.analyze(table, "y")
    assert found(result) == {"a"}
    assert "600 rows are copies" in notes(result)
    assert result.reference.n_independent == 600
    assert found(varimp.analyze(table, "y", cv_groups=False)) > {"a"}


@pytest.mark.parametrize("method", ["share", "drop_column", "permutation"])
def test_each_method_keeps_copies_together(method, rng):
    y = (X := doubled(rng)).pop("y")
    model = [] if method == "share" else [ForestRegressor(50).fit(X, y)]
    result = getattr(varimp, method)(*model, X, y)
    assert (result.adjusted() < 0.05).tolist() == [True] + [False] * 5
    assert "cv_groups=False" in notes(result)


def test_a_users_splitter_is_kept_with_a_note(rng):
    y = (X := doubled(rng)).pop("y")
    result = varimp.drop_column(Ridge(), X, y, cv=KFold(3))
    assert "this cv parts them" in notes(result)
    assert result["a"] == varimp.drop_column(Ridge(), X, y, cv=KFold(3), cv_groups=False)["a"]


@pytest.mark.parametrize("levels", [None, 4])
def test_an_oversampled_random_class_is_no_better_than_guessing(levels, rng):
    table = pd.DataFrame(rng.integers(levels, size=(1000, 16))) if levels else normal_table(rng, 1000, *NOISE)
    table["y"] = rng.random(1000) < 0.05
    result = varimp.analyze(
        pd.concat([table, table[table["y"]].sample(900, replace=True, random_state=0)]), "y"
    )
    assert "no better than guessing" in result.notes[0]
    assert not found(result)


@pytest.mark.parametrize("n_rows", [200, 2000, 20_000])
@pytest.mark.parametrize(("n_columns", "n_levels"), [(3, 2), (3, 6), (10, 2), (4, 12), (2, 100), (16, 2)])
def test_rows_that_repeat_by_chance_are_not_copies(n_rows, n_columns, n_levels, rng):
    X = pd.DataFrame(rng.integers(n_levels, size=(n_rows, n_columns)))
    for y in (X[0] % 2, X[0] + rng.normal(size=n_rows) > 0.5, rng.random(n_rows) < 0.05):
        assert repeats_of(X, y) is None


def test_columns_that_follow_from_one_another_make_no_subjects(rng):
    age, store = rng.integers(18, 90, 3000), rng.integers(300, size=3000)
    X = normal_table(rng, 3000, "a").assign(age=age, born=2020 - age, bent=(age - 50) ** 2)
    X = X.assign(
        store=store.astype(str), store_name=[f"shop {one}" for one in store], size=rng.random(300)[store]
    )
    assert repeats_of(X, X["a"]) is None


@needs_real_tables
@pytest.mark.parametrize("name", REAL_TABLES)
def test_the_real_tables_have_no_subjects(name):
    X, y, classes = real_table(name)
    assert (
        find_repeats(as_table(X), as_target(y, len(y), Classification() if classes else Regression())) is None
    )


@pytest.mark.parametrize(("named", "decimals"), [(True, 9), (False, 9), (False, 1)])
def test_a_patients_visits_stay_together(named, decimals, rng):
    patient = rng.permutation(np.repeat(np.arange(200), 8))
    table = normal_table(rng, 200, *NOISE).round(decimals).iloc[patient].assign(dose=rng.normal(size=1600))
    table["y"] = table["dose"] + 1.5 * rng.normal(size=200)[patient] + rng.normal(0, 0.5, 1600)
    result = varimp.analyze(table.assign(patient_id=patient) if named else table, "y")
    assert found(result) == {"dose"}
    assert "subjects" in notes(result)
    assert 150 <= result.reference.n_independent <= 200
    assert not named or result.verdicts["patient_id"] == "set aside"


@pytest.mark.parametrize("classes", [False, True])
def test_a_table_sorted_by_region_and_target_is_no_time_series(classes, rng):
    table = normal_table(rng, 1500, "a", "noise").assign(region=rng.integers(12, size=1500).astype(str))
    y = table["a"] + 1.5 * rng.normal(size=1500)
    result = varimp.analyze(table.assign(y=y > 0 if classes else y).sort_values(["region", "y"]), "y")
    assert found(result) == {"a"}
    assert not result.notes


@pytest.mark.parametrize("mess", ["a blank", "shuffled", "a straight drift, shuffled"])
def test_dates_order_the_rows_however_they_come(mess, rng):
    table = normal_table(rng, 1000, *NOISE).cumsum().assign(a=rng.normal(size=1000))
    drift = np.linspace(0, 4, 1000) if "straight" in mess else table.pop(NOISE[0]) / 8
    table = table.assign(
        day=pd.date_range("2020-01-01", periods=1000), y=table["a"] + drift + rng.normal(size=1000)
    )
    table = table.sample(frac=1, random_state=0) if "shuffled" in mess else table
    result = varimp.analyze(table.assign(day=table["day"].mask(table.index == 500)), "y")
    assert "forward" in notes(result)
    assert found(result) - {"day"} == {"a"}


def test_a_date_of_birth_is_an_ordinary_cause(rng):
    days = rng.integers(20_000, size=1500)
    table = normal_table(rng, 1500, "noise").assign(born=pd.to_datetime(days, unit="D"))
    result = varimp.analyze(table.assign(y=days / 5000 + rng.normal(size=1500)), "y")
    assert (found(result), result.notes) == ({"born"}, ())


@pytest.mark.parametrize("as_numbers", [False, True])
def test_a_thousand_levels_get_their_credit_and_as_many_of_noise_get_none(as_numbers, rng):
    store, other = rng.integers(1000, size=(2, 6000))
    table = normal_table(rng, 6000, "noise").assign(store=store, other=other)
    table["y"] = rng.normal(size=1000)[store] + rng.normal(0, 0.3, 6000)
    if as_numbers:
        result = varimp.analyze(table, "y", categorical=["store", "other"])
    else:
        result = varimp.analyze(
            table.assign(**{name: table[name].map("k{}".format) for name in ("store", "other")}), "y"
        )
    assert found(result) == {"store"}
    assert min(result.explained, result.ranking["store"] / table["y"].var()) > 0.75


def test_a_rare_class(rng):
    table = normal_table(rng, 20_000, "a", *NOISE[:3])
    result = varimp.analyze(table.assign(y=rng.random(20_000) < 0.002 * np.exp(1.45 * table["a"])), "y")
    assert found(result) == {"a"}
    assert not result.notes


@pytest.mark.parametrize("kind", ["rating", "count"])
def test_ratings_and_counts_are_quantities(kind, rng):
    table = normal_table(rng, 400, "a", "noise")
    rating = (5.5 + 1.2 * table["a"] + rng.normal(0, 1.8, 400)).round().clip(1, 10)
    result = varimp.analyze(
        table.assign(y=rating if kind == "rating" else rng.poisson(0.6 * np.exp(0.6 * table["a"]))), "y"
    )
    assert (result.metric, found(result)) == ("mse", {"a"})
    assert "guessing" not in notes(result)


def test_codes_stay_classes(rng):
    table = normal_table(rng, 1000, "a", "b")
    scores = np.column_stack([table["a"], table["b"], -table["a"], -table["b"]]) + rng.gumbel(size=(1000, 4))
    assert varimp.analyze(table.assign(y=scores.argmax(axis=1)), "y").metric == "brier"
    X, y = load_digits(return_X_y=True)
    assert varimp.share(X[:500, 18:38], y[:500]).metric == "brier"


@pytest.mark.parametrize("zeros", [0, 0.8])
def test_a_skewed_target_is_analysed_on_a_named_scale(zeros, rng):
    table = normal_table(rng, 2000, "a", "b", "noise")
    score = table["a"] + 0.5 * table["b"] + 1.5 * rng.normal(size=2000)
    result = varimp.analyze(table.assign(y=np.exp(score) * (score >= score.quantile(zeros))), "y")
    assert found(result) == {"a", "b"}
    assert ("ranks" if zeros else "logarithm") in notes(result)


@pytest.mark.parametrize(("wild", "n_wild"), [(999_999, 1), (-999, 12)])
def test_wild_targets_are_named_and_hide_nothing(wild, n_wild, rng):
    table = normal_table(rng, 400, "a", "noise")
    result = varimp.analyze(
        table.assign(y=(table["a"] + rng.normal(size=400)).mask(table.index < n_wild, wild)), "y"
    )
    assert found(result) == {"a"}
    assert str(wild) in notes(result)


def test_rare_large_values_that_a_column_explains_stay(rng):
    table = normal_table(rng, 20_000, "a", "noise").assign(fire=rng.permutation(20_000) < 18)
    result = varimp.analyze(table.assign(y=table["a"] + 1000 * table["fire"] + rng.normal(size=20_000)), "y")
    assert result.ranking["fire"] > 0.9 * result.ranking.values.sum()
    assert result.verdicts["fire"] == "needed"


def test_ages_and_years_are_measured(rng):
    by_age = pd.DataFrame({"age": np.tile(np.arange(90), 2), "sex": np.repeat(["f", "m"], 90)})
    by_year = pd.DataFrame({"year": np.arange(1950, 2025), "noise": rng.normal(size=75)})
    for table in (by_age, by_year):
        result = varimp.analyze(table.assign(y=table.iloc[:, 0] / 10 + rng.normal(size=len(table))), "y")
        assert table.columns[0] in found(result)


def test_labels_in_another_order_are_refused():
    X, y = plain_table()
    with pytest.raises(InputError, match=r"y\.loc\[X\.index\].*y\.to_numpy\(\)"):
        varimp.drop_column(Ridge(), X, pd.Series(y).sample(frac=1, random_state=0))


@pytest.mark.parametrize("change", ["small weights", "a small target", "wild weights"])
def test_the_units_of_weights_and_target_do_not_matter(change, rng):
    X, y = plain_table()
    weight = {"small weights": np.full(400, 1 / 400), "wild weights": np.exp(8 * rng.normal(size=400))}.get(
        change
    )
    result = varimp.analyze(
        X.assign(y=y * (1e-12 if weight is None else 1)), "y", "xgboost", sample_weight=weight
    )
    assert change == "wild weights" or dict(result.verdicts) == {
        "a": "needed",
        "b": "needed",
        "c": "no evidence",
    }
    assert np.isfinite(result.ranking.values).all()


def test_unrelated_free_texts_do_not_stand_in_for_each_other(rng):
    texts = {
        name: [f"{name} number {one} of many" for one in rng.permutation(400)] for name in ("title", "body")
    }
    X, y = plain_table()
    result = varimp.analyze(X.assign(**texts, y=y), "y", keep=list(texts))
    assert not any(result.stand_ins.values())
    assert not result.groups


def test_drop_column_says_that_copies_cover_for_each_other():
    X, y = plain_table()
    result = varimp.drop_column(Ridge(), X[["c"]].assign(**{f"a{one}": X["a"] for one in range(10)}), y)
    assert "cover for each other" in notes(result)


def test_a_text_column_that_the_model_refuses_is_named():
    X, y = plain_table()
    with pytest.raises(InputError, match=r"'colour'.*[Ee]ncode"):
        varimp.drop_column(Ridge(), X.assign(colour=["red", "blue"] * 200), y)


def test_a_shift_in_time_gives_noise_no_share(rng):
    table = normal_table(rng, 2000, "a", *NOISE[:3]).assign(day=pd.date_range("2020", periods=2000))
    result = varimp.analyze(
        table.assign(y=table["a"] + 5 * (table.index > 1500) + rng.normal(size=2000)), "y"
    )
    assert found(result) - {"day"} == {"a"}
    assert "one-off shift" in notes(result)


def test_share_reads_the_cycles_of_a_date(rng):
    table = normal_table(rng, 600, "a").assign(day=(days := pd.date_range("2020", periods=600)))
    result = varimp.share(table, table["a"] + 4 * (days.day_of_week > 4))
    assert result["day"] > 2 * result["a"]


@pytest.mark.parametrize("given", [{}, {"cv_groups": "shop"}, {"cv_groups": np.arange(900) % 3, "cv": 3}])
def test_a_panel_sorted_by_date(given, rng):
    shop = np.tile(np.arange(30), 30)
    table = normal_table(rng, 30, *NOISE[:2]).iloc[shop].assign(shop=shop.astype(str), a=rng.normal(size=900))
    table = table.assign(
        day=pd.date_range("2020", periods=30).repeat(30), y=2 * table["a"] + rng.normal(size=900)
    )
    assert varimp.analyze(table, "y", **given).to_frame().index[0] == "a"


def test_near_copies_whose_difference_matters_are_needed(rng):
    table = normal_table(rng, 2000, "cost", "margin")
    margin = table.pop("margin")
    result = varimp.analyze(
        table.assign(revenue=table["cost"] + margin / 10, y=margin + rng.normal(0, 0.2, 2000)), "y"
    )
    assert set(result.verdicts.values()) == {"needed"}


def test_one_overwhelming_weight_proves_nothing():
    X, y = plain_table()
    result = varimp.analyze(X.assign(y=y), "y", sample_weight=np.where(X.index == 0, 1e6, 1))
    assert not found(result)
    assert result.repeatability is None


@pytest.mark.parametrize("seed", range(3))
def test_twenty_rows_of_noise_have_no_leak_and_no_family(seed):
    result = varimp.analyze(normal_table(np.random.default_rng(seed), 20, *NOISE, "y"), "y")
    assert "leak" not in notes(result)
    assert not result.groups


def test_a_users_group_does_not_favour_one_of_several_copies():
    X, y = plain_table()
    result = varimp.analyze(X.assign(twin=X["a"], triplet=X["a"], y=y), "y", groups={"mine": ["a", "c"]})
    assert result.ranking["a"] == pytest.approx(result.ranking["twin"], rel=0.25)


@pytest.mark.parametrize("n_noise", [2, 5])
def test_selection_drops_noise_from_a_long_table(n_noise, rng):
    table = normal_table(rng, 5000, "a", "b", *NOISE[:n_noise])
    table["y"] = table["a"] + table["b"] / 2 + rng.normal(size=5000)
    assert select_from_table(table, "y", "forest", 0.01, "drop_column").keep == ("a", "b")


@pytest.mark.parametrize("place", range(len(MESSES)))
def test_each_mess_beside_another(place):
    alarms, _, missed = errors(600, [MESSES[place], MESSES[place - 3]], place)
    assert (alarms, missed) == (0, 0)


def test_folds_that_fail_say_what_was_noticed(rng):
    table = doubled(rng)
    table["y"] = np.where(table["y"] == table["y"].max(), "lone", np.where(table["y"] > 0, "up", "down"))
    with pytest.raises(InputError, match=r"class 'lone'.*copies.*cv_groups=False"):
        varimp.analyze(table, "y")


def test_large_values_with_a_risk_factor_stay(rng):
    table = normal_table(rng, 1000, "a").assign(risk=rng.random(1000) < 0.2)
    claims = table["risk"] * (rng.random(1000) < 0.15) * rng.uniform(80, 120, 1000)
    assert "risk" in found(varimp.analyze(table.assign(y=table["a"] + claims + rng.normal(size=1000)), "y"))


def test_derived_and_looked_up_columns_make_no_subjects(rng):
    hour, state, count, price = (rng.integers(1, most, 1500) for most in (97, 51, 30, 60))
    for columns in (
        {"hour": hour, "sine": np.sin(hour * np.pi / 48), "cosine": np.cos(hour * np.pi / 48)},
        {"state": state.astype(str), "north": rng.random(51)[state], "east": rng.random(51)[state]},
        {"count": count, "price": price, "total": count * price},
    ):
        assert repeats_of(normal_table(rng, 1500, "a").assign(**columns), rng.normal(size=1500)) is None


def test_a_class_that_starts_late_is_no_refusal(rng):
    table = normal_table(rng, 400, "a").assign(day=pd.date_range("2020", periods=400))
    result = varimp.analyze(table.assign(y=np.where(table.index > 380, "late", table["a"] > 0)), "y")
    assert "a" in found(result)
    assert "can't go forward" in notes(result)


def test_a_step_that_a_column_marks_is_no_drift(rng):
    days = rng.integers(1095, size=1000)
    table = normal_table(rng, 1000, "a").assign(day=pd.to_datetime(days, unit="D"), is_new=days > 940)
    result = varimp.analyze(table.assign(y=table["a"] + 3 * table["is_new"] + rng.normal(size=1000)), "y")
    assert "is_new" in found(result)


@pytest.mark.parametrize("seed", range(6))
def test_folds_of_copies_are_stratified(seed, rng):
    X = normal_table(rng, 400, "a", "b").iloc[np.arange(420) % 400]
    result = varimp.drop_column(
        LogisticRegression(), X, X.index % 40 == 0, metric="roc_auc", random_state=seed
    )
    assert result.n_independent == 400


def test_arrow_dates(rng):
    days = pd.Series(pd.date_range("2020", periods=300).date, dtype="date32[pyarrow]")
    assert varimp.share(normal_table(rng, 300, "a").assign(day=days), days.dt.day_of_week > 4).order[0] == 1


def test_the_forest_draws_copies_together_and_stays_out_of_bag(rng):
    y = (X := doubled(rng)).pop("y")
    result = varimp.drop_column(ForestRegressor(30), X, y)
    fresh = [ForestRegressor(30).fit(rows, y, groups=X["a"]) for rows in (X, X.assign(a=0.0))]
    full, without = (np.mean((one.oob_prediction_ - y) ** 2) for one in fresh)
    assert (result.baseline, result["a"]) == pytest.approx((full, without - full))
    for found_again in (varimp.permutation(fresh[0], X, y), varimp.builtin(fresh[0], X, y, "oob_impurity")):
        assert (found_again.adjusted() < 0.05).tolist() == [True] + [False] * 5
        assert found_again.sampled_by is None


def test_a_forest_remembers_groups_that_nothing_gives_away(rng):
    X, y = plain_table()
    forest = ForestRegressor(30).fit(X, y, groups=np.arange(400) // 4)
    assert (
        varimp.permutation(forest, X, y).n_independent
        == varimp.drop_column(forest, X, y).n_independent
        == 100
    )
    assert varimp.permutation(forest, X, y + 1).n_independent == 400


def test_oob_impurity_skips_the_trees_that_drew_a_copy(rng):
    y = (X := doubled(rng)).pop("y")
    result = varimp.builtin(ForestRegressor(60).fit(X, y), X, y, "oob_impurity")
    assert (result.adjusted() < 0.05).tolist() == [True] + [False] * 5


@pytest.mark.parametrize("order", [["shop_id", "day"], ["day"], ["a"]])
def test_a_panel_whose_target_drifts(order, rng):
    shop, day = np.divmod(np.arange(40 * 100), 100)
    facts = normal_table(rng, 40, "size", "age", "effect").iloc[shop].reset_index(drop=True)
    walks = normal_table(rng, 100, "walk", "other walk", "level").cumsum().iloc[day].reset_index(drop=True)
    table = facts.join(walks).assign(shop_id=shop, day=pd.to_datetime(day, unit="D"), a=rng.normal(size=4000))
    table["y"] = table["a"] + table.pop("effect") + table.pop("level") / 3 + rng.normal(size=4000)
    result = varimp.analyze(table.sort_values(order), "y")
    assert found(result) - {"day"} == {"a"}
    assert "forward" in notes(result)
    assert result.verdicts["shop_id"] == "set aside"


def test_selection_reads_a_thousand_levels(rng):
    store = rng.integers(1000, size=6000)
    table = normal_table(rng, 6000, "noise").assign(store=np.char.add("k", store.astype(str)))
    table["y"] = rng.normal(size=1000)[store] + rng.normal(0, 0.3, 6000)
    result = select_from_table(table, "y", "forest", 0.01, "drop_column")
    assert (result.keep, result.drop) == (("store",), ("noise",))
    assert result.score < 0.35 * result.no_information_score


def test_batches_of_one_class_are_not_drift_where_other_columns_tell_the_class():
    rng = np.random.default_rng(0)
    days = np.arange(60).repeat(6)
    kind = rng.integers(3, size=60)[days]
    table = pd.DataFrame(np.eye(3)[kind] + rng.normal(0, 0.45, (len(days), 3)), columns=list("abc"))
    table = table.assign(
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"), y=np.array(list("uvw"))[kind]
    )
    assert not any(
        "forward" in note for note in varimp.analyze(table.sample(frac=1, random_state=0), "y").notes
    )
