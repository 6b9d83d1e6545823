"""Surrogate importance, with the splits behind it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from varimp.results.importance import Importance


class SplitRow(NamedTuple):
    node: int
    depth: int
    rows: float
    column: Any
    role: str
    goes_left: str
    agreement: float
    adjusted: float
    improvement: float


class Mask(NamedTuple):
    column: Any
    masked_by: Any
    credit: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Surrogates(Importance):
    split_rows: tuple[SplitRow, ...] = ()
    mask_rows: tuple[Mask, ...] = ()

    @property
    def splits(self) -> pd.DataFrame:
        """One tree's splits, up to the 2,000 nearest its root, each with its five best surrogates.

        `improvement` is the drop in Gini impurity or in variance within the node.
        """
        return pd.DataFrame(list(self.split_rows), columns=SplitRow._fields)

    @property
    def masks(self) -> pd.DataFrame:
        """What each column earns as a surrogate, by the column that took the split: its top three."""
        return pd.DataFrame(list(self.mask_rows), columns=Mask._fields)
