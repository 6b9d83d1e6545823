"""Ranks, segments, differences and the allowance for training rows: known answers, and small simulations."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy import stats
from sklearn.linear_model import LinearRegression, Ridge
from typer.testing import CliRunner

import varimp
from tests import decision_simulation as simulation
from tests.simulation import booster, draw
from tests.support import plain_table, seeds
from varimp import ForestRegressor, Importance, InputError
from varimp.cli import app
from varimp.stats.inference import infer, p_unequal, with_training
from varimp.stats.ranks import rank_ranges

SAVED = Path(__file__).parents[1] / "saved" / "importance-1.json"


def mean_of_runs(function, n_runs, *arguments, **options):
    return np.mean(
        [function(*arguments, run % 2, np.random.default_rng(run), **options) for run in range(n_runs)],
        axis=0,
    )


def at_most(rate, n_tests):
    """With two standard errors of the simulation."""
    return rate + 2 * np.sqrt(rate * (1 - rate) / n_tests)


def test_two_halves_seldom_differ():
    found = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        found.append(
            simulation.halves(
                "permutation, cv", *simulation.related_table(800, seed % 2, rng), seed % 2, rng, 400
            )[""]
        )
    differ, leading, clear = np.mean(found, axis=0)
    assert (differ <= 0.07, leading <= 0.1, clear > 0.9) == (True, True, True)


def test_intervals_cover_what_the_learner_relies_on_in_the_long_run():
    """A linear model's value is twice its squared coefficient, which the training rows move."""
    covered = []
    for seed in range(100):
        x, noise = np.random.default_rng(seed).normal(size=(2, 400))
        result = varimp.permutation(LinearRegression(), x[:, None], x + 3 * noise, cv=5, n_repeats=3)
        covered.append(result.low[0] <= 2 <= result.high[0])
    assert np.mean(covered) >= 0.9


def test_the_result_says_what_its_intervals_are_about():
    X, y = plain_table()
    assert "about this one fitted model" in " ".join(varimp.permutation(Ridge().fit(X, y), X, y).notes)
    assert "other training rows" in " ".join(varimp.permutation(Ridge(), X, y, cv=3).notes)
    assert "other training rows" in " ".join(
        varimp.analyze(X.assign(y=y), "y").importances["permutation"].notes
    )


@given(seeds)
def test_the_training_rows_widen_an_interval_and_leave_its_side_of_zero(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 5, 20)
    plain = infer(values, rng.exponential(size=20), 100, overlap=0.7)
    wide = with_training(plain, values, rng.exponential(size=20) * 10, 0, 100)
    assert ((wide.low <= plain.low + 1e-9) & (wide.high >= plain.high - 1e-9)).all()
    assert ((wide.low > 0) == (plain.low > 0)).all()


def test_false_alarms_given_a_cause_and_in_time():
    assert np.mean([simulation.echoes(np.random.default_rng(seed), 500) for seed in range(50)]) <= 0.05
    slow = simulation.in_time(varimp.permutation)
    assert np.mean([slow(np.random.default_rng(seed)) for seed in range(40)]) <= at_most(0.05, 40)


@settings(max_examples=20, derandomize=True)
@given(seeds)
def test_ranks_count_the_pairs_that_a_plain_test_tells_apart(seed):
    rng = np.random.default_rng(seed)
    values, buckets = rng.normal(0, 15, 9), rng.normal(size=(9, 48)) + rng.normal(size=48)
    errors = np.linalg.norm(buckets, axis=1)
    for parts, freedom in ((buckets, 47), (np.empty(0), 99)):
        apart = np.linalg.norm(buckets[:, None] - buckets, axis=2) if parts.size else errors[:, None] + errors
        ahead = values[:, None] - values > stats.t.isf(0.05 / 72, freedom) * apart + 1e-6
        low, high = rank_ranges(values, errors, parts, 100)
        assert (low.tolist(), high.tolist()) == (
            (1 + ahead.sum(axis=0)).tolist(),
            (9 - ahead.sum(axis=1)).tolist(),
        )


def test_all_ranks_hold_together():
    held, width = mean_of_runs(simulation.ranks_hold, 20, 1000, n_fresh=10_000)
    assert (held >= 0.95, width < 8) == (True, True)


@pytest.mark.parametrize("n_repeats", [None, 20])
def test_pairing_tells_apart_columns_whose_intervals_overlap(n_repeats):
    """Both get their importance from the same few rows."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": (rng.random(3000) < 0.03) * 1.0}).assign(
        b=lambda rows: rows["a"], c=rng.normal(size=3000)
    )
    stumps = booster(False).fit(
        rows := pd.DataFrame(rng.integers(2, size=(500, 3)) * 1.0, columns=X.columns),
        rows["a"] + 0.95 * rows["b"],
    )
    result = varimp.permutation(
        stumps, X, X["a"] + 0.95 * X["b"] + rng.normal(0, 0.1, 3000), n_repeats=n_repeats
    )
    assert result.low[0] < result.high[1]
    assert (result.rank_low.tolist(), result.rank_high.tolist()) == ([1, 2, 3], [1, 2, 3])
    assert "Every place is settled" in repr(result)


def test_the_sums_give_the_buckets_that_the_rows_do():
    X, y = plain_table()
    model = booster(False).fit(X, y)
    summed, by_row = (varimp.permutation(model, X, y, cv_groups=groups) for groups in (None, np.arange(400)))
    assert summed.buckets == pytest.approx(by_row.buckets, rel=1e-3, abs=1e-7)


def test_ranks_of_five_thousand_columns():
    rng = np.random.default_rng(0)
    values, buckets = np.append([100, 50], np.zeros(4998)), rng.normal(size=(5000, 48)) / 7
    result = Importance.of(
        "x", tuple(range(5000)), values, errors=np.linalg.norm(buckets, axis=1), buckets=buckets, n_rows=999
    )
    assert "_ranks" not in vars(result)
    assert list(map(result.rank_text, range(3))) == ["1", "2", "3-5000"]
    assert result.settled() == "Places 1 to 2 are settled."


def test_a_method_without_intervals_has_no_ranks():
    X, y = plain_table()
    result = varimp.builtin(ForestRegressor(5).fit(X, y))
    assert np.isnan(result.rank_low).all()
    assert "rank" not in repr(result)


def regions(n_rows=3000):
    """a matters only in the north, and b everywhere alike."""
    X, _ = plain_table(n_rows=n_rows)
    rng = np.random.default_rng(1)
    X["north"] = rng.random(n_rows) < 0.4
    return X, 2 * X["a"] * X["north"] + X["b"] + rng.normal(size=n_rows)


@pytest.mark.parametrize(
    "method", ["permutation", "permutation, cv", "drop_column", "share", "shap", "analyze"]
)
def test_a_column_that_matters_in_one_segment(method, tmp_path):
    X, y = regions()
    model, options = booster(False).set_params(n_estimators=80).fit(*regions(2000)), {"segments": "north"}
    result = {
        "permutation": lambda: varimp.permutation(model, X, y, **options),
        "permutation, cv": lambda: varimp.permutation(model, X, y, cv=3, **options),
        "drop_column": lambda: varimp.drop_column(model, X, y, **options),
        "share": lambda: varimp.share(X, y, **options),
        "shap": lambda: varimp.shap(model, X, **options),
        "analyze": lambda: varimp.analyze(X.assign(y=y), "y", **options).ranking,
    }[method]()
    south, north = result.by_segment[False], result.by_segment[True]
    assert north.low[0] > south.high[0]
    assert (result.segment_p_values < 0.05).tolist()[:2] == [True, False]
    assert np.average([south["a"], north["a"]], weights=[south.n_rows, north.n_rows]) == pytest.approx(
        result["a"], rel=0.02
    )
    assert "same models" in repr(result)
    result.save(tmp_path / "saved.json")
    assert varimp.load(tmp_path / "saved.json") == result


def test_a_segment_is_the_same_model_with_weight_on_just_its_rows():
    X, y = regions(400)
    model = booster(False).fit(X, y)
    north = varimp.permutation(model, X, y, segments=X["north"].map({True: "n", False: None})).by_segment
    assert list(north) == ["n", "(missing)"]
    assert north["n"].errors == pytest.approx(
        varimp.permutation(model, X, y, sample_weight=X["north"]).errors
    )


def test_segments_that_are_too_small_or_too_many():
    X, y = plain_table()
    result = varimp.drop_column(Ridge(), X, y, segments=np.minimum(np.arange(400) // 198, 2))
    assert (list(result.by_segment), "A segment is left out" in result.notes[-1]) == ([0, 1], True)
    with pytest.raises(InputError, match="2 to 50 labels"):
        varimp.share(X, y, segments="a")


def test_the_test_between_segments_is_welchs():
    rng = np.random.default_rng(0)
    samples = [rng.normal(0.3 * place, 1 + place, size) for place, size in enumerate((12, 30, 50))]
    values, errors, sizes = np.array([(one.mean(), stats.sem(one), len(one)) for one in samples]).T
    assert p_unequal(values[:, None], errors[:, None], sizes) == pytest.approx(
        stats.f_oneway(*samples, equal_var=False).pvalue
    )


@pytest.mark.parametrize("function", [simulation.segments_differ, simulation.periods_differ])
def test_chance_seldom_makes_a_difference(function):
    rates = [mean_of_runs(function, 20, method, 600) for method in ("permutation", "drop_column", "shap")]
    assert np.mean(rates) <= at_most(0.05, 60)


def test_a_paired_change_is_held():
    assert mean_of_runs(simulation.paired_change_is_held, 20, 500, n_fresh=10_000) >= 1 - at_most(0.05, 60)


def test_a_fall_stands_out_though_the_ranks_stay(tmp_path):
    rng = np.random.default_rng(0)
    for name, slope, extra in (("before", 3, "old"), ("after", 1.15, "new")):
        X = pd.DataFrame(rng.normal(size=(1000, 3)), columns=["a", "b", extra])
        y = slope * X["a"] + 0.7 * X["b"] + rng.normal(size=1000)
        varimp.permutation(LinearRegression(), X, y, cv=5).save(tmp_path / f"{name}.json")
    paths = [str(tmp_path / f"{name}.json") for name in ("before", "after", "change")]
    run = CliRunner().invoke(app, ["diff", *paths[:2], "-o", paths[2]])
    change = varimp.load(paths[2])
    assert (change.changed, change.only_before, change.only_after) == (("a",), ("old",), ("new",))
    assert change.percent[0] == pytest.approx(-85, abs=4)
    assert change.low[0] < 2 * (1.15**2 - 9) < change.high[0]
    assert "a fell by 85%." in run.output
    assert "other rows" in run.output


def test_results_from_the_same_rows_are_paired_and_older_ones_get_the_cautious_bound():
    rng = np.random.default_rng(0)
    X, y = draw(500, False, rng)
    models = [
        booster(False).set_params(n_estimators=size).fit(*draw(500, False, np.random.default_rng(1)))
        for size in (30, 33)
    ]
    first, second = (varimp.permutation(model, X, y) for model in models)
    assert varimp.difference(first, second).errors[0] < first.errors[0] / 5
    assert "x0" in varimp.difference(first, second).changed
    assert varimp.difference(first, first).p_values.min() == 1
    old = varimp.load(SAVED)
    assert varimp.difference(old, old).errors == pytest.approx(2 * old.errors, rel=0.02)


def test_two_analyses_and_results_that_cannot_be_compared():
    X, y = plain_table()
    first, second = (varimp.analyze(X.assign(y=target), "y") for target in (y, y - X["a"]))
    assert (
        varimp.difference(first, second).route,
        varimp.difference(first, second, "drop_column").changed,
    ) == ("share", ("a",))
    model = Ridge().fit(X, y)
    with pytest.raises(InputError, match="different units"):
        varimp.difference(varimp.permutation(model, X, y), varimp.permutation(model, X, y, metric="mae"))
    with pytest.raises(InputError, match="different methods"):
        varimp.difference(first.ranking, first.reference)


def test_the_effects_of_two_samples_seldom_differ():
    rates = [simulation.effects_differ(300, run % 2, np.random.default_rng([3, run])) for run in range(12)]
    assert np.mean(rates) <= 0.07
