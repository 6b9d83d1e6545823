"""Refit a booster without some columns, sparing the work that provably wouldn't change.

Without random choices among the columns, boosting is the same up to the first round that used one of
them. So an unused column needs no refit. Without any sampling, a refit can also start at that round, on
the rows as they are already binned.
"""

import sys
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from varimp.arrays import Flags, Floats
from varimp.models.fitted import Fitted
from varimp.models.folds import Split
from varimp.models.refitting import Recipe
from varimp.tables.table import Table

_COMMON = {
    "n_estimators",
    "learning_rate",
    "max_depth",
    "min_child_weight",
    "reg_alpha",
    "reg_lambda",
    "max_bin",
}
_COMMON |= {
    "objective",
    "random_state",
    "n_jobs",
    "importance_type",
    "verbosity",
    "scale_pos_weight",
    "max_delta_step",
}
_LIGHTGBM = _COMMON | {
    "num_leaves",
    "min_child_samples",
    "min_split_gain",
    "verbose",
    "min_data_in_leaf",
    "cat_l2",
}
_LIGHTGBM |= {"lambda_l1", "lambda_l2", "cat_smooth", "min_data_per_group", "deterministic", "force_col_wise"}
_XGBOOST = _COMMON | {"gamma", "max_leaves", "grow_policy", "enable_categorical", "missing", "eval_metric"}
_HISTOGRAM = {
    "loss",
    "learning_rate",
    "max_iter",
    "max_leaf_nodes",
    "max_depth",
    "min_samples_leaf",
    "max_bins",
}
_HISTOGRAM |= {"l2_regularization", "early_stopping", "random_state", "categorical_features", "class_weight"}

# For each library, the settings that may differ from their defaults, and those that sample rows.
_FREE = {"LGBM": _LIGHTGBM, "XGB": _XGBOOST, "HistGradientBoosting": _HISTOGRAM}
_ROW_SAMPLING = {"subsample", "subsample_freq", "bagging_fraction", "bagging_freq"}
_SAME_AS_DEFAULT = [("tree_method", "hist"), ("booster", "gbtree"), ("colsample_bytree", 1), ("subsample", 1)]


def _family(model: Any) -> str | None:
    """Subclasses may do anything, so only the libraries' own estimators count."""
    name = type(model).__name__.removesuffix("Regressor").removesuffix("Classifier")
    return (
        name
        if name in _FREE and type(model).__module__.startswith(("lightgbm.", "xgboost.", "sklearn."))
        else None
    )


def _changed_settings(model: Any) -> set[str]:
    defaults = type(model)().get_params()
    given = model.get_params().items()
    changed = [(key, value) for key, value in given if repr(value) != repr(defaults.get(key))]
    return {key for key, value in changed if not (np.isscalar(value) and (key, value) in _SAME_AS_DEFAULT)}


def _other_settings(model: Any) -> set[str]:
    """Those that may make a round depend on columns that it doesn't use."""
    family = _family(model)
    if family is None or callable(getattr(model, "objective", None)):
        return {"unknown"}
    return _changed_settings(model) - _FREE[family]


def unused_columns(fitted: Fitted) -> Flags:
    """The columns without which a refit is provably the same model."""
    if _other_settings(fitted.model) <= _ROW_SAMPLING and fitted.imported and fitted.imported.ensemble:
        return np.asarray(fitted.imported.ensemble.split_counts == 0)
    return np.zeros(len(fitted.names), bool)


def can_resume(recipe: Recipe) -> bool:
    is_booster = _family(recipe.model) in ("LGBM", "XGB")
    return is_booster and not _other_settings(recipe.model) and recipe.table.kind != "sparse"


class Resumer:
    """Refits of one fold's full model that start where they first differ from it."""

    def __init__(self, model: Any, example: Table) -> None:
        fitted = Fitted(model, example)
        ensemble = fitted.imported.ensemble if fitted.imported else None
        assert ensemble is not None
        self._family = _family(fitted.model)
        self._fitted = fitted
        self._ensemble = ensemble
        self._kept, self._lock = threading.local(), threading.Lock()
        self._n_rounds = ensemble.n_trees // ensemble.n_outputs
        self._first_round = np.full(len(ensemble.features), self._n_rounds)
        rounds = ensemble.tree_of_split // ensemble.n_outputs
        np.minimum.at(self._first_round, ensemble.feature[ensemble.splits], rounds)

    def __reduce__(self) -> tuple[Any, ...]:
        """Binned rows can't be sent to another process, which makes its own."""
        return Resumer, (self._fitted.model, self._fitted.inputs)

    def resume(self, columns: Sequence[int], recipe: Recipe, split: Split) -> Floats:
        """The refit's numbers or probabilities for the fold's test rows."""
        is_lightgbm, kept = self._family == "LGBM", self._kept
        if not hasattr(kept, "binned"):
            kept.plain = [self._fitted.present(recipe.table.take(rows)) for rows in split]
            target = recipe.target.take(split.train)
            bin_rows = self._bin_for_lightgbm if is_lightgbm else self._bin_for_xgboost
            kept.binned = bin_rows(target.values, target.weight if target.weighted else None)
        allowed = np.isin(np.arange(len(self._first_round)), columns, invert=True)
        resume = self._resume_lightgbm if is_lightgbm else self._resume_xgboost
        return resume(allowed, int(self._first_round[list(columns)].min()))

    def _bin_for_lightgbm(self, y: Floats, weight: Floats | None) -> Any:
        settings = self._fitted.model.booster_.params
        return (
            sys.modules["lightgbm"]
            .Dataset(self._kept.plain[0], y[:, 0], weight=weight, params=settings)
            .construct()
        )

    def _resume_lightgbm(self, allowed: Flags, start: int) -> Floats:
        lightgbm, full = sys.modules["lightgbm"], self._fitted.model.booster_
        settings = full.params | {
            "feature_contri": allowed.astype(float).tolist(),
            "metric": "None",
            "verbose": -1,
        }
        with self._lock:  # A booster keeps the number of rounds to predict with in shared state.
            before, before_test = (
                full.predict(rows, num_iteration=start, raw_score=True, num_threads=1) if start else None
                for rows in self._kept.plain
            )
        self._kept.binned.set_field("init_score", before)
        booster = lightgbm.Booster(settings, self._kept.binned)
        for _ in range(start, self._fitted.model.n_estimators):
            if booster.update():
                break
        raw = booster.predict(self._kept.plain[1], raw_score=True, num_threads=1) + (
            before_test if start else 0
        )
        return self._ensemble.finish(raw.reshape(len(raw), -1), 1)

    def _bin_for_xgboost(self, y: Floats, weight: Floats | None) -> Any:
        xgboost, model, kept = sys.modules["xgboost"], self._fitted.model, self._kept
        options = {"missing": model.missing, "enable_categorical": model.enable_categorical, "nthread": 1}
        binned = xgboost.QuantileDMatrix(kept.plain[0], y, weight=weight, max_bin=model.max_bin, **options)
        binned.feature_names = None  # XGBoost would compare them again in every round.
        kept.test = xgboost.DMatrix(kept.plain[1], **options)
        kept.plain = [xgboost.DMatrix(rows, **options) for rows in kept.plain]
        return binned

    def _resume_xgboost(self, allowed: Flags, start: int) -> Floats:
        """XGBoost can't be told to ignore a column, but it can be made to sample all the others."""
        xgboost, model = sys.modules["xgboost"], self._fitted.model
        # Before the first round there is only the base score, which no range of rounds can ask for.
        full, rounds = model.get_booster(), (0, start)
        before, before_test = (
            full.predict(rows, output_margin=True, iteration_range=rounds) if start else np.empty(0)
            for rows in self._kept.plain
        )
        self._kept.binned.set_info(base_margin=before, feature_weights=allowed * 1e30)
        settings = model.get_xgb_params() | {"colsample_bytree": (allowed.sum() + 0.5) / len(allowed)}
        settings |= {"num_class": self._fitted.n_classes} if self._fitted.n_classes > 2 else {}
        booster = xgboost.train(settings, self._kept.binned, self._n_rounds - start)
        self._kept.test.set_base_margin(before_test)
        raw = booster.predict(self._kept.test, output_margin=True, validate_features=False)
        return self._ensemble.from_raw(np.asarray(raw, np.float64).reshape(len(raw), -1))
