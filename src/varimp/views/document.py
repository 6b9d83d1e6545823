"""What a result shows, as plain data that each view lays out in its own way."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from varimp.views.charts import Chart


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: Literal["plain", "lead", "point", "warning", "note"] = "plain"


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Names:
    """A list that a page shortens, and lets the reader open."""

    lead: str
    items: Sequence[str]

    @property
    def text(self) -> str:
        return f"{self.lead}: " * bool(self.lead) + ", ".join(self.items) + "." * bool(self.lead)


@dataclass(frozen=True)
class Terms:
    meanings: Mapping[str, str]


@dataclass(frozen=True)
class Bar:
    share: float  # of the longest bar; nothing is drawn for 0 or less


@dataclass(frozen=True)
class Column:
    title: str
    cells: Sequence[str | Bar | Names]
    numbers: Iterable[float] | None = None  # behind the cells, to sort by

    @property
    def numeric(self) -> bool:
        return self.numbers is not None


@dataclass(frozen=True)
class Grid:
    columns: Sequence[Column]


@dataclass(frozen=True)
class Figure:
    """Only a page draws it."""

    chart: Chart


@dataclass(frozen=True)
class Card:
    title: str
    badge: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Tiles:
    """Side by side, where there is room."""

    blocks: Sequence[Block]


@dataclass(frozen=True)
class Folded:
    title: str
    blocks: Sequence[Block]


type Block = Heading | Paragraph | Code | Names | Terms | Grid | Figure | Card | Tiles | Folded
type Flat = Heading | Paragraph | Code | Grid


def flattened(blocks: Iterable[Block]) -> Iterator[Flat]:
    """For the views that have neither pictures nor layout."""
    for block in blocks:
        match block:
            case Card(title, badge, inner) if title:
                yield Heading(f"{title} ({badge})" if badge else title)
                yield from flattened(inner)
            case Folded(title, inner) if words := list(flattened(inner)):
                yield from (Heading(title), *words)
            case Card(blocks=inner) | Tiles(inner):
                yield from flattened(inner)
            case Names():
                yield Paragraph(block.text)
            case Terms(meanings):
                yield from (Paragraph(f"  {term}: {meaning}") for term, meaning in meanings.items())
            case Heading() | Paragraph() | Code() | Grid():
                yield block


MOST_ROWS_SHOWN, MOST_BARS = 30, 10


def rest_note(n_hidden: int) -> list[Block]:
    if not n_hidden:
        return []
    return [Paragraph(f"... and {counted(n_hidden, 'more column')}. A saved file has them all.")]


def names(lead: str, items: Iterable[object], full: bool, most: int = 8) -> list[Block]:
    """All of them for a file, or the first few for a screen. Nothing if there are none."""
    if not (texts := list(map(str, items))):
        return []
    return [Names(lead, texts if full else [first_few(texts, most)])]


def figure(value: float) -> str:
    """One number, to three significant digits or as a whole number."""
    return figures([value])[0]


def figures(
    values: Sequence[float], like: Sequence[float] | None = None, digits: int = 3, signed: bool = False
) -> list[str]:
    """Numbers in one shared format, which gives the largest (of `like`, if given) this many digits."""
    finite = [abs(value) for value in (values if like is None else like) if math.isfinite(value)]
    top = max(finite, default=0)
    places = digits - 1 - math.floor(math.log10(top)) if top else 0
    if top and not 1e-5 <= top < 1e10:
        style = f"z.{digits - 1}e"
    elif all(value == round(value) for value in finite):
        style = "z,.0f"
    else:
        style = f"z,.{max(places, 0)}f"
    if digits < 3:  # These are for reading aloud, so large ones are rounded too.
        values = [round(value, places) if places < 0 else value for value in values]
    texts = ["" if math.isnan(value) else format(value, "+" * signed + style) for value in values]
    return [text.removeprefix("+") if not text.strip("+0.") else text for text in texts]


def short(value: float, step: float = 0.0) -> str:
    """A column's value: three digits, or enough to tell it from one `step` away. A year has no comma."""
    if value and not 1e-4 <= abs(value) < 1e16:
        return f"{value:.3g}"
    places = max(2 - math.floor(math.log10(abs(value) or 1)), -math.floor(math.log10(step or 1)), 0)
    text = format(value, f"z{',' * (abs(value) >= 10_000)}.{places}f")
    return text.rstrip("0").removesuffix(".") if places else text


def intervals(low: Sequence[str], high: Sequence[str]) -> list[str]:
    width = max(map(len, high))
    return [f"{start} to {end:>{width}}" if start else "" for start, end in zip(low, high, strict=True)]


def percents(values: Sequence[float], whole: float) -> list[str]:
    """Blank if there is no whole."""
    return ["" if math.isnan(value / whole) else f"{value / whole:z.1%}" for value in values]


def p_text(p_value: float) -> str:
    return "" if math.isnan(p_value) else "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def first_few(items: Sequence[str], most: int = 8) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def in_a_row(items: Sequence[str]) -> str:
    """As a sentence lists them."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
