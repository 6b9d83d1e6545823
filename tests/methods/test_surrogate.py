import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import varimp
from tests.support import awkward_table, class_counts, forest_for, naive_leaf, plain_table, seeds
from tests.zoo import light_r
from varimp import InputError
from varimp.data.table import as_table
from varimp.data.target import as_target
from varimp.data.tasks.regression import Regression

pytestmark = pytest.mark.kernels

RPART = json.loads((Path(__file__).parents[1] / "rpart.json").read_text())["cases"]


@pytest.mark.parametrize("case", RPART, ids=lambda case: f"{case['table']}-{case['max_surrogates']}")
def test_equal_to_rpart_on_the_same_tree(case):
    X, y = getattr(datasets, f"load_{case['table']}")(
        return_X_y=True, **({"scaled": False} if case["table"] == "diabetes" else {})
    )
    kind = DecisionTreeRegressor if case["table"] == "diabetes" else DecisionTreeClassifier
    tree = kind(max_depth=case["depth"], min_samples_leaf=case["min_leaf"], random_state=0)
    result = varimp.surrogate(tree, X, y, "rpart", max_surrogates=case["max_surrogates"])
    np.testing.assert_allclose(result.values, case["importance"], atol=1e-6)


def test_the_worked_gini_example(tmp_path):
    X = pd.DataFrame({"x": np.repeat([0, 1], 50)})
    y = np.repeat([0, 1, 0, 1], [45, 5, 5, 45])
    result = varimp.surrogate(DecisionTreeClassifier(), X.assign(mirror=-X["x"]), y)
    assert result.splits["improvement"].tolist() == pytest.approx([0.5 - 0.18] * 2)
    assert result.splits[["role", "rows", "agreement"]].to_numpy().tolist() == [
        ["split", 100, 1],
        ["surrogate", 100, 1],
    ]
    assert {rule[0] for rule in result.splits["goes_left"]} == {"<", ">"}
    result.save(tmp_path / "result.json")
    pd.testing.assert_frame_equal(varimp.load(tmp_path / "result.json").splits, result.splits)


def test_a_masked_near_copy_ranks_second():
    X, _ = plain_table(n_rows=1000)
    X["echo"] = X["a"] + 0.2 * X.pop("c")
    y = 3 * (X["a"] > 0) + (X["b"] > 0)
    tree = DecisionTreeRegressor().fit(X, y)
    result = varimp.surrogate(tree, X, y)
    assert varimp.builtin(tree, kind="split_count")["echo"] == 0
    assert result.to_frame().index.tolist() == ["a", "echo", "b"]
    assert result.masks.iloc[0, :2].tolist() == ["echo", "a"]


def naive_importance(ensemble, rows, ideal, draws):
    """Try every split of every column at every node."""

    def squares(chosen, weight):
        mean = np.average(ideal[chosen], axis=0, weights=weight[chosen]) if chosen.any() else 0
        return weight[chosen] @ ((ideal[chosen] - mean) ** 2).sum(axis=1)

    def gain(inside, left, weight):
        return squares(inside, weight) - squares(inside & left, weight) - squares(inside & ~left, weight)

    def leaves_below(node):
        return (
            [node]
            if ensemble.feature[node] < 0
            else leaves_below(ensemble.left[node]) + leaves_below(ensemble.right[node])
        )

    totals = np.zeros(rows.shape[1])
    for node, tree in zip(ensemble.splits, ensemble.tree_of_split, strict=True):
        leaves, weight = [naive_leaf(ensemble, tree, row) for row in rows], draws[tree]
        inside, left = (
            np.isin(leaves, leaves_below(top)) & (weight > 0) for top in (node, ensemble.left[node])
        )
        totals[ensemble.feature[node]] += gain(inside, left, weight)
        for column, values in enumerate(rows.T):
            known = inside & ~np.isnan(values)
            distinct = np.unique(values[known])
            if ensemble.features[column].levels is None:
                options = [(values <= cut) == low for cut in distinct[:-1] for low in (True, False)]
            else:
                options = [
                    np.isin(values, distinct[list(chosen)])
                    for chosen in product([False, True], repeat=len(distinct))
                ][1:-1]
            if options and column != ensemble.feature[node]:
                best = max(options, key=lambda option: round(weight[known] @ (option == left)[known], 9))
                totals[column] += gain(known, best, weight)
    return 100 * totals / totals.max()


@settings(max_examples=12)
@given(seeds, class_counts)
def test_a_forest_equals_its_naive_twin(seed, n_classes):
    X, y = awkward_table(seed, 50, n_classes)
    X, weight = X.drop(columns="many"), np.random.default_rng(seed).uniform(0.5, 2, 50)
    forest = forest_for(n_classes, 2, max_depth=3, random_state=seed).fit(X, y, weight)
    rows = np.column_stack(
        [feature.read(as_table(X), j) for j, feature in enumerate(forest.ensemble_.features)]
    )
    expected = naive_importance(
        forest.ensemble_,
        rows,
        np.eye(n_classes)[y] if n_classes else y[:, None],
        [forest.tree_weights(t, as_target(y, len(y), Regression(), weight)) for t in (0, 1)],
    )
    np.testing.assert_allclose(
        varimp.surrogate(forest, X, y, sample_weight=weight).values, expected, atol=1e-8
    )


def test_without_surrogates_it_is_the_forests_own_gain():
    X, y = plain_table()
    forest = RandomForestRegressor(5).fit(X, y)
    gain = varimp.builtin(forest, kind="total_gain").values
    np.testing.assert_allclose(
        varimp.surrogate(forest, X, y, max_surrogates=0).values, 100 * gain / gain.max()
    )


def test_a_perfect_categorical_surrogate_counts_in_full():
    X = pd.DataFrame({"number": np.arange(60) % 3}).assign(label=lambda frame: frame["number"].astype(str))
    assert varimp.surrogate(forest_for(0, 1), X, X["number"] ** 2, "rpart").values == pytest.approx(
        [100, 100]
    )


def test_boosters_are_refused_with_the_reason():
    with pytest.raises(InputError, match="errors left by the earlier ones"):
        varimp.surrogate(light_r(), *plain_table())


def test_oob_impurity_follows_its_definition():
    X, y = plain_table(n_rows=60, n_classes=3)
    forest = RandomForestClassifier(4, random_state=0).fit(X, y)
    centred = np.eye(3)[y] - 1 / 3
    expected = np.zeros(3)
    for member, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        rows, tree = np.setdiff1d(range(60), drawn), member.tree_
        for row in rows:
            path = member.decision_path(X.to_numpy()[[row]]).indices
            np.add.at(
                expected,
                tree.feature[path[:-1]],
                np.diff(tree.value[path, 0], axis=0) @ centred[row] / len(rows) / 4,
            )
    np.testing.assert_allclose(varimp.builtin(forest, X, y, kind="oob_impurity").values, expected)
    with pytest.raises(InputError, match="same order"):
        varimp.builtin(forest, X[::-1], y[::-1], kind="oob_impurity")


def test_with_no_signal_only_oob_impurity_ignores_the_number_of_levels():
    runs = {kind: [] for kind in ("split_count", "impurity", "oob_impurity")}
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = np.column_stack(
            [*(rng.integers(levels, size=120) for levels in (2, 4, 10, 20)), rng.normal(size=120)]
        )
        y = rng.integers(2, size=120)
        forest = RandomForestClassifier(15, random_state=seed).fit(X, y)
        for kind, found in runs.items():
            found.append(varimp.builtin(forest, X, y, kind=kind).values)
    assert all((np.diff(np.mean(runs[kind], axis=0)) > 0).all() for kind in ("split_count", "impurity"))
    assert (
        np.abs(np.mean(runs["oob_impurity"], axis=0)) < 3 * np.std(runs["oob_impurity"], axis=0) / np.sqrt(60)
    ).all()


def test_a_trees_class_weights_count():
    X, y = plain_table(n_classes=2)
    tree = DecisionTreeClassifier(max_depth=4, class_weight={0: 1, 1: 9}).fit(X, y)
    expected = 100 * tree.feature_importances_ / tree.feature_importances_.max()
    np.testing.assert_allclose(varimp.surrogate(tree, X, y, max_surrogates=0).values, expected, atol=1e-9)
