"""How the prediction moves with each column."""

from collections.abc import Container, Hashable, Iterator, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from varimp.errors import InputError, unknown
from varimp.results.base import Result, UnknownName, drawn, feature_index
from varimp.results.effect import Effect, Surface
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
    Terms,
    Tiles,
    counted,
    figures,
    rest_note,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LEVELS, MOST_CARDS = 8, 60
# An interaction is notable at this share of the largest single effect, plus what chance gives on few rows.
NOTABLE, BY_CHANCE = 0.1, 5
KINDS = {"ale": "Accumulated local effects", "partial": "Partial dependence"}
EFFECT = "how far {} moves from its average when the column changes and the others stay as they are"
PICTURES = "shading and thin lines are 95% intervals, and the grey bars under a curve count its rows"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effects(Result):
    """`result["age"]` is a frame with a `value`, `effect`, `low`, `high` and `rows` for each point or level.

    `result["age", "fare"]` is a pair's surface, with the second column's points as `other_value`.

    Attributes
    ----------
    outcome : str
        What the effects are on, in words.
    in_points : bool
        Whether they are in percentage points. Otherwise they have the prediction's units.
    positive : label or None
        The class that they are about. With more than two, `by_class` has them all.
    """

    kind: Literal["ale", "partial"]
    outcome: str
    in_points: bool
    positive: Any
    curves: tuple[Effect, ...]
    surfaces: tuple[Surface, ...]
    n_rows: int
    notes: tuple[str, ...]
    classes: tuple[tuple[Any, Effects], ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.curves:
            raise InputError("Effects need at least one column")

    @property
    def features(self) -> tuple[Hashable, ...]:
        return tuple(one.name for one in self.curves)

    @property
    def pairs(self) -> tuple[tuple[Hashable, ...], ...]:
        return tuple(one.names for one in self.surfaces)

    @property
    def by_class(self) -> Mapping[Hashable, Effects]:
        return MappingProxyType(dict(self.classes))

    @property
    def directions(self) -> Mapping[Hashable, str]:
        """For each column a few words, such as "male lowers". Empty where no effect is clear."""
        return MappingProxyType({one.name: one.direction for one in self.curves})

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.features)

    def __len__(self) -> int:
        return len(self.curves)

    def __getitem__(self, name: Hashable) -> pd.DataFrame:
        return self.of(name).to_frame()

    def of(self, name: Hashable) -> Effect | Surface:
        for effect in self.curves:
            if effect.name == name:
                return effect
        for one in self.surfaces:
            if one.names == name:
                return one
            if one.names[::-1] == name:
                rows, effects = (tuple(zip(*part, strict=True)) for part in (one.rows, one.effects))
                return Surface(one.names[::-1], one.values[::-1], rows, effects)
        raise UnknownName(str(unknown("column or pair", name, [*self.features, *self.pairs])))

    @property
    def ranked(self) -> list[Effect]:
        return sorted(self.curves, key=lambda one: -one.size)

    def to_frame(self) -> pd.DataFrame:
        """All the columns' frames, one under another, the largest effect first."""
        frames = [one.to_frame().astype({"value": object}) for one in self.ranked]
        names = (one.name for one in self.ranked for _ in one.values)
        return pd.concat(frames).set_axis(feature_index(names))

    def plot(self, ax: Axes | None = None, *, feature: Hashable | None = None) -> Axes:
        """Draw the effect of a column, or of a pair. By default it is the largest."""
        return drawn((self.ranked[0] if feature is None else self.of(feature)).chart(self.label), ax)

    @property
    def label(self) -> str:
        return f"Effect on {self.outcome}{', in points' * self.in_points}"

    @property
    def terms(self) -> dict[str, str]:
        points = {"points": "percentage points. From 20% to 25% is 5 points"} if self.in_points else {}
        return {"effect": EFFECT.format(self.outcome), **points, "pictures": PICTURES}

    def sentence(self, effect: Effect) -> str:
        return effect.sentence(self.outcome, self.in_points)

    def clearest(self, among: Container[Hashable], most: int) -> list[str]:
        """The sentences for the largest effects that are clear."""
        return [self.sentence(one) for one in self.ranked if one.contrast and one.name in among][:most]

    def told(self, name: Hashable) -> list[Block]:
        """A column's sentence and pictures, if it has an effect here."""
        found = (one for one in self.curves if one.name == name)
        return [block for one in found for block in (Paragraph(self.sentence(one)), *self.pictures(one))]

    def pictures(self, effect: Effect) -> list[Block]:
        """Of many levels, the highest and the lowest come first."""
        shown = effect.shown
        if len(shown) < 2:
            return []
        if effect.kind != "level" or len(shown) <= MOST_LEVELS:
            return [Figure(effect.chart(self.label))]
        ends = shown[np.r_[: MOST_LEVELS // 2, -MOST_LEVELS // 2 : 0]]
        everything = Folded(f"All {len(shown)} levels", [Figure(effect.chart(self.label))])
        return [Figure(effect.chart(f"{self.label}: the highest and lowest levels", ends)), everything]

    def surface_cards(self, notable: bool = False) -> list[Block]:
        least = (NOTABLE + BY_CHANCE / self.n_rows**0.5) * self.ranked[0].size * notable
        cards: list[Block] = [
            Card(" and ".join(map(str, one.names)), "", [Figure(chart)])
            for one in self.surfaces
            if one.interaction >= least and (chart := one.chart(self.label)).values.size
        ]
        how = (
            "In this model, the effect of one depends on the other. Each cell is their joint effect; "
            "a blank one has "
            "too few rows."
        )
        return [Heading("Columns that act together"), Paragraph(how, "note"), Tiles(cards)] if cards else []

    def document(self, full: bool = False) -> list[Block]:
        shown = self.ranked[: None if full else MOST_ROWS_SHOWN]
        sizes = [one.size for one in shown]
        table = Grid(
            [
                Column("column", [str(one.name) for one in shown]),
                Column("typical effect", figures(sizes), sizes),
                Column("at its clearest", [self.sentence(one) if one.contrast else "" for one in shown]),
            ]
        )
        title = Heading(f"{KINDS[self.kind]} on {self.outcome}, over {counted(self.n_rows, 'row')}")
        rest = [*rest_note(len(self) - len(shown)), *(Paragraph(one, "note") for one in self.notes)]
        if not full:
            return [title, table, *rest, *self.pictures(shown[0])[:1]]
        cards: list[Block] = [Card(str(one.name), "", self.told(one.name)) for one in shown[:MOST_CARDS]]
        typical = Paragraph("The typical effect is its root mean square over the rows.", "note")
        return [
            title,
            Terms(self.terms),
            *rest,
            Tiles(cards),
            *self.surface_cards(),
            Folded("Every column", [typical, table]),
        ]
