"""A fitted model's trees over a table, for the methods that walk them instead of calling predict."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from varimp.arrays import Ints
from varimp.data.table import Table
from varimp.errors import InputError
from varimp.forest.estimators import Forest
from varimp.models.fitted import FittedModel
from varimp.models.probes import choose_probes
from varimp.trees.bound import BoundEnsemble, bind_ensemble
from varimp.work import Workers

TOLERANCE = 1e-4  # of the predictions' range. XGBoost adds its trees in single precision.


@dataclass(frozen=True, eq=False)
class ModelTrees(BoundEnsemble):
    """Trees that are checked to give the model's predictions."""

    table: Table  # what the trees see: the inputs, after any transformers
    source: Ints  # for each of the trees' columns, the input that it comes from
    transformed: bool

    def is_recoded(self, column: int) -> bool:
        """Whether one of the trees' columns may be in another order than its input's values."""
        return self.transformed or self.ensemble.features[self.used[column]].levels is not None

    @cached_property
    def columns_by_input(self) -> dict[int, list[int]]:
        columns: dict[int, list[int]] = {}
        for column, position in enumerate(self.source.tolist()):
            columns.setdefault(position, []).append(column)
        return columns


def checked_trees(model: FittedModel, workers: Workers) -> ModelTrees | str:
    """The trees, if they reproduce the model's predictions. Otherwise why not, or "" if it has no trees."""
    imported = model.imported
    if imported is None or imported.obstacle:
        return imported.obstacle if imported else ""
    if model.parts.altered:
        return "a wrapper changes its trees' predictions"
    if not model.keeps_columns_apart:
        return "its transformers may mix columns"
    table = model.transformed(model.inputs)
    bound = bind_ensemble(imported.ensemble_for(table), table, workers)
    source = np.array([min(model.origins[position].inputs) for position in bound.used], np.intp)
    trees = ModelTrees(**vars(bound), table=table, source=source, transformed=bool(model.parts.steps))
    is_ours = (
        isinstance(model.parts.final, Forest) and not model.parts.steps
    )  # It predicts by these very trees.
    if model.adapter.can_predict and not is_ours and not _agrees(model, trees):
        return "its trees, as varimp reads them, don't give its predictions"
    return trees


def required_trees(model: FittedModel, workers: Workers, method: str) -> ModelTrees:
    """For a method that has no way but the trees."""
    trees = checked_trees(model, workers)
    if isinstance(trees, str):
        cause = trees or f"a {type(model.parts.final).__name__} has none that varimp reads"
        raise InputError(f"{method} needs the model's trees, but {cause}. Use permutation.")
    return trees


def _agrees(model: FittedModel, trees: ModelTrees) -> bool:
    probes = choose_probes(trees, trees.table, trees.source, model.inputs)
    slots, donated = trees.slots[probes.rows], trees.slots[probes.donors]
    is_donated = trees.source.repeat(2) == probes.columns[:, None]
    np.copyto(slots[:, : is_donated.shape[1]], donated[:, : is_donated.shape[1]], where=is_donated)
    ours = replace(trees, slots=slots).predict(Workers(1))
    theirs = model.predict(model.inputs.with_cells(*probes), model.task.response)
    tolerance = TOLERANCE * np.ptp(theirs) + 1e-7 * abs(theirs).max()
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-5, atol=tolerance)
