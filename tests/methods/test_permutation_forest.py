import numpy as np
import pytest
from hypothesis import given

import varimp
from tests.support import (
    all_pairs,
    awkward_table,
    class_counts,
    forest_for,
    naive_leaf,
    outputs,
    plain_table,
    seeds,
    squared_losses,
)
from varimp import ForestRegressor, InputError
from varimp.data.table import as_table
from varimp.data.tasks.classification import per_class
from varimp.forest.growth import out_of_bag, tree_seeds

pytestmark = pytest.mark.kernels

pytestmark = pytest.mark.usefixtures("each_way_of_walking")


@given(seeds, class_counts)
def test_held_out_rows_match_brute_force_in_value_and_error(seed, n_classes):
    forest = forest_for(n_classes, 8, random_state=seed).fit(*awkward_table(seed, 240, n_classes))
    X, y = awkward_table(seed + 1, 30, n_classes)
    weight = np.random.default_rng(seed).uniform(0.2, 2, 30)
    result = varimp.permutation(forest, X, y, sample_weight=weight)
    share = weight / weight.sum()
    own = squared_losses(outputs(forest, X), y)
    for position, column in enumerate(X):
        pairs, receivers = all_pairs(X, column)
        rise = squared_losses(outputs(forest, pairs), y[receivers]).reshape(30, 30) - own[:, None]
        value = share @ rise.mean(axis=1)
        influence = share * (rise.mean(axis=1) - value) + (share @ rise - value) / 30
        assert result.values[position] == pytest.approx(value, abs=1e-10)
        assert result.errors[position] == pytest.approx(np.sqrt(influence @ influence * 30 / 29), abs=1e-10)
    assert result["constant"] == 0


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_out_of_bag_rows_match_brute_force(n_classes):
    X, y = awkward_table(3, 24, n_classes)
    forest = forest_for(n_classes, 5).fit(X, y)
    ensemble, voters = forest.ensemble_, out_of_bag(tree_seeds(0, 5), np.arange(24))

    def loss(frame, receivers):
        table, scored = as_table(frame), voters[receivers].any(axis=1)
        rows = np.column_stack([feature.read(table, j) for j, feature in enumerate(ensemble.features)])
        leaves = [
            [naive_leaf(ensemble, t, row) for t in np.flatnonzero(voters[i])]
            for row, i in zip(rows[scored], receivers[scored], strict=True)
        ]
        mean = np.array([ensemble.value[nodes].mean(axis=0) for nodes in leaves])
        return squared_losses(
            per_class(mean, n_classes) if n_classes else mean[:, 0], y[receivers[scored]]
        ).mean()

    result = varimp.permutation(forest, X, y)
    assert result.baseline == pytest.approx(loss(X, np.arange(24)))
    np.testing.assert_allclose(
        result.values, [loss(*all_pairs(X, c)) - result.baseline for c in X], atol=1e-10
    )


def test_only_the_training_rows_in_order_are_out_of_bag():
    X, y = plain_table()
    forest = ForestRegressor(50).fit(X, y)
    default = varimp.permutation(forest, X, y)
    on_training = varimp.permutation(forest, X, y, oob=False)
    assert default.baseline == pytest.approx(np.mean((forest.oob_prediction_ - y) ** 2))
    assert default.p_values[2] > 0.05 > on_training.p_values[2]
    with pytest.raises(InputError, match="same order"):
        varimp.permutation(forest, X[::-1], y[::-1], oob=True)


def test_threads_change_nothing():
    X, y = plain_table(n_rows=3000)
    forest = ForestRegressor(20).fit(X, y)
    assert varimp.permutation(forest, X, y, n_jobs=1) == varimp.permutation(forest, X, y, n_jobs=3)


def test_builtin_lists_unused_columns_and_counts_every_split():
    X, y = awkward_table(0)
    forest = ForestRegressor(10).fit(X, y)
    counts = varimp.builtin(forest, kind="split_count")
    impurity = varimp.builtin(forest)
    assert counts.features == impurity.features == tuple(X)
    assert counts["constant"] == impurity["constant"] == 0
    assert counts.values.sum() == (len(forest.ensemble_.feature) - 10) / 2
    assert impurity.values.sum() == pytest.approx(1)
