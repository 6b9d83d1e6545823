"""LightGBM's models and files."""

import re
import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from varimp.adapters.base import ModelAdapter, WarmStart
from varimp.adapters.escaping import with_escaped_names
from varimp.adapters.objectives import lightgbm_settings, lightgbm_task
from varimp.adapters.saved import SavedModel
from varimp.adapters.warm_start import COMMON_SETTINGS, BoosterWarmStart
from varimp.arrays import Flags, Floats
from varimp.data.presenting import Converter, as_frame, as_given
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.data.tasks.base import Response, Task
from varimp.trees.importers.base import Categories, Imported
from varimp.trees.importers.libraries import is_installed, library, try_apart
from varimp.trees.importers.lightgbm import read_text
from varimp.trees.importers.lightgbm_header import UNUSED, Header, read_header, spell

_TRIAL = "model = lightgbm.Booster(model_file=given); model.predict([[0.0] * model.num_feature()])"

# LightGBM takes each setting under many names.
_ROUNDS = {
    "num_iterations",
    "num_iteration",
    "n_iter",
    "num_tree",
    "num_trees",
    "num_round",
    "num_rounds",
    "nrounds",
    "num_boost_round",
    "max_iter",
}
_PATIENCE = {"early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change"}
_CATEGORIES = {
    "categorical_feature",
    "categorical_features",
    "categorical_column",
    "cat_feature",
    "cat_column",
}


class LightGBMAdapter(ModelAdapter):
    """A `Booster`, or one of the wrappers for scikit-learn."""

    modules = ("lightgbm.",)
    offset_keyword = "init_score"
    safe_settings = (
        COMMON_SETTINGS
        | {"num_leaves", "min_child_samples", "min_split_gain", "verbose", "min_data_in_leaf", "cat_l2"}
        | {"lambda_l1", "lambda_l2", "cat_smooth", "min_data_per_group", "deterministic", "force_col_wise"}
    )

    @staticmethod
    def default_learner(task: Task, min_leaf: int) -> Any:
        kind = getattr(library("lightgbm", "The model lightgbm"), f"LGBM{task.estimator_type.title()}")
        return kind(
            num_leaves=16,
            min_child_samples=4 * min_leaf,
            learning_rate=0.06,
            verbose=-1,
            **lightgbm_settings(task),
        )

    @property
    def objective(self) -> Task:
        if self._is_ranker:
            return lightgbm_task(self.model.get_params() | {"objective": "lambdarank"})
        if self.is_bare:
            return lightgbm_task({**self.model.params, "objective": self._header.objective})
        return lightgbm_task(self.model.get_params() if hasattr(self.model, "get_params") else {})

    @property
    def _is_ranker(self) -> bool:
        return isinstance(self.model, library("lightgbm", "This model").LGBMRanker)

    def settings_from_fit(self) -> dict[str, Any]:
        if not self.has_trees:
            return {}
        given, booster, settings = self.model.get_params(), self._booster, dict[str, Any]()
        if booster.best_iteration > 0:
            settings |= dict.fromkeys(given.keys() & {"n_estimators", *_ROUNDS}, booster.best_iteration)
            settings |= dict.fromkeys(given.keys() & _PATIENCE, 0)
        declared = list(booster.params.get("categorical_column", ()))
        if declared != sorted(self.categories) and given.keys().isdisjoint(_CATEGORIES):
            settings["categorical_column"] = declared
        return settings

    def fit_arguments(self, target: Target) -> dict[str, Any]:
        """It heeds the `categorical_column` in its settings only if no column has the category dtype."""
        arguments = super().fit_arguments(target)
        if target.query is not None and self._is_ranker:
            arguments["group"] = np.unique(target.query, return_counts=True)[1]
        declared = self.model.get_params().get("categorical_column")
        return arguments | {"categorical_feature": declared} if isinstance(declared, list) else arguments

    def stops_early(self, keywords: Mapping[str, Any]) -> bool:
        given = self.model.get_params()
        by_callback = any(hasattr(one, "stopping_rounds") for one in keywords.get("callbacks") or ())
        is_asked = by_callback or any((given.get(key) or 0) > 0 for key in _PATIENCE)
        return is_asked and keywords.keys().isdisjoint({"eval_set", "eval_X"})

    def stopping_arguments(self, data: Any, target: Target, arguments: Mapping[str, Any]) -> dict[str, Any]:
        per_row = (key for key in ("sample_weight", "init_score", "group") if arguments.get(key) is not None)
        y = target.strata if target.task.classes else arguments["y"]  # It doesn't code these labels itself.
        return {"eval_X": (data,), "eval_y": (y,)} | {f"eval_{key}": [arguments[key]] for key in per_row}

    def training_data(self, rows: Table) -> Any:
        return with_escaped_names(rows)

    def warm_start(self) -> WarmStart | None:
        return _WarmStart.of(self)

    @property
    def members(self) -> Sequence[Any]:
        return getattr(self.model, "boosters", ())

    @property
    def _booster(self) -> Any:
        """None for a wrapper that isn't fitted, and for the library's other objects."""
        booster = getattr(self.model, "booster_", self.model)
        return booster if isinstance(booster, library("lightgbm", "This model").Booster) else None

    @cached_property
    def _header(self) -> Header:
        booster = self._booster
        try:
            # Starting after the last round leaves the trees out.
            return read_header(booster.model_to_string(start_iteration=booster.current_iteration()))
        except ValueError, LookupError:  # A booster whose levels are dates predicts, but can't be saved.
            return Header(
                feature_names=tuple(booster.feature_name()),
                feature_infos=(UNUSED,) * booster.num_feature(),
                level_lists=tuple(tuple(levels) for levels in booster.pandas_categorical or ()),
                objective=str(booster.params.get("objective")),
                n_outputs=booster.num_model_per_iteration(),
            )

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        return self._header.names if self.has_trees else None

    @property
    def n_features(self) -> int:
        return int(self._booster.num_feature()) if self.has_trees else 0

    def spell(self, name: Hashable) -> Hashable:
        return spell(name)

    @property
    def categories(self) -> Categories:
        return self._header.categories if self.has_trees else {}

    @property
    def classes(self) -> tuple[Hashable, ...] | None:
        return super().classes if self.has_trees else None

    @property
    def n_classes(self) -> int:
        return self._header.n_classes if self.is_bare else super().n_classes

    def converters(self, table: Table) -> list[Converter]:
        if not self.has_trees:
            return super().converters(table)
        if not table.is_frame:
            wants_names = self.names and not self.is_bare and not self._header.level_lists
            return [as_frame(self.names, {}) if wants_names else as_given]
        return [as_frame(self.names or range(self.n_features), self._header.categories_in(table))]

    @property
    def is_bare(self) -> bool:
        return self._booster is self.model

    @property
    def _gives_raw_scores(self) -> bool:
        """With the user's own objective, a classifier has neither probabilities nor labels."""
        return hasattr(self.model, "predict_proba") and callable(self.model.objective)

    def offers(self, response: Response) -> bool:
        return response in ("score", "margin") if self._gives_raw_scores else super().offers(response)

    def predict(self, data: Any, response: Response, threads: int) -> Any:
        if self._gives_raw_scores:
            return self.model.predict(data, raw_score=True)
        return self.model.predict(data) if self.is_bare else super().predict(data, response, threads)

    @property
    def has_trees(self) -> bool:
        return self._booster is not None

    def read_trees(self) -> Imported:
        return self._described(read_text(self._booster.model_to_string()))

    def _described(self, imported: Imported) -> Imported:
        """The library has the last word on all but the trees."""
        return replace(
            imported,
            n_features=self.n_features,
            names=self.names,
            classes=self.classes,
            n_classes=self.n_classes,
        )


class _WarmStart(BoosterWarmStart):
    def bin(self, y: Floats, weight: Floats | None) -> Any:
        settings = self.adapter.model.booster_.params
        return (
            sys.modules["lightgbm"]
            .Dataset(self.kept.plain[0], y[:, 0], weight=weight, params=settings)
            .construct()
        )

    def resume(self, allowed: Flags, start: int) -> Floats:
        lightgbm, full = sys.modules["lightgbm"], self.adapter.model.booster_
        settings = full.params | {
            "feature_contri": allowed.astype(float).tolist(),
            "metric": "None",
            "verbose": -1,
        }
        with self.lock:  # A booster keeps the number of rounds to predict with in shared state.
            before, before_test = (
                full.predict(rows, num_iteration=start, raw_score=True, num_threads=1) if start else None
                for rows in self.kept.plain
            )
        self.kept.binned.set_field("init_score", before)
        booster = lightgbm.Booster(settings, self.kept.binned)
        for _ in range(start, self.adapter.model.n_estimators):
            if booster.update():
                break
        raw = booster.predict(self.kept.plain[1], raw_score=True, num_threads=1) + (
            before_test if start else 0
        )
        return self.ensemble.finish(raw.reshape(len(raw), -1), 1)


def open_file(content: bytes, document: Any = None) -> ModelAdapter:
    text = content.decode()
    # Ours comes first: LightGBM opens a file that has lost its levels, or whose children point anywhere.
    imported = read_text(text)
    if not is_installed("lightgbm"):
        return SavedModel(
            imported, "lightgbm", lightgbm_task(dict(re.findall(r"(?m)^\[(\w+): (.*)\]$", text)))
        )
    try_apart("lightgbm", _TRIAL, content)
    adapter = LightGBMAdapter(library("lightgbm", "Opening this model").Booster(model_str=text))
    adapter.imported = adapter._described(imported)
    return adapter
