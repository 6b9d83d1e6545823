"""LightGBM's models and files."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any

from varimp.adapters.base import ModelAdapter
from varimp.adapters.saved import SavedModel
from varimp.stats.metrics import Response
from varimp.tables.presenting import Form, as_frame, as_given
from varimp.tables.table import Table
from varimp.trees.importers.base import Categories, Imported
from varimp.trees.importers.libraries import is_installed, library, try_apart
from varimp.trees.importers.lightgbm import read_text
from varimp.trees.importers.lightgbm_header import UNUSED, Header, read_header, spell

_TRIAL = "model = lightgbm.Booster(model_file=given); model.predict([[0.0] * model.num_feature()])"


class LightGBMAdapter(ModelAdapter):
    """A `Booster`, or one of the wrappers for scikit-learn."""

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

    def forms(self, table: Table) -> list[Form]:
        if not self.has_trees:
            return super().forms(table)
        if not table.is_frame:
            wants_names = self.names and not self.is_bare and not self._header.level_lists
            return [as_frame(self.names, {}) if wants_names else as_given]
        return [as_frame(self.names or range(self.n_features), self._header.categories_in(table))]

    @property
    def is_bare(self) -> bool:
        return self._booster is self.model

    def predict(self, data: Any, response: Response, threads: int) -> Any:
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
            spell=spell,
        )


def open_file(content: bytes, document: Any = None) -> ModelAdapter:
    text = content.decode()
    # Ours comes first: LightGBM opens a file that has lost its levels, or whose children point anywhere.
    imported = read_text(text)
    if not is_installed("lightgbm"):
        return SavedModel(imported, "lightgbm")
    try_apart("lightgbm", _TRIAL, content)
    adapter = LightGBMAdapter(library("lightgbm", "Opening this model").Booster(model_str=text))
    adapter.imported = adapter._described(imported)
    return adapter
