"""The embedded forest."""

from collections.abc import Hashable

from varimp.adapters.base import ModelAdapter
from varimp.trees.importers.base import Imported


class ForestAdapter(ModelAdapter):
    @property
    def names(self) -> tuple[Hashable, ...] | None:
        """Unlike scikit-learn, it keeps names that aren't text."""
        return self.read_trees().names

    @property
    def has_trees(self) -> bool:
        return True

    def read_trees(self) -> Imported:
        return self.model.imported()  # type: ignore[no-any-return]
