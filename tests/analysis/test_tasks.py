"""Counts, survival, ranking, several labels and sequences, through every method and the command."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMRanker, LGBMRegressor
from sklearn import metrics as sk
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from typer.testing import CliRunner
from xgboost import XGBClassifier, XGBRegressor

import varimp
from tests.support import needs
from tests.trained import claims, lifetimes, naive_c_index, searches, sequences, signed, spread, tags
from varimp import ForestClassifier, ForestRegressor, InputError
from varimp.cli import app

FOLDS = KFold(3)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def found(result):
    return {name for name, verdict in result.verdicts.items() if verdict not in ("no evidence", "set aside")}


def case(task, rng):
    """X, y, the options, a model, and which columns matter."""
    if task == "counts":
        X, y, offset = claims(rng, 1500)
        return X, y, {"offset": offset}, PoissonRegressor(alpha=0), [True, True, False]
    if task == "survival":
        cox = XGBRegressor(objective="survival:cox", n_estimators=20, max_depth=2)
        return *lifetimes(rng, 1500), {}, cox, [True, True, False]
    if task == "ranking":
        X, y, query = searches(rng)
        return (
            X,
            y,
            {"query": query},
            LGBMRanker(n_estimators=20, num_leaves=4, verbose=-1),
            [True, False, False],
        )
    if task == "labels":
        return *tags(rng), {}, OneVsRestClassifier(LogisticRegression()), [True, True, False]
    flat = FunctionTransformer(lambda X: X.reshape(len(X), 12))
    return *sequences(rng), {}, make_pipeline(flat, Ridge()), [False, True, False]


TASKS = ["counts", "survival", "ranking", "labels", "sequences"]


@pytest.mark.parametrize("forest", [False, True])
@pytest.mark.parametrize("task", TASKS)
def test_every_method_finds_the_causes(task, forest, rng):
    X, y, options, model, truth = case(task, rng)
    if forest:
        model = (ForestClassifier if task == "labels" else ForestRegressor)(
            60, min_samples_leaf=20, max_features=1.0
        )
    results = [varimp.drop_column(model, X, y, **options), varimp.share(X, y, **options)]
    results += [method(model, X, y, cv=3, **options) for method in (varimp.permutation, varimp.conditional)]
    for result in results:
        assert (result.p_values < 0.005).tolist() == truth, result
        assert result.beats_guessing is not False
    names = results[0].features
    # The forest's 1 - NDCG is only 0.014, and without b it is a third more.
    selection = varimp.select(model, X, y, 0.6 if forest and task == "ranking" else 0.1, **options)
    assert {*selection.keep, *selection.drop} == {*names}
    assert selection.keep == tuple(name for name, matters in zip(names, truth, strict=True) if matters)


def as_table(task, rng):
    X, y, options, _, _ = case(task, rng)
    if task == "counts":
        return X.assign(y=y, years=np.exp(options["offset"])), "y", {"exposure": "years"}
    if task == "survival":
        return X.assign(y=y["time"], status=np.where(y["event"], "Dead", "Alive")), "y", {"event": "status"}
    if task == "ranking":
        return X.assign(y=y, search=options["query"]), "y", {"query": "search"}
    if task == "labels":
        return X.join(pd.DataFrame(np.array(["no", "yes"])[y], columns=list("pqr"))), list("pqr"), {}
    return X, y, {}


CAUSES = {
    "counts": {"a", "b"},
    "survival": {"a", "b"},
    "ranking": {"a"},
    "labels": {"a", "b"},
    "sequences": {"x1"},
}
METRICS = {"counts": "poisson", "survival": "c_index", "ranking": "ndcg", "labels": "mse", "sequences": "mse"}


@pytest.mark.parametrize("model", [None, "lightgbm", "own"])
@pytest.mark.parametrize("task", TASKS)
def test_analyze(task, model, rng, tmp_path):
    table, target, options = as_table(task, rng)
    result = varimp.analyze(table, target, case(task, rng)[3] if model == "own" else model, **options)
    assert (found(result), result.metric) == (CAUSES[task], METRICS[task])
    assert "guessing" not in " ".join(result.notes)
    result.save(tmp_path / "saved.json")
    assert varimp.load(tmp_path / "saved.json") == result


@pytest.mark.parametrize("task", TASKS)
def test_the_command(task, rng, tmp_path):
    table, target, options = as_table(task, rng)
    if task == "sequences":
        np.savez(path := tmp_path / "table.npz", X=table, y=target, other=target)
        target = "y"
    else:
        table.to_csv(path := tmp_path / "table.csv", index=False)
    flags = [word for name in target for word in ("-t", name)]
    flags += [word for key, value in options.items() for word in (f"--{key}", value)]
    for command in (["analyze"], ["select", "--tolerance", "0.05"]):
        run = CliRunner().invoke(app, [*command, str(path), *flags, "-o", str(tmp_path / "out.json")])
        assert run.exit_code == 0, run.output
        result = varimp.load(tmp_path / "out.json")
        assert (found(result) if command == ["analyze"] else set(result.keep)) == CAUSES[task]


@pytest.mark.parametrize("task", ["counts", "survival", "ranking"])
def test_explain(task, rng, tmp_path):
    X, y, options, _, _ = case(task, np.random.default_rng(0))
    table, _, flags = as_table(task, rng)
    if task == "ranking":
        order = np.argsort(options["query"])
        model = xgboost.XGBRanker(n_estimators=9).fit(X.iloc[order], y[order], qid=options["query"][order])
    elif task == "counts":
        model = XGBRegressor(objective="count:poisson", n_estimators=9).fit(
            X.to_numpy(), y, base_margin=options["offset"]
        )
    else:
        model = XGBRegressor(objective="survival:cox", n_estimators=9).fit(X, signed(y))
    model.save_model(saved := tmp_path / "model.json")
    table.to_csv(path := tmp_path / "table.csv", index=False)
    words = [word for key, value in flags.items() for word in (f"--{key}", value)]
    run = CliRunner().invoke(
        app, ["explain", str(saved), str(path), "-t", "y", *words, "-o", str(tmp_path / "out.json")]
    )
    assert run.exit_code == 0, run.output
    assert varimp.load(tmp_path / "out.json").reference.values == pytest.approx(
        varimp.permutation(model, X, y, **options).values, abs=1e-4
    )


@pytest.mark.parametrize("name", ["cox", "boosted", "boosted times", "ridge times"])
def test_scikit_survivals_models_are_scored_as_they_score_themselves(name, rng):
    linear, ensemble = needs("sksurv.linear_model"), needs("sksurv.ensemble")
    X, y = lifetimes(rng, 300)
    model = {
        "cox": make_pipeline(StandardScaler(), linear.CoxPHSurvivalAnalysis()),
        "boosted": ensemble.GradientBoostingSurvivalAnalysis(n_estimators=15, random_state=0),
        "boosted times": ensemble.GradientBoostingSurvivalAnalysis(
            loss="squared", n_estimators=15, random_state=0
        ),
        "ridge times": linear.IPCRidge(),
    }[name]
    result = varimp.drop_column(model, X, y, cv=FOLDS)
    expected = [cross_val_score(model, rows, y, cv=FOLDS).mean() for rows in (X, X[["b", "c"]])]
    assert [result.baseline, result.baseline - result["a"]] == pytest.approx(expected, abs=1e-4)
    assert varimp.permutation(model.fit(X, y), X, y).baseline == pytest.approx(model.score(X, y), abs=1e-4)


def test_accelerated_failure_time(rng):
    X, y = lifetimes(rng, 600)
    bounds = np.column_stack([y["time"], np.where(y["event"], y["time"], np.inf)])
    rows = xgboost.DMatrix(X[:400], label_lower_bound=bounds[:400, 0], label_upper_bound=bounds[:400, 1])
    booster = xgboost.train({"objective": "survival:aft", "max_depth": 2}, rows, 20)
    expected = naive_c_index(y[400:], -booster.inplace_predict(X[400:]))
    assert varimp.permutation(booster, X[400:], bounds[400:]).baseline == pytest.approx(expected, abs=1e-4)
    learner = XGBRegressor(objective="survival:aft", max_depth=2, n_estimators=20)
    assert varimp.drop_column(
        learner, X, y, cv=[(np.arange(400), np.arange(400, 600))]
    ).baseline == pytest.approx(expected, abs=1e-4)
    assert varimp.drop_column(learner.set_params(early_stopping_rounds=2), X, y).low[0] > 0


@pytest.mark.parametrize("loss", ["Cox", "SurvivalAft"])
def test_catboosts_survival_losses(loss, rng):
    model = needs("catboost").CatBoostRegressor(30, learning_rate=0.1, depth=3, loss_function=loss)
    assert varimp.drop_column(model, *lifetimes(rng, 400), cv=2).baseline > 0.65


@pytest.mark.parametrize(
    ("levels", "event"),
    [((1, 2), "status"), ((False, True), "status"), (("censored", "left"), "status"), ((3, 7), "status=7")],
)
def test_which_value_marks_an_event(levels, event, rng):
    X, y = lifetimes(rng, 200)
    table = X.assign(y=y["time"], status=np.array(levels)[y["event"].astype(int)])
    assert f"{y['event'].sum()} rows have an event" in " ".join(varimp.analyze(table, "y", event=event).notes)
    with pytest.raises(InputError, match="event='status=2'"):
        varimp.analyze(table.assign(status=np.arange(200) % 3), "y", event="status")


def test_rows_without_exposure_are_left_out(rng):
    table, _, options = as_table("counts", rng)
    table.loc[:4, "years"] = 0
    assert "no exposure: 5" in " ".join(varimp.analyze(table, "y", **options).notes)


def test_an_exposure_that_follows_a_column_gives_it_no_credit(rng):
    table = pd.DataFrame({"a": rng.normal(size=3000), "b": rng.normal(size=3000)})
    years = np.exp(table["b"] - 2)
    assert found(
        varimp.analyze(table.assign(y=rng.poisson(years * np.exp(table["a"]))), "y", exposure=years)
    ) == {"a"}


def test_a_sample_keeps_queries_whole(rng):
    table, _, options = as_table("ranking", rng)
    result = varimp.analyze(table, "y", max_rows=1000, **options)
    assert 1000 <= result.n_rows < 1020
    assert 80 < result.reference.n_independent < 110


def test_a_named_booster_is_fitted_for_the_metric(rng):
    X, y = spread(rng, 2000)
    for model in ("lightgbm", LGBMRegressor(objective="quantile", alpha=0.9, num_leaves=8, verbose=-1)):
        result = varimp.analyze(X.assign(y=y), "y", model, metric="pinball:0.9")
        assert result.verdicts["b"] == "needed"
    with pytest.raises(InputError, match="predicts means"):
        varimp.analyze(X.assign(y=y), "y", metric="pinball:0.9")


@pytest.mark.parametrize("metric", ["f1_macro", "accuracy", "roc_auc", "average_precision", "jaccard_micro"])
@pytest.mark.parametrize("kind", ["forest", "one by one", "vector leaves"])
def test_several_labels_are_scored_as_by_scikit_learn(kind, metric, rng):
    X, y = tags(rng, 200)
    model = {
        "forest": RandomForestClassifier(9, random_state=0),
        "one by one": OneVsRestClassifier(LogisticRegression()),
        "vector leaves": XGBClassifier(n_estimators=9, multi_strategy="multi_output_tree"),
    }[kind]
    result = varimp.drop_column(model, X, y, metric=metric, cv=FOLDS, features="a")
    score = sk.get_scorer(metric)
    if kind == "vector leaves" and metric in ("roc_auc", "average_precision"):  # Its scorer fails on XGBoost.

        def score(model, rows, labels):
            return getattr(sk, f"{metric}_score")(labels, model.predict_proba(rows))

    expected = [
        cross_val_score(model, rows, y, cv=FOLDS, scoring=score).mean() for rows in (X, X[["b", "c"]])
    ]
    assert [result.baseline, result.baseline - result["a"]] == pytest.approx(expected, abs=1e-4)
    model.fit(X[:100], y[:100])
    held_out = varimp.permutation(model, X[100:], y[100:], metric=metric)
    assert held_out.baseline == pytest.approx(score(model, X[100:], y[100:]), abs=1e-4)


def test_a_channel_is_shuffled_whole(rng):
    X, y = sequences(rng, 200)
    result = varimp.permutation(lambda rows: rows[:, -1, 1] - rows[:, 0, 1], X, y, n_repeats=1)
    donors, own = np.random.default_rng(0).permutation(200), X[:, -1, 1] - X[:, 0, 1]
    assert result.features == ("x0", "x1", "x2")
    assert result.values == pytest.approx([0, np.mean((own[donors] - y) ** 2 - (own - y) ** 2), 0])


def test_an_offset_that_is_added_and_an_exposure_under_squared_error(rng):
    X, _, offset = claims(rng, 1500)
    y = 20 + 2 * X["a"] + 3 * offset + rng.normal(size=1500)
    assert found(varimp.analyze(X.assign(y=y), "y", offset=3 * offset)) == {"a"}
    assert varimp.drop_column(Ridge(), X, y, offset=3 * offset).values == pytest.approx([4, 0, 0], abs=0.4)
    table = X.assign(y=rng.poisson(np.exp(X["a"] / 2 + offset)), years=np.exp(offset))
    assert found(varimp.analyze(table, "y", LGBMRegressor(num_leaves=4, verbose=-1), exposure="years")) == {
        "a"
    }
