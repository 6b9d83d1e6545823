"""Refit a booster without some columns, sparing the work that provably wouldn't change.

Without random choices among the columns, boosting is the same up to the first round that used one of
them. So an unused column needs no refit. Without any sampling, a refit can also start at that round, on
the rows as they are already binned. Only an adapter's `safe_settings` may differ from their defaults.
"""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, Self

import numpy as np

from varimp.adapters.base import ModelAdapter
from varimp.arrays import Flags, Floats
from varimp.data.rows import Split
from varimp.data.table import Table
from varimp.data.target import Target

COMMON_SETTINGS = frozenset(
    {"n_estimators", "learning_rate", "max_depth", "min_child_weight", "reg_alpha", "reg_lambda", "max_bin"}
    | {"objective", "random_state", "n_jobs", "importance_type", "verbosity", "scale_pos_weight"}
    | {"max_delta_step"}
)
_ROW_SAMPLING = {"subsample", "subsample_freq", "bagging_fraction", "bagging_freq"}
_SAME_AS_DEFAULT = [("tree_method", "hist"), ("booster", "gbtree"), ("colsample_bytree", 1), ("subsample", 1)]
_PLAIN_BOOSTER = re.compile("(LGBM|XGB|HistGradientBoosting)(Regressor|Classifier)")


def unsafe_settings(adapter: ModelAdapter) -> set[str]:
    """Those that may make a round depend on columns that it doesn't use."""
    model = adapter.model
    is_plain = adapter.comes_from() and _PLAIN_BOOSTER.fullmatch(type(model).__name__)
    if not is_plain or callable(getattr(model, "objective", None)):
        return {"unknown"}
    defaults = type(model)().get_params()
    changed = [
        (key, value) for key, value in model.get_params().items() if repr(value) != repr(defaults.get(key))
    ]
    different = {
        key for key, value in changed if not (np.isscalar(value) and (key, value) in _SAME_AS_DEFAULT)
    }
    return different - adapter.safe_settings


def unused_columns(adapter: ModelAdapter) -> list[int]:
    """The columns without which a refit is provably the same model."""
    if unsafe_settings(adapter) <= _ROW_SAMPLING and adapter.imported and adapter.imported.ensemble:
        return np.flatnonzero(adapter.imported.ensemble.split_counts == 0).tolist()
    return []


class BoosterWarmStart(ABC):
    """Refits of one fold's full model that start where they first differ from it."""

    def __init__(self, adapter: ModelAdapter) -> None:
        assert adapter.imported is not None
        assert adapter.imported.ensemble is not None
        self.adapter, self.ensemble = adapter, adapter.imported.ensemble
        self.kept, self.lock = threading.local(), threading.Lock()
        self.n_rounds = self.ensemble.n_trees // self.ensemble.n_outputs
        self._first_round = np.full(len(self.ensemble.features), self.n_rounds)
        rounds = self.ensemble.tree_of_split // self.ensemble.n_outputs
        np.minimum.at(self._first_round, self.ensemble.feature[self.ensemble.splits], rounds)

    @classmethod
    def of(cls, adapter: ModelAdapter) -> Self | None:
        is_safe = not unsafe_settings(adapter) and adapter.imported and not adapter.imported.obstacle
        return cls(adapter) if is_safe else None

    def __reduce__(self) -> tuple[Any, ...]:
        """Binned rows can't be sent to another process, which makes its own."""
        return type(self), (self.adapter,)

    def predict_without(self, columns: Collection[int], table: Table, target: Target, split: Split) -> Floats:
        if not hasattr(self.kept, "binned"):
            convert, trained = self.adapter.converters(table)[0], target.take(split.train)
            self.kept.plain = [convert(table.take(rows)) for rows in split]
            self.kept.binned = self.bin(trained.values, trained.weight if trained.weighted else None)
        allowed = np.isin(np.arange(len(self._first_round)), list(columns), invert=True)
        return self.resume(allowed, int(self._first_round[list(columns)].min()))

    @abstractmethod
    def bin(self, y: Floats, weight: Floats | None) -> Any:
        """The training rows, which are `kept.plain[0]`, as the library trains on them."""

    @abstractmethod
    def resume(self, allowed: Flags, start: int) -> Floats:
        """Boost with the allowed columns from a round on, and predict `kept.plain[1]`."""
