"""A large table boiled down to the values that a model's trees can tell apart, and how common each is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from varimp.arrays import Floats
from varimp.data.coding import as_numbers, factorize, is_categorical
from varimp.data.table import Table, as_table
from varimp.methods.permutation.pair_sums import Census
from varimp.models.fitted import FittedModel
from varimp.models.trees import ModelTrees, checked_trees
from varimp.partitions import Part, stacked
from varimp.stats.estimate import mean_of
from varimp.trees.importers.base import MAX_OUTPUTS
from varimp.work import Workers

KEPT_LEVELS = 3  # enough to tell whether a column has two, and so a direction


@dataclass(frozen=True, eq=False)
class Outline:
    """Trees laid out over `table` have the same steps as over the whole table. Its rows aren't real ones."""

    table: Table
    counts: Floats  # for each cell, the rows that it stands for
    labels: Any  # the distinct targets, up to as many as a model can have classes
    total_weight: float
    mean_target: float

    def census(self, fitted: FittedModel, trees: ModelTrees) -> Census:
        counts, n_rows = np.zeros(trees.first_step[-1]), int(self.counts[:, 0].sum())
        for column, source in enumerate(trees.source.tolist()):
            np.add.at(
                counts, trees.steps(column)[: len(self.table)], self.counts[:, fitted.positions[source]]
            )
        return Census(n_rows, counts, self.total_weight / n_rows, self.mean_target)


def outline_of(part: Part, model: Any) -> Outline:
    table, y, weight = part.table, pd.DataFrame(part.y), part.weight
    fitted, first = FittedModel.of(model, table), y.iloc[:, 0]
    gives_numbers = fitted.task.response == "number"
    has_mean = gives_numbers and weight.any() and not is_categorical(first)
    mean = mean_of(as_numbers(first, "y"), weight) if has_mean else 0.0
    labels = (
        y.head(1) if gives_numbers and fitted.adapter.has_trees else y.drop_duplicates().head(MAX_OUTPUTS)
    )
    return Outline(
        *_thinned(fitted, table, np.broadcast_to(1.0, table.data.shape)), labels, weight.sum(), mean
    )


def merged(outlines: Sequence[Outline], model: Any) -> Outline:
    table = as_table(stacked([one.table.data for one in outlines]))
    weights, means = np.array([(one.total_weight, one.mean_target) for one in outlines]).T
    return Outline(
        *_thinned(FittedModel.of(model, table), table, np.concatenate([one.counts for one in outlines])),
        stacked([one.labels for one in outlines]).drop_duplicates().head(MAX_OUTPUTS),
        weights.sum(),
        mean_of(means, weights) if weights.any() else 0.0,
    )


def _thinned(fitted: FittedModel, table: Table, counts: Floats) -> tuple[Table, Floats]:
    """One value from each step of each column, with short columns padded by values that count for nothing."""
    trees = checked_trees(fitted, Workers(1))
    walked = (
        {}
        if isinstance(trees, str)
        else {fitted.positions[j]: k[0] for j, k in trees.columns_by_input.items()}
    )
    examples, totals = [], []
    for position, name in enumerate(table.names):
        kinds = np.zeros(len(table), np.int64)
        if position in walked and isinstance(trees, ModelTrees):
            kinds += trees.steps(walked[position]) - trees.first_step[walked[position]]
            if is_categorical(column := table.column(position)):
                kinds = kinds * (KEPT_LEVELS + 1) + np.minimum(factorize(column, name)[0] + 1, KEPT_LEVELS)
        example = np.full(kinds.max() + 1, -1)
        example[kinds] = np.arange(len(table))
        examples.append(example[example >= 0])
        totals.append(np.bincount(kinds, counts[:, position])[example >= 0])
    length = max(2, *map(len, examples))
    rows = np.column_stack([np.resize(example, length) for example in examples])
    return table.recombined(rows), np.column_stack(
        [np.pad(total, (0, length - len(total))) for total in totals]
    )
