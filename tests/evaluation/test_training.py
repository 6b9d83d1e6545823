"""A refit is the user's model: with its rounds, its categories and the arguments of its fit."""

import lightgbm
import numpy as np
import polars as pl
import pytest
import sklearn
from lightgbm import LGBMRanker, LGBMRegressor
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import BaggingRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OrdinalEncoder, StandardScaler
from xgboost import XGBRanker, XGBRegressor

import varimp
from tests.support import needs, plain_table
from tests.trained import claims, searches
from varimp import InputError

FOLDS = KFold(3)


def loop(model, X, y, **params):
    return -cross_val_score(model, X, y, cv=FOLDS, scoring="neg_mean_squared_error", params=params).mean()


def notes(result):
    return " ".join(result.notes)


def catboost(**settings):
    return needs("catboost").CatBoostRegressor(
        depth=3, verbose=0, allow_writing_files=False, random_seed=0, **settings
    )


def stopped_early(library, X, y, stop):
    """A model, and one with the rounds that it used."""
    if library == "lightgbm":
        model = LGBMRegressor(n_estimators=1000, verbose=-1)
        model.fit(X, y, eval_X=stop[0], eval_y=stop[1], callbacks=[lightgbm.early_stopping(5, verbose=False)])
        return model, LGBMRegressor(n_estimators=model.best_iteration_, verbose=-1)
    if library == "xgboost":
        model = XGBRegressor(n_estimators=1000, early_stopping_rounds=5).fit(X, y, eval_set=[stop], verbose=0)
        return model, XGBRegressor(n_estimators=model.best_iteration + 1)
    if library == "hgb":
        model = HistGradientBoostingRegressor(max_iter=1000, early_stopping=True, random_state=0).fit(X, y)
        return model, HistGradientBoostingRegressor(max_iter=model.n_iter_)
    model = catboost(iterations=300).fit(X, y, eval_set=stop, early_stopping_rounds=5)
    return model, catboost(iterations=model.tree_count_, learning_rate=model.learning_rate_)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost", "hgb"])
def test_a_model_that_stopped_early_is_refitted_with_its_rounds(library):
    X, y = plain_table()
    model, twin = stopped_early(library, X, y, plain_table(1))
    result = varimp.drop_column(model, X, y, cv=FOLDS)
    assert (result.baseline, result.baseline + result["b"]) == pytest.approx(
        (loop(twin, X, y), loop(twin, X[["a", "c"]], y)), rel=1e-4
    )
    assert "given model" not in notes(result)
    in_pipeline = make_pipeline(FunctionTransformer().fit(X), model)
    assert varimp.drop_column(in_pipeline, X, y, cv=FOLDS).values == pytest.approx(result.values, abs=1e-4)


STOPPING = {
    "lightgbm": lambda: LGBMRegressor(n_estimators=5000, early_stopping_round=5, verbose=-1),
    "xgboost": lambda: XGBRegressor(n_estimators=5000, early_stopping_rounds=5),
    "catboost": lambda: catboost(iterations=5000, learning_rate=0.2, early_stopping_rounds=5),
    "best model": lambda: catboost(iterations=60, learning_rate=0.2, use_best_model=True),
    "pipeline": lambda: make_pipeline(FunctionTransformer(lambda X: X * 50), STOPPING["xgboost"]()),
}


@pytest.mark.parametrize("name", STOPPING)
def test_early_stopping_in_the_constructor(name, capfd):
    X, y = plain_table()
    result = varimp.drop_column(STOPPING[name](), X, y, cv=FOLDS, sample_weight=1 + X.index % 2)
    assert result.baseline < 0.2 * y.var()
    assert (result.low > 0).tolist() == [True, True, False]
    assert not capfd.readouterr().out


class Recording(XGBRegressor):
    seen = []  # noqa: RUF012  All copies share it.

    def fit(self, X, y, **options):
        self.seen.append((set(y), set(options["eval_set"][0][1])))
        return super().fit(X, y, **options)


def test_refits_stop_on_their_own_training_rows_and_keep_groups_whole():
    X, y = plain_table()[0], np.arange(400.0)
    varimp.drop_column(
        Recording(early_stopping_rounds=2),
        X,
        y,
        cv=[(np.arange(300), np.arange(300, 400))],
        cv_groups=y // 10,
    )
    assert len(Recording.seen) == 4
    for trained, stopped in Recording.seen:
        assert trained | stopped == set(range(300))
        assert {one // 10 for one in trained}.isdisjoint(one // 10 for one in stopped)


def test_early_stopping_with_offsets_and_queries():
    rng = np.random.default_rng(0)
    X, y, offset = claims(rng, 900)
    for model in (
        LGBMRegressor(objective="poisson", early_stopping_round=3, verbose=-1),
        XGBRegressor(objective="count:poisson", early_stopping_rounds=3),
        catboost(loss_function="Poisson", iterations=80, od_wait=3),
    ):
        assert varimp.drop_column(model, X, y, offset=offset, cv=2).low[0] > 0
    X, y, query = searches(rng, 100)
    for model in (
        LGBMRanker(early_stopping_round=3, verbose=-1),
        XGBRanker(early_stopping_rounds=3),
        needs("catboost").CatBoostRanker(30, od_wait=3),
    ):
        assert varimp.drop_column(model, X, y, query=query, cv=2, sample_weight=1 + query % 2).low[0] > 0


def test_a_stopping_callback_in_fit_params():
    X, y = plain_table()
    callbacks = [lightgbm.early_stopping(5, verbose=False)]
    by_callback = varimp.drop_column(
        LGBMRegressor(n_estimators=5000, verbose=-1), X, y, fit_params={"callbacks": callbacks}
    )
    assert by_callback.values == pytest.approx(varimp.drop_column(STOPPING["lightgbm"](), X, y).values)


def coded_table():
    X, y = plain_table(n_rows=900)
    rng = np.random.default_rng(1)
    code = rng.integers(30, size=900)
    return X.assign(code=code), y + 2 * rng.normal(size=30)[code]


@pytest.mark.parametrize("library", ["lightgbm", "catboost"])
def test_categories_that_were_given_to_fit_are_kept(library):
    X, y = coded_table()
    key = "categorical_feature" if library == "lightgbm" else "cat_features"
    model = (
        LGBMRegressor(n_estimators=20, min_data_per_group=5, verbose=-1)
        if library == "lightgbm"
        else catboost(iterations=20)
    )
    expected = [loop(model, rows, y, **{key: ["code"]}) for rows in (X, X.drop(columns="a"))]
    passed = varimp.drop_column(model, X, y, cv=FOLDS, fit_params={key: ["code"]})
    model.fit(X, y, **{key: ["code"]})
    result = varimp.drop_column(model, X, y, cv=FOLDS)
    assert [result.baseline, result.baseline + result["a"]] == pytest.approx(expected)
    assert passed.baseline == pytest.approx(result.baseline)
    assert "made constant" in notes(passed)
    assert "made constant" not in notes(result)


class Shifted(RegressorMixin, BaseEstimator):
    def fit(self, X, y, error=0.0, scale=1.0):
        self.ridge_ = Ridge().fit(X, (y - error) * scale)
        return self

    def predict(self, X):
        return self.ridge_.predict(X)


@pytest.mark.parametrize("routing", [False, True])
def test_fit_params_follow_their_rows(routing):
    X, y = plain_table()
    params = {"error": X["a"].to_numpy(), "scale": 1.5}
    with sklearn.config_context(enable_metadata_routing=routing):
        final = Shifted().set_fit_request(error=True, scale=True) if routing else Shifted()
        model = make_pipeline(StandardScaler(), final)
        params = params if routing else {f"shifted__{key}": value for key, value in params.items()}
        assert varimp.drop_column(model, X, y, cv=FOLDS, fit_params=params).baseline == pytest.approx(
            loop(model, X, y, **params)
        )


def test_weights_with_metadata_routing():
    (X, y), model = plain_table(), make_pipeline(FunctionTransformer(), Ridge())
    plain = varimp.drop_column(model, X, y, sample_weight=1 + X.index % 3)
    with sklearn.config_context(enable_metadata_routing=True):
        assert varimp.drop_column(model, X, y, sample_weight=1 + X.index % 3) == plain


def test_fit_params_that_count_in_the_scores_are_refused():
    X, y = plain_table()
    with pytest.raises(InputError, match="Give it as offset"):
        varimp.drop_column(LGBMRegressor(), X, y, fit_params={"init_score": y})


def test_the_cache_tells_offsets_and_fit_params_apart(tmp_path):
    X, y = plain_table()
    each = [{}, {"offset": X["a"]}, {"fit_params": {"categorical_feature": ["k"]}}]
    model, X = (
        LGBMRegressor(n_estimators=5, min_data_per_group=5, verbose=-1),
        X.assign(k=(X["b"] * 5).round() % 7),
    )
    assert len({varimp.drop_column(model, X, y, cache=tmp_path, **one).baseline for one in each}) == 3


@pytest.mark.parametrize("method", ["drop_column", "permutation", "select", "analyze"])
def test_refits_that_are_unlike_the_model_are_reported(method):
    X, y = plain_table()

    def run(model):
        if method == "analyze":
            return notes(varimp.analyze(X.assign(y=y), "y", model))
        return notes(getattr(varimp, method)(model, X, y, cv=3))

    assert "fitted in another way" in run(Shifted().fit(X, y, scale=0.2))
    assert "given model" not in run(Shifted().fit(X, y))
    for rows in (slice(None), slice(300)):
        assert "given model" not in run(RandomForestRegressor(10).fit(X[rows], y[rows]))


def test_refits_that_lack_an_argument_are_reported():
    X, y = coded_table()
    model = LGBMRegressor(n_estimators=2, verbose=-1)
    model.fit(X, y, init_model=LGBMRegressor(verbose=-1).fit(X, y))
    assert "The refits lack something" in notes(varimp.drop_column(model, X, y))


def lettered_table():
    X, y = plain_table(n_classes=2)
    return X.assign(b=np.where(X["b"] > 0, "p", "q"), c=np.where(X["c"] > 0, "r", "s")), y


@pytest.mark.parametrize("name", ["encoder", "bins", "mc", "grid", "smote"])
def test_settings_for_each_column_follow_them(name):
    X, y = lettered_table() if name in ("encoder", "smote") else plain_table(n_classes=2)
    booster, encoder = (
        lightgbm.LGBMClassifier(n_estimators=20, verbose=-1),
        OrdinalEncoder(categories=[["p", "q"], ["r", "s"]]),
    )
    if name == "smote":
        X = X.drop(columns="c").assign(b=X["b"] == "p")
        model = needs("imblearn.pipeline").make_pipeline(
            needs("imblearn.over_sampling").SMOTENC(["b"]), LogisticRegression()
        )
    else:
        model = {
            "encoder": make_pipeline(
                make_column_transformer((encoder, ["b", "c"]), remainder="passthrough"), LogisticRegression()
            ),
            "bins": make_pipeline(KBinsDiscretizer([8, 4, 2]), LogisticRegression()),
            "mc": sklearn.clone(booster).set_params(mc=[1, 1, 0]),
            "grid": GridSearchCV(booster, {"monotone_constraints": [[1, 1, 0]]}, cv=2),
        }[name]
    result = varimp.drop_column(model, X, y)
    assert (result.low > 0).tolist()[:2] == [True, True]
    assert ("made constant" in notes(result)) == (name in ("grid", "smote"))


def test_a_pipeline_that_knows_only_polars():
    X, y = plain_table()
    doubled = FunctionTransformer(lambda frame: frame.with_columns(pl.all() * 2).to_numpy())
    expected = varimp.drop_column(Ridge(), 2 * X, y)
    model, table = make_pipeline(doubled, Ridge()), pl.from_pandas(X)
    assert varimp.drop_column(model, table, y).values == pytest.approx(expected.values)
    assert varimp.permutation(model, table, y, cv=3).order.tolist() == [0, 1, 2]


@pytest.mark.parametrize("labels", [[1, 2], ["no", "yes"]])
def test_early_stopping_with_any_labels(labels):
    X, y = plain_table(n_classes=2)
    model = lightgbm.LGBMClassifier(early_stopping_round=3, verbose=-1)
    assert varimp.drop_column(model, X, np.array(labels)[y]).values == pytest.approx(
        varimp.drop_column(model, X, y).values
    )


@pytest.mark.parametrize("option", ["cv_groups", "time"])
def test_early_stopping_with_few_groups_or_periods(option):
    X, y = plain_table()
    assert varimp.drop_column(STOPPING["lightgbm"](), X, y, **{option: np.arange(400) % 5}).order[0] == 0


def test_what_was_given_to_fit_is_found_inside_wrappers_and_in_any_order_of_columns():
    (X, y), booster = coded_table(), LGBMRegressor(n_estimators=20, min_data_per_group=5, verbose=-1)
    expected = loop(booster, X, y, categorical_feature=["code"])
    for model in (GridSearchCV(booster, {"num_leaves": [31]}, cv=2), TransformedTargetRegressor(booster)):
        model.fit(X, y, categorical_feature=[3])
        assert varimp.drop_column(model, X, y, cv=FOLDS, features="c").baseline == pytest.approx(expected)
    booster.fit(X, y, categorical_feature=["code"])
    assert varimp.drop_column(booster, X.iloc[:, ::-1], y, cv=FOLDS).baseline == pytest.approx(
        expected, rel=1e-3
    )


def test_the_objective_is_found_inside_wrappers():
    (X, y), booster = plain_table(), LGBMRegressor(n_estimators=5, objective="quantile", verbose=-1)
    search = GridSearchCV(LGBMRegressor(n_estimators=5, verbose=-1), {"objective": ["quantile"]}, cv=2)
    for model in (
        TransformedTargetRegressor(booster, transformer=StandardScaler()),
        BaggingRegressor(booster, 2),
        search,
    ):
        for method in (varimp.permutation, varimp.drop_column):
            assert method(model.fit(X, y), X, y, features="a").metric == "pinball"


def test_a_search_over_groups_gets_them():
    X, y = plain_table()
    assert (
        varimp.drop_column(
            GridSearchCV(Ridge(), {"alpha": [1]}, cv=GroupKFold(2)), X, y, cv_groups=X.index // 4
        ).low[0]
        > 0
    )
