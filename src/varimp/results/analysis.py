"""The outcome of the main job."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from varimp.arrays import Floats
from varimp.errors import InputError, unknown
from varimp.results.base import Result, feature_index, hashable
from varimp.results.comparison import Comparison
from varimp.results.importance import Importance
from varimp.results.report import report, screen
from varimp.views.document import Block

if TYPE_CHECKING:
    from matplotlib.axes import Axes

REFERENCE = "drop_column"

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
    """What a refit loses without a whole cluster of related columns, with its 95% interval."""

    name: str
    members: tuple[Any, ...]
    value: float
    low: float
    high: float
    verdict: Verdict

    def __post_init__(self) -> None:
        vars(self).update(members=hashable(self.members))


@dataclass(frozen=True)
class ClassReport:
    label: Any
    n_rows: int
    accuracy: float | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Analysis(Result):
    """Which columns matter for a target, and how far the quick methods can be trusted on this table.

    Attributes
    ----------
    score, no_information_score : float
        The metric on rows that the model wasn't trained on, and for always guessing the mean.
    accuracy, no_information_accuracy : float or None
        For classes. `classes` has each class's own.
    columns : tuple of ColumnReport
        Every input column but the target.
    importances : mapping of str to Importance
        By method name, over the columns that weren't set aside.
    groups : tuple of GroupReport
        Clusters of related columns, and any groups that were asked for.
    dependence : ndarray
        [j, k] is how well column `mapped[k]` predicts column `mapped[j]`: up to 40, grouped ones first.
    """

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
    def verdicts(self) -> Mapping[Hashable, Verdict]:
        return MappingProxyType({column.name: column.verdict for column in self.columns})

    @property
    def stand_ins(self) -> Mapping[Hashable, tuple[Hashable, ...]]:
        """The other columns that predict each column, the closest first."""
        return MappingProxyType({column.name: column.stand_ins for column in self.columns})

    def to_frame(self) -> pd.DataFrame:
        """One row per input column, the most important first: its verdict, and each method's value."""
        reference = self.reference
        names = [reference.features[position] for position in reference.order]
        names += [column.name for column in self.columns if column.verdict == "set aside"]
        by_method = {
            method: dict(zip(one.features, one.values, strict=True))
            for method, one in self.importances.items()
        }
        columns: dict[str, Mapping[Any, Any]] = {"verdict": self.verdicts, **by_method}
        cells = {
            title: [by_name.get(name, float("nan")) for name in names] for title, by_name in columns.items()
        }
        return pd.DataFrame(cells, index=feature_index(names))

    def plot(self, ax: Axes | None = None, *, kind: str = "ranking", top: int = 30) -> Axes:
        """Draw the "ranking" with its intervals, the "methods" side by side, or the "dependence" map."""
        from varimp.views.plots import dependence_map

        if kind == "ranking":
            return self.reference.plot(ax, top=top)
        if kind == "methods":
            return self.comparison.plot(ax, top=top)
        if kind != "dependence":
            raise unknown("kind of plot", kind, ("ranking", "methods", "dependence"))
        names = self.mapped[:top]
        places = ([names.index(name) for name in group.members if name in names] for group in self.groups)
        frames = [
            range(min(found), max(found) + 1)
            for found in places
            if len(found) > 1 and max(found) - min(found) < len(found)
        ]
        return dependence_map(list(map(str, names)), self.dependence[:top, :top], frames, ax)

    def document(self, full: bool = False) -> list[Block]:
        return report(self) if full else screen(self)
