"""CatBoost's models and files."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from varimp.adapters.base import ModelAdapter
from varimp.adapters.objectives import catboost_settings, catboost_task
from varimp.adapters.saved import SavedModel
from varimp.data.table import Table, default_names
from varimp.data.target import Target
from varimp.data.tasks.base import Response, Task
from varimp.data.tasks.ranking import Ranking
from varimp.data.tasks.survival import Survival, as_bounds, as_signed
from varimp.errors import InputError
from varimp.trees.importers.base import Categories, Imported, labels_of, parsing
from varimp.trees.importers.catboost import completed, read
from varimp.trees.importers.catboost_format import classifies, export, link_of, loss_entry, loss_of
from varimp.trees.importers.libraries import install_advice, is_installed, library, try_apart

_PREDICTION_TYPES = {
    "identity": "RawFormulaVal",
    "sigmoid": "Probability",
    "softmax": "Probability",
    "exp": "Exponent",
    "mean_and_variance": "RMSEWithUncertainty",
}

_STOPPING = (
    "early_stopping_rounds",
    "use_best_model",
    "od_wait",
    "od_pval",
    "od_type",
    "best_model_min_trees",
)
_PACE = ("iterations", "n_estimators", "num_boost_round", "num_trees", "learning_rate", "eta")

# A sound model may refuse the last two calls, which are made only to see whether they crash.
_TRIAL = """
import contextlib
model = catboost.CatBoost().load_model(given, format="{}")
if not model.get_embedding_feature_indices():
    model.predict([["0"] * len(model.feature_names_)])
with contextlib.suppress(catboost.CatBoostError):
    model.get_feature_importance(type="PredictionValuesChange")
with contextlib.suppress(catboost.CatBoostError):
    model.save_model(given + ".json", format="json")
"""


class CatBoostAdapter(ModelAdapter):
    """A `CatBoost`, or its classifier, regressor or ranker."""

    modules = ("catboost.",)
    takes_category_dtype = False
    offset_keyword = "baseline"

    @staticmethod
    def default_learner(task: Task, min_leaf: int) -> Any:
        kind = getattr(library("catboost", "The model catboost"), f"CatBoost{task.estimator_type.title()}")
        return kind(
            iterations=150, depth=5, one_hot_max_size=255, learning_rate=0.06, **catboost_settings(task)
        )

    @property
    def learns(self) -> Task:
        return replace(super().learns, classes=tuple(self.model.get_params().get("class_names") or ()))

    @property
    def objective(self) -> Task:
        if self.has_trees:
            stored = _stored_task(self._metadata)
        else:
            given = self.model.get_params()
            name, _, rest = str(given.get("objective") or given.get("loss_function", "")).partition(":")
            stored = catboost_task(name, dict(one.partition("=")[::2] for one in rest.split(";")))
        return Ranking() if self._is_ranker else stored

    @property
    def _is_ranker(self) -> bool:
        return isinstance(self.model, library("catboost", "This model").CatBoostRanker)

    def clone(self) -> Any:
        """Its set_params can't take a setting away."""
        if not self.is_fitted:
            return super().clone()
        model = self.model
        named_in_fit = {
            "cat_features": model.get_cat_feature_indices(),
            "text_features": model.get_text_feature_indices(),
            "embedding_features": model.get_embedding_feature_indices(),
        }
        settings = {key: value for key, value in named_in_fit.items() if value} | model.get_params()
        if model.get_best_iteration() is not None and model.tree_count_:
            # By default the learning rate depends on the rounds, and on whether there is a validation set.
            settings = {key: value for key, value in settings.items() if key not in (*_STOPPING, *_PACE)}
            settings |= {"iterations": model.tree_count_, "learning_rate": model.learning_rate_}
        return type(model)(**settings)

    def fit_arguments(self, target: Target) -> dict[str, Any]:
        arguments, task = super().fit_arguments(target), self.learns
        if isinstance(task, Survival):
            arguments["y"] = as_bounds(target.values, -1) if task.predicts_time else as_signed(target.values)
        if target.query is not None and self._is_ranker:
            _, query, sizes = np.unique(target.query, return_inverse=True, return_counts=True)
            per_query = (np.bincount(query, target.weight) / sizes)[query] if target.weighted else None
            arguments |= {"group_id": query, "group_weight": per_query, "sample_weight": None}
        return arguments

    def stops_early(self, keywords: Mapping[str, Any]) -> bool:
        given = self.model.get_params() | dict(keywords)
        return any(given.get(key) for key in _STOPPING) and "eval_set" not in keywords

    def stopping_arguments(self, data: Any, target: Target, arguments: Mapping[str, Any]) -> dict[str, Any]:
        given, names = self.model.get_params(), {"y": "label", "sample_weight": "weight"}
        columns = {key: given.get(key) for key in ("cat_features", "text_features", "embedding_features")}
        per_row = {names.get(key, key): value for key, value in arguments.items()}
        return {"eval_set": library("catboost", "This model").Pool(data, **columns | per_row)}

    def refit_settings(self, seed: int, one_thread: bool) -> dict[str, Any]:
        """By default it logs every round and writes a folder into the working directory."""
        wanted: dict[tuple[str, ...], Any] = {
            ("silent", "verbose", "logging_level", "verbose_eval"): True,
            ("allow_writing_files", "train_dir"): False,
            ("random_seed", "random_state"): seed,
        }
        given = self.model.get_params().keys()
        changes = {aliases[0]: value for aliases, value in wanted.items() if given.isdisjoint(aliases)}
        return changes | {"thread_count": 1} if one_thread else changes

    def category_settings(self, positions: list[int]) -> dict[str, Any]:
        return {"cat_features": positions} if positions else {}

    @cached_property
    def _metadata(self) -> dict[str, str]:
        return dict(self.model.get_metadata())

    @cached_property
    def _loss(self) -> str:
        return loss_of(self._metadata)

    @property
    def _is_wrapper(self) -> bool:
        """Whether its own predict knows what kind of output it should give."""
        catboost = library("catboost", "This model")
        wrappers = (catboost.CatBoostClassifier, catboost.CatBoostRegressor, catboost.CatBoostRanker)
        return isinstance(self.model, wrappers)

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        if not self.has_trees:
            return None
        names = tuple(self.model.feature_names_)
        is_numbered = names == tuple(map(str, range(len(names))))
        return None if is_numbered and self._takes_any_names else names

    @cached_property
    def _takes_any_names(self) -> bool:
        """It reports "0", "1" and so on both for an array and for a frame whose columns had those names."""
        if self.model.get_embedding_feature_indices():
            return True
        row = pd.DataFrame([["0"] * self.n_features], columns=list(default_names(self.n_features)))
        try:
            self.model.predict(row, thread_count=1)
        except library("catboost", "This model").CatBoostError:
            return False
        return True

    @property
    def n_features(self) -> int:
        """Its n_features_in_ is 0 once it has been saved and loaded."""
        return len(self.model.feature_names_) if self.has_trees else 0

    @property
    def categories(self) -> Categories:
        return dict.fromkeys(self.model.get_cat_feature_indices()) if self.has_trees else {}

    @property
    def classes(self) -> tuple[Hashable, ...] | None:
        if not self.has_trees:
            return None
        labels = labels_of(self.model)
        return labels if classifies(self._loss, bool(labels)) else None

    def prepare(self, table: Table) -> Table:
        """CatBoost hashes a column cell by cell, unless it has the category dtype."""
        return table.with_categories(list(self.categories))

    @property
    def is_bare(self) -> bool:
        """Any model with classes gives its own labels, since it may have a probability threshold."""
        return self.has_trees and not self._is_wrapper and self.classes is None

    def offers(self, response: Response) -> bool:
        return super().offers(response) if self._is_wrapper else response != "margin"

    def predict(self, data: Any, response: Response, threads: int) -> Any:
        if self._is_wrapper:
            return self._method(response)(data, thread_count=threads)
        if response == "label" and self.classes:
            prediction_type = "Class"
        else:
            prediction_type = _PREDICTION_TYPES[link_of(self._loss, self.n_classes)]
        return self.model.predict(data, prediction_type=prediction_type, thread_count=threads)

    @property
    def has_trees(self) -> bool:
        is_model = isinstance(self.model, library("catboost", "This model").CatBoost)
        return is_model and bool(self.model.is_fitted())

    def read_trees(self) -> Imported:
        if self.model.get_text_feature_indices() or self.model.get_embedding_feature_indices():
            obstacle = "it has text or embedding columns"  # Such a model has no JSON form.
            return self._described(Imported(n_features=0, names=None, ensemble=None, obstacle=obstacle))
        return self._described(read(export(self.model)))

    def _described(self, imported: Imported) -> Imported:
        """The library has the last word on all but the trees."""
        imported = replace(
            imported,
            n_features=self.n_features,
            names=self.names,
            classes=self.classes,
            n_classes=self.n_classes,
            categories=self.categories,
        )
        return completed(imported, self._metadata, self.model)


def _stored_task(metadata: Mapping[str, Any]) -> Task:
    return catboost_task(loss_of(metadata), loss_entry(metadata).get("params", {}))


def open_file(content: bytes, document: Any = None) -> ModelAdapter:
    """`document` is the parsed content of a JSON file. Only CatBoost itself can open a binary one."""
    if document is None:
        if not is_installed("catboost"):
            raise InputError(f"Opening a .cbm file needs {install_advice('catboost')}")
        return CatBoostAdapter(_load(content, "cbm"))
    imported = read(document)  # Ours comes first, since CatBoost doesn't check what it loads.
    if not is_installed("catboost"):
        with parsing("CatBoost"):
            metadata = {} if imported.unknown else document.get("model_info", {})
            return SavedModel(completed(imported, metadata, None), "catboost", _stored_task(metadata))
    adapter = CatBoostAdapter(_load(content, "json"))
    with parsing("CatBoost"):
        adapter.imported = adapter._described(imported)
    return adapter


def _load(content: bytes, file_format: str) -> Any:
    try_apart("catboost", _TRIAL.format(file_format), content)
    with TemporaryDirectory() as folder:
        path = Path(folder, "model")
        path.write_bytes(content)
        return library("catboost", "Opening this model").CatBoost().load_model(str(path), file_format)
