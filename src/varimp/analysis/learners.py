"""The model that analyze uses, and the table in the form that this model needs."""

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from sklearn.multioutput import MultiOutputClassifier

from varimp.adapters import ADAPTERS, adapter_for
from varimp.adapters.base import ModelAdapter
from varimp.adapters.forest import ForestAdapter
from varimp.analysis.choices import Model
from varimp.analysis.dataset import Dataset
from varimp.analysis.default_forest import with_best_leaves
from varimp.analysis.sequences import channels_of
from varimp.data.coding import as_numbers
from varimp.data.table import Table, as_table
from varimp.data.target import as_target
from varimp.data.tasks.classification import Classification
from varimp.data.tasks.labels import Labels
from varimp.data.tasks.quantiles import Quantiles
from varimp.errors import InputError, listing, option, unknown
from varimp.evaluation.problem import Options, Problem, as_fitted, make_problem
from varimp.forest.binning import LevelBins, learn_bins
from varimp.forest.estimators import Forest
from varimp.forest.parts import with_parts
from varimp.methods.permutation.directions import two_levels
from varimp.models.learner import seeded_clone
from varimp.models.narrowing import narrowed

# With few candidates per split, dropping one of two copies makes their signal rarer, and so it looks needed.
CANDIDATE_SHARE = 0.7


def problem_for(dataset: Dataset, model: Any) -> Problem:
    """Its features are the dataset's columns. Its table may have more, and its target other labels."""
    table, target = dataset.table, dataset.target
    model = "forest" if model is None else model
    learner = _learner(dataset, model)
    adapter, options = adapter_for(learner), replace(dataset.options, groups=None)
    if isinstance(model, str | Forest):
        table, groups = _in_full(dataset)
        options = replace(options, groups=groups)
    elif dataset.sequences:
        table, options = _without_aside(dataset.sequences, table), replace(options, features=table.names)
    if isinstance(model, str) and isinstance(learner, Forest):
        learner.set_params(max_features=math.ceil(CANDIDATE_SHARE * len(table.names)))
    if (
        adapter.is_tree_learner
        and not isinstance(learner, Forest)
        and not (table.n_steps or _names_columns(learner, options))
    ):
        table = _for_trees(adapter, table)
        if target.task.classes and not adapter.takes_any_labels:
            target = as_target(target.strata, len(target), Classification())
    if isinstance(model, str) and isinstance(target.task, Labels) and not isinstance(learner, Forest):
        learner = MultiOutputClassifier(learner)
    if isinstance(model, str) and target.weighted:  # A booster's least leaf is a sum of weights.
        options = replace(options, sample_weight=target.weight / target.weight.mean())
    problem = make_problem(learner, table, target.given, options, refit=True, task=target.task)
    problem = replace(problem, original=as_fitted(model, dataset.sequences or dataset.offered))
    return with_best_leaves(problem) if model == "forest" else problem


def share_problem(dataset: Dataset) -> Problem:
    """Share grows its own trees, so it is the same whatever the model."""
    table, groups = _in_full(dataset) if dataset.sequences else (dataset.table, None)
    options, target = replace(dataset.options, groups=groups), dataset.target
    return make_problem(None, table, target.given, options, refit=True, task=target.task)


def _in_full(dataset: Dataset) -> tuple[Table, dict[Hashable, list[Hashable]]]:
    """All that trees can read of each column, and the groups that tie it to the column's name."""
    if dataset.sequences is None:
        return with_parts(dataset.table)
    groups = {
        name: steps for name, steps in channels_of(dataset.sequences).items() if name in dataset.table.names
    }
    frame = pd.DataFrame(dataset.sequences.data, columns=list(dataset.sequences.names))
    return as_table(frame[[step for steps in groups.values() for step in steps]]), groups


def _without_aside(sequences: Table, analysed: Table) -> Table:
    aside = [
        position
        for position in range(len(sequences.names))
        if sequences.shown(position) not in analysed.names
    ]
    return sequences.flattened(aside) if aside else sequences


def _learner(dataset: Dataset, model: Any) -> Any:
    offered, table, task = dataset.offered, dataset.table, dataset.target.task
    if isinstance(model, str):
        if model not in ADAPTERS:
            raise unknown("model", model, get_args(Model))
        if model == "forest" and isinstance(task, Quantiles):
            raise InputError(
                f"The forest predicts means. For a quantile, say {option('model', 'hgb')} or name another "
                "booster."
            )
        return ADAPTERS[model].default_learner(task, min(max(len(table) // 50, 1), 5))
    if isinstance(model, Forest):
        return ForestAdapter.default_learner(task, 1).set_params(**model.get_params())
    if dataset.sequences:
        return seeded_clone(model, dataset.options.seed)
    gone = {position for position, name in enumerate(offered.names) if name not in table.names}
    original = as_fitted(model, offered)
    learner, left = narrowed(
        original.recipe() if original else model, offered, dataset.target, gone, dataset.options.seed
    )
    if len(left.names) > len(table.names):
        aside = listing(offered.names[position] for position in sorted(gone))
        raise InputError(f"The model's settings count columns, so {aside} can't be set aside. Use keep.")
    return learner


def _names_columns(learner: Any, options: Options) -> bool:
    """Whether the user has already told it which columns are categories."""
    settings = learner.get_params() | dict(options.fit_params or {})
    return any(
        np.ndim(settings.get(key))
        for key in (
            "cat_features",
            "categorical_features",
            "categorical_feature",
            "categorical_column",
            "text_features",
        )
    )


def _for_trees(adapter: ModelAdapter, table: Table) -> Table:
    """Finite numbers and coded categories, which every tree library takes."""
    columns: dict[Any, Any] = {}
    categories = []
    for position, name in enumerate(table.names):
        column = table.column(position)
        if isinstance(bins := learn_bins(name, column), LevelBins):
            if len(bins.levels) == 2:  # Their order sets the direction.
                bins = replace(bins, levels=tuple(two_levels(column)))
            rarest = len(bins.levels)  # Missing joins these.
            codes = np.minimum(bins.apply(column), rarest).astype(np.int64)
            columns[name] = pd.Categorical(codes) if adapter.takes_category_dtype else codes
            categories.append(position)
        else:
            columns[name] = as_numbers(column, name).clip(-1e37, 1e37)
    adapter.model.set_params(**adapter.category_settings(categories))
    return as_table(pd.DataFrame(columns))
