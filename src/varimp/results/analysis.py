"""The outcome of the main job."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from varimp.errors import InputError
from varimp.results.base import Result, feature_index, hashable
from varimp.results.comparison import Comparison
from varimp.results.importance import Importance
from varimp.views.document import Block, Heading, Paragraph, counted, figure, figures, first_few

if TYPE_CHECKING:
    from matplotlib.axes import Axes

REFERENCE = "drop_column"
MOST_RELATED = 6

Verdict = Literal["set aside", "replaceable", "needed", "harmful", "used", "no evidence"]

MEANINGS: dict[Verdict, str] = {
    "replaceable": "other columns stand in for it, but they can't all go",
    "needed": "a refit without it is worse",
    "harmful": "a refit without it is better",
    "used": "the model relies on it, but a refit may not miss it",
    "no evidence": "these rows can't show that it matters",
}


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
    def verdicts(self) -> Mapping[Hashable, Verdict]:
        return MappingProxyType({column.name: column.verdict for column in self.columns})

    @property
    def stand_ins(self) -> Mapping[Hashable, tuple[Hashable, ...]]:
        """The other columns that predict each column, the closest first."""
        return MappingProxyType({column.name: column.stand_ins for column in self.columns})

    def to_frame(self) -> pd.DataFrame:
        """One row per input column, the most important first: its verdict, and each method's value."""
        reference = self.importances[REFERENCE]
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

    def plot(self, ax: "Axes | None" = None, *, top: int = 30) -> "Axes":
        """Draw the drop-column ranking with its intervals."""
        return self.importances[REFERENCE].plot(ax, top=top)

    def document(self) -> list[Block]:
        reference, verdicts = self.importances[REFERENCE], self.verdicts
        task = counted(len(self.classes), "class") if self.classes else "a number"
        given = set(verdicts.values())
        return [
            Heading(f"{self.target} ({task}) from {counted(len(reference), 'column')}, {self.n_rows:,} rows"),
            *map(Paragraph, self.notes),
            *map(Paragraph, self._quality()),
            Heading(f"What a refit loses without each column ({self.metric})"),
            *reference.ranking(verdict=tuple(verdicts[name] for name in reference.features)),
            *(
                Paragraph(f"  {verdict}: {meaning}")
                for verdict, meaning in MEANINGS.items()
                if verdict in given
            ),
            *map(Paragraph, self._set_aside()),
            *self._related(),
            *self.comparison.summary_blocks(),
        ]

    def _quality(self) -> list[str]:
        lines = [
            f"Model: {self.model}.",
            f"{self.metric} {figure(self.score)}, against {figure(self.no_information_score)} for guessing.",
        ]
        if self.accuracy is not None:
            lines[-1] += f" Accuracy {self.accuracy:.1%}, against {self.no_information_accuracy or 0:.1%}."
            shares = [f"{one.label}: {one.accuracy:.1%}" for one in self.classes if one.accuracy is not None]
            lines.append(f"Accuracy by class: {first_few(shares)}.")
        return lines

    def _related(self) -> list[Block]:
        replaceable = [f"{one.name}: {one.reason}" for one in self.columns if one.verdict == "replaceable"]
        lines = []
        for group in self.groups[:MOST_RELATED]:
            value, low, high = figures([group.value, group.low, group.high])
            lines.append(f"Without {group.name}: {value} ({low} to {high}), {group.verdict}")
        lines += replaceable[:MOST_RELATED] + [f"... and {len(replaceable) - MOST_RELATED} more"] * (
            len(replaceable) > MOST_RELATED
        )
        return [Heading("Columns that stand in for each other"), *map(Paragraph, lines)] if lines else []

    def _set_aside(self) -> list[str]:
        reasons = [
            f"{column.name} ({column.reason})" for column in self.columns if column.verdict == "set aside"
        ]
        return [f"Set aside: {first_few(reasons)}."] if reasons else []
