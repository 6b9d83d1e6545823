"""A learner for a table that lacks some columns. Its settings that point at columns must follow them."""

from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

from varimp.data.fit_params import last_part
from varimp.data.table import Table
from varimp.data.target import Target
from varimp.models.learner import seeded_clone

_SELECTIONS = (
    "cat_features",
    "text_features",
    "categorical_features",
    "categorical_feature",
    "categorical_column",
    "ignored_features",
)
_PER_COLUMN = (
    *("monotonic_cst", "monotone_constraints", "monotone_constraint", "mc", "categories", "n_bins"),
    *("feature_types", "feature_weights", "feature_contri", "fc", "fp"),
)

# Any other setting with one of these in its name, and a list, mapping or digits as its value, is taken
# to hold positions.
_ABOUT_COLUMNS = ("feature", "column", "constraint", "interaction", "monoton", "_cst", "forced")


class _Stuck(Exception):
    """A setting holds positions that can't be moved safely."""


def narrowed(
    model: Any, table: Table, target: Target, dropped: Collection[int], seed: int, one_thread: bool = True
) -> tuple[Any, Table]:
    """A fresh learner, and the table without the columns.

    If the learner's settings can't follow, the columns stay in place and are made constant instead.
    """
    learner = seeded_clone(model, seed, one_thread)
    if not dropped:
        return learner, table
    if not table.n_steps and not target.fit_params.may_point_at_columns:
        with suppress(_Stuck):
            _narrow(learner, table.names, dropped, first=True)
            return learner, table.without({table.names[position] for position in dropped})
    return seeded_clone(model, seed, one_thread), table.flattened(sorted(dropped))


def _narrow(learner: Any, names: Sequence[Hashable], dropped: Collection[int], first: bool) -> None:
    """Change the learner in place. Only the parts that come `first` see the table's own positions."""
    if isinstance(learner, Pipeline):
        for place, (_, step) in enumerate(learner.steps):
            _narrow(step, names, dropped, first and not place)
    elif isinstance(learner, FeatureUnion):
        for _, part in learner.transformer_list:
            _narrow(part, names, dropped, first)
    elif isinstance(learner, ColumnTransformer):
        entries = [
            (name, part, _selection(wanted, names, dropped, first))
            for name, part, wanted in learner.transformers
        ]
        if learner.remainder == "drop" and all(
            isinstance(wanted, list) and not wanted for *_, wanted in entries
        ):
            raise _Stuck
        for _, part, wanted in learner.transformers:
            if first and not callable(wanted):
                own = selected_positions(wanted, pd.Index(list(names)), len(names))
                lost = {place for place, position in enumerate(own) if position in dropped}
                if 0 < len(lost) < len(own):
                    _narrow(part, [names[position] for position in own], lost, first=True)
            else:
                _narrow(part, names, dropped, first=False)
        learner.transformers = entries
    elif hasattr(learner, "fit_resample") and hasattr(learner, "categorical_features"):
        raise _Stuck  # It needs both a category and a number to be left.
    elif hasattr(learner, "get_params"):
        for key, value in learner.get_params(deep=False).items():
            if key in ("estimator", "regressor", "estimators"):
                for part in [part for _, part in value] if key == "estimators" else [value]:
                    _narrow(part, names, dropped, first)
            elif key in ("param_grid", "param_distributions"):
                _check_grid(value, names, dropped)
            elif (changed := _setting(key, value, names, dropped, first)) is not value:
                learner.set_params(**{key: changed})


def _check_grid(grid: Any, names: Sequence[Hashable], dropped: Collection[int]) -> None:
    """A search would put its own values, which point at the old positions, in place of the narrowed ones."""
    for choices in grid if isinstance(grid, list) else [grid]:
        for key, values in choices.items():
            for value in values if isinstance(values, list | tuple) else ():
                if (
                    hasattr(value, "get_params")
                    or _setting(last_part(key), value, names, dropped, False) is not value
                ):
                    raise _Stuck


def _setting(key: str, value: Any, names: Sequence[Hashable], dropped: Collection[int], first: bool) -> Any:
    is_list = isinstance(value, list | tuple | np.ndarray | pd.Index)
    if key in _SELECTIONS and is_list:
        return _selection(value, names, dropped, first) or (None if key == "categorical_features" else [])
    if key in _PER_COLUMN and isinstance(value, dict) and all(isinstance(name, str) for name in value):
        return {name: rule for name, rule in value.items() if name not in [names[place] for place in dropped]}
    if key in _PER_COLUMN and first and is_list and len(value) == len(names):
        kept = [rule for position, rule in enumerate(value) if position not in dropped]
        return tuple(kept) if isinstance(value, tuple) else kept
    holds_several = (
        is_list or isinstance(value, dict | set) or (isinstance(value, str) and any(map(str.isdigit, value)))
    )
    is_about_columns = key in _PER_COLUMN or any(word in key for word in _ABOUT_COLUMNS)
    if holds_several and is_about_columns and key != "feature_range":
        raise _Stuck
    return value


def _selection(wanted: Any, names: Sequence[Hashable], dropped: Collection[int], first: bool) -> Any:
    """A choice of columns by name, position, slice or mask, without the dropped ones."""
    if callable(wanted):
        return wanted
    if selects_by_name(wanted) and not isinstance(wanted, slice):
        gone = [names[position] for position in dropped]
        if isinstance(wanted, str):
            return [] if wanted in gone else wanted
        return [name for name in wanted if name not in gone]
    if not first:
        raise _Stuck
    chosen = selected_positions(wanted, pd.Index(list(names)), len(names))
    left = [
        position - sum(other < position for other in dropped)
        for position in chosen
        if position not in dropped
    ]
    return left[0] if left and np.isscalar(wanted) else left


def selects_by_name(wanted: Any) -> bool:
    keys = [wanted.start, wanted.stop] if isinstance(wanted, slice) else np.atleast_1d(wanted)
    return any(isinstance(key, str) for key in keys)


def selected_positions(wanted: Any, names: Any, n_columns: int) -> list[int]:
    """The columns that a ColumnTransformer would take for one of its entries."""
    positions = pd.Series(range(n_columns), index=names)
    wanted = list(wanted) if isinstance(wanted, tuple) else wanted
    return [
        int(one)
        for one in np.atleast_1d((positions.loc if selects_by_name(wanted) else positions.iloc)[wanted])
    ]
