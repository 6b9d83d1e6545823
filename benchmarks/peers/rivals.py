"""How each peer is asked. Every function returns its seconds and its figures, or None where it can't run."""

import contextlib
import copy
import io
import shutil
import subprocess
from functools import partial, wraps
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import catboost
import numpy as np
import pandas as pd
import xgboost
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.inspection import partial_dependence, permutation_importance

from benchmarks.peers.inputs import dense, forest_settings, learner
from benchmarks.timing import timed


def needs(package):
    def guard(function):
        @wraps(function)
        def guarded(*arguments):
            if not (shutil.which(package) if package == "Rscript" else find_spec(package)):
                return None
            with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
                return function(*arguments)

        return guarded

    return guard


def library_of(model):
    return type(model).__module__.partition(".")[0]


def pool(model, X):
    return catboost.Pool(X, cat_features=model.get_cat_feature_indices())


class Scored(BaseEstimator):
    """Gives CatBoost its thread count, which it takes per call, and a model the sparse rows that it knows."""

    def __init__(self, model, as_sparse):
        self.model, self.as_sparse, self.fitted_ = model, as_sparse, True
        if is_classifier(model):
            self.classes_ = model.classes_

    def __sklearn_tags__(self):
        return self.model.__sklearn_tags__()

    def fit(self, X, y):
        return self

    def _call(self, name, X):
        options = {"thread_count": 1} if library_of(self.model) == "catboost" else {}
        return getattr(self.model, name)(sparse.csr_matrix(X) if self.as_sparse else X, **options)

    def predict(self, X):
        return self._call("predict", X)

    def predict_proba(self, X):
        return self._call("predict_proba", X)


def sklearn_permutation(model, X, y, scoring):
    """It takes only dense rows. XGBoost reads a dense zero differently, so it gets them sparse again."""
    scored = Scored(model, sparse.issparse(X) and library_of(model) == "xgboost")
    rows = X.toarray() if sparse.issparse(X) else X
    seconds, found = timed(partial(permutation_importance, scored, rows, y, scoring=scoring, random_state=0))
    return seconds, found.importances_mean


def _ydf_frame(X, y):
    return pd.DataFrame(dense(X)).add_prefix("x").assign(y=y)


def _ydf_learner(data, boosted):
    import ydf

    task = ydf.Task.CLASSIFICATION if data.n_classes else ydf.Task.REGRESSION
    if boosted:
        settings = {"max_depth": 7, "early_stopping": "NONE", "validation_ratio": 0.0}
        return ydf.GradientBoostedTreesLearner("y", task=task, num_trees=100, num_threads=1, **settings)
    settings = forest_settings(data)
    return ydf.RandomForestLearner(
        "y",
        task=task,
        num_trees=100,
        max_depth=-1,
        min_examples=settings["min_samples_split"] // 2,
        num_candidate_attributes=settings["max_features"],
        num_threads=1,
    )


@needs("ydf")
def ydf_permutation(data, boosted):
    """It explains only its own models, so it gets one of like size: 100 trees, of six levels if boosted."""
    train, test = data.halves("")
    model = _ydf_learner(data, boosted).train(_ydf_frame(*train), verbose=0)
    only = {"partial_dependence_plot": False, "conditional_expectation_plot": False, "shap_values": False}
    analyse = partial(model.analyze, _ydf_frame(*test), num_threads=1, maximum_duration=None, **only)
    return timed(partial(analyse, permutation_variable_importance_rounds=5))[0], None


def _mean_size(values, n_rows, n_columns):
    """From (rows, [outputs,] columns and the base)."""
    values = values.toarray() if sparse.issparse(values) else np.asarray(values)
    return np.abs(values.reshape(n_rows, -1, n_columns + 1)[:, :, :-1]).mean(axis=(0, 1))


def own_shap(model, X):
    calls = {
        "lightgbm": lambda: model.predict(X, pred_contrib=True, num_threads=1),
        "xgboost": lambda: model.get_booster().predict(
            xgboost.DMatrix(X, enable_categorical=True), pred_contribs=True
        ),
        "catboost": lambda: model.get_feature_importance(pool(model, X), "ShapValues", thread_count=1),
    }
    if library_of(model) not in calls:
        return None
    seconds, values = timed(calls[library_of(model)])
    return seconds, _mean_size(values, *X.shape)


@needs("shap")
def shap_package(model, X):
    import shap

    if library_of(model) != "sklearn" or getattr(model, "is_categorical_", None) is not None:
        return None  # It would call the library's own, and misreads scikit-learn's category splits.
    seconds, values = timed(  # Its experimental algorithm is its quickest.
        lambda: shap.TreeExplainer(model, enable_experimental=True).shap_values(
            dense(X), check_additivity=False
        )
    )
    return seconds, np.abs(values.reshape(*X.shape, -1)).mean(axis=(0, 2))


@needs("daal4py")
def onedal_shap(model, X):
    import daal4py

    daal4py.daalinit(1)
    if (
        library_of(model) not in ("lightgbm", "xgboost")
        or len(getattr(model, "classes_", ())) > 2
        or sparse.issparse(X)
    ):
        return None
    if isinstance(X, pd.DataFrame) and (X.dtypes != "float64").any():
        return None
    seconds, values = timed(lambda: daal4py.mb.convert_model(model).predict(dense(X), pred_contribs=True))
    return seconds, _mean_size(values, *X.shape)


def _woodelf_takes(model, X):
    """Neither categories, nor more than two classes, nor trees so deep that it fills the memory."""
    is_plain = not sparse.issparse(X) and (not isinstance(X, pd.DataFrame) or (X.dtypes == "float64").all())
    return (
        is_plain and len(getattr(model, "classes_", ())) < 3 and library_of(model) in ("lightgbm", "xgboost")
    )


def _as_named(model, X):
    if isinstance(X, pd.DataFrame):
        return X
    return pd.DataFrame(X).add_prefix("Column_" if library_of(model) == "lightgbm" else "f")


@needs("woodelf")
def woodelf_shap(model, X, background=None):
    from woodelf.explainer import WoodelfExplainer

    if not _woodelf_takes(model, X):
        return None
    others = None if background is None else _as_named(model, background)
    return timed(lambda: WoodelfExplainer(model, others).shap_values(_as_named(model, X)))[0], None


@needs("shap")
def shap_against(model, X, background):
    """It is timed on up to 200 rows and 100 of the background, and its time grows as their product."""
    import shap

    is_native = isinstance(X, pd.DataFrame) and (X.dtypes != "float64").any()
    if (is_native and library_of(model) != "sklearn") or getattr(model, "is_categorical_", None) is not None:
        return None
    if sparse.issparse(X) and library_of(model) == "xgboost":
        return None
    rows, others = dense(X[:200]), dense(background[:100])

    def explained(rows):
        return shap.TreeExplainer(model, others, enable_experimental=True).shap_values(
            rows, check_additivity=False
        )

    fixed, seconds = (timed(partial(explained, one))[0] for one in (rows[:1], rows))
    return fixed + (seconds - fixed) * X.shape[0] * background.shape[0] / (len(rows) * len(others)), None


@needs("woodelf")
def woodelf_dependence(model, X):
    from woodelf.pdp import woodelf_pdp

    if not _woodelf_takes(model, X):
        return None
    return timed(partial(woodelf_pdp, model, _as_named(model, X), k=20))[0], None


def sklearn_dependence(model, X):
    """Timed on three columns, with up to 20 points each, and scaled up to all."""
    rows = X.toarray() if sparse.issparse(X) else X
    if isinstance(rows, pd.DataFrame):  # It refuses whole numbers, but CatBoost's levels must stay whole.
        whole = rows.select_dtypes("integer").nunique()
        rows = rows.astype(dict.fromkeys(whole.index[whole >= 20], float))
    scored = Scored(model, sparse.issparse(X) and library_of(model) == "xgboost")
    frame, seconds = pd.DataFrame(rows), 0
    points = frame.nunique().clip(upper=20)
    for column in (timed_columns := points.nlargest(3).index):
        grid = {column: np.array(frame[column].drop_duplicates()[:20].tolist())}
        seconds += timed(
            partial(partial_dependence, scored, rows, [column], custom_values=grid, method="brute"), 1
        )[0]
    return seconds * points.sum() / points[timed_columns].sum(), None


def own_interactions(model, X):
    if library_of(model) == "xgboost":
        rows = xgboost.DMatrix(X, enable_categorical=True)
        return timed(partial(model.get_booster().predict, rows, pred_interactions=True))[0], None
    if library_of(model) == "catboost":
        call = partial(model.get_feature_importance, pool(model, X), "ShapInteractionValues", thread_count=1)
        return timed(call)[0], None
    return None


@needs("shap")
def shap_interactions(model, X):
    import shap

    if library_of(model) not in ("sklearn", "lightgbm"):
        return None
    return timed(
        lambda: shap.TreeExplainer(model, enable_experimental=True).shap_interaction_values(dense(X))
    )[0], None


def own_importance(model):
    calls = {
        "lightgbm": lambda: model.booster_.feature_importance("gain"),
        "xgboost": lambda: model.get_booster().get_score(importance_type="total_gain"),
        "catboost": lambda: model.get_feature_importance(),
        "sklearn": lambda: model.feature_importances_,
    }
    if library_of(model) == "sklearn" and not hasattr(type(model), "feature_importances_"):
        return None
    seconds, values = timed(calls[library_of(model)])
    return seconds, None if isinstance(values, dict) else values


@needs("treelite")
def treelite_load(model):
    """It only reads the trees. It stands in where the library has no importance of its own."""
    import treelite

    if own_importance(model) or getattr(model, "is_categorical_", None) is not None:
        return None
    return timed(partial(treelite.sklearn.import_model, model))[0], None


@needs("hidimstat")
def hidimstat_conditional(model, train, test):
    from hidimstat import CFI
    from sklearn.metrics import brier_score_loss

    settings = (
        {"method": "predict_proba", "loss": lambda y, p: brier_score_loss(y, p[:, 1])}
        if is_classifier(model)
        else {}
    )
    seconds = timed(
        lambda: (
            CFI(model, n_permutations=5, feature_types="continuous", **settings)
            .fit(train[0])
            .importance(*test)
        )
    )[0]
    return seconds, None


@needs("lofo")
def lofo(model, X, y, folds, scoring):
    from lofo import Dataset, LOFOImportance

    frame = pd.DataFrame(X).rename(columns=str)
    rows = Dataset(frame.assign(y=y), "y", list(frame))
    seconds, found = timed(LOFOImportance(rows, scoring, model, cv=folds, n_jobs=None).get_importance)
    return seconds, found.set_index("feature")["importance_mean"][list(frame)].to_numpy()


def plain_loop(model, X, y, folds, scoring):
    from sklearn.metrics import get_scorer

    def score(dropped):
        learner = type(model)(**model.get_params()) if library_of(model) == "catboost" else clone(model)
        rows = X
        if dropped is not None:
            rows = (
                X.drop(columns=X.columns[dropped])
                if isinstance(X, pd.DataFrame)
                else np.delete(X, dropped, axis=1)
            )
            if library_of(model) == "catboost" and model.get_params().get("cat_features"):
                learner.set_params(
                    cat_features=[name for name in model.get_params()["cat_features"] if name in rows]
                )
        take = rows.iloc if isinstance(rows, pd.DataFrame) else rows
        fits = ((copy.deepcopy(learner).fit(take[train], y[train]), test) for train, test in folds.split(X))
        return np.mean([get_scorer(scoring)(Scored(one, False), take[test], y[test]) for one, test in fits])

    return timed(lambda: score(None) - np.array([score(column) for column in range(X.shape[1])]))


def in_r(script, X, y):
    """The script gets the table as `d`, with the target last, and prints numbers."""
    with TemporaryDirectory() as folder:
        np.vstack([dense(X).T, y]).tofile(path := Path(folder, "table"))
        shape = f"{len(y) * (X.shape[1] + 1)}), ncol = {X.shape[1] + 1}"
        reading = f'd <- as.data.frame(matrix(readBin("{path}", "double", {shape})); names(d)[ncol(d)] <- "y"'
        return list(
            map(float, subprocess.check_output(["Rscript", "-e", f"{reading}; {script}"], text=True).split())
        )


def sklearn_fit(data, settings=None):
    forest = learner("Random forest", data).set_params(**settings or {})
    return timed(partial(forest.fit, data.X, data.y))[0]


@needs("sklearnex")
def onedal_fit(data, settings=None):
    import sklearnex.ensemble

    kind = (
        sklearnex.ensemble.RandomForestClassifier
        if data.n_classes
        else sklearnex.ensemble.RandomForestRegressor
    )
    return timed(partial(kind(n_jobs=1, **settings or forest_settings(data)).fit, dense(data.X), data.y))[0]


@needs("ydf")
def ydf_fit(data):
    return timed(partial(_ydf_learner(data, False).train, _ydf_frame(data.X, data.y), verbose=0))[0]


@needs("Rscript")
def ranger_fit(data):
    settings = forest_settings(data)
    target = "factor(d$y)" if data.n_classes else "d$y"
    fit = (
        f"ranger::ranger(x = d[-ncol(d)], y = {target}, num.trees = 100, mtry = {settings['max_features']}, "
        f"min.node.size = {settings['min_samples_split'] - 1}, num.threads = 1, verbose = FALSE)"
    )
    return in_r(f'library(ranger); cat(system.time({fit})[["elapsed"]])', data.X, data.y)[0]


@needs("pyfru")
def pyfru_fit(data):
    import pyfru

    kind = pyfru.RandomForestClassifier if data.n_classes else pyfru.RandomForestRegressor
    y = pd.Series(data.y.astype(str), dtype="category") if data.n_classes else pd.Series(data.y)
    forest = kind(100, forest_settings(data)["max_features"], seed=0, threads=1)
    return timed(partial(forest.fit, pd.DataFrame(dense(data.X)).add_prefix("x"), y))[0]


FOREST_FITS = {
    "scikit-learn": sklearn_fit,
    "oneDAL": onedal_fit,
    "YDF": ydf_fit,
    "ranger": ranger_fit,
    "pyfru": pyfru_fit,
}


@needs("Rscript")
def rpart(data, depth):
    settings = (
        f"rpart.control(maxdepth = {depth}, minbucket = 20, minsplit = 40, cp = -1, xval = 0, maxcompete = 0)"
    )
    fit = f'rpart(y ~ ., d, method = "{"class" if data.n_classes else "anova"}", control = {settings})'
    return in_r(f'library(rpart); cat(min(replicate(3, system.time({fit})[["elapsed"]])))', data.X, data.y)[
        0
    ], None
