"""The embedded forest."""

from collections.abc import Hashable
from typing import Any, cast

from varimp.adapters.base import Bags, ModelAdapter
from varimp.data.presenting import Converter
from varimp.data.table import Table
from varimp.data.tasks.base import Task
from varimp.forest.estimators import ForestClassifier, ForestRegressor
from varimp.trees.importers.base import Imported


class ForestAdapter(ModelAdapter):
    modules = ("varimp.forest.",)

    @staticmethod
    def default_learner(task: Task, min_leaf: int) -> Any:
        kind = ForestClassifier if task.estimator_type == "classifier" else ForestRegressor
        return kind(min_samples_leaf=min_leaf)

    def training_data(self, rows: Table) -> Any:
        """It takes each step of a sequence as a column."""
        return rows.data if rows.n_steps else super().training_data(rows)

    def converters(self, table: Table) -> list[Converter]:
        return [self.training_data] if table.n_steps else super().converters(table)

    @property
    def bags(self) -> Bags:
        return cast(Bags, self.model)

    @property
    def names(self) -> tuple[Hashable, ...] | None:
        """Unlike scikit-learn, it keeps names that aren't text."""
        return self.read_trees().names if self.is_fitted else None

    @property
    def has_trees(self) -> bool:
        return True

    def read_trees(self) -> Imported:
        return self.model.imported()  # type: ignore[no-any-return]
