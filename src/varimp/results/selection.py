"""Which columns can go, and what that costs."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from varimp.errors import InputError
from varimp.results.base import Result, drawn, feature_index, hashable
from varimp.views.charts import Curve
from varimp.views.document import (
    MOST_ROWS_SHOWN,
    Block,
    Card,
    Column,
    Figure,
    Folded,
    Grid,
    Heading,
    Paragraph,
    Tiles,
    counted,
    figures,
    first_few,
    names,
    percents,
    rest_note,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_MEMBERS_SHOWN = 5

TERMS = (
    "The loss is the model's error on rows that it hasn't seen. The tolerance is how much of it may be added."
)


@dataclass(frozen=True)
class Step:
    """One removal that was tried. The loss is on the rows that chose, so it is optimistic."""

    n_features: int
    loss: float
    removed: tuple[Any, ...]
    accepted: bool

    def __post_init__(self) -> None:
        object.__setattr__(self, "removed", hashable(self.removed))


@dataclass(frozen=True)
class Family:
    """Related columns, and the share of the resamples whose search chose at least one of them."""

    members: tuple[Any, ...]
    firmness: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "members", hashable(self.members))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Selection(Result):
    """The columns to keep and to drop.

    Attributes
    ----------
    cost, cost_low, cost_high : float
        How much worse the metric is without all the dropped columns, with its 95% interval. Like the
        three scores, it is cross-fitted: each row is scored with columns that were chosen without it.
    score, full_score, no_information_score : float
        The metric with the kept columns, with all, and for guessing.
    full_loss : float
        The loss with all columns, of which `tolerance` and `relative_cost` are shares.
    put_back : tuple
        The kept columns that the search had removed, until the check refused that.
    families : tuple of Family
        Each set of related columns: its `members`, and the `firmness` with which any of them is chosen.
    """

    keep: tuple[Any, ...]
    drop: tuple[Any, ...]
    why: tuple[str, ...]
    steps: tuple[Step, ...]
    method: str
    metric: str
    tolerance: float
    cost: float
    cost_low: float | None
    cost_high: float | None
    score: float
    full_score: float
    no_information_score: float
    n_rows_choosing: int
    n_rows_checking: int
    notes: tuple[str, ...]
    full_loss: float | None = None
    put_back: tuple[Any, ...] = ()
    n_resamples: int = 0
    kept_in: tuple[float, ...] = ()  # for `keep` and then `drop`; see `firmness`
    families: tuple[Family, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.why) != len(self.drop) or not self.steps:
            raise InputError("A selection needs its steps, and a reason for each dropped column")
        if len(self.kept_in) not in (0, len(self.keep) + len(self.drop)):
            raise InputError("A selection needs the firmness of every column, or of none")

    @property
    def relative_cost(self) -> float | None:
        """`cost` as a share of the full model's loss, like `tolerance`. None if that loss is 0 or unknown."""
        return self.cost / abs(self.full_loss) if self.full_loss else None

    @property
    def firmness(self) -> Mapping[Hashable, float]:
        """For each column, the share of the resamples whose search chose it, before any were put back."""
        return MappingProxyType(dict(zip((*self.keep, *self.drop), self.kept_in, strict=False)))

    @property
    def reasons(self) -> Mapping[Hashable, str]:
        """Why each dropped column went."""
        return MappingProxyType(dict(zip(self.drop, self.why, strict=True)))

    @property
    def curve(self) -> pd.DataFrame:
        """The full model and each accepted removal: `n_features`, `loss` and what was `removed`."""
        rows = [(step.n_features, step.loss, step.removed) for step in self.steps if step.accepted]
        return pd.DataFrame(rows, columns=["n_features", "loss", "removed"])

    def to_frame(self) -> pd.DataFrame:
        """One row per column: whether to keep it, if not why, and how firmly it and its family are kept."""
        cells: dict[str, Any] = {
            "keep": [True] * len(self.keep) + [False] * len(self.drop),
            "reason": [""] * len(self.keep) + list(self.why),
        }
        if self.kept_in:
            of_family = {name: family.firmness for family in self.families for name in family.members}
            cells["firmness"] = self.kept_in
            cells["family_firmness"] = [of_family.get(name, own) for name, own in self.firmness.items()]
        return pd.DataFrame(cells, index=feature_index([*self.keep, *self.drop]))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the loss against the number of columns left."""
        return drawn(self._chart(), ax)

    def _chart(self) -> Curve:
        accepted, start = [step for step in self.steps if step.accepted][::-1], self.steps[0].loss

        def added(step: Step) -> float:
            return 100 * (step.loss - start) / (abs(start) or 1)

        # A removal that cost far more would flatten the rest.
        highest = 4 * max(100 * self.tolerance, *(abs(added(step)) for step in accepted))
        return Curve(
            np.array([step.n_features for step in accepted], float),
            np.array(list(map(added, accepted))),
            "columns left",
            f"Loss ({self.metric}) added in the search, in percent",
            [str(step.n_features) for step in accepted],
            level=100 * self.tolerance,
            crosses=[
                (step.n_features, added(step))
                for step in self.steps
                if not step.accepted and added(step) <= highest
            ],
            aside="The line across is the tolerance, and a cross is a removal that was refused or undone.",
        )

    def document(self, full: bool = False) -> list[Block]:
        like = [self.full_score] if self.full_score % 1 else None  # A perfect score shows no decimals.
        score, with_all, guess = figures([self.score, self.full_score, self.no_information_score], like, 4)
        shown = slice(None if full else MOST_ROWS_SHOWN)
        grid = Grid([Column("column", list(map(str, self.drop[shown]))), Column("reason", self.why[shown])])
        title = Heading(f"Keep {len(self.keep):,} of {counted(len(self.keep) + len(self.drop), 'column')}")
        notes, cost = list(map(Paragraph, self.notes)), list(map(Paragraph, self._cost_lines(full)))
        scores = Paragraph(
            f"{self.metric} {score} with these columns, {with_all} with all, and {guess} for guessing."
        )
        firmness = self._firmness_blocks(full) if self.kept_in else []
        if full:
            lists = [*names("Keep", self.keep, True), *names("Drop", self.drop, True)]
            answer = Card("", "", [*lists, *cost, Paragraph(TERMS, "note"), scores, *notes])
            return [
                title,
                Tiles([answer, Figure(self._chart())]),
                *firmness,
                *[Folded("Why each can go", [grid])] * bool(self.drop),
            ]
        return [
            title,
            *notes,
            Paragraph(first_few(list(map(str, self.keep)), MOST_ROWS_SHOWN)),
            Figure(self._chart()),
            Heading(f"Cost, on {self.n_rows_checking:,} held-out rows"),
            scores,
            *cost,
            *firmness,
            *(
                [Heading("Drop"), grid, *rest_note(len(self.drop) - len(self.drop[shown]))]
                if self.drop
                else []
            ),
        ]

    def _cost_lines(self, full: bool) -> Iterator[str]:
        costs = [self.cost, *(bound for bound in (self.cost_low, self.cost_high) if bound is not None)]
        cost, *bounds = percents(costs, abs(self.full_loss)) if self.full_loss else figures(costs)
        unit = " of the loss" if self.full_loss else ""
        interval = f" (95% interval {bounds[0]} to {bounds[1]})" if len(bounds) == 2 else ""
        tolerance = f"The tolerance is {100 * self.tolerance:g}%."
        if any(step.accepted and step.removed for step in self.steps):
            yield f"The removal costs {cost}{unit}{interval}. {tolerance}"
        else:
            yield f"No removal could be shown to be safe. {tolerance} More rows or a wider one may allow it."
        if self.put_back:
            listed = first_few(list(map(str, self.put_back)), len(self.put_back) if full else 8)
            yield f"Put back, since these rows can't show that it is safe to drop them: {listed}."

    def _firmness_blocks(self, full: bool) -> list[Block]:
        """A row for each family that has a kept column, and for each kept column that has no family."""
        firmness, keep = self.firmness, set(self.keep)
        family_of = {name: family for family in self.families for name in family.members}
        families = dict.fromkeys(family_of.get(name, Family((name,), firmness[name])) for name in self.keep)
        ordered = sorted(families, key=lambda family: -family.firmness)
        rows = ordered if full else ordered[:MOST_ROWS_SHOWN]

        def members(family: Family, kept: bool) -> str:
            own = [name for name in family.members if (name in keep) == kept]
            if len(family.members) == 1:
                return "".join(map(str, own))
            cells = [f"{name} {firmness[name]:.0%}" for name in sorted(own, key=lambda one: -firmness[one])]
            return first_few(cells, len(cells) if full else MOST_MEMBERS_SHOWN)

        shares = [family.firmness for family in rows]
        columns = [
            Column("chosen", [f"{share:.0%}" for share in shares], shares),
            Column("kept", [members(family, kept=True) for family in rows]),
            Column("dropped relatives", [members(family, kept=False) for family in rows]),
        ]
        return [
            Heading(f"How firmly, over {counted(self.n_resamples, 'resample')} of the rows"),
            Paragraph(
                "How often the search chose each column. A line of related columns counts any of them."
            ),
            Grid([column for column in columns if any(column.cells)]),
            *rest_note(sum(len(keep.intersection(family.members)) for family in ordered[len(rows) :])),
        ]
