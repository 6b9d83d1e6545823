"""What an analysis holds. `report` puts that into words."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Literal

import numpy as np

from varimp.arrays import Floats
from varimp.errors import InputError
from varimp.results.base import Result, hashable
from varimp.results.comparison import Comparison
from varimp.results.effects import Effects
from varimp.results.importance import Importance

REFERENCE, SHARE = "drop_column", "share"

Verdict = Literal["set aside", "replaceable", "needed", "harmful", "used", "no evidence"]


@dataclass(frozen=True)
class ColumnReport:
    """How one input column was read, and what was found."""

    name: Any
    read_as: str
    n_distinct: int
    n_missing: int
    verdict: Verdict
    reason: str = ""
    stand_ins: tuple[Any, ...] = ()  # the other columns that predict it

    def __post_init__(self) -> None:
        vars(self).update(name=hashable(self.name), stand_ins=hashable(self.stand_ins))


@dataclass(frozen=True)
class GroupReport:
    """A family of related columns: what a refit loses without them all, and their joint share."""

    name: str
    members: tuple[Any, ...]
    value: float
    low: float
    high: float
    verdict: Verdict
    share: float | None = None  # Format 1 has no shares.
    share_low: float | None = None
    share_high: float | None = None
    depth: int = 0  # how many of the families before it hold it

    def __post_init__(self) -> None:
        vars(self).update(members=hashable(self.members))


@dataclass(frozen=True)
class ClassReport:
    label: Any
    n_rows: int
    accuracy: float | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings(Result):
    """See `Analysis`."""

    target: Any
    model: str
    n_rows: int
    n_rows_without_target: int
    n_trees: int | None
    seed: int
    metric: str
    score: float
    no_information_score: float
    accuracy: float | None
    no_information_accuracy: float | None
    classes: tuple[ClassReport, ...]
    columns: tuple[ColumnReport, ...]
    groups: tuple[GroupReport, ...] = ()
    importances: Mapping[str, Importance]
    comparison: Comparison
    notes: tuple[str, ...]
    mapped: tuple[Any, ...] = ()
    dependence: Floats = field(default_factory=lambda: np.empty((0, 0)))
    command: str = ""
    task: str = ""  # in words, unless it is classes or a plain number
    explained: float | None = None
    auc: float | None = None
    repeatability: float | None = None
    scale: Literal["plain", "logarithm", "ranks"] = "plain"  # on which the target was analysed
    effects: Effects | None = None
    warnings: tuple[str, ...] | None = (
        None  # the notes that change the answer. Format 1 doesn't tell them apart.
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        measured = tuple(name for name, verdict in self.verdicts.items() if verdict != "set aside")
        if REFERENCE not in self.importances or any(
            one.features != measured for one in self.importances.values()
        ):
            raise InputError(
                f"An analysis needs {REFERENCE}, and every method's value for each of its columns"
            )

    @property
    def reference(self) -> Importance:
        """The drop-column result."""
        return self.importances[REFERENCE]

    @property
    def ranking(self) -> Importance:
        """What orders the columns: their shares or, in a result of format 1, drop-column."""
        return self.importances.get(SHARE, self.reference)

    @property
    def by_segment(self) -> Mapping[Hashable, Importance]:
        """The shares on each segment's rows. The other methods have theirs in `importances`."""
        return self.ranking.by_segment

    @property
    def verdicts(self) -> Mapping[Hashable, Verdict]:
        return MappingProxyType({column.name: column.verdict for column in self.columns})

    @property
    def stand_ins(self) -> Mapping[Hashable, tuple[Hashable, ...]]:
        """The other columns that predict each column, the closest first."""
        return MappingProxyType({column.name: column.stand_ins for column in self.columns})
