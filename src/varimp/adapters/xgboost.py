"""XGBoost's models and files."""

import json
import sys
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from varimp.adapters.base import ModelAdapter, WarmStart
from varimp.adapters.escaping import with_escaped_names
from varimp.adapters.objectives import xgboost_settings, xgboost_stored_task, xgboost_task
from varimp.adapters.saved import SavedModel
from varimp.adapters.warm_start import COMMON_SETTINGS, BoosterWarmStart
from varimp.arrays import Flags, Floats
from varimp.data.coding import as_codes, as_numbers
from varimp.data.presenting import Converter, as_frame, as_given
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.data.tasks.base import Response, Task
from varimp.data.tasks.regression import Regression
from varimp.data.tasks.survival import Survival, as_bounds, as_signed
from varimp.errors import InputError
from varimp.trees.importers import ubjson, xgboost_format
from varimp.trees.importers import xgboost as importer
from varimp.trees.importers.base import Categories, Imported, labels_of, parsing
from varimp.trees.importers.libraries import is_installed, library, try_apart
from varimp.trees.importers.xgboost_levels import (
    CutLevels,
    StoredLevels,
    known_categories,
    levels_in,
    read_levels,
    text_levels,
)
from varimp.trees.links import LINKS

_TRIAL = """
model = xgboost.Booster(model_file=bytearray(open(given, "rb").read()))
model.predict(xgboost.DMatrix([[0.0] * model.num_features()]), validate_features=False)
"""


@dataclass(frozen=True, kw_only=True)
class FileFacts:
    """What a file says that the booster loaded from it doesn't."""

    unknown: str = ""
    n_rounds: int | None = None
    is_regressor: bool = False
    cut_levels: StoredLevels = field(default_factory=dict)


class XGBoostAdapter(ModelAdapter):
    """A wrapper predicts with the rounds up to its best one. A bare booster uses them all."""

    modules = ("xgboost.",)
    takes_any_labels = False
    offset_keyword = "base_margin"
    safe_settings = COMMON_SETTINGS | {
        "gamma",
        "max_leaves",
        "grow_policy",
        "enable_categorical",
        "missing",
        "eval_metric",
    }

    def __init__(self, model: Any, file: FileFacts | None = None) -> None:
        super().__init__(model)
        self._file = file or FileFacts()

    @staticmethod
    def default_learner(task: Task, min_leaf: int) -> Any:
        kind = getattr(library("xgboost", "The model xgboost"), f"XGB{task.estimator_type.title()}")
        hessian = 1 / 4 if task.response == "probability" else 1  # of a row, at most
        return kind(
            max_depth=4, min_child_weight=2 * min_leaf * hessian, learning_rate=0.06, **xgboost_settings(task)
        )

    @property
    def objective(self) -> Task:
        if (
            self.is_fitted and not self._is_ranker
        ):  # A wrapper that is loaded from a file lacks some settings.
            return xgboost_stored_task(self._learner["objective"])
        name = "rank:" if self._is_ranker else self.model.objective
        return xgboost_task(name, self.model.get_params())

    @property
    def _is_ranker(self) -> bool:
        return isinstance(self.model, library("xgboost", "This model").XGBRanker)

    @property
    def replaced_intercept(self) -> float:
        ensemble = self.imported and self.imported.ensemble
        if not ensemble:
            raise InputError(
                "offset takes the place of XGBoost's base score, which varimp reads only from trees."
            )
        return float(ensemble.base[0])

    def settings_from_fit(self) -> dict[str, Any]:
        if self.is_bare or not self.is_fitted or (best := self._booster.attr("best_iteration")) is None:
            return {}
        others = [one for one in self.model.callbacks or () if not _is_stopping(one)]
        return {"n_estimators": int(best) + 1, "early_stopping_rounds": None, "callbacks": others or None}

    def fit_arguments(self, target: Target) -> dict[str, Any]:
        arguments, task = super().fit_arguments(target), self.learns
        if target.offset is not None:  # It has no part in the fit, and must then have none in predictions.
            self.model.set_params(base_score=float(LINKS[target.task.link](np.zeros(1))[0]))
        if isinstance(task, Survival):
            arguments["y"] = (
                as_bounds(target.values, np.inf) if task.predicts_time else as_signed(target.values)
            )
        if target.query is not None and self._is_ranker:
            _, query, sizes = np.unique(target.query, return_inverse=True, return_counts=True)
            per_query = np.bincount(query, target.weight) / sizes
            arguments |= {"qid": query, "sample_weight": per_query if target.weighted else None}
        return arguments

    def stops_early(self, keywords: Mapping[str, Any]) -> bool:
        is_asked = self.model.early_stopping_rounds or any(map(_is_stopping, self.model.callbacks or ()))
        return bool(is_asked) and "eval_set" not in keywords

    def stopping_arguments(self, data: Any, target: Target, arguments: Mapping[str, Any]) -> dict[str, Any]:
        names = {
            "sample_weight": "sample_weight_eval_set",
            "base_margin": "base_margin_eval_set",
            "qid": "eval_qid",
        }
        per_row = {name: [arguments[key]] for key, name in names.items() if arguments.get(key) is not None}
        return {"eval_set": [(data, arguments["y"])], "verbose": False} | per_row

    def fit(self, data: Any, y: Any, keywords: Mapping[str, Any]) -> None:
        """The wrapper can't pass on the bounds that AFT needs."""
        model = self.model
        if model.objective != "survival:aft":
            return super().fit(data, y, keywords)
        xgboost = library("xgboost", "This model")

        def bounded(rows: Any, bounds: Floats, weight: Any) -> Any:
            limits = {"label_lower_bound": bounds[:, 0], "label_upper_bound": bounds[:, 1]}
            return xgboost.DMatrix(
                rows, weight=weight, missing=model.missing, enable_categorical=True, **limits
            )

        weight = keywords.get("sample_weight_eval_set", [None])[0]
        booster = xgboost.train(
            model.get_xgb_params(),
            bounded(data, y, keywords.get("sample_weight")),
            model.get_num_boosting_rounds(),
            evals=[(bounded(rows, bounds, weight), "stop") for rows, bounds in keywords.get("eval_set", ())],
            early_stopping_rounds=model.early_stopping_rounds,
            callbacks=model.callbacks,
            verbose_eval=False,
        )
        model.load_model(booster.save_raw())
        return None

    def category_settings(self, positions: list[int]) -> dict[str, Any]:
        return {"enable_categorical": True}

    def training_data(self, rows: Table) -> Any:
        return with_escaped_names(rows)

    def warm_start(self) -> WarmStart | None:
        return _WarmStart.of(self)

    @property
    def is_bare(self) -> bool:
        return not hasattr(self.model, "get_booster")

    @property
    def is_fitted(self) -> bool:
        return self.is_bare or bool(self.model.__sklearn_is_fitted__())

    @property
    def _booster(self) -> Any:
        return self.model if self.is_bare else self.model.get_booster()

    @cached_property
    def _learner(self) -> Any:
        return json.loads(self._booster.save_config())["learner"]

    @property
    def _is_linear(self) -> bool:
        return bool(self._learner["gradient_booster"]["name"] == "gblinear")

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        names = self._booster.feature_names if self.is_fitted else None
        return tuple(names) if names else None

    @property
    def n_features(self) -> int:
        return int(self._booster.num_features()) if self.is_fitted else 0

    def spell(self, name: Hashable) -> Hashable:
        return importer.spell(name)

    @property
    def classes(self) -> tuple[Hashable, ...] | None:
        if self.is_bare or not self.is_fitted:
            return None
        several_labels = int(self._learner["learner_model_param"]["num_target"]) > 1
        return None if several_labels else labels_of(self.model)

    @property
    def n_classes(self) -> int:
        if self.is_bare:
            return xgboost_format.count_classes(self._learner, self._file.is_regressor)
        return super().n_classes

    @property
    def categories(self) -> Categories:
        return known_categories(self._levels) if self.is_fitted else {}

    @cached_property
    def _levels(self) -> StoredLevels:
        types = self._booster.feature_types or ()
        levels: dict[int, pd.Index | None] = {at: None for at, kind in enumerate(types) if kind == "c"}
        if levels and not self._is_linear:
            stored = self._booster.get_categories(export_to_arrow=True)
            for position, (_, array) in enumerate(() if stored.empty() else stored.to_arrow()):
                if position in levels and array is not None and len(array):
                    levels[position] = _as_index(array)
        return {**levels, **self._file.cut_levels}

    def converters(self, table: Table) -> list[Converter]:
        if not self.is_fitted:
            return super().converters(table)
        # A linear model's wrapper insists on its names, and makes no difference between 0 and missing.
        if not table.is_frame and not self._is_linear:
            return [as_given if table.kind == "sparse" else _as_matrix]
        if table.kind == "sparse" and self.names is None:
            return [as_given]
        levels = levels_in(table, self._levels)
        if any(not isinstance(self._levels[position], pd.Index) for position in levels):
            return [partial(_as_coded, levels)]  # It has no sound levels to match a frame's against.
        return [partial(_as_own_frame, as_frame(self.names or range(self.n_features), levels), levels)]

    def offers(self, response: Response) -> bool:
        """Two of its objectives for classes give no probabilities."""
        only = {"binary:logitraw": ("score", "margin"), "binary:hinge": ("label",)}
        name = self._learner["objective"]["name"] if self.is_fitted else ""
        return response in only[name] if name in only and self.n_classes else super().offers(response)

    def predict(self, data: Any, response: Response, threads: int) -> Any:
        if self.is_bare:
            return self._predict_bare(data)
        if response == "margin":
            return self.model.predict(data, output_margin=True)
        return super().predict(data, response, threads)

    def _predict_bare(self, data: Any) -> Any:
        gives_labels = self._learner["objective"]["name"] == "multi:softmax"
        if self._is_linear:  # It can't predict in place.
            rows = library("xgboost", "Predicting with this model").DMatrix(data)
            output = self.model.predict(rows, output_margin=gives_labels, validate_features=False)
        else:
            output = self.model.inplace_predict(
                data,
                iteration_range=(0, self._file.n_rounds or 0),
                predict_type="margin" if gives_labels else "value",
            )
        return LINKS["softmax"](output) if gives_labels else output

    @property
    def has_trees(self) -> bool:
        return self.is_fitted

    def read_trees(self) -> Imported:
        n_rounds, missing = self._file.n_rounds, None
        if not self.is_bare:
            best = self._booster.attr("best_iteration")
            n_rounds, missing = None if best is None else int(best) + 1, self.model.missing
        with parsing("XGBoost"):
            document = ubjson.decode(bytes(self._booster.save_raw("ubj")))
            imported = importer.read(document, self._levels, n_rounds, missing)
        unknown = self._file.unknown or imported.unknown
        return replace(imported, classes=self.classes, n_classes=self.n_classes, unknown=unknown)


def _is_stopping(callback: Any) -> bool:
    return isinstance(callback, library("xgboost", "This model").callback.EarlyStopping)


class _WarmStart(BoosterWarmStart):
    def bin(self, y: Floats, weight: Floats | None) -> Any:
        xgboost, model, kept = sys.modules["xgboost"], self.adapter.model, self.kept
        options = {"missing": model.missing, "enable_categorical": model.enable_categorical, "nthread": 1}
        binned = xgboost.QuantileDMatrix(kept.plain[0], y, weight=weight, max_bin=model.max_bin, **options)
        binned.feature_names = None  # XGBoost would compare them again in every round.
        kept.test = xgboost.DMatrix(kept.plain[1], **options)
        kept.plain = [xgboost.DMatrix(rows, **options) for rows in kept.plain]
        return binned

    def resume(self, allowed: Flags, start: int) -> Floats:
        """XGBoost can't be told to ignore a column, but it can be made to sample all the others."""
        xgboost, model = sys.modules["xgboost"], self.adapter.model
        # Before the first round there is only the base score, which no range of rounds can ask for.
        full, rounds = model.get_booster(), (0, start)
        before, before_test = (
            full.predict(rows, output_margin=True, iteration_range=rounds) if start else np.empty(0)
            for rows in self.kept.plain
        )
        self.kept.binned.set_info(base_margin=before, feature_weights=allowed * 1e30)
        settings = model.get_xgb_params() | {"colsample_bytree": (allowed.sum() + 0.5) / len(allowed)}
        settings |= {"num_class": self.adapter.n_classes} if self.adapter.n_classes > 2 else {}
        booster = xgboost.train(settings, self.kept.binned, self.n_rounds - start)
        self.kept.test.set_base_margin(before_test)
        raw = booster.predict(self.kept.test, output_margin=True, validate_features=False)
        return self.ensemble.from_raw(np.asarray(raw, np.float64).reshape(len(raw), -1))


def _as_index(levels: Any) -> pd.Index:
    """Whole numbers keep their width, since XGBoost refuses any other."""
    if pyarrow.types.is_integer(levels.type):
        numbers: pd.Index = pd.Index(np.array(levels))
        return numbers
    return text_levels(levels.cast(pyarrow.large_binary()).to_pylist())


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _as_matrix(rows: Table) -> Any:
    return rows.data if _is_plain(rows.data.dtype) else _as_coded({}, rows)


def _as_coded(levels: dict[int, pd.Index], rows: Table) -> Floats:
    matrix = np.empty((len(rows), len(rows.names)))
    for position, name in enumerate(rows.names):
        column = rows.column(position)
        if position in levels:
            matrix[:, position] = as_codes(column, name, levels[position].tolist())
        else:
            matrix[:, position] = as_numbers(column, name)
    return matrix


def _as_own_frame(with_levels: Converter, levels: dict[int, pd.Index], rows: Table) -> Any:
    """Where the model has a number, XGBoost would read a category's code instead of its value."""
    frame = with_levels(rows)
    for position, dtype in enumerate(frame.dtypes):
        if position not in levels and not _is_plain(dtype):
            frame.isetitem(position, as_numbers(rows.column(position), rows.names[position]))
    return frame


def open_file(content: bytes, document: Any = None) -> ModelAdapter:
    """`document` is the content of a JSON file, already parsed."""
    with parsing("XGBoost"):
        if document is None:
            document = xgboost_format.decode(content)
        if not is_installed("xgboost"):
            imported = importer.read_file(document)
            objective = (
                Regression() if imported.unknown else xgboost_stored_task(document["learner"]["objective"])
            )
            return SavedModel(imported, "xgboost", objective)
        unknown = xgboost_format.find_unknown(document)
        cut_levels: StoredLevels = {}
        if not unknown:
            importer.check_splits(document)  # One trial prediction doesn't reach every node.
            cut_levels = {at: one for at, one in read_levels(document).items() if isinstance(one, CutLevels)}

    try_apart("xgboost", _TRIAL, content)
    xgboost = library("xgboost", "Predicting with this model")
    with xgboost.config_context(verbosity=0):  # It warns about files from older releases.
        booster = xgboost.Booster(model_file=bytearray(content))
    with parsing("XGBoost"):
        attributes = booster.attributes()
        file = FileFacts(
            unknown=unknown,
            n_rounds=xgboost_format.best_rounds(attributes, xgboost_format.version_of(document)),
            is_regressor=xgboost_format.is_regressor(attributes),
            cut_levels=cut_levels,
        )
    return XGBoostAdapter(booster, file)
