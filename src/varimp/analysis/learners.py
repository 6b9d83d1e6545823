"""The model that analyze uses, and the table in the form that this model needs."""

import math
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from varimp.adapters import ADAPTERS, adapter_for
from varimp.adapters.base import ModelAdapter
from varimp.adapters.forest import ForestAdapter
from varimp.analysis.choices import Model
from varimp.analysis.dataset import Dataset
from varimp.analysis.default_forest import with_best_leaves
from varimp.data.coding import as_numbers
from varimp.data.table import Table, as_table
from varimp.data.target import as_target
from varimp.data.tasks.classification import Classification
from varimp.errors import InputError, listing, unknown
from varimp.evaluation.problem import Problem, make_problem
from varimp.forest.binning import LevelBins, learn_bins
from varimp.forest.estimators import Forest
from varimp.forest.parts import with_parts
from varimp.models.narrowing import narrowed

# With few candidates per split, dropping one of two copies makes their signal rarer, and so it looks needed.
CANDIDATE_SHARE = 0.7


def problem_for(dataset: Dataset, model: Any) -> Problem:
    """Its features are the dataset's columns. Its table may have more, and its target other labels."""
    table, target = dataset.table, dataset.target
    model = "forest" if model is None else model
    learner = _learner(dataset, model)
    adapter, groups = adapter_for(learner), None
    if isinstance(model, str | Forest):
        table, groups = with_parts(table)
    if isinstance(model, str) and isinstance(learner, Forest):
        learner.set_params(max_features=math.ceil(CANDIDATE_SHARE * len(table.names)))
    if adapter.is_tree_learner and not isinstance(learner, Forest) and not _names_columns(learner):
        table = _for_trees(adapter, table)
        if target.task.classes and not adapter.takes_any_labels:
            target = as_target(target.strata, len(target), Classification())
    options = replace(dataset.options, groups=groups)
    if isinstance(model, str) and target.weighted:  # A booster's least leaf is a sum of weights.
        options = replace(options, sample_weight=target.weight / target.weight.mean())
    problem = make_problem(learner, table, target.given, options, refit=True, task=target.task)
    return with_best_leaves(problem) if model == "forest" else problem


def share_problem(dataset: Dataset) -> Problem:
    """Share grows its own trees, so it is the same whatever the model."""
    target = dataset.target
    return make_problem(
        None, dataset.table, target.given, replace(dataset.options, groups=None), refit=True, task=target.task
    )


def _learner(dataset: Dataset, model: Any) -> Any:
    offered, table, task = dataset.offered, dataset.table, dataset.target.task
    if isinstance(model, str):
        if model not in ADAPTERS:
            raise unknown("model", model, get_args(Model))
        return ADAPTERS[model].default_learner(task, min(max(len(table) // 50, 1), 5))
    if isinstance(model, Forest):
        return ForestAdapter.default_learner(task, 1).set_params(**model.get_params())
    gone = {position for position, name in enumerate(offered.names) if name not in table.names}
    learner, left = narrowed(model, offered, gone, dataset.options.seed)
    if len(left.names) > len(table.names):
        aside = listing(offered.names[position] for position in sorted(gone))
        raise InputError(f"The model's settings count columns, so {aside} can't be set aside. Use keep.")
    return learner


def _names_columns(learner: Any) -> bool:
    """Whether the user has already told it which columns are categories."""
    settings = learner.get_params()
    return any(
        np.ndim(settings.get(key)) for key in ("cat_features", "categorical_features", "text_features")
    )


def _for_trees(adapter: ModelAdapter, table: Table) -> Table:
    """Finite numbers and coded categories, which every tree library takes."""
    columns: dict[Any, Any] = {}
    categories = []
    for position, name in enumerate(table.names):
        column = table.column(position)
        if isinstance(bins := learn_bins(name, column), LevelBins):
            rarest = len(bins.levels)  # Missing joins these.
            codes = np.minimum(bins.apply(column), rarest).astype(np.int64)
            columns[name] = pd.Categorical(codes) if adapter.takes_category_dtype else codes
            categories.append(position)
        else:
            columns[name] = as_numbers(column, name).clip(-1e37, 1e37)
    adapter.model.set_params(**adapter.category_settings(categories))
    return as_table(pd.DataFrame(columns))
