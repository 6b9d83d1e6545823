"""Which columns can go, and what that costs."""

from collections.abc import Hashable, Mapping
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
    Column,
    Figure,
    Grid,
    Heading,
    Paragraph,
    counted,
    figures,
    first_few,
    rest_note,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Step:
    """One removal that was tried. The loss is on the rows that chose, so it is optimistic."""

    n_features: int
    loss: float
    removed: tuple[Any, ...]
    accepted: bool

    def __post_init__(self) -> None:
        object.__setattr__(self, "removed", hashable(self.removed))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Selection(Result):
    """The columns to keep and to drop.

    Attributes
    ----------
    cost, cost_low, cost_high : float
        How much worse the metric is without all the dropped columns, with its 95% interval. Like the
        three scores, it comes from rows that took no part in choosing.
    score, full_score, no_information_score : float
        The metric with the kept columns, with all, and for guessing.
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

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.why) != len(self.drop) or not self.steps:
            raise InputError("A selection needs its steps, and a reason for each dropped column")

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
        """One row per column: whether to keep it and, if not, why."""
        cells = {
            "keep": [True] * len(self.keep) + [False] * len(self.drop),
            "reason": [""] * len(self.keep) + list(self.why),
        }
        return pd.DataFrame(cells, index=feature_index([*self.keep, *self.drop]))

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the loss against the number of columns left."""

        return drawn(self._chart(), ax)

    def _chart(self) -> Curve:
        accepted, full = [step for step in self.steps if step.accepted][::-1], self.steps[0].loss
        return Curve(
            np.array([step.n_features for step in accepted], float),
            np.array([step.loss for step in accepted]),
            "columns left",
            f"Loss ({self.metric}) in the search",
            [str(step.n_features) for step in accepted],
            level=full + self.tolerance * abs(full),
            crosses=[(step.n_features, step.loss) for step in self.steps if not step.accepted],
            aside="The line across is the tolerance, and a cross is a removal that cost too much.",
        )

    def document(self, full: bool = False) -> list[Block]:
        score, with_all, guess = figures([self.score, self.full_score, self.no_information_score])
        cost, *bounds = figures(
            [self.cost, *(bound for bound in (self.cost_low, self.cost_high) if bound is not None)]
        )
        interval = f" (95% interval {bounds[0]} to {bounds[1]})" if len(bounds) == 2 else ""
        shown = slice(None if full else MOST_ROWS_SHOWN)
        grid = Grid([Column("column", list(map(str, self.drop[shown]))), Column("reason", self.why[shown])])
        return [
            Heading(f"Keep {len(self.keep):,} of {counted(len(self.keep) + len(self.drop), 'column')}"),
            *map(Paragraph, self.notes),
            Paragraph(first_few(list(map(str, self.keep)), len(self.keep) if full else MOST_ROWS_SHOWN)),
            Figure(self._chart()),
            Heading(f"Cost, on {self.n_rows_checking:,} rows that took no part in choosing"),
            Paragraph(
                f"{self.metric} {score} with these columns, {with_all} with all, and {guess} for guessing."
            ),
            Paragraph(f"The removal costs {cost}{interval}."),
            *(
                [Heading("Drop"), grid, *rest_note(len(self.drop) - len(self.drop[shown]))]
                if self.drop
                else []
            ),
        ]
