"""Do the intervals hold their level? The truth is the same fitted models' value on a large fresh sample."""

import numpy as np
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.model_selection import KFold

import varimp

EFFECTS = np.array([1, 0.6, 0.3, 0, 0, 0, 0, 0])
CAUSES, WEAK = EFFECTS > 0, 2
FRESH_ROWS = 20_000
QUIET = {"n_jobs": 1, "progress": False}


def draw(n_rows, classes, rng, weak_effect=None):
    X = rng.normal(size=(n_rows, len(EFFECTS)))
    X[:, -2:] = X[:, -2:].round()
    effects = (
        EFFECTS if weak_effect is None else np.where(np.arange(len(EFFECTS)) == WEAK, weak_effect, EFFECTS)
    )
    y = X @ effects + rng.normal(0, 0.7, n_rows)
    return X, (y > 0).astype(int) if classes else y


def booster(classes):
    return (LGBMClassifier if classes else LGBMRegressor)(
        n_estimators=30, num_leaves=8, min_child_samples=10, n_jobs=1, verbose=-1
    )


def forest(classes):
    return (varimp.ForestClassifier if classes else varimp.ForestRegressor)(
        150, max_features=4, min_samples_leaf=0.01, n_jobs=1
    )


def reliance(model, fresh, metric=None):
    """Real shuffles of many rows, through the model's own predict."""
    own = model.predict_proba if hasattr(model, "predict_proba") else model.predict
    causes = [f"x{position}" for position in np.flatnonzero(CAUSES)]
    return varimp.permutation(own, *fresh, features=causes, n_repeats=1, metric=metric, **QUIET).values


def held_out(n_repeats, metric=None):
    def run(X, y, classes, rng, fresh):
        model = booster(classes).fit(*draw(len(y), classes, rng))
        return varimp.permutation(model, X, y, n_repeats=n_repeats, metric=metric, **QUIET), reliance(
            model, fresh, metric
        )

    return run


def out_of_bag(X, y, classes, rng, fresh):
    model = forest(classes).fit(X, y)
    return varimp.permutation(model, X, y, oob=True, **QUIET), fresh and reliance(model, fresh)


def cross_validated(X, y, classes, rng, fresh):
    folds = list(KFold(5).split(X))
    truth = fresh and np.mean(
        [reliance(booster(classes).fit(X[train], y[train]), fresh) for train, _ in folds], axis=0
    )
    return varimp.permutation(booster(classes), X, y, cv=folds, **QUIET), truth


def refit_loss(fit, X, y, fresh):
    """The loss on fresh rows without each cause. `fit(X, y, column)` gives a prediction function."""
    losses = [
        np.mean((fit(X, y, column)(fresh[0]) - fresh[1]) ** 2) for column in (None, *np.flatnonzero(CAUSES))
    ]
    return np.array(losses[1:]) - losses[0]


def predictions_of(model, prepare):
    if hasattr(model, "predict_proba"):
        return lambda rows: model.predict_proba(prepare(rows))[:, 1]
    return lambda rows: model.predict(prepare(rows))


def forest_refits(X, y, classes, rng, fresh):
    def fit(X, y, column):
        def flattened(rows):
            return rows * (np.arange(X.shape[1]) != column)

        return predictions_of(forest(classes).fit(flattened(X), y), flattened)

    return varimp.drop_column(forest(classes), X, y, **QUIET), refit_loss(fit, X, y, fresh)


def booster_refits(X, y, classes, rng, fresh):
    def fit(X, y, column):
        def narrowed(rows):
            return rows[:, np.arange(X.shape[1]) != column]

        return predictions_of(booster(classes).fit(narrowed(X), y), narrowed)

    folds = list(KFold(5).split(X))
    truth = np.mean([refit_loss(fit, X[train], y[train], fresh) for train, _ in folds], axis=0)
    return varimp.drop_column(booster(classes), X, y, cv=folds, **QUIET), truth


ROUTES = {
    "exact": held_out(None),
    "shuffled": held_out(5),
    "shuffled AUC": held_out(5, "roc_auc"),
    "out of bag": out_of_bag,
    "cross-validated": cross_validated,
    "drop-column, out of bag": forest_refits,
    "drop-column, cross-validated": booster_refits,
}


def one_run(route, n_rows, classes, seed):
    """Whether each cause's interval holds the truth, and whether each noise column is called important."""
    rng = np.random.default_rng([seed, n_rows, classes])
    result, truth = ROUTES[route](
        *draw(n_rows, classes, rng),
        classes,
        rng,
        draw(FRESH_ROWS if n_rows < 1000 else 2 * FRESH_ROWS, classes, rng),
    )
    return (result.low[CAUSES] <= truth) & (truth <= result.high[CAUSES]), result.p_values[~CAUSES] < 0.05


def simulate(route, n_rows, classes, n_runs, n_jobs=1):
    """Coverage and the false-alarm rate."""
    runs = Parallel(n_jobs)(delayed(one_run)(route, n_rows, classes, seed) for seed in range(n_runs))
    return tuple(np.mean(part) for part in zip(*runs, strict=True))
