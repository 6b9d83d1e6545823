"""The model that analyze uses, and the table in the form that this model needs."""

import math
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from varimp.analysis.choices import Model
from varimp.arrays import Floats
from varimp.errors import InputError, listing, unknown
from varimp.forest.binning import LevelBins, learn_bins
from varimp.forest.estimators import Forest, ForestClassifier, ForestRegressor
from varimp.kernels.split import MISSING_BIN
from varimp.models.narrowing import narrowed
from varimp.models.refitting import TREE_LIBRARIES
from varimp.tables.coding import as_numbers, is_date
from varimp.tables.dates import date_parts
from varimp.tables.table import Table, as_table
from varimp.tables.target import Target
from varimp.trees.importers.libraries import library

# With few candidates per split, dropping one of two copies makes their signal rarer, and so it looks needed.
CANDIDATE_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Learner:
    """The table may have more columns than the user's, and y other labels."""

    model: Any
    table: Table
    target: Target
    description: str
    parts: list[list[int]]  # each of the user's columns' positions in `table`; a date has several


def choose_learner(
    model: Any, offered: Table, table: Table, target: Target, seed: int, split_dates: bool = True
) -> Learner:
    """`offered` has the columns that a user's own model may refer to, and `table` those that are left."""
    classify, leaf = target.classes is not None, min(max(len(table) // 50, 1), 5)
    wide, parts = _with_date_parts(table, split_dates and isinstance(model, str | Forest | None))
    if model is None or isinstance(model, Forest) or (isinstance(model, str) and model == "forest"):
        settings = {"max_features": math.ceil(CANDIDATE_SHARE * len(wide.names)), "min_samples_leaf": leaf}
        forest = (ForestClassifier if classify else ForestRegressor)(
            **(model.get_params() if isinstance(model, Forest) else settings)
        )
        return Learner(forest, wide, target, "a forest", parts)
    gone = {position for position, name in enumerate(offered.names) if name not in table.names}
    if isinstance(model, str):
        learner = _named(model, classify, 4 * leaf)
    else:
        learner, left = narrowed(model, offered, gone, seed)
        if len(left.names) > len(table.names):
            aside = listing(offered.names[position] for position in sorted(gone))
            raise InputError(f"The model's settings count columns, so {aside} can't be set aside. Use keep.")
    description = type(learner).__name__
    if not type(learner).__module__.startswith(TREE_LIBRARIES) or _names_columns(learner):
        return Learner(
            learner, table, target, description, [[position] for position in range(len(table.names))]
        )
    if classify and type(learner).__module__.startswith("xgboost."):  # It takes no other labels.
        target = replace(target, given=target.codes, classes=tuple(range(len(target.classes or ()))))
    return Learner(learner, _for_trees(learner, wide), target, description, parts)


def _with_date_parts(table: Table, wanted: bool) -> tuple[Table, list[list[int]]]:
    """The table with each date's cycles as more columns at its end."""
    parts, extra = [[position] for position in range(len(table.names))], list[Floats]()
    for position, name in enumerate(table.names):
        if wanted and table.is_frame and is_date(column := table.column(position)):
            cycles = date_parts(column, name)[1:]
            parts[position] += range(len(parts) + len(extra), len(parts) + len(extra) + len(cycles))
            extra += cycles
    if not extra:
        return table, parts
    frame = pd.concat([table.data.reset_index(drop=True), pd.DataFrame(np.column_stack(extra))], axis=1)
    return as_table(
        frame.set_axis([*table.names, *(f"date part {place}" for place in range(len(extra)))], axis=1)
    ), parts


def _named(name: str, classify: bool, min_leaf: int) -> Any:
    """Small trees and gentle steps: the libraries' defaults overfit the small tables that people bring."""
    task, common = "Classifier" if classify else "Regressor", {"learning_rate": 0.06}
    if name == "hgb":
        kind = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
        return kind(max_leaf_nodes=16, min_samples_leaf=min_leaf, early_stopping=False, **common)
    settings: dict[str, tuple[str, dict[str, Any]]] = {
        "lightgbm": ("LGBM", {"num_leaves": 16, "min_child_samples": min_leaf, "verbose": -1}),
        "xgboost": ("XGB", {"max_depth": 4, "min_child_weight": min_leaf / (8 if classify else 2)}),
        "catboost": ("CatBoost", {"iterations": 150, "depth": 5, "one_hot_max_size": MISSING_BIN}),
    }
    if name not in settings:
        raise unknown("model", name, get_args(Model))
    prefix, own = settings[name]
    return getattr(library(name, f"The model {name}"), prefix + task)(**own, **common)


def _names_columns(learner: Any) -> bool:
    """Whether the user has already told it which columns are categories."""
    settings = learner.get_params()
    return any(
        np.ndim(settings.get(key)) for key in ("cat_features", "categorical_features", "text_features")
    )


def _for_trees(learner: Any, table: Table) -> Table:
    """Finite numbers and coded categories, which every tree library takes."""
    columns: dict[Any, Any] = {}
    is_catboost, categories = type(learner).__module__.startswith("catboost."), []
    for position, name in enumerate(table.names):
        column = table.column(position)
        if isinstance(bins := learn_bins(name, column), LevelBins):
            rarest = len(bins.levels)  # Missing joins these.
            codes = np.minimum(bins.apply(column), rarest).astype(np.int64)
            columns[name] = codes if is_catboost else pd.Categorical(codes)
            categories.append(position)
        else:
            columns[name] = as_numbers(column, name).clip(-1e37, 1e37)
    if categories and is_catboost:
        learner.set_params(cat_features=categories)
    if "enable_categorical" in learner.get_params():
        learner.set_params(enable_categorical=True)
    return as_table(pd.DataFrame(columns))
