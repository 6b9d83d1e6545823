"""scikit-learn's own estimators."""

from varimp.adapters.base import ModelAdapter
from varimp.trees.importers import scikit_learn
from varimp.trees.importers.base import Imported


class ScikitLearnAdapter(ModelAdapter):
    @property
    def has_trees(self) -> bool:
        return scikit_learn.is_made_of_trees(self.model)

    def read_trees(self) -> Imported:
        return scikit_learn.read(self.model)
