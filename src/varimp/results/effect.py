"""One column's effect, or a pair's, as figures, words and a picture."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from varimp.arrays import Floats, Ints
from varimp.data.coding import level_text
from varimp.data.points import FEWEST_ROWS
from varimp.errors import InputError
from varimp.results.base import hashable
from varimp.views.charts import Bars, Chart, Curve, Heat
from varimp.views.document import counted, figures, short

ONE_SIDED = 0.7  # Net over total movement: 85% of it goes one way.
SLOPED = 0.85  # the correlation between the effects and their order
MOST_NUMBERS_AS_BARS, MOST_PERIODS_AS_BARS = 3, 8


class Contrast(NamedTuple):
    """Two of an effect's points, and half the 95% interval of the gap between them."""

    higher: int
    lower: int
    margin: float


def value_text(value: Any) -> str:
    return "missing" if value is None else short(value) if isinstance(value, float) else level_text(value)


@dataclass(frozen=True)
class Effect:
    name: Any
    kind: Literal["number", "ordered", "level"]
    values: tuple[Any, ...]  # None is for missing
    rows: tuple[int, ...]
    effects: tuple[float, ...]
    margins: tuple[float, ...]  # half of each 95% band
    contrast: Contrast | None  # the widest gap that is clear

    def __post_init__(self) -> None:
        vars(self).update(name=hashable(self.name), values=hashable(self.values))
        if not 0 < len(self.values) == len(self.rows) == len(self.effects) == len(self.margins):
            raise InputError("An effect needs one entry per point in each list")

    def to_frame(self) -> pd.DataFrame:
        effects, values = np.array(self.effects), [math.nan if one is None else one for one in self.values]
        low, high = effects - self.margins, effects + self.margins
        return pd.DataFrame({"value": values, "effect": effects, "low": low, "high": high, "rows": self.rows})

    @property
    def size(self) -> float:
        """The root mean square over the rows."""
        return float(np.sqrt(np.average(np.square(self.effects), weights=self.rows)))

    @property
    def trend(self) -> int:
        """1 or -1 if a number's effect mostly goes one way, or wobbles about a slope. Otherwise 0."""
        if not self.contrast or not self._is_of_numbers:
            return 0
        known = np.flatnonzero([value is not None for value in self.values])
        effects, way = np.take(self.effects, known), 1 if self.contrast.higher > self.contrast.lower else -1
        steps, moments = (
            way * np.diff(effects),
            np.cov(known, way * effects, fweights=np.take(self.rows, known)),
        )
        is_sloped = moments[0, 1] > SLOPED * np.sqrt(moments[0, 0] * moments[1, 1])
        return way * bool(steps.sum() > ONE_SIDED * np.abs(steps).sum() or is_sloped)

    @property
    def _is_of_numbers(self) -> bool:
        """Whether its contrast is between two numbers."""
        assert self.contrast is not None
        return self.kind == "number" and None not in (self.values[one] for one in self.contrast[:2])

    def _compared(self) -> tuple[int, int, bool]:
        """The point to speak of, the one to set it against, and whether it is the higher.

        That is the later of two labels, the bottom of a dip, and otherwise the top.
        """
        assert self.contrast is not None
        higher, lower, _ = self.contrast
        is_dip = self._is_of_numbers and not self.trend and -self.effects[lower] > self.effects[higher]
        if is_dip or (len(self.values) == 2 and self.kind != "number" and lower > higher):
            return lower, higher, False
        return higher, lower, True

    @property
    def direction(self) -> str:
        """A few words for a table, such as "male lowers"."""
        if self.contrast is None:
            return ""
        if self.trend:
            return "higher raises" if self.trend > 0 else "higher lowers"
        subject, _, raises = self._compared()
        if self._is_of_numbers:
            return f"{'highest' if raises else 'lowest'} near {self._label(subject)}"
        return f"{self._label(subject)} {'raises' if raises else 'lowers'}"

    def sentence(self, outcome: str, in_points: bool) -> str:
        if len(self.shown) < 2:
            return f"Too few rows have another value of {self.name} to show its effect."
        if self.contrast is None:
            return (
                f"With the other columns fixed, these rows can't show which way {self.name} moves {outcome}."
            )
        subject, other, raises = self._compared()
        gap, margin = abs(self.effects[subject] - self.effects[other]), self.contrast.margin
        most = max(100, gap) if in_points else math.inf
        size, low, high = figures([gap, gap - margin, min(gap + margin, most)], [gap], 2)
        by = f"by {size}{' points' * in_points}" + (f" ({low} to {high})" if low != high else "")
        here, there = (self._label(one, quoted=True) for one in (subject, other))
        if self.trend and len(self.values) > 2:
            end = "High" if self.trend > 0 else "Low"
            return f"{end} {self.name} raises {outcome} {by}, comparing {here} with {there}."
        there = f"{self.name} {there}" if there[-1:].isdigit() else there
        return f"{self.name} {here} {'raises' if raises else 'lowers'} {outcome} {by}, against {there}."

    def _label(self, place: int, quoted: bool = False) -> str:
        value = self.values[place]
        if self.kind == "number" and value is not None:
            known = [one for one in self.values if one is not None]
            return short(value, min((abs(value - one) for one in known if one != value), default=0))
        return f'"{value}"' if quoted and isinstance(value, str) else value_text(value)

    @property
    def shown(self) -> Ints:
        """The points with enough rows for a picture. Levels go by their effects."""
        places = np.flatnonzero(np.array(self.rows) >= FEWEST_ROWS)
        if self.kind == "level":
            return places[np.argsort(-np.take(self.effects, places), kind="stable")]
        return places[~np.isin(places, self._idle_ends())] if self.kind == "number" else places

    def _idle_ends(self) -> Ints:
        """Thin tails that would squeeze the rest of a curve, and in which little happens."""
        known = np.flatnonzero([value is not None for value in self.values])
        values, effects, rows = (
            np.array([part[one] for one in known]) for part in (self.values, self.effects, self.rows)
        )
        core = np.flatnonzero(rows >= np.median(rows) / 2)
        nearest = known.clip(core[0], core[-1])
        is_far = np.abs(values - values[nearest]) > np.ptp(values[core]) / 4
        is_idle = is_far & (np.abs(effects - effects[nearest]) <= np.ptp(effects[core]) / 2)
        is_idle &= ~np.isin(known, self.contrast[:2] if self.contrast else ())
        return known[is_idle] if len(core) > MOST_NUMBERS_AS_BARS else known[:0]

    def chart(self, label: str, places: Ints | None = None) -> Chart:
        places = self.shown if places is None else places
        effects, margins, rows = (np.take(one, places) for one in (self.effects, self.margins, self.rows))
        texts = figures(effects.tolist(), digits=2, signed=True)
        most = {"number": MOST_NUMBERS_AS_BARS, "ordered": MOST_PERIODS_AS_BARS}.get(self.kind, len(places))
        if len(places) <= most:
            names = [self._label(one) for one in places.tolist()]
            notes = [f"({counted(count, 'row')})" for count in rows.tolist()]
            return Bars(
                names, effects, texts, label, effects - margins, effects + margins, notes=notes, signed=True
            )
        known = slice(len(places) - (self.values[places[-1]] is None))
        labels = [self._label(one) for one in places[known].tolist()]
        is_number = self.kind == "number"
        return Curve(
            np.array([self.values[one] for one in places[known]])
            if is_number
            else np.arange(float(len(labels))),
            effects[known],
            str(self.name),
            label,
            x_texts=labels,
            is_numeric=is_number,
            band=((effects - margins)[known], (effects + margins)[known]),
            rows=rows[known],
            aside=f"Where it is missing ({counted(rows[-1], 'row')}): {texts[-1]}"
            if len(labels) < len(places)
            else "",
        )


@dataclass(frozen=True)
class Surface:
    """The joint effect of two columns: a row per point of the first, and an entry for the second's."""

    names: tuple[Any, ...]
    values: tuple[tuple[Any, ...], ...]
    rows: tuple[tuple[int, ...], ...]
    effects: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        vars(self).update(names=hashable(self.names), values=hashable(self.values))
        if len(self.names) != 2 or not np.shape(self.rows) == np.shape(self.effects) == tuple(
            map(len, self.values)
        ):
            raise InputError("A surface needs two columns, and one entry per pair of their points")

    def to_frame(self) -> pd.DataFrame:
        first, second = ([math.nan if one is None else one for one in values] for values in self.values)
        return pd.DataFrame(
            {
                "value": [one for one in first for _ in second],
                "other_value": second * len(first),
                "effect": np.ravel(self.effects),
                "rows": np.ravel(self.rows),
            }
        )

    @property
    def interaction(self) -> float:
        """The root mean square of what no sum of two single effects explains, where the rows lie."""
        n_first, n_second = np.shape(self.rows)
        weight = np.sqrt(np.ravel(self.rows) / np.sum(self.rows))
        design = np.hstack(
            [np.eye(n_first).repeat(n_second, axis=0), np.tile(np.eye(n_second), (n_first, 1))]
        )
        design, joint = design * weight[:, None], np.ravel(self.effects) * weight
        return float(np.linalg.norm(joint - design @ np.linalg.lstsq(design, joint)[0]))

    def chart(self, label: str) -> Heat:
        """Blank where there are too few rows."""
        effects: Floats = np.where(np.array(self.rows) >= FEWEST_ROWS, self.effects, np.nan)
        down, across = (np.flatnonzero(np.isfinite(effects).any(axis=axis)) for axis in (1, 0))
        first, second = (
            [value_text(values[one]) for one in places]
            for values, places in zip(self.values, (down, across), strict=True)
        )
        return Heat(
            first, second, effects[np.ix_(down, across)], label, str(self.names[0]), str(self.names[1])
        )
