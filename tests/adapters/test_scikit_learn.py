import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import varimp
from tests.support import plain_table
from varimp import InputError

LEVELS = {
    "codes": [0, 1, 2, 3],
    "text": ["Zürich", " p", "東京", "x"],
    "floats": [0.5, 1.0, -2.25, 1e6],
    "dates": list(pd.date_range("2024-01-01", periods=4)),
}
KINDS = {
    "tree": DecisionTreeRegressor(min_samples_leaf=5),
    "forest": RandomForestRegressor(12, min_samples_leaf=5, random_state=0),
    "extra trees": ExtraTreesRegressor(12, bootstrap=True, random_state=0),
    "histogram": HistGradientBoostingRegressor(max_iter=40, min_samples_leaf=5),
}


def rare_level(levels, n_rows=3000):
    """The last level is in 0.5% of the rows and adds 20, so shuffling it costs 2 x 400 x 0.005."""
    rng = np.random.default_rng(0)
    codes = np.where(np.arange(n_rows) % 200 == 77, 3, rng.integers(3, size=n_rows))
    X = pd.DataFrame({"a": rng.normal(size=n_rows), "kind": pd.Categorical.from_codes(codes, levels)})
    return X, X["a"].to_numpy() + 20 * (codes == 3)


@pytest.mark.parametrize("levels", LEVELS.values(), ids=LEVELS)
@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_a_rare_level_gets_its_credit(kind, levels):
    X, y = rare_level(levels)
    model = clone(kind).set_params(categorical_features=["kind"]).fit(X, y)
    result = varimp.permutation(model, X, y, oob=False)
    losses = [
        np.mean((model.predict(X.assign(kind=X["kind"].iloc[[row] * len(X)].array)) - y) ** 2)
        for row in X.drop_duplicates("kind").index
    ]
    shares = X["kind"].value_counts(normalize=True)[X["kind"].drop_duplicates()]
    assert result.route == "exact"
    assert result["kind"] == pytest.approx(shares.to_numpy() @ losses - result.baseline)
    assert 3 < result["kind"] < 4.1


@pytest.mark.parametrize("name", ["forest", "extra trees"])
def test_every_method_takes_a_forest_with_categories_and_its_training_rows(name):
    X, y = rare_level(LEVELS["text"])
    model = clone(KINDS[name]).set_params(categorical_features=["kind"]).fit(X, y)
    results = [
        varimp.permutation(model, X, y, oob=True),
        varimp.permutation(model, X, y, oob=True, metric=lambda y, guess: np.mean((y - guess) ** 2)),
        varimp.conditional(model, X, y),
        varimp.drop_column(model, X, y),
        varimp.builtin(model, X, y, kind="oob_impurity"),
        varimp.surrogate(model, X, y),
    ]
    assert [result.to_frame().index[0] for result in results] == ["kind"] * 6
    np.testing.assert_allclose(varimp.builtin(model, X).values, model.feature_importances_)
    values = varimp.shap(model, X, per_row=True)
    np.testing.assert_allclose(
        values.row_values.sum(axis=1) + values.base_values, model.predict(X), atol=1e-9
    )


def test_bagged_trees_with_their_own_categories_use_predict():
    X, y = rare_level(LEVELS["codes"])
    X = X.astype(float)
    model = BaggingRegressor(DecisionTreeRegressor(categorical_features=[1]), 3, random_state=0).fit(X, y)
    result = varimp.permutation(model, X, y, oob=False)
    assert (result.route, round(result["kind"])) == ("model shuffles", 4)


@pytest.mark.parametrize(
    "model",
    [
        *(
            HistGradientBoostingRegressor(max_iter=5, loss=loss)
            for loss in ("absolute_error", "gamma", "poisson")
        ),
        HistGradientBoostingRegressor(max_iter=5, loss="quantile", quantile=0.8),
        *(GradientBoostingRegressor(n_estimators=5, loss=loss) for loss in ("absolute_error", "quantile")),
        *(RandomForestRegressor(3, criterion=criterion) for criterion in ("absolute_error", "poisson")),
    ],
    ids=repr,
)
def test_each_loss_is_read_exactly(model):
    X, y = plain_table(n_rows=100)
    model.fit(X, y := np.exp(y / 3))
    result = varimp.permutation(model, X, y, oob=False, metric="mse")
    assert (result.route, result.baseline) == ("exact", pytest.approx(np.mean((model.predict(X) - y) ** 2)))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        *(
            kind(5, class_weight=class_weight, max_depth=4, random_state=0)
            for kind in (RandomForestClassifier, ExtraTreesClassifier)
            for class_weight in ("balanced", "balanced_subsample", {0: 1, 1: 9})
        ),
        DecisionTreeClassifier(class_weight="balanced", max_depth=4),
        BaggingClassifier(DecisionTreeClassifier(class_weight="balanced", max_depth=4), 5),
    ],
    ids=repr,
)
def test_without_surrogates_class_weights_give_the_total_gain(model, weighted):
    X, y = plain_table()
    y, weight = (y > 2) * 1, np.linspace(1, 3, len(y)) if weighted else None
    model.fit(X, y, sample_weight=weight)
    gain = varimp.builtin(model, kind="total_gain").values
    found = varimp.surrogate(model, X, y, max_surrogates=0, sample_weight=weight)
    np.testing.assert_allclose(found.values, 100 * gain / gain.max(), atol=1e-9)


def test_a_frozen_model_is_refused_and_left_as_it_was():
    X, y = plain_table(n_classes=2)
    forest = RandomForestClassifier(3, n_jobs=2).fit(X, y)
    for method in (varimp.permutation, varimp.drop_column):
        with pytest.raises(InputError, match="frozen model is never fitted again"):
            method(CalibratedClassifierCV(FrozenEstimator(forest)), X, y, cv=2)
    vote = VotingClassifier([("forest", forest)], voting="soft").fit(X, y)
    search = GridSearchCV(Pipeline([("model", forest)]), {"model": [FrozenEstimator(forest)]})
    for model in (CalibratedClassifierCV(FrozenEstimator(vote)), search):
        with pytest.raises(InputError, match="frozen model"):
            varimp.permutation(model, X, y, cv=2)
    assert (forest.random_state, forest.n_jobs) == (None, 2)


def test_a_frozen_transformer_is_used_and_left_as_it_was():
    X, y = plain_table()
    rotation = PCA().fit(X)
    result = varimp.permutation(make_pipeline(FrozenEstimator(rotation), Ridge()), X, y, cv=2)
    assert (result.to_frame().index[0], rotation.random_state) == ("a", None)
