"""Draw charts as inline SVG. Widths are percents, so text keeps its size on any screen."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from varimp.arrays import Floats
from varimp.views.charts import Bars, Chart, Curve, Dots, Heat
from varimp.views.document import figures, short
from varimp.views.text import escaped, printable

NARROWEST = 21.0  # in ems: the least width that a chart gets, and so what its text must fit
LINE, BAR, GAP = 18, 10, 9  # heights in pixels
PLOT, RUG, CELL = 150, 16, 26
SHAPES = (
    "M-4,0a4,4 0 1,0 8,0a4,4 0 1,0 -8,0",
    "M-3.5,-3.5h7v7h-7z",
    "M0,-5l5,5l-5,5l-5,-5z",
    "M0,-4.5l4.5,8h-9z",
    "M0,4.5l4.5,-8h-9z",
    "M-5,0h10M0,-5v10",
    "M-4,-4l8,8M4,-4l-8,8",
)
CROSS = len(SHAPES) - 1

type Scale = Callable[[float], float]


def as_figure(chart: Chart) -> str:
    match chart:
        case Bars():
            drawing = _bars(chart)
        case Dots():
            drawing = _dots(chart)
        case Curve():
            drawing = _curve(chart)
        case Heat():
            drawing = _heat(chart)
    return f"<figure><figcaption>{escaped(chart.label)}</figcaption>{drawing}</figure>"


def _svg(parts: Sequence[str], height: float, words: str, margin: float = 0) -> str:
    """`words` say what it shows, for those who can't see it."""
    style = f' style="margin-left: {margin:.1f}em; width: calc(100% - {margin:.1f}em)"' * bool(margin)
    return (
        f'<svg role="img" aria-label="{escaped(words)}" height="{height:.0f}"{style}>{"".join(parts)}</svg>'
    )


def _bars(chart: Bars) -> str:
    starts = np.full(len(chart.values), chart.origin) if chart.starts is None else chart.starts
    bounds = [one for one in (chart.low, chart.high) if one is not None]
    at, parts, top = _scale(np.concatenate([chart.values, starts, *bounds]), 0, 100), [], 0
    for row, (name, text, start, end) in enumerate(
        zip(chart.names, chart.texts, starts, chart.values, strict=True)
    ):
        parts.append(_text(text, 100, top + 13, "end strong"))
        lines, top = _name(name, chart.notes[row] if chart.notes else "", top, NARROWEST - _width(text) - 1)
        colour = (
            ("rise" if end > start else "fall") if chart.signed else "fill" if chart.parts is None else "pale"
        )
        parts += [lines, _box(0, 100, top, BAR, "track"), _box(at(start), at(end), top, BAR, colour)]
        if chart.parts is not None and chart.parts[row] > 0:
            parts.append(_box(at(start), at(start + chart.parts[row]), top, BAR, "fill"))
        if at(chart.origin) > 0:
            parts.append(_line(at(chart.origin), at(chart.origin), top - 2, top + BAR + 2, "axis"))
        if bounds and np.isfinite(bounds[0][row]):
            parts.append(
                _line(at(bounds[0][row]), at(bounds[1][row]), top + BAR / 2, top + BAR / 2, "whisker")
            )
        top += BAR + GAP
    listed = "; ".join(f"{name}: {text}" for name, text in zip(chart.names, chart.texts, strict=True))
    keys = [(_swatch(style), text) for style, text in zip(("fill", "pale"), chart.legend, strict=False)]
    return _svg(parts, top - GAP + 2, f"{chart.label}. {listed}") + _legend(keys)


def _dots(chart: Dots) -> str:
    fixed = [] if chart.origin is None else [chart.origin]
    everything = np.concatenate([chart.values.ravel(), fixed, [] if chart.bars is None else chart.bars])
    at, parts, top, listed = _scale(everything, 2, 98), [], 0, []
    for row, (name, values) in enumerate(zip(chart.names, chart.values, strict=True)):
        lines, top = _name(name, "", top, NARROWEST)
        parts += [lines, _box(0, 100, top, BAR + 4, "track")]
        if chart.bars is not None:
            parts.append(_box(at(fixed[0]), at(chart.bars[row]), top, BAR + 4, "pale"))
        parts += [_line(at(one), at(one), top - 2, top + BAR + 6, "axis") for one in fixed]
        for series in np.flatnonzero(np.isfinite(values)).tolist():
            parts.append(_mark(series if chart.series else 0, at(values[series]), top + BAR / 2 + 2))
        texts = zip(chart.series or [""] * len(values), figures(values.tolist(), digits=2), strict=True)
        listed.append(f"{name}: " + ", ".join(f"{series} {text}".strip() for series, text in texts))
        top += BAR + 4 + GAP
    parts += _tick_labels(_ticks(everything), at, top + 8)
    keys = [(_swatch("pale"), chart.bars_name)] * bool(chart.bars_name)
    keys += [(_mark(place, 50, 7), name) for place, name in enumerate(chart.series)]
    return _svg(parts, top + 12, f"{chart.label}. {'; '.join(listed)}") + _legend(keys)


def _curve(chart: Curve) -> str:
    crosses = np.reshape(chart.crosses, (-1, 2))
    heights = np.concatenate([chart.y, *(chart.band or ()), [chart.level], crosses[:, 1]])
    along = np.append(chart.x, crosses[:, 0])
    across, up, y_ticks = _scale(along, 1, 99), _scale(heights, PLOT - 4, 8), _ticks(heights)

    def path(xs: Floats, ys: Floats) -> str:
        return " ".join(f"{across(x):.1f},{up(y):.1f}" for x, y in zip(xs, ys, strict=True))

    parts = [_line(0, 100, up(value), up(value), "grid") for value in y_ticks]
    parts += [
        f'<text x="-6" y="{up(value) + 4:.0f}" class="end faint">{text}</text>'
        for value, text in y_ticks.items()
    ]
    parts.append(_line(0, 100, up(chart.level), up(chart.level), "axis"))
    shapes = f'<polyline class="curve" points="{path(chart.x, chart.y)}"/>'
    if chart.band is not None:
        outline = f"{path(chart.x, chart.band[0])} {path(chart.x[::-1], chart.band[1][::-1])}"
        shapes = f'<polygon class="band" points="{outline}"/>{shapes}'
    parts.append(f'<svg viewBox="0 0 100 {PLOT}" preserveAspectRatio="none" height="{PLOT}">{shapes}</svg>')
    parts += [_mark(CROSS, across(x), up(y)) for x, y in chart.crosses]
    bottom = PLOT + RUG * (chart.rows is not None)
    if chart.rows is not None:
        for x, share in zip(chart.x, chart.rows / chart.rows.max(), strict=True):
            parts.append(_line(across(x), across(x), bottom, bottom - max((RUG - 4) * share, 1), "rug"))
    ends = {chart.x[one]: chart.x_texts[one] for one in (0, -1)}
    parts += _tick_labels(_ticks(along) if chart.is_numeric else ends, across, bottom + 15)
    margin = 0.6 + max(map(_width, y_ticks.values()), default=0)
    lines = _wrapped(chart.x_label, NARROWEST - margin)
    parts += [_text(line, 50, bottom + 15 + LINE * place, "middle") for place, line in enumerate(lines, 1)]
    texts = figures(chart.y.tolist(), digits=2)
    told = sorted({0, int(chart.y.argmin()), int(chart.y.argmax()), len(texts) - 1})
    words = f"{chart.label}, by {chart.x_label}: " + "; ".join(
        f"{texts[one]} at {chart.x_texts[one]}" for one in told
    )
    aside = f'<p class="note">{escaped(chart.aside)}</p>' * bool(chart.aside)
    return _svg(parts, bottom + 20 + LINE * len(lines), words, margin) + aside


def _heat(chart: Heat) -> str:
    """A strip for each name down. Names across that don't fit are numbered, and spelt out below."""
    width, room = 100 / len(chart.across), NARROWEST / len(chart.across) - 0.2
    fits = max(map(_width, chart.across)) <= room
    heads = chart.across if fits else [f"({number})" for number in range(1, len(chart.across) + 1)]
    title, top = _name(chart.across_label, "", 0, NARROWEST, 50, "middle strong")
    parts = [
        title,
        *(_text(head, width * (place + 0.5), top + 13, "middle") for place, head in enumerate(heads)),
    ]
    top, largest, listed = top + LINE + 4, np.nanmax(np.abs(chart.values)) or 1, []
    for name, values in zip(chart.down, chart.values, strict=True):
        lines, top = _name(f"{chart.down_label} {name}", "", top, NARROWEST)
        parts.append(lines)
        texts = figures(values.tolist(), [largest], 2, signed=True)
        for place in np.flatnonzero(np.isfinite(values)).tolist():
            cell = _box(
                width * place, width * (place + 1) - 0.5, top, CELL, "rise" if values[place] > 0 else "fall"
            )
            parts.append(f'<g opacity="{0.06 + 0.6 * abs(values[place]) / largest:.2f}">{cell}</g>')
            if _width(texts[place]) <= room + 0.5:
                parts.append(_text(texts[place], width * (place + 0.5), top + 18, "middle"))
        cells = (f"{text} at {other}" for text, other in zip(texts, chart.across, strict=True) if text)
        listed.append(f"{chart.down_label} {name}: {', '.join(cells)}")
        top += CELL + 4
    key = "" if fits else ", ".join(f"{head} {name}" for head, name in zip(heads, chart.across, strict=True))
    words = f"{chart.label}, by {chart.across_label}. {'; '.join(listed)}"
    return _svg(parts, top, words) + f'<p class="note">{escaped(key)}</p>' * bool(key)


def _scale(values: Floats, start: float, end: float) -> Scale:
    finite = values[np.isfinite(values)]
    low, span = (float(finite.min()), float(np.ptp(finite))) if len(finite) else (0.0, 0.0)
    return lambda value: start + (end - start) * (value - low) / (span or 1)


def _ticks(values: Floats) -> dict[float, str]:
    """Two to five round numbers among the values."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if not 0 < high - low < math.inf:
        return {low: short(low)}
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * size for size in (1, 2, 5, 10, 20) if (high - low) / (unit * size) < 5)
    return {
        one * step: short(one * step, step)
        for one in range(math.ceil(low / step), math.floor(high / step) + 1)
    }


def _tick_labels(ticks: dict[float, str], at: Scale, y: float) -> Iterator[str]:
    """Those at an edge lean inward, and one that would touch the last is left out."""
    taken = -math.inf
    for value, text in ticks.items():
        size = 100 * _width(text) / (NARROWEST - 3)
        lean = 0 if at(value) < size / 2 else 1 if at(value) > 100 - size / 2 else 0.5
        if (start := at(value) - lean * size) > taken:
            yield _text(text, at(value), y, {0: "faint", 0.5: "middle faint", 1: "end faint"}[lean])
            taken = start + size


def _name(name: str, note: str, top: int, room: float, x: float = 0, style: str = "") -> tuple[str, int]:
    """The name in as many lines as it needs, and where they end."""
    lines = list(map(escaped, wrapped := _wrapped(name, room)))
    if note:
        faint = f'<tspan class="faint" dx="{{}}">{escaped(note)}</tspan>'
        if _width(f"{wrapped[-1]}  {note}") <= room:
            lines[-1] += faint.format(8)
        else:
            lines.append(faint.format(0))
    texts = (
        f'<text x="{x:g}%" y="{top + 13 + LINE * place}" class="{style}">{line}</text>'
        for place, line in enumerate(lines)
    )
    return "".join(texts), top + LINE * len(lines)


def _wrapped(text: str, room: float) -> list[str]:
    """Broken between words or their parts, and within one only if it fills a line."""
    lines, room = [""], max(room, 4)
    for word in re.findall(r"[^\s_/,-]*[\s_/,-]*", printable(text)):
        for piece in [word] if _width(word) <= room else word:
            if lines[-1] and _width((lines[-1] + piece).rstrip()) > room:
                lines.append("")
            lines[-1] += piece
    return lines


def _width(text: str) -> float:
    """In ems, on the generous side."""
    return sum(
        1.05
        if letter in "mwMW@%" or unicodedata.east_asian_width(letter) in "WF"
        else 0.36
        if letter in " .,:;'|!ijlIft"
        else 0.76
        if letter.isupper() or not letter.isascii() or letter in "+<>=#&~"
        else 0.64
        for letter in text
    )


def _text(text: str, x: float, y: float, style: str) -> str:
    return f'<text x="{x:.1f}%" y="{y:.0f}" class="{style}">{escaped(text)}</text>'


def _box(start: float, end: float, top: float, height: float, style: str) -> str:
    if not math.isfinite(end - start):
        return ""
    place = f'x="{min(start, end):.1f}%" width="{abs(end - start):.1f}%" y="{top}" height="{height}"'
    return f'<rect {place} rx="2" class="{style}"/>'


def _line(start: float, end: float, top: float, bottom: float, style: str) -> str:
    return f'<line x1="{start:.1f}%" x2="{end:.1f}%" y1="{top:.1f}" y2="{bottom:.1f}" class="{style}"/>'


def _mark(series: int, x: float, y: float) -> str:
    shape = f'<path d="{SHAPES[series % len(SHAPES)]}" class="mark series{series % 6}"/>'
    return f'<svg x="{x:.1f}%" y="{y:.1f}" width="1" height="1">{shape}</svg>'


def _swatch(style: str) -> str:
    return _box(0, 100, 2, BAR, style)


def _legend(keys: Sequence[tuple[str, str]]) -> str:
    items = (f'<span><svg aria-hidden="true">{picture}</svg>{escaped(text)}</span>' for picture, text in keys)
    return f'<div class="legend">{"".join(items)}</div>' * bool(keys)
