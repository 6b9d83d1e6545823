"""What a result shows, as plain data that each view lays out in its own way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Bar:
    share: float  # of the longest bar; nothing is drawn for 0 or less


@dataclass(frozen=True)
class Column:
    title: str
    cells: Sequence[str | Bar]
    numeric: bool = False


@dataclass(frozen=True)
class Grid:
    columns: Sequence[Column]


type Block = Heading | Paragraph | Code | Grid

MOST_ROWS_SHOWN = 30


def rest_note(n_hidden: int) -> list[Block]:
    if not n_hidden:
        return []
    return [Paragraph(f"... and {counted(n_hidden, 'more column')}. A saved file has them all.")]


def figure(value: float) -> str:
    """One number, to three significant digits or as a whole number."""
    return figures([value])[0]


def figures(values: Sequence[float], like: Sequence[float] | None = None) -> list[str]:
    """Numbers in one shared format, which gives the largest (of `like`, if given) three digits."""
    finite = [abs(value) for value in (values if like is None else like) if math.isfinite(value)]
    top = max(finite, default=0)
    if top and not 1e-5 <= top < 1e10:
        style = "z.2e"
    elif all(value == round(value) for value in finite):
        style = "z,.0f"
    else:
        style = f"z,.{max(2 - math.floor(math.log10(top)), 0)}f"
    return ["" if math.isnan(value) else format(value, style) for value in values]


def percents(values: Sequence[float], whole: float) -> list[str]:
    """Blank if there is no whole."""
    return ["" if math.isnan(value / whole) else f"{value / whole:z.1%}" for value in values]


def p_text(p_value: float) -> str:
    return "" if math.isnan(p_value) else "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"


def first_few(items: Sequence[str], most: int = 8) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")
