"""Several methods' views of one fitted model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from varimp.errors import InputError
from varimp.results.base import Result
from varimp.results.comparison import Comparison
from varimp.results.effects import Effects
from varimp.results.importance import Importance
from varimp.results.meanings import INTERVAL, METHODS, NOT_CAUSE, RANK
from varimp.stats.inference import LEVEL
from varimp.views.charts import Bars
from varimp.views.document import (
    Block,
    Card,
    Figure,
    Folded,
    Heading,
    Paragraph,
    Terms,
    Tiles,
    figures,
    in_a_row,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LOSSES = ("mse", "rmse", "mae", "brier", "log_loss", "poisson", "gamma", "tweedie", "pinball")
N_LEADERS, N_BARS, N_CARDS = 3, 7, 6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Result):
    """`importances` by method, the reference first. There is no `comparison` for a single one, nor
    `effects` without rows.
    """

    importances: Mapping[str, Importance]
    comparison: Comparison | None
    effects: Effects | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.importances:
            raise InputError("An explanation needs at least one importance")

    @property
    def reference(self) -> Importance:
        return next(iter(self.importances.values()))

    def to_frame(self) -> pd.DataFrame:
        """One row per column and one column per method."""
        if self.comparison:
            return self.comparison.to_frame()
        return self.reference.to_frame()[["value"]].set_axis([self.reference.method], axis=1)

    def plot(self, ax: Axes | None = None, *, top: int = 30) -> Axes:
        """Draw the reference's ranking."""
        return self.reference.plot(ax, top=top)

    def document(self, full: bool = False) -> list[Block]:
        reference = self.reference
        if self.effects:  # They name levels, which permutation's own directions can't.
            words = tuple(self.effects.directions.get(name) for name in reference.features)
            reference = replace(reference, directions=words, higher_levels=())
        if self.comparison is None:
            return reference.document(full)
        if full:
            return [
                *self._answer(),
                Folded("Every column", [Paragraph(reference.title), *reference.ranking(True)]),
                Folded("How the methods compare", self.comparison.blocks(True)),
                Folded("How it was measured", list(map(Paragraph, reference.notes))),
            ][: None if reference.notes else -1]
        first = reference.document() if reference.metric else list(map(Paragraph, reference.notes))
        return [*first, *self.comparison.document()]

    def _bars(self) -> Bars:
        """In percent of the model's own loss, where it has one."""
        reference = self.reference
        bars, loss = reference.bars(reference.order[:N_BARS]), reference.baseline or 0
        if not (loss > 0 and reference.metric in LOSSES and bars.low is not None and bars.high is not None):
            return bars
        values, low, high = (100 * one / loss for one in (bars.values, bars.low, bars.high))
        texts = [f"{text}%" for text in figures(values.tolist(), digits=2, signed=True)]
        return Bars(
            bars.names,
            values,
            texts,
            f"Rise in the model's error ({reference.metric}) when shuffled",
            low,
            high,
        )

    def _answer(self) -> list[Block]:
        reference, effects, title = self.reference, self.effects, Heading("What this model relies on")
        if reference.beats_guessing is False:
            return [title, Paragraph(reference.notes[0], "warning")]
        is_clear = reference.adjusted() < LEVEL if reference.has_ranks else reference.values > 0
        leading = reference.order[is_clear[reference.order]]
        who = in_a_row(reference.labels(leading[:N_LEADERS]))
        lead = (
            f"The model relies most on {who}." if who else "These rows can't show that any one column helps."
        )
        points, cards = list[Block](), list[Block]()
        if effects and who:
            wanted = {reference.features[place] for place in leading}
            points = [Paragraph(one, "point") for one in effects.clearest(wanted, N_LEADERS)]
            tiles = [
                Card(
                    reference.label(place),
                    f"rank {reference.rank_text(place)}" if reference.has_ranks else "",
                    told,
                )
                for place in leading[:N_CARDS].tolist()
                if (told := effects.told(reference.features[place]))
            ]
            cards = [
                Heading("The leading columns"),
                Terms(({"rank": RANK} if reference.has_ranks else {}) | effects.terms),
                Tiles(tiles),
            ]
            cards += effects.surface_cards(notable=True)
        how = [f"The bars show {reference.method.replace('_', ' ')}.", METHODS.get(reference.method, "")]
        how += [
            f"Brackets and thin lines show 95% intervals: {INTERVAL}, with this same model."
        ] * reference.has_ranks
        words, picture = (
            Card("", "", [Paragraph(lead, "lead"), *points]),
            Figure(self._bars()),
        )
        return [title, Tiles([words, picture]), Paragraph(" ".join([*how, NOT_CAUSE]), "note"), *cards]
