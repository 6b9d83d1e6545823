import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.stats import sem
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import varimp
from tests import discovery_simulation as known
from tests.support import as_classes, awkward_table, class_counts, plain_table, seeds
from varimp import Discoverer, InputError, discover
from varimp.data.rows import RowStructure
from varimp.data.shuffling import Shuffler
from varimp.stats.false_discoveries import q_values


def noise(n_rows=300, n_columns=12):
    """A frame of columns a, b, c, ..., and one more series."""
    values = np.random.default_rng(0).normal(size=(n_columns + 1, n_rows))
    return pd.DataFrame(values[1:].T, columns=list("abcdefghijkl")[:n_columns]), values[0]


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_it_finds_lines_curves_and_relatives_strongest_first(n_classes):
    X, error = noise(500)
    X["c"] += X["a"]
    found = discover(X, as_classes(3 * X["a"] + X["b"] ** 2 + error / 2, n_classes)).found
    assert (found[0], set(found[:3])) == ("a", {"a", "b", "c"})


def test_it_finds_two_columns_that_only_act_together():
    X, error = noise(600)
    assert set(discover(X, X["a"] * X["b"] + error / 2).found[:2]) == {"a", "b"}


def test_it_finds_five_causes_among_2000_correlated_columns():
    table = known.blocks(0, n_columns=2000)
    assert set(table.causes) <= set(known.discovered(table))


def test_levels_and_missing_cells_can_be_the_signal():
    X, error = noise(1000)
    rng = np.random.default_rng(1)
    level, is_missing = rng.integers(30, size=len(X)), rng.random(len(X)) < 0.3
    X = X.assign(a=level.astype(str), b=X["b"].mask(is_missing), c=rng.integers(300, size=len(X)).astype(str))
    result = discover(X, 0.8 * (level % 2) + is_missing + error)
    assert set(result.found[:2]) == {"a", "b"}
    assert "c" not in result.found


def test_a_wild_target_hides_nothing():
    X, error = noise()
    assert set(discover(X, np.append(1e200, (X["a"] + X["b"] + error)[1:])).found[:2]) == {"a", "b"}


def test_several_outputs_counts_and_survival():
    X, error = noise()
    rng = np.random.default_rng(1)
    assert set(discover(X, np.column_stack([1000 * X["a"], X["b"] + error])).found[:2]) == {"a", "b"}
    assert set(discover(X, X[["a", "b"]] > 0).found[:2]) == {"a", "b"}
    counts = rng.poisson(np.exp(X["a"] / 2 + X["b"]))
    assert discover(X, counts, offset=X["b"].to_numpy()).found[0] == "a"
    times = np.rec.fromarrays([error > -1, rng.exponential(np.exp(X["c"]))], names="event,time")
    assert discover(X, times).found[0] == "c"


def test_rows_without_weight_are_left_out():
    X, error = noise()
    counts = np.arange(len(X)) < 150
    result = discover(X, np.where(counts, X["a"], 9 * X["b"]) + error, sample_weight=counts)
    assert (result.n_rows, result.found[0], "b" in result.found) == (150, "a", False)


@pytest.mark.parametrize("make", [known.subjects, known.walks], ids=["cv_groups", "time"])
def test_rows_that_hang_together_fool_it_only_if_taken_as_independent(make):
    def independent(seed):
        return make(seed)._replace(options={"cv_groups": False})

    power, false = known.simulate(make, range(20))
    assert power == 1
    assert false.mean() <= 0.1 + 2 * sem(false)
    assert known.simulate(independent, range(3))[1].mean() > 0.5


@settings(max_examples=10)
@given(seeds, class_counts, st.permutations(range(8)))
def test_neither_the_order_of_columns_nor_threads_matter(seed, n_classes, order):
    X, y = awkward_table(seed, n_classes=n_classes)
    result = discover(X, y, n_jobs=1, random_state=seed)
    assert result.to_frame().equals(discover(X.iloc[:, order], y, n_jobs=2, random_state=seed).to_frame())
    assert result.to_frame()["q_value"].is_monotonic_increasing


def test_the_seed_decides_the_copies():
    X, error = noise()
    assert discover(X, error, random_state=3) == discover(X, error, random_state=3)
    assert discover(X, error, random_state=3) != discover(X, error, random_state=4)


def test_a_low_rate_still_finds_a_lone_cause():
    X, error = noise()
    assert discover(X, X["a"] + error, fdr=0.01).found == ("a",)


@pytest.mark.parametrize("fdr", [0, 1, 10, np.nan, "0.1", None])
def test_a_bad_rate_is_refused(fdr):
    with pytest.raises(InputError, match="fdr must be"):
        discover(*plain_table(), fdr=fdr)


def test_the_result_is_saved_printed_and_drawn(tmp_path):
    X, y = plain_table()
    result = discover(X.set_axis([("a", 1), 2, "c"], axis=1), y)
    result.save(tmp_path / "found.json")
    loaded = varimp.load(tmp_path / "found.json")
    assert (loaded, loaded.found) == (result, (("a", 1), 2))
    assert "Found 2 of 3 columns" in repr(loaded)
    assert len(loaded.plot().get_yticklabels()) == 3
    assert "doesn't show that none matters" in repr(discover(X[["c"]], y))


@pytest.mark.parametrize(
    "case",
    [
        "No signal, blocks correlated at 0.9",
        "One cause in 100 columns",
        "Two causes, up to 200 levels",
    ],
)
def test_the_false_share_holds_and_lone_causes_are_found(case):
    power, false = known.simulate(known.LEVELS[case], range(20))
    assert false.mean() <= 0.1 + 2 * sem(false)
    assert power >= 0.95 or case.startswith("No signal")


@pytest.mark.parametrize("n_causes", [0, 1, 5])
@pytest.mark.parametrize("correlation", [0, 0.9])
def test_q_values_hold_their_rate_on_scores_alone(n_causes, correlation):
    """Without trees, there is time for enough runs to see a small excess."""
    rng, false = np.random.default_rng(0), []
    for _ in range(1000):
        scores = known.in_blocks(rng, 21, 50, 10, correlation)
        scores[0, :n_causes] = np.inf
        places = np.argsort(np.argsort(-scores.ravel())).reshape(scores.shape)
        found = q_values(places[0], places[1:]) <= 0.1
        assert found[:n_causes].all()
        false.append(found[n_causes:].sum() / max(found.sum(), 1))
    assert 0.03 < np.mean(false) <= 0.1 + 2 * sem(false)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=60), seeds)
def test_a_group_takes_all_its_rows_from_one_group_of_like_size(labels, seed):
    groups = np.array(labels)
    donors = Shuffler(RowStructure(groups=groups), len(groups)).donors(np.random.default_rng(seed))
    partners = dict(zip(groups, groups[donors], strict=True))
    assert groups[donors].tolist() == [partners[group] for group in groups]
    assert set(partners.values()) == set(groups)
    sizes = np.bincount(groups)
    assert (sizes[groups] < 2 * sizes[groups[donors]]).all()


def test_analyze_counts_discoveries_as_used_on_a_wide_table():
    table = known.blocks(0, n_rows=80, n_columns=100, n_causes=2)
    result = varimp.analyze(pd.DataFrame(table.X).assign(y=table.y), "y", max_trees=20)
    assert "no evidence" not in [result.verdicts[cause] for cause in table.causes]
    assert sum(result.verdicts[column] != "no evidence" for column in range(20, 100)) <= 2
    assert "discover was run too" in result.notes[-1]
    assert {group.verdict for group in result.groups if set(group.members) & {0, 10}} <= {"used", "needed"}


def test_the_selector_keeps_what_is_found():
    X, y = plain_table()
    pipeline = make_pipeline(Discoverer(), Ridge()).fit(X, y)
    assert pipeline[:-1].get_feature_names_out().tolist() == ["a", "b"]
    assert Discoverer().fit_transform(sparse.csr_array(X.to_numpy()), y).shape == (len(X), 2)
    groups = np.arange(len(y)) // 8
    assert Discoverer(0.2).fit(X, y, groups=groups).discovery_ == discover(X, y, 0.2, cv_groups=groups)
    with pytest.raises(InputError, match="fit parameter"):
        Discoverer().fit(X, y, weights=groups)


@parametrize_with_checks([Discoverer()])
def test_estimator_checks(estimator, check):
    check(estimator)
