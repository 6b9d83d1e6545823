"""How each column's importance changed between two results."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from varimp.arrays import Floats, Ints
from varimp.errors import InputError
from varimp.results.importance import Importance
from varimp.results.meanings import INTERVAL, METHODS
from varimp.stats.inference import LEVEL
from varimp.views.charts import Bars
from varimp.views.document import (
    MOST_BARS,
    MOST_ROWS_SHOWN,
    Block,
    Column,
    Figure,
    Grid,
    Heading,
    Paragraph,
    Terms,
    figures,
    intervals,
    names,
    p_text,
    rest_note,
)

NO_CHANGE = "No column's change can be told from chance."
UNTESTED = "One of the results has no intervals, so the changes can't be tested."
ADJUSTED = (
    "how often chance alone would give some column so clear a change. A verdict needs under 0.05, which is "
    "stricter than one interval that misses 0"
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Difference(Importance):
    """`values` are after - before, for the columns that both have. `p_values` are two-sided.

    Attributes
    ----------
    before, after : ndarray
    percent : ndarray
        The change as a percent of the value before. NaN unless that was clearly above 0.
    only_before, only_after : tuple
        The columns that just one result has.
    """

    before: Floats
    after: Floats
    percent: Floats
    only_before: tuple[Any, ...] = ()
    only_after: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if {self.before.shape, self.after.shape, self.percent.shape} != {self.values.shape}:
            raise InputError("A difference needs each column's value before and after")

    @property
    def order(self) -> Ints:
        """Positions from the largest change, either way, to the smallest."""
        return np.argsort(-np.abs(self.values), kind="stable")

    @property
    def changed(self) -> tuple[Any, ...]:
        """The columns whose Holm-adjusted test passes, the largest change first."""
        passed = self.adjusted() < LEVEL
        return tuple(self.features[place] for place in self.order if passed[place])

    @property
    def title(self) -> str:
        return f"Change in {self.route}" + (f" ({self.metric})" if self.metric else "")

    def to_frame(self) -> pd.DataFrame:
        """One row per column that both have, the largest change first."""
        frame = super().to_frame()[["value", "low", "high", "p_value"]]
        more = {
            "adjusted": self.adjusted(),
            "before": self.before,
            "after": self.after,
            "percent": self.percent,
        }
        return frame.assign(**{name: values[self.order] for name, values in more.items()})

    def bars(self, places: Ints) -> Bars:
        return replace(
            super().bars(places), texts=figures(self.values[places].tolist(), signed=True), signed=True
        )

    def document(self, full: bool = False) -> list[Block]:
        shown = self.order[: None if full else MOST_ROWS_SHOWN]
        like, adjusted = [*self.before[shown], *self.after[shown]], self.adjusted()[shown]
        percent, numbers = (
            self.percent[shown],
            {"before": self.before, "after": self.after, "change": self.values},
        )
        columns = [
            Column("column", self.labels(shown)),
            *(
                Column(title, figures(one[shown].tolist(), like), one[shown])
                for title, one in numbers.items()
            ),
            Column("percent", ["" if np.isnan(one) else f"{one:+z,.0f}%" for one in percent], percent),
        ]
        terms = {"change": f"after less before. {METHODS.get(self.route or '', '')}"}
        if is_tested := not np.isnan(adjusted).all():
            low, high = (figures(one[shown].tolist(), like) for one in (self.low, self.high))
            verdicts = np.where(
                adjusted < LEVEL, np.where(self.values[shown] > 0, "rose", "fell"), "unclear" * full
            )
            columns.insert(1 if full else len(columns), Column("verdict", verdicts.tolist()))
            columns += [
                Column("95% interval", intervals(low, high), self.low[shown]),
                Column("adjusted p", list(map(p_text, adjusted)), adjusted),
            ]
            terms |= {"95% interval": INTERVAL, "adjusted p": ADJUSTED}
        moves = [self._move(place) for place in map(self.features.index, self.changed)]
        answer = names("Clearly changed", moves, full) or [Paragraph(NO_CHANGE if is_tested else UNTESTED)]
        return [
            Heading(self.title),
            *answer,
            Figure(self.bars(shown[:MOST_BARS])),
            *[Terms(terms)] * full,
            Grid(columns),
            *rest_note(len(self) - len(shown)),
            *names("Only before", self.only_before, full),
            *names("Only after", self.only_after, full),
            *(Paragraph(note, "note") for note in self.notes),
        ]

    def _move(self, place: int) -> str:
        by = "" if np.isnan(self.percent[place]) else f" by {abs(self.percent[place]):,.0f}%"
        return f"{self.label(place)} {'rose' if self.values[place] > 0 else 'fell'}{by}"
