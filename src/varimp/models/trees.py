"""A fitted model's trees over a table, for the methods that walk them instead of calling predict."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from varimp.arrays import Ints
from varimp.errors import InputError, failing
from varimp.models.fitted import Fitted
from varimp.models.lineage import Origin, trace
from varimp.tables.table import Table, as_table
from varimp.trees.probes import choose_probes
from varimp.trees.walk import Walk, walk_over
from varimp.work import Workers

CHECKED_ROWS = 128
TOLERANCE = 1e-4  # of the predictions' range. XGBoost adds its trees in single precision.


@dataclass(frozen=True, eq=False)
class Trees:
    walk: Walk
    table: Table  # what the trees see: the inputs, after any transformers
    source: Ints  # for each of the walk's columns, the input that it comes from
    transformed: bool

    def is_recoded(self, column: int) -> bool:
        """Whether one of the walk's columns may be in another order than its input's values."""
        return self.transformed or self.walk.ensemble.features[self.walk.used[column]].levels is not None

    @cached_property
    def columns_by_input(self) -> dict[int, list[int]]:
        columns: dict[int, list[int]] = {}
        for column, position in enumerate(self.source.tolist()):
            columns.setdefault(position, []).append(column)
        return columns


def transformed(fitted: Fitted, inputs: Table) -> Table:
    """Rows as the final model sees them."""
    if not fitted.steps:
        return inputs
    data = fitted.present(inputs.take(np.arange(len(inputs))))  # A copy, since a step may work in place.
    with failing("The pipeline failed to transform the table"):
        for step in fitted.steps:
            data = step.transform(data)
    return as_table(data)


def origins_of(fitted: Fitted) -> list[Origin]:
    """Where each of the tree model's features comes from, among the model's inputs."""
    return trace(fitted.steps, fitted.input_names, fitted.final, fitted.adapter.n_features)


def trees_over(fitted: Fitted, inputs: Table, workers: Workers) -> Trees | str:
    """The trees, if they reproduce the model's predictions. Otherwise why not, or "" if it has no trees."""
    imported = fitted.imported
    if imported is None or imported.obstacle:
        return imported.obstacle if imported else ""
    if fitted.altered:
        return "a wrapper changes its trees' predictions"
    origins = origins_of(fitted)
    if any(len(origin.inputs) != 1 or not origin.certain for origin in origins):
        return "its transformers may mix columns"
    table = transformed(fitted, inputs)
    walk = walk_over(imported.ensemble_for(table), table, workers)
    trees = Trees(
        walk,
        table,
        np.array([min(origins[position].inputs) for position in walk.used], np.intp),
        bool(fitted.steps),
    )
    if not fitted.adapter.can_predict or _agrees(fitted, inputs, trees):
        return trees
    return "its trees, as varimp reads them, don't give its predictions"


def required_trees(fitted: Fitted, inputs: Table, workers: Workers, method: str) -> Trees:
    """For a method that has no way but the trees."""
    trees = trees_over(fitted, inputs, workers)
    if isinstance(trees, str):
        cause = trees or f"a {type(fitted.final).__name__} has none that varimp reads"
        raise InputError(f"{method} needs the model's trees, but {cause}. Use permutation.")
    return trees


def _agrees(fitted: Fitted, inputs: Table, trees: Trees) -> bool:
    probes = choose_probes(trees.walk, trees.table, trees.source, inputs)
    slots, donated = trees.walk.slots[probes.rows], trees.walk.slots[probes.donors]
    is_donated = trees.source.repeat(2) == probes.columns[:, None]
    np.copyto(slots[:, : is_donated.shape[1]], donated[:, : is_donated.shape[1]], where=is_donated)
    ours = replace(trees.walk, slots=slots).predict(Workers(1))
    sample = inputs.with_cells(*probes)
    theirs = fitted.predict(sample, "probability" if fitted.n_classes else "number")
    return ours.shape == theirs.shape and np.allclose(
        ours, theirs, rtol=1e-5, atol=TOLERANCE * np.ptp(theirs) + 1e-7 * abs(theirs).max()
    )
