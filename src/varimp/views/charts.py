"""Each kind of picture as plain data. `svg` draws it for a page, and `plots` with matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass

from varimp.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Bars:
    """A bar for each name, from its start or else from `origin` to its value."""

    names: Sequence[str]
    values: Floats
    texts: Sequence[str]
    label: str
    low: Floats | None = None
    high: Floats | None = None
    starts: Floats | None = None
    origin: float = 0.0
    notes: Sequence[str] = ()  # a word beside each name
    signed: bool = False  # whether rises and falls differ in colour
    parts: Floats | None = None  # of each bar, to stand out
    legend: Sequence[str] = ()  # for the parts, and for the rest


@dataclass(frozen=True, eq=False)
class Dots:
    """For each name, a mark per series."""

    names: Sequence[str]
    values: Floats  # (names, series)
    series: Sequence[str]  # Without names, all marks look alike.
    label: str
    origin: float | None = 0.0
    bars: Floats | None = None  # from the origin, behind the marks
    bars_name: str = ""
    joined: bool = False


@dataclass(frozen=True, eq=False)
class Curve:
    x: Floats
    y: Floats
    x_label: str
    label: str
    x_texts: Sequence[str]
    is_numeric: bool = True  # Otherwise x only counts the texts.
    band: tuple[Floats, Floats] | None = None
    rows: Ints | None = None  # at each point
    level: float = 0.0  # of a line across
    crosses: Sequence[tuple[float, float]] = ()
    aside: str = ""


@dataclass(frozen=True, eq=False)
class Heat:
    """NaN is left blank."""

    down: Sequence[str]
    across: Sequence[str]
    values: Floats
    label: str
    down_label: str
    across_label: str
    frames: Sequence[range] = ()  # squares on the diagonal


type Chart = Bars | Dots | Curve | Heat
