"""Which columns carry information, at a stated false-discovery rate."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from varimp.arrays import Flags, Floats
from varimp.errors import InputError
from varimp.results.base import Result, drawn, feature_index
from varimp.views.charts import Dots
from varimp.views.document import (
    MOST_BARS,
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
    names,
    p_text,
    rest_note,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RUNNERS_UP = 5
MEANING = (
    "On average, at most {} of the columns found are noise. A column's q-value is the lowest rate that would "
    "find it. One that only goes with a cause counts as real; select tells which can go."
)
NOTHING = "No column stands out from shuffled copies of the table. That doesn't show that none matters."


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Discovery(Result):
    """The columns that carry information about the target.

    Attributes
    ----------
    q_values : ndarray
        For each of `features`, the lowest `fdr` at which it is found. None is below 1 / (n_copies + 1).
    ranks : tuple of int
        For each of `features`, its place by strength. 1 is the strongest.
    """

    features: tuple[Any, ...]
    q_values: Floats
    ranks: tuple[int, ...]
    fdr: float
    n_rows: int
    n_copies: int
    notes: tuple[str, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        n_columns, rates = len(self.features), np.append(self.q_values, self.fdr)
        if self.q_values.shape != (n_columns,) or sorted(self.ranks) != list(range(1, n_columns + 1)):
            raise InputError("A discovery needs a q-value and a rank for each column")
        if self.n_copies < 1 or not ((rates > 0) & (rates <= 1)).all():
            raise InputError("A discovery needs copies, and rates above 0 and up to 1")

    @property
    def support(self) -> Flags:
        """For each of `features`, whether its q-value is within `fdr`."""
        return self.q_values <= self.fdr

    @property
    def found(self) -> tuple[Hashable, ...]:
        """The columns with a q-value within `fdr`, strongest first."""
        order = np.argsort(self.ranks)
        return tuple(self.features[one] for one in order[self.support[order]])

    def to_frame(self) -> pd.DataFrame:
        """One row per column, strongest first: its `q_value`, and whether it is `found`."""
        cells = {"q_value": self.q_values, "found": self.support}
        return pd.DataFrame(cells, index=feature_index(self.features)).iloc[np.argsort(self.ranks)]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the leading columns' q-values, with a line at `fdr`."""
        return drawn(self._chart(self._leading()), ax)

    def _chart(self, shown: pd.DataFrame) -> Dots:
        label = f"The strongest q-values, and the first past the cut. Those up to {self.fdr:g} are found"
        return Dots(list(map(str, shown.index)), shown[["q_value"]].to_numpy(), (), label, self.fdr)

    def document(self, full: bool = False) -> list[Block]:
        shown, rate = self.to_frame() if full else self._leading(), f"{100 * self.fdr:.3g}%"
        table = Grid(
            [
                Column("column", list(map(str, shown.index))),
                Column("q-value", list(map(p_text, shown["q_value"])), shown["q_value"]),
                Column("found", ["yes" if found else "no" for found in shown["found"]]),
            ]
        )
        of_all = counted(len(self.features), "column")
        title = Heading(f"Found {len(self.found):,} of {of_all}, at a false-discovery rate of {rate}")
        meaning = Paragraph(MEANING.format(rate) if self.found else NOTHING)
        how = [
            Paragraph(
                f"{counted(self.n_rows, 'row')}, against {self.n_copies:,} shuffled copies of the table, "
                f"which can show q-values down to {1 / (self.n_copies + 1):.2g}."
            ),
            *map(Paragraph, self.notes),
        ]
        if not full:
            picture = Figure(self._chart(shown))
            return [title, *how, picture, table, *rest_note(len(self.features) - len(shown)), meaning]
        answer = Card(
            "", "", [*names("These carry information, the strongest first", self.found, True), meaning]
        )
        around = pd.concat([shown[: min(len(self.found), MOST_BARS)], shown[len(self.found) :][:RUNNERS_UP]])
        picture = Figure(self._chart(around))
        return [
            title,
            Tiles([answer, picture]),
            Folded("Every column", [table]),
            Folded("How it was measured", how),
        ]

    def _leading(self) -> pd.DataFrame:
        return self.to_frame().head(min(len(self.found) + RUNNERS_UP, MOST_ROWS_SHOWN))
