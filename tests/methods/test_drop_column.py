import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import clone

import varimp
from tests.support import (
    awkward_table,
    class_counts,
    forest_for,
    plain_table,
    seeds,
    squared_losses,
    task_for,
)
from varimp import ForestClassifier, ForestRegressor, InputError
from varimp.data.table import as_table
from varimp.data.target import as_target
from varimp.forest.growth import prepare
from varimp.forest.worlds import Growth
from varimp.work import Workers

pytestmark = pytest.mark.kernels

forest_options = st.fixed_dictionaries(
    {
        "max_features": st.sampled_from([1, 3, None]),
        "min_samples_leaf": st.sampled_from([1, 4]),
        "max_depth": st.sampled_from([None, 3]),
    }
)


def refit_out_of_bag(forest, X, y, weight, columns):
    refit = clone(forest).fit(X.assign(**dict.fromkeys(columns, 0.0)), y, weight)
    return (
        getattr(refit, "oob_decision_function_", None)
        if hasattr(refit, "classes_")
        else refit.oob_prediction_
    )


@given(seeds, class_counts, forest_options, st.booleans())
def test_every_world_is_identical_to_a_refit_with_its_columns_made_constant(
    seed, n_classes, options, weighted
):
    X, y = awkward_table(seed, 90, n_classes)
    weight = np.random.default_rng(seed).choice([0, 0.3, 1, 70], len(X)) if weighted else None
    forest, table = forest_for(n_classes, 7, random_state=seed, **options), as_table(X)
    target = as_target(y, len(X), task_for(n_classes), sample_weight=weight)
    dropped = [*([column] for column in range(8)), [1, 2], [0, 1, 6], list(range(8))]
    refits = Growth(prepare(table, target, Workers()), forest.rules(*X.shape), seed, dropped, Workers())
    refits.grow_to(4)
    refits.grow_to(7)
    for columns, shared in zip(dropped, refits.predictions(np.arange(len(dropped))), strict=True):
        alone = refit_out_of_bag(forest, X, y, weight, X.columns[columns]).reshape(len(X), -1)
        np.testing.assert_array_equal(shared, alone[:, -shared.shape[1] :])


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_values_are_the_refits_rise_in_weighted_loss(n_classes):
    X, y = awkward_table(1, 150, n_classes)
    forest, weight = forest_for(n_classes, 40), np.linspace(0.5, 2, len(X))
    result = varimp.drop_column(
        forest, X, y, sample_weight=weight, groups={"twins": ["tied", re.compile("^cop")]}
    )

    def loss_without(columns):
        return np.average(squared_losses(refit_out_of_bag(forest, X, y, weight, columns), y), weights=weight)

    assert result.features == ("smooth", "twins", "gappy", "wild", "constant", "few", "many")
    assert result.baseline == pytest.approx(loss_without([]))
    for name in result.features:
        columns = ["tied", "copy"] if name == "twins" else [name]
        assert result[name] == pytest.approx(loss_without(columns) - result.baseline, abs=1e-12)
    assert result["constant"] == 0
    assert not hasattr(forest, "ensemble_")


def test_the_interval_is_the_paired_one_a_little_widened():
    X, y = plain_table()
    forest = ForestRegressor(60)
    full, without = (
        squared_losses(refit_out_of_bag(forest, X, y, None, columns), y) for columns in ([], ["a"])
    )
    paired = stats.ttest_rel(without, full).confidence_interval()
    result = varimp.drop_column(forest, X, y)
    assert 1 < (result.high[0] - result.low[0]) / (paired.high - paired.low) < 1.1


def test_threads_change_nothing_and_seeds_do():
    X, y = plain_table(n_rows=2500, n_classes=3)
    one, three = (varimp.drop_column(ForestClassifier(12), X, y, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert one == three
    assert one != varimp.drop_column(ForestClassifier(12), X, y, random_state=1)


def test_weights_reach_the_fit_and_the_score():
    X, _ = plain_table(n_rows=2000)
    heavy = np.arange(2000) % 10 == 0
    y = np.where(heavy, X["a"], X["b"]) > 0
    forest = ForestClassifier(60, min_samples_leaf=20)
    result = varimp.drop_column(forest, X, y, sample_weight=np.where(heavy, 100, 1))
    assert result["a"] > 5 * abs(result["b"])
    assert varimp.drop_column(forest, X, y, sample_weight=np.ones(2000)) == varimp.drop_column(forest, X, y)


def test_a_flag_beats_continuous_noise_although_impurity_says_otherwise():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1500)
    X = pd.DataFrame({"noise": rng.normal(size=1500), "flag": np.where(rng.random(1500) < 0.7, y, 1 - y)})
    forest = ForestClassifier().fit(X, y)
    results = {
        "drop": varimp.drop_column(forest, X, y),
        "permutation": varimp.permutation(forest, X, y),
        "impurity": varimp.builtin(forest),
    }
    assert results["drop"].to_frame().index[0] == "flag"
    assert varimp.compare(results).summary["spearman"].round().to_dict() == {"permutation": 1, "impurity": -1}


def test_memory_follows_the_table_and_not_the_trees():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 200)), rng.normal(size=500)
    peaks = []
    for n_trees in (20, 20, 200):
        tracemalloc.start()
        varimp.drop_column(ForestRegressor(n_trees, max_features=5), X, y, n_jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1] < 20 * X.nbytes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "mes"}, "Did you mean 'mse'"),
        ({"metric": "brier"}, "for classes"),
        ({"metric": "r2", "form": "ratio"}, "needs a loss"),
        ({"features": ["z"]}, "no column or group 'z'"),
        ({"groups": {"a": ["b", "c"]}}, "name of a column outside"),
        ({"sample_weight": [1, 2]}, "sample_weight has shape"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        varimp.drop_column(ForestRegressor(5), *plain_table(), **options)
