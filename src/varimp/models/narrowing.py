"""Adjust a learner's settings that point at columns, for a table that lacks some."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

_SELECTIONS = (
    "cat_features",
    "text_features",
    "categorical_features",
    "categorical_feature",
    "categorical_column",
)
_PER_COLUMN = ("monotonic_cst", "monotone_constraints", "feature_types", "feature_weights", "feature_contri")


def narrow(learner: Any, names: Sequence[Hashable], dropped: Collection[int], first: bool = True) -> None:
    """Change an unfitted learner in place. Positions are adjusted only in the parts that come `first`."""
    if isinstance(learner, Pipeline):
        for place, (_, step) in enumerate(learner.steps):
            narrow(step, names, dropped, first and not place)
    elif isinstance(learner, FeatureUnion):
        for _, part in learner.transformer_list:
            narrow(part, names, dropped, first)
    elif isinstance(learner, ColumnTransformer):
        learner.transformers = [
            (name, part, _selection(wanted, names, dropped, first))
            for name, part, wanted in learner.transformers
        ]
        for _, part, _ in learner.transformers:
            narrow(part, names, dropped, first=False)
    elif hasattr(learner, "get_params"):
        gone = [names[position] for position in dropped]
        for key, value in learner.get_params(deep=False).items():
            if key in ("estimator", "regressor"):
                narrow(value, names, dropped, first)
            elif key in _SELECTIONS and np.ndim(value) == 1:
                learner.set_params(**{key: _selection(value, names, dropped, first)})
                if key == "categorical_features" and not len(learner.categorical_features):
                    learner.categorical_features = None
            elif key in _PER_COLUMN and isinstance(value, dict):
                learner.set_params(**{key: {name: rule for name, rule in value.items() if name not in gone}})
            elif key in _PER_COLUMN and first and np.shape(value) == (len(names),):
                kept = [rule for position, rule in enumerate(value) if position not in dropped]
                learner.set_params(**{key: tuple(kept) if isinstance(value, tuple) else kept})


def _selection(wanted: Any, names: Sequence[Hashable], dropped: Collection[int], first: bool) -> Any:
    """A choice of columns by name, position, slice or mask, without the dropped ones."""
    if callable(wanted):
        return wanted
    if selects_by_name(wanted) and not (first and isinstance(wanted, slice)):
        gone = [names[position] for position in dropped]
        if isinstance(wanted, str | slice):
            return [] if wanted in gone else wanted
        return [name for name in wanted if name not in gone]
    if not first:
        return wanted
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
