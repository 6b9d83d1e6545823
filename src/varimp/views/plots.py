"""Draw charts with matplotlib."""

from collections.abc import Sequence
from functools import cache
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from varimp.views.charts import Bars, Chart, Curve, Dots, Heat
from varimp.views.text import printable

LONGEST_LABEL = 36
BLUE, PALE, ORANGE, GREY, INK = "#3b7fc4", "#b7d2ec", "#d9822b", "#777777", "#1a1a1a"
_WIDE_FONTS = (
    "Noto Sans CJK JP",
    "Hiragino Sans",
    "AppleGothic",
    "Yu Gothic",
    "Malgun Gothic",
    "Arial Unicode MS",
)


def draw(chart: Chart, ax: Axes | None) -> Axes:
    """On the given axes, or on new ones."""
    match chart:
        case Bars():
            return _bars(chart, _rows(ax, chart.names, chart.label, chart.origin))
        case Dots():
            return _dots(chart, _rows(ax, chart.names, chart.label, chart.origin))
        case Curve():
            return _curve(chart, ax or plt.subplots(figsize=(7, 4), layout="constrained")[1])
        case Heat():
            side = 4 + 0.18 * len(chart.down)
            ax = ax or plt.subplots(figsize=(side + 1.5, side), layout="constrained")[1]
            return _heat(chart, _rows(ax, chart.down, chart.across_label, None))


def _bars(chart: Bars, ax: Axes) -> Axes:
    places, starts = range(len(chart.names)), chart.origin if chart.starts is None else chart.starts
    lengths = chart.values - starts
    plain = BLUE if chart.parts is None else PALE
    whole = ax.barh(
        places, lengths, left=starts, color=[ORANGE if chart.signed and one > 0 else plain for one in lengths]
    )
    if chart.parts is not None:
        _legend(ax, [ax.barh(places, chart.parts, left=starts, color=BLUE), whole], chart.legend)
    if chart.low is not None and chart.high is not None:
        ax.hlines(places, chart.low, chart.high, color=INK, linewidth=1.2)
    if chart.starts is not None:
        ax.bar_label(whole, chart.texts, padding=3)
        ax.use_sticky_edges = False
        ax.margins(x=0.15)
    return ax


def _dots(chart: Dots, ax: Axes) -> Axes:
    places, handles = np.arange(len(chart.names)), list[Any]()
    if chart.bars is not None:
        handles.append(ax.barh(places, chart.bars - (chart.origin or 0), left=chart.origin, color=PALE))
    if chart.joined:
        ax.hlines(places, chart.values.min(axis=1), chart.values.max(axis=1), color=GREY, linewidth=1)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if not chart.series:
        apart = np.linspace(-0.15, 0.15, chart.values.shape[1] + 2)[1:-1]
        ax.plot(chart.values, places[:, None] + apart, "o", color=BLUE, alpha=0.7, markersize=4)
        return ax
    for values, marker in zip(chart.values.T, cycle("osD^vP*X"), strict=False):
        handles += ax.plot(values, places, marker, markersize=5, fillstyle="none")
    _legend(ax, handles, [*[chart.bars_name] * (chart.bars is not None), *chart.series])
    return ax


def _curve(chart: Curve, ax: Axes) -> Axes:
    ax.axhline(chart.level, color=GREY, linewidth=0.8)
    ax.plot(chart.x, chart.y, "o-", color=BLUE, markersize=3)
    if chart.band is not None:
        ax.fill_between(chart.x, *chart.band, color=PALE, alpha=0.6, linewidth=0)
    if chart.rows is not None:
        heights = 0.06 * chart.rows / chart.rows.max()
        ax.vlines(chart.x, 0, heights, color=GREY, linewidth=2, transform=ax.get_xaxis_transform())
    if chart.crosses:
        ax.plot(*zip(*chart.crosses, strict=True), "x", color=ORANGE)
    if not chart.is_numeric:
        ax.set_xticks(chart.x, map(_shortened, chart.x_texts), rotation=90, **_plain_text())
    ax.set_xlabel(printable(chart.x_label), **_plain_text())
    ax.set_ylabel(printable(chart.label), **_plain_text())
    ax.set_title(printable(chart.aside), fontsize="medium", **_plain_text())
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _heat(chart: Heat, ax: Axes) -> Axes:
    known = chart.values[np.isfinite(chart.values)]
    largest, is_signed = np.abs(known).max(initial=0) or 1, (known < 0).any()
    image = ax.imshow(
        chart.values, cmap="RdBu_r" if is_signed else "Blues", vmin=-largest if is_signed else 0, vmax=largest
    )
    ax.set_xticks(range(len(chart.across)), map(_shortened, chart.across), rotation=90, **_plain_text())
    ax.set_ylabel(printable(chart.down_label), **_plain_text())
    ax.figure.colorbar(image, ax=ax, shrink=0.6).set_label(printable(chart.label), **_plain_text())
    for frame in chart.frames:
        corner = (frame.start - 0.5,) * 2
        ax.add_patch(
            Rectangle(
                corner, len(frame), len(frame), fill=False, edgecolor=ORANGE, linewidth=2, clip_on=False
            )
        )
    return ax


def _legend(ax: Axes, handles: Sequence[Any], names: Sequence[str]) -> None:
    legend = ax.legend(
        handles, map(_shortened, names), frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
    )
    plt.setp(legend.get_texts(), **_plain_text())


def _rows(ax: Axes | None, names: Sequence[str], label: str, origin: float | None) -> Axes:
    """Axes with a row per name, the first on top."""
    ax = ax or plt.subplots(figsize=(8, 1.6 + 0.26 * len(names)), layout="constrained")[1]
    if origin is not None:
        ax.axvline(origin, color=GREY, linewidth=0.8)
    ax.set_yticks(range(len(names)), map(_shortened, names), **_plain_text())
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.set_xlabel(printable(label), **_plain_text())
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _plain_text() -> dict[str, Any]:
    """No mathematics between dollar signs, and an installed font for the scripts that the usual one lacks."""
    return {
        "parse_math": False,
        "usetex": False,
        "fontfamily": [*plt.rcParams["font.family"], *_installed_wide_fonts()],
    }


@cache
def _installed_wide_fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _WIDE_FONTS if name in installed]


def _shortened(name: str) -> str:
    """Cut the middle, since similar names tend to differ at an end."""
    name, half = printable(name), LONGEST_LABEL // 2
    return name if len(name) <= LONGEST_LABEL else f"{name[:half]}…{name[1 - half :]}"
