"""A model file whose library isn't installed. Its trees are all there is."""

from collections.abc import Hashable
from typing import Any

from varimp.adapters.base import ModelAdapter
from varimp.data.tasks.base import Response, Task
from varimp.errors import InputError
from varimp.trees.importers.base import Categories, Imported
from varimp.trees.importers.libraries import install_advice


class SavedModel(ModelAdapter):
    can_predict = False
    offset_keyword = "offset"

    def __init__(self, imported: Imported, library: str, objective: Task) -> None:
        if imported.unknown:
            raise InputError(
                f"This model has {imported.unknown}, which varimp doesn't know, so reading it needs "
                f"{install_advice(library)}"
            )
        super().__init__(None)
        self._trees, self._library, self._objective = imported, library, objective

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        return self._trees.names

    @property
    def n_features(self) -> int:
        return self._trees.n_features

    def spell(self, name: Hashable) -> Hashable:
        return self._trees.spell(name)

    @property
    def categories(self) -> Categories:
        return self._trees.categories

    @property
    def classes(self) -> tuple[Hashable, ...] | None:
        return self._trees.classes

    @property
    def n_classes(self) -> int:
        return self._trees.n_classes

    @property
    def objective(self) -> Task:
        return self._objective

    @property
    def replaced_intercept(self) -> float:
        ensemble = self._trees.ensemble
        return float(ensemble.base[0]) if ensemble and self._library == "xgboost" else 0.0

    @property
    def is_bare(self) -> bool:
        return True

    def predict(self, data: Any, response: Response, threads: int) -> Any:
        raise InputError(f"Predicting with this model needs {install_advice(self._library)}")

    @property
    def has_trees(self) -> bool:
        return True

    def read_trees(self) -> Imported:
        return self._trees
