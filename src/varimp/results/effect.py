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
        """1 or -1 if a number's effect mostly goes one way, and otherwise 0."""
        if self.kind != "number" or (
            self.contrast and None in (self.values[one] for one in self.contrast[:2])
        ):
            return 0
        steps = np.diff(
            [effect for value, effect in zip(self.values, self.effects, strict=True) if value is not None]
        )
        return int(np.sign(steps.sum())) * bool(abs(steps.sum()) > ONE_SIDED * np.abs(steps).sum())

    def _compared(self) -> tuple[int, int, str]:
        """The point to speak of, the one to set it against, and the verb. Of just two, it is the later."""
        assert self.contrast is not None
        higher, lower, _ = self.contrast
        if len(self.values) == 2 and self.kind != "number" and lower > higher:
            return lower, higher, "lowers"
        return higher, lower, "raises"

    @property
    def direction(self) -> str:
        """A few words for a table, such as "male lowers"."""
        if self.contrast is None:
            return ""
        if self.trend:
            return "higher raises" if self.trend > 0 else "higher lowers"
        subject, _, verb = self._compared()
        is_peak = self.kind == "number" and self.values[subject] is not None
        return f"highest at {self._label(subject)}" if is_peak else f"{self._label(subject)} {verb}"

    def sentence(self, outcome: str, in_points: bool) -> str:
        if self.contrast is None:
            return f"These rows show no clear effect of {self.name} by itself on {outcome}."
        subject, other, verb = self._compared()
        gap, margin = abs(self.effects[subject] - self.effects[other]), self.contrast.margin
        size, low, high = figures([gap, gap - margin, gap + margin], [gap], 2)
        by = f"by {size}{' points' * in_points}" + (f" ({low} to {high})" if low != high else "")
        here, there = (self._label(one, quoted=True) for one in (subject, other))
        if self.trend and len(self.values) > 2:
            end = "High" if self.trend > 0 else "Low"
            return f"{end} {self.name} raises {outcome} {by}, at {here} against {there}."
        return f"{self.name} {here} {verb} {outcome} {by}, against {there}."

    def _label(self, place: int, quoted: bool = False) -> str:
        value = self.values[place]
        if self.kind == "number" and value is not None:
            known = [one for one in self.values if one is not None]
            return short(value, (known[-1] - known[0]) / len(known))
        return f'"{value}"' if quoted and isinstance(value, str) else value_text(value)

    @property
    def shown(self) -> Ints:
        """The points with enough rows for a picture. Levels go by their effects."""
        places = np.flatnonzero(np.array(self.rows) >= FEWEST_ROWS)
        return (
            places[np.argsort(-np.take(self.effects, places), kind="stable")]
            if self.kind == "level"
            else places
        )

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
