"""XGBoost's models and files."""

import json
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from varimp.adapters.base import ModelAdapter
from varimp.adapters.saved import SavedModel
from varimp.arrays import Floats
from varimp.stats.metrics import Response
from varimp.tables.coding import as_codes, as_numbers
from varimp.tables.presenting import Form, as_frame, as_given
from varimp.tables.table import Table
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

    def __init__(self, model: Any, file: FileFacts | None = None) -> None:
        super().__init__(model)
        self._file = file or FileFacts()

    @property
    def is_bare(self) -> bool:
        return not hasattr(self.model, "get_booster")

    @property
    def _is_fitted(self) -> bool:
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
        names = self._booster.feature_names if self._is_fitted else None
        return tuple(names) if names else None

    @property
    def n_features(self) -> int:
        return int(self._booster.num_features()) if self._is_fitted else 0

    def spell(self, name: Hashable) -> Hashable:
        return importer.spell(name)

    @property
    def classes(self) -> tuple[Hashable, ...] | None:
        if self.is_bare or not self._is_fitted:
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
        return known_categories(self._levels) if self._is_fitted else {}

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

    def forms(self, table: Table) -> list[Form]:
        if not self._is_fitted:
            return super().forms(table)
        # A linear model's wrapper insists on its names, and makes no difference between 0 and missing.
        if not table.is_frame and not self._is_linear:
            return [as_given if table.kind == "sparse" else _as_matrix]
        if table.kind == "sparse" and self.names is None:
            return [as_given]
        levels = levels_in(table, self._levels)
        if any(not isinstance(self._levels[position], pd.Index) for position in levels):
            return [partial(_as_coded, levels)]  # It has no sound levels to match a frame's against.
        return [partial(_as_own_frame, as_frame(self.names or range(self.n_features), levels), levels)]

    def predict(self, data: Any, response: Response, threads: int) -> Any:
        if self.is_bare:
            return self._predict_bare(data)
        if response == "number" and self.classes is None and hasattr(self.model, "predict_proba"):
            return self.model.predict_proba(data)  # several yes-or-no outputs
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
        return self._is_fitted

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


def _as_own_frame(with_levels: Form, levels: dict[int, pd.Index], rows: Table) -> Any:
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
            return SavedModel(importer.read_file(document), "xgboost")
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
