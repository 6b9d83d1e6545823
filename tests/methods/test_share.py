from itertools import combinations
from math import comb

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from sklearn.tree import DecisionTreeRegressor

import varimp
from tests.share_simulation import simulate, simulate_drift
from tests.support import awkward_table, class_counts, plain_table, seeds, task_for
from varimp import InputError
from varimp.data.table import as_table
from varimp.data.target import as_target
from varimp.forest import squares
from varimp.forest.dealing import Dealer
from varimp.forest.growth import prepare
from varimp.forest.orders import Players, bands_of
from varimp.forest.shares import play, total_of_bands
from varimp.kernels.forest.grow import new_workspace
from varimp.kernels.forest.prefixes import Credit, Orders, credit_features, new_buffers
from varimp.work import Workers


def training_of(X, y, n_classes=0, weight=None):
    return prepare(as_table(X), as_target(y, len(y), task_for(n_classes), weight), Workers(1))


def row_gains(training, blocks, min_leaf, players):
    """(rows, players): each row's gain from adding each list of columns, in this order."""
    data, n_rows, n_players = training.data, len(blocks), len(players)
    sizes = list(map(len, players))
    orders = Orders(
        players=np.arange(n_players)[None],
        n_before=0,
        credited=np.ones((1, n_players), bool),
        starts=np.cumsum([0, *sizes]),
        columns=np.concatenate(players),
        features=np.repeat(np.arange(n_players), sizes),
    )
    credit = Credit(np.arange(n_rows), np.zeros((n_rows, n_players + 1)), np.zeros(1, np.int64))
    work = new_workspace(data, training.n_outputs, np.zeros(1, bool))._replace(weight=data.weight)
    buffers = new_buffers(n_rows, sum(sizes), n_players + 1, training.n_outputs)
    credit_features(data, blocks.astype(np.uint8), min_leaf, orders, work, buffers, credit)
    assert not buffers.changes.any()
    return credit.gains[:, :-1] * training.spread**2 / data.weight[:, None]


def plain_losses(X, y, blocks, min_leaf):
    """Each row's mean product of residuals, from scikit-learn's trees on the other three blocks."""
    tree = DecisionTreeRegressor(min_samples_leaf=min_leaf)
    residuals = np.array([y - tree.fit(X[blocks == one], y[blocks == one]).predict(X) for one in range(4)])
    residuals[blocks, np.arange(len(y))] = 0
    return sum(first * second for first, second in combinations(residuals, 2)) / 3


def shapley_values(worth, n_players):
    values = np.zeros(n_players)
    for size in range(n_players):
        for before in combinations(range(n_players), size):
            for player in set(range(n_players)) - set(before):
                gain = worth(sorted([*before, player])) - worth(list(before))
                values[player] += gain / comb(n_players - 1, size) / n_players
    return values


@pytest.mark.kernels
@given(seeds, class_counts)
def test_growing_all_prefixes_as_one_equals_growing_each_alone(seed, n_classes):
    rng = np.random.default_rng(seed)
    X, y = awkward_table(seed, n_rows := int(rng.choice([24, 90, 700])), n_classes)
    training = training_of(X, y, n_classes, rng.uniform(0.2, 3, n_rows))
    order, blocks, min_leaf = rng.permutation(8), rng.permutation(n_rows) % 4, int(rng.integers(1, 6))
    together = row_gains(training, blocks, min_leaf, list(order[:, None])).cumsum(axis=1)
    alone = [row_gains(training, blocks, min_leaf, [order[:size]]) for size in range(1, 9)]
    np.testing.assert_allclose(together, np.hstack(alone), atol=1e-9)


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(5))
def test_each_prefix_gains_what_scikit_learns_trees_do(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(1200, 4)).astype(float)  # With two values, no cut can lie elsewhere.
    y, blocks = X @ [3, 2, 1, 0] + X[:, 0] * X[:, 3] + rng.normal(size=1200), rng.permutation(1200) % 4
    losses = [plain_losses(X[:, :size] if size else 0 * X, y, blocks, 25) for size in range(5)]
    found = row_gains(training_of(X, y), blocks, 25, [[0], [1], [2], [3]])
    np.testing.assert_allclose(found, -np.diff(losses, axis=0).T, atol=1e-5)


@pytest.mark.parametrize("few_players", [1, 12])
def test_sampled_orders_give_the_mean_over_all_subsets(few_players, monkeypatch):
    monkeypatch.setattr("varimp.forest.orders.FEW_PLAYERS", few_players)
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(4000, 5)).astype(float)
    X[:, 4] = np.where(rng.random(4000) < 0.8, X[:, 0], X[:, 4])
    y, blocks = 2 * X[:, 0] + 2 * X[:, 1] * X[:, 2] + rng.normal(size=4000), np.arange(4000) % 4
    training, players = training_of(X, y), Players.of([[column] for column in range(5)])
    game = squares.Game(
        Dealer(training.data, np.arange(4000), None, blocks), players, 1, np.arange(4000), (4000, 1), 20
    )
    found = total_of_bands(play(game, training.spread**2, 0, Workers(2)))[0].value
    exact = shapley_values(lambda kept: -plain_losses(X[:, kept] if kept else 0 * X, y, blocks, 20).mean(), 5)
    np.testing.assert_allclose(found, exact, atol=0.01 * exact.sum())


@given(seeds)
def test_a_round_credits_each_player_once_in_each_band(seed):
    rng = np.random.default_rng(seed)
    players = Players.of([[column] for column in range(rng.integers(1, 50))])
    bands = bands_of(len(players), 8)
    assert [place for band in bands for place in range(*band)] == list(range(len(players)))
    for band in bands:
        for orders in players.square(band, 4, rng):
            assert all(len(set(order)) == band.stop for order in orders.players.tolist())
            credited = orders.players[:, band.start :][orders.credited[:, band.start :]]
            assert sorted(credited) == list(range(len(players)))


def test_the_gaussian_closed_form():
    covariance = np.eye(5)
    covariance[0, 1] = covariance[1, 0] = 0.8
    covariance[2, 3] = covariance[3, 2] = -0.5
    slopes, rng = np.array([1, 0, 0.7, 0.5, 0]), np.random.default_rng(0)
    X = rng.multivariate_normal(np.zeros(5), covariance, 8000)

    def explained(kept):
        with_y = (covariance @ slopes)[kept]
        return with_y @ np.linalg.solve(covariance[np.ix_(kept, kept)], with_y)

    exact = shapley_values(explained, 5)
    found = varimp.share(X, X @ slopes + rng.normal(0, 0.7, 8000))
    np.testing.assert_allclose(found.values, exact, atol=0.03 * exact.sum())


@pytest.mark.parametrize("seed", range(4))
def test_copies_lags_and_a_pure_interaction_are_found(seed):
    rng = np.random.default_rng(seed)
    a, b, error, *noise = rng.normal(size=(7, 1000))
    series = np.convolve(rng.normal(size=1030), np.ones(20), "valid")
    lags = [series[lag : lag + 1000] for lag in range(4)]
    for causes, y in (([a, a, a], a), (lags, series[4:1004] / 2), ([a, b], 2 * np.sign(a * b))):
        found = varimp.share(np.column_stack([*causes, *noise]), y + error, random_state=seed)
        assert (found.adjusted() < 0.05).tolist() == [True] * len(causes) + [False] * 4


def test_ten_copies_in_a_group_weigh_as_one():
    X, y = plain_table(n_rows=1500)
    copies = {f"a{number}": X["a"] for number in range(9)}
    X = X.assign(echo=X["a"] + X["c"] / 2)
    once, loose = varimp.share(X, y), varimp.share(X.assign(**copies), y)
    grouped = varimp.share(X.assign(**copies), y, groups={"all": ["a", *copies]})
    assert grouped["all"] == pytest.approx(once["a"], rel=0.05)
    assert grouped["echo"] == pytest.approx(once["echo"], rel=0.1)
    assert loose["echo"] < 0.3 * once["echo"]


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_the_values_add_up_to_the_gain_over_guessing(n_classes):
    X, y = awkward_table(0, 1500, n_classes)
    found = varimp.share(X, y, task="classification" if n_classes else None)
    one_hot = np.eye(n_classes)[y] if n_classes else y[:, None]
    guessing = one_hot.var(axis=0).sum() / (2 if n_classes == 2 else 1)
    assert found.values.sum() + found.baseline == pytest.approx(guessing)
    assert 0.3 * guessing < found.values.sum() < guessing
    assert [name for name, p in zip(X, found.adjusted(), strict=True) if p >= 0.05] == [
        "wild",
        "constant",
        "many",
    ]
    assert found["constant"] == 0
    assert "of signal" in str(found)
    if n_classes:
        parts = [one.values * np.mean(y == label) for label, one in found.by_class.items()]
        np.testing.assert_allclose(sum(parts), found.values, atol=0.01 * guessing)


def test_weights_decide_whose_signal_counts():
    X, _ = plain_table(n_rows=2000)
    odd = np.arange(2000) % 2
    y = np.where(odd, X["a"], X["b"])
    for weight, cause in ((odd, "a"), (1 - odd + 1e-4, "b")):
        found = varimp.share(X, y, sample_weight=weight)
        assert found[cause] == pytest.approx(1, abs=0.12)
        assert found.values.sum() - found[cause] < 0.02


def test_a_subjects_rows_stay_together():
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(150), 8)
    trait, effect = rng.normal(size=(2, 150))
    X = pd.DataFrame({"trait": trait[subject], "dose": rng.normal(size=1200)})
    y = X["dose"] + 2 * effect[subject]
    assert varimp.share(X, y).p_values[0] < 0.001
    found = varimp.share(X, y, cv_groups=subject)
    assert (found.p_values < 0.05).tolist() == [False, True]
    assert found.n_independent == 150


@pytest.mark.parametrize("classes", [False, True])
def test_intervals_and_tests_hold_their_level(classes):
    causes_covered, noise_covered, false_alarms = simulate(300, classes, 30)
    assert min(causes_covered, noise_covered) >= 0.92
    assert false_alarms <= 0.05


def test_unrelated_random_walks_get_no_credit_with_time():
    found, _, false_alarms = simulate_drift(500, 25)
    assert found >= 0.9
    assert false_alarms <= 0.05


@settings(max_examples=5)
@given(seeds, class_counts)
def test_threads_and_backends_change_nothing(seed, n_classes):
    call = {"X": (table := awkward_table(seed, 120, n_classes))[0], "y": table[1], "random_state": seed}
    with joblib.parallel_config(backend="loky"):
        apart = varimp.share(**call, n_jobs=2)
    assert varimp.share(**call, n_jobs=1) == varimp.share(**call, n_jobs=3) == apart


@pytest.mark.parametrize("n_rows", [100, 9000])
def test_a_cache_spares_every_square_and_misses_on_other_rows(n_rows, tmp_path, monkeypatch):
    X, y = plain_table(n_rows=n_rows)
    first = varimp.share(X, y, cache=tmp_path)
    assert varimp.share(X, y[::-1], cache=tmp_path) == varimp.share(X, y[::-1])
    monkeypatch.setattr(squares, "credit_features", None)
    assert varimp.share(X, y, cache=tmp_path) == first


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.ones((400, 2, 2))}, "shape"),
        ({"task": "nonsense", "offset": np.zeros(400)}, "task"),
        ({"cv_groups": np.arange(400) % 3}, "at least 4"),
        ({"groups": {"first": ["a", "b"], "second": ["a", "c"]}}, "'a' can be in only one group"),
    ],
)
def test_refusals(change, message):
    X, y = plain_table()
    with pytest.raises(InputError, match=message):
        varimp.share(**{"X": X, "y": y} | change)
