"""Each model is scored by what it was trained for, as a plain loop with the library's own metric has it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from lightgbm import LGBMClassifier, LGBMRanker, LGBMRegressor
from sklearn import metrics as sk
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import (
    GammaRegressor,
    LogisticRegression,
    PoissonRegressor,
    QuantileRegressor,
    Ridge,
    TweedieRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRanker, XGBRegressor

import varimp
from tests.support import all_pairs, hide_libraries, needs, plain_table, seeds, shuffles, swapped
from tests.trained import claims, lifetimes, naive_c_index, naive_ndcg, searches, signed, spread
from varimp import InputError
from varimp.data.target import as_target
from varimp.data.tasks.ranking import Ranking
from varimp.data.tasks.survival import Survival, as_records
from varimp.stats.estimate import sample_of
from varimp.stats.objectives import own_metric

lightgbm = partial(LGBMRegressor, n_estimators=30, num_leaves=8, verbose=-1)
xgboost = partial(XGBRegressor, n_estimators=30, max_depth=3)
tweedie = partial(sk.mean_tweedie_deviance, power=1.3)
pinball = partial(sk.mean_pinball_loss, alpha=0.8)


def catboost(loss):
    return needs("catboost").CatBoostRegressor(
        40, depth=3, loss_function=loss, verbose=0, allow_writing_files=False
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


MODELS = [
    ("poisson", sk.mean_poisson_deviance, lambda: lightgbm(objective="poisson")),
    ("poisson", sk.mean_poisson_deviance, lambda: xgboost(objective="count:poisson")),
    ("poisson", sk.mean_poisson_deviance, lambda: catboost("Poisson")),
    ("poisson", sk.mean_poisson_deviance, lambda: HistGradientBoostingRegressor("poisson", max_iter=20)),
    ("poisson", sk.mean_poisson_deviance, lambda: RandomForestRegressor(5, criterion="poisson")),
    ("poisson", sk.mean_poisson_deviance, lambda: make_pipeline(StandardScaler(), PoissonRegressor())),
    ("gamma", sk.mean_gamma_deviance, lambda: lightgbm(objective="gamma")),
    ("gamma", sk.mean_gamma_deviance, lambda: xgboost(objective="reg:gamma")),
    ("gamma", sk.mean_gamma_deviance, GammaRegressor),
    ("tweedie", tweedie, lambda: lightgbm(objective="tweedie", tweedie_variance_power=1.3)),
    ("tweedie", tweedie, lambda: xgboost(objective="reg:tweedie", tweedie_variance_power=1.3)),
    ("tweedie", tweedie, lambda: catboost("Tweedie:variance_power=1.3")),
    ("tweedie", tweedie, lambda: TweedieRegressor(power=1.3)),
    ("pinball", pinball, lambda: lightgbm(objective="quantile", alpha=0.8)),
    ("pinball", pinball, lambda: xgboost(objective="reg:quantileerror", quantile_alpha=0.8)),
    ("pinball", pinball, lambda: catboost("Quantile:alpha=0.8")),
    ("pinball", pinball, lambda: GradientBoostingRegressor(loss="quantile", alpha=0.8, n_estimators=20)),
    ("pinball", pinball, lambda: HistGradientBoostingRegressor("quantile", quantile=0.8, max_iter=20)),
    ("pinball", pinball, lambda: QuantileRegressor(quantile=0.8, alpha=0)),
    ("mae", sk.mean_absolute_error, lambda: lightgbm(objective="l1")),
    ("mse", sk.mean_squared_error, lambda: lightgbm(objective="huber")),
]


@pytest.mark.parametrize(("name", "loss", "make"), MODELS)
def test_the_metric_follows_the_objective(name, loss, make, rng):
    X, counts, _ = claims(rng, 340)
    y = counts + (name == "gamma") * 0.5
    model = make().fit(X[40:], y[40:])
    rows, truth = X[:40], y[:40]
    result = varimp.permutation(model, rows, truth)
    if result.route == "exact":
        pairs, receivers = all_pairs(rows, "a")
        permuted = loss(truth[receivers], model.predict(pairs))
    else:
        assert result.route == "linear shuffles"
        permuted = np.mean(
            [loss(truth, model.predict(swapped(rows, "a", one))) for one in shuffles(0, 40, 5)]
        )
    assert result.metric == name
    assert (result.baseline, result.baseline + result["a"]) == pytest.approx(
        (loss(truth, model.predict(rows)), permuted), rel=1e-4
    )
    assert np.isfinite(result.low).all()
    assert varimp.drop_column(make(), X, y, cv=2, features="a").metric == name


@pytest.mark.parametrize("installed", [True, False])
@pytest.mark.parametrize("place", [9, 10, 11, 13, 14, 15])
def test_a_file_keeps_its_objective(place, installed, rng, tmp_path, monkeypatch):
    X, y, _ = claims(rng, 200)
    model, path = MODELS[place][2]().fit(X, y), tmp_path / "model.json"
    options = {"format": "json"} if "CatBoost" in type(model).__name__ else {}
    getattr(model, "booster_", model).save_model(str(path), **options)
    live = varimp.permutation(model, X, y)
    if not installed:
        hide_libraries(monkeypatch)
    assert varimp.permutation(path, X, y).values == pytest.approx(live.values, rel=1e-4)


def test_a_column_that_sets_the_spread_helps_a_quantile(rng):
    model = lightgbm(objective="quantile", alpha=0.9, n_estimators=100).fit(*spread(rng))
    result = varimp.permutation(model, *spread(rng))
    assert (result.low > 0).tolist() == [True, True, False]
    assert result["b"] > result["a"]
    assert "quantile 0.9" in " ".join(result.notes)


def test_several_quantiles_are_each_scored_at_their_own(rng):
    X, y = spread(rng, 300)
    model = xgboost(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]).fit(X, y)
    each = [
        sk.mean_pinball_loss(y, one, alpha=level)
        for level, one in zip((0.1, 0.9), model.predict(X).T, strict=True)
    ]
    assert varimp.permutation(model, X, y).baseline == pytest.approx(np.mean(each), rel=1e-5)
    assert varimp.drop_column(model, X, y).order[-1] == 2


def test_a_number_in_the_metrics_name():
    X, y = plain_table()
    model = Ridge().fit(X, y)
    assert varimp.permutation(model, X, y, metric="pinball:0.8").baseline == pytest.approx(
        pinball(y, model.predict(X))
    )
    for name in ("pinball:2", "pinball:high", "tweedie:0.5"):
        with pytest.raises(InputError, match=name):
            varimp.permutation(model, X, y, metric=name)


def with_offset(model, X, offset):
    if isinstance(model, LGBMRegressor):
        return np.exp(model.predict(X, raw_score=True) + offset)
    if isinstance(model, XGBRegressor):
        return model.predict(X, base_margin=offset)
    if hasattr(model, "tree_count_"):
        return model.predict(needs("catboost").Pool(X, baseline=offset))
    return model.predict(X) * np.exp(offset)


def fit_with_offset(model, X, y, offset):
    keywords = {"LGBM": "init_score", "XGBR": "base_margin", "CatB": "baseline"}
    if keyword := keywords.get(type(model).__name__[:4]):
        return model.fit(X, y, **{keyword: offset})
    return model.fit(X, y / np.exp(offset), sample_weight=np.exp(offset))


@pytest.mark.parametrize("place", range(4))
def test_offsets_count_in_fits_and_in_predictions(place, rng):
    make, (X, y, offset) = MODELS[place][2], claims(rng, 1500)
    test, train = np.arange(40), np.arange(40, 1500)

    def deviance(model, rows, places):
        return sk.mean_poisson_deviance(y[places], with_offset(model, rows, offset[places]))

    model = fit_with_offset(make(), X.iloc[train], y[train], offset[train])
    narrow = fit_with_offset(make(), X.iloc[train, [0, 2]], y[train], offset[train])
    full = deviance(model, X[:40], test)
    exact = varimp.permutation(model, X[:40].assign(log_years=offset[:40]), y[:40], offset="log_years")
    assert exact.route == "exact"
    assert exact["b"] == pytest.approx(deviance(model, *all_pairs(X[:40], "b")) - full, rel=1e-4)
    shuffled = varimp.permutation(model, X[:40], y[:40], offset=offset[:40], n_repeats=1)
    assert shuffled["b"] == pytest.approx(
        deviance(model, swapped(X[:40], "b", shuffles(0, 40, 1)[0]), test) - full, rel=1e-4
    )
    refits = varimp.drop_column(make(), X, y, offset=offset, cv=[(train, test)])
    assert refits["b"] == pytest.approx(deviance(narrow, X.iloc[test, [0, 2]], test) - full, rel=1e-3)


def test_a_forgotten_offset_comes_first(rng):
    model = fit_with_offset(lightgbm(objective="poisson"), *claims(rng))
    X, y, offset = claims(rng)
    assert "trained with an exposure" in varimp.permutation(model, X, y).notes[0]
    y, offset = rng.poisson(model.predict(X) * np.exp(offset + 1)), offset + 1
    right, wrong = varimp.permutation(model, X, y, offset=offset), varimp.permutation(model, X, y)
    assert (right.beats_guessing, right.low[1] > 0) == (True, True)
    assert wrong.beats_guessing is False
    assert "offset" in wrong.notes[0]
    assert "no better than guessing" in repr(wrong).splitlines()[1]
    assert "█" not in repr(wrong)


@pytest.mark.parametrize("kind", [LGBMClassifier, XGBClassifier])
def test_an_offset_for_two_classes(kind, rng):
    X, y = plain_table(n_classes=2)
    offset, keyword = rng.normal(size=400), "init_score" if kind is LGBMClassifier else "base_margin"
    model = kind(n_estimators=10, verbosity=0).fit(X, y, **{keyword: offset})
    raw = (
        model.predict(X, raw_score=True) + offset
        if kind is LGBMClassifier
        else model.predict(X, output_margin=True, base_margin=offset)
    )
    result = varimp.permutation(model, X, y, offset=offset, metric=["log_loss", "roc_auc"])
    assert result.baseline == pytest.approx(sk.log_loss(y, 1 / (1 + np.exp(-raw))), rel=1e-4)
    assert result.by_metric["roc_auc"].baseline == pytest.approx(sk.roc_auc_score(y, raw), rel=1e-4)
    with pytest.raises(InputError, match="can't be fitted with an offset"):
        varimp.drop_column(LogisticRegression(), X, y, offset=offset)


def test_an_offset_for_squared_error_is_added(rng):
    (X, y), offset = plain_table(), rng.normal(size=400)
    shifted = varimp.drop_column(lightgbm(boost_from_average=False), X, y + offset, offset=offset)
    assert shifted.values == pytest.approx(
        varimp.drop_column(lightgbm(boost_from_average=False), X, y).values, abs=1e-3
    )


def test_an_exposure_of_zero_is_refused(rng):
    X, y, offset = claims(rng, 100)
    with pytest.raises(InputError, match="infinite in 1 rows"):
        varimp.drop_column(PoissonRegressor(), X, y, offset=np.append(offset[1:], -np.inf))


@pytest.mark.kernels
@settings(max_examples=25, deadline=None, derandomize=True)
@given(seeds)
def test_the_c_index_and_its_influences_equal_all_pairs(seed):
    rng = np.random.default_rng(seed)
    y = as_records(rng.integers(1, 8, 30), np.append(rng.random(29) < 0.6, True))
    risk, weight = rng.integers(6, size=30).astype(float), rng.uniform(0.5, 2, 30)
    target = as_target(y, 30, Survival(), weight)
    found = own_metric("c_index", target).measure(risk[:, None], sample_of(target, np.arange(30)))
    nudged = [naive_c_index(y, risk, weight * (1 + 1e-6 * one)) for one in np.eye(30)]
    assert found.value == pytest.approx(naive_c_index(y, risk, weight))
    assert found.influence == pytest.approx((np.array(nudged) - found.value) / 1e-6, abs=1e-6)


@pytest.mark.kernels
@settings(max_examples=25, deadline=None, derandomize=True)
@given(seeds)
def test_ndcg_equals_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    query, relevance, scores = (rng.integers(most, size=40) for most in (9, 3, 4))
    for doubling, name, k in ((False, "ndcg", None), (True, "ndcg:3", 3)):
        target = replace(as_target(relevance, 40, Ranking(doubling=doubling)), query=query)
        found = own_metric(name, target).measure(scores[:, None] * 1.0, sample_of(target, np.arange(40)))
        assert found.value == pytest.approx(
            naive_ndcg(2**relevance - 1 if doubling else relevance, scores, query, k)
        )


def test_cox_is_scored_by_the_c_index(rng):
    X, y = lifetimes(rng)
    model = xgboost(objective="survival:cox").fit(X[400:], signed(y[400:]))
    rows, truth = X[:400], y[:400]
    result = varimp.permutation(model, rows, signed(truth))
    shuffled = [naive_c_index(truth, model.predict(swapped(rows, "a", one))) for one in shuffles(0, 400, 5)]
    assert result["a"] == pytest.approx(
        naive_c_index(truth, model.predict(rows)) - np.mean(shuffled), abs=1e-4
    )
    assert (result.metric, (result.low > 0).tolist()) == ("c_index", [True, True, False])
    assert result == varimp.permutation(model, rows, truth)
    with pytest.raises(InputError, match="censored"):
        varimp.permutation(model, rows, truth, metric="mse")


def test_a_scorers_stated_direction_is_believed(rng):
    X, y = lifetimes(rng, 300)
    model = xgboost(objective="survival:cox").fit(X, signed(y))

    def concordance(times, risk):
        return naive_c_index(as_records(np.abs(times), times > 0), risk)

    own = varimp.permutation(model, X, signed(y)).values
    for scorer in (sk.make_scorer(concordance), concordance):
        assert varimp.permutation(model, X, signed(y), metric=scorer).values == pytest.approx(own, abs=1e-4)


def test_a_deviance_scorer_takes_a_target_with_zeros(rng):
    X, y, _ = claims(rng, 300)
    model = TweedieRegressor(power=1.3).fit(X, y)
    own = varimp.permutation(model, X, y).values
    for scorer in (sk.make_scorer(sk.mean_tweedie_deviance, greater_is_better=False, power=1.3), tweedie):
        assert varimp.permutation(model, X, y, metric=scorer).values == pytest.approx(own)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_a_ranker_is_scored_within_its_queries(library, rng):
    X, y, query = searches(rng, 400)
    train = np.flatnonzero(query >= 150)[np.argsort(query[query >= 150], kind="stable")]
    test = np.flatnonzero(query < 150)

    def fitted(names):
        rows, sizes = X.iloc[train][names], np.bincount(query[train])[150:]
        if library == "catboost":
            ranker = needs("catboost").CatBoostRanker(
                30, depth=3, random_seed=0, verbose=0, allow_writing_files=False
            )
            return ranker.fit(rows, y[train], group_id=query[train])
        kind = LGBMRanker if library == "lightgbm" else XGBRanker
        return kind(n_estimators=30, max_depth=3, verbosity=-(library == "lightgbm"), random_state=0).fit(
            rows, y[train], group=sizes
        )

    def ndcg(model, names):
        gains = y[test] if library == "catboost" else 2 ** y[test] - 1
        return naive_ndcg(gains, model.predict(X.iloc[test][names]), query[test])

    model = fitted(["a", "b", "c"])
    full = ndcg(model, ["a", "b", "c"])
    for method in (varimp.permutation, varimp.conditional):
        result = method(model, X.iloc[test].assign(search=query[test]), y[test], query="search")
        assert (result.metric, result.n_independent, result.baseline) == ("ndcg", 150, pytest.approx(full))
        assert result.low[0] > 0
        assert abs(result["b"]) < 0.1 * result["a"]
    refits = varimp.drop_column(model, X, y, query=query, cv=[(np.sort(train), test)])
    assert refits["a"] == pytest.approx(full - ndcg(fitted(["b", "c"]), ["b", "c"]))
    for method in (varimp.permutation, varimp.drop_column):
        with pytest.raises(InputError, match="query"):
            method(model, X, y)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_loss_of_your_own_is_exact(n_classes):
    X, y = plain_table(n_rows=60, n_classes=n_classes)
    y = np.array(["low", "mid", "top"])[y] if n_classes else y
    model = (
        LGBMClassifier(verbose=-1, min_child_samples=5) if n_classes else lightgbm(min_child_samples=5)
    ).fit(X, y)

    def cost(truth, prediction):
        if n_classes:
            return np.where(truth == "mid", 5 - 5 * prediction.T[1 if n_classes == 3 else ...], 0.1)
        return np.maximum(truth - prediction, 0.2 * (prediction - truth))

    def mean_cost(rows, places):
        predicted = (
            model.predict_proba(rows)[:, 1 if n_classes == 2 else slice(None)]
            if n_classes
            else model.predict(rows)
        )
        return cost(y[places], predicted).mean()

    result = varimp.permutation(model, X, y, metric=varimp.Loss(cost))
    assert (result.route, result.metric, result.low[0] > 0) == ("exact", "cost", True)
    assert result["a"] == pytest.approx(mean_cost(*all_pairs(X, "a")) - mean_cost(X, slice(None)))
    with pytest.raises(InputError, match="one number per row"):
        varimp.permutation(model, X, y, metric=varimp.Loss(lambda truth, prediction: 1.0))


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_raw_scores_are_not_taken_for_probabilities(library):
    def logistic(y, raw):
        chance = 1 / (1 + np.exp(-raw))
        return chance - y, chance * (1 - chance)

    model = (
        LGBMClassifier(objective=logistic, verbose=-1)
        if library == "lightgbm"
        else XGBClassifier(objective="binary:logitraw")
    )
    X, y = plain_table(n_classes=2)
    for result in (varimp.drop_column(model, X, y), varimp.permutation(model.fit(X, y), X, y)):
        assert (result.metric, result.low[0] > 0.2) == ("roc_auc", True)


@pytest.mark.parametrize("metric", [None, "roc_auc", "f1", "accuracy"])
@pytest.mark.parametrize("method", [varimp.permutation, varimp.conditional, varimp.drop_column])
def test_every_method_checks_against_guessing(method, metric, rng):
    X, y = plain_table(n_classes=2)
    model = LogisticRegression().fit(X, y)
    assert method(model, X, y, metric=metric).beats_guessing
    result = method(
        model, X, 1 - y if method is not varimp.drop_column else rng.permutation(y), metric=metric
    )
    assert result.beats_guessing is False
    assert result.notes[0].startswith("The model is no better than guessing")


def test_a_rankers_own_gains(rng):
    X, y, query = searches(rng, 60)
    order, gains = np.argsort(query), np.arange(20.0) ** 2
    model = LGBMRanker(n_estimators=5, label_gain=gains.tolist(), verbose=-1).fit(
        X.iloc[order], y[order], group=np.bincount(query)
    )
    assert varimp.permutation(model, X, y, query=query).baseline == pytest.approx(
        naive_ndcg(gains[y], model.predict(X), query)
    )


def test_a_loss_below_zero_has_no_ratio():
    X, y = plain_table()
    with pytest.raises(InputError, match="below 0"):
        varimp.permutation(
            Ridge().fit(X, y), X, y, metric=varimp.Loss(lambda truth, guess: -truth * guess), form="ratio"
        )


def test_loss_change_keeps_queries_whole():
    rng = np.random.default_rng(0)
    X, query = rng.normal(size=(600, 3)), np.arange(600) // 10
    relevance = np.digitize(X[:, 0] + rng.normal(size=600), [0, 1])
    ranker = LGBMRanker(n_estimators=10, verbose=-1, n_jobs=1)
    assert varimp.builtin(ranker, X, relevance, "loss_change", query=query, cv=3).order[0] == 0
    fitted = ranker.fit(X, relevance, group=[10] * 60)
    assert varimp.builtin(fitted, X, relevance, "loss_change", query=query).n_observations == 60


def test_several_labels_can_be_scored_by_rmse():
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = varimp.ForestClassifier(10).fit(X, labels := (X > 0.3).astype(int))
    result = varimp.permutation(model, X, labels, metric="rmse", oob=False)
    assert result.values.min() > 0.1
