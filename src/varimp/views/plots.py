"""Draw results with matplotlib. Each function takes axes, or None for new ones, and returns them."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from varimp.arrays import Floats
from varimp.views.text import printable

LONGEST_LABEL = 36
BLUE, ORANGE, GREY = "#6a9fcb", "#d9822b", "#777777"
_WIDE_FONTS = (
    "Noto Sans CJK JP",
    "Hiragino Sans",
    "AppleGothic",
    "Yu Gothic",
    "Malgun Gothic",
    "Arial Unicode MS",
)


def ranked_bars(
    names: Sequence[str],
    values: Floats,
    low: Floats,
    high: Floats,
    label: str,
    origin: float,
    ax: Axes | None,
) -> Axes:
    """Bars from `origin`, with a line for each interval."""
    ax = _rows(ax, names, label, origin)
    ax.barh(range(len(names)), values - origin, left=origin, color=BLUE)
    ax.hlines(range(len(names)), low, high, color="#1a1a1a", linewidth=1.2)
    return ax


def spread(names: Sequence[str], samples: Floats, label: str, origin: float, ax: Axes | None) -> Axes:
    """A dot per fold or repeat, and a tick at their mean."""
    ax, places = _rows(ax, names, label, origin), np.arange(len(names))
    ax.plot(
        samples,
        places[:, None] + np.linspace(-0.15, 0.15, samples.shape[1]),
        "o",
        color=BLUE,
        alpha=0.7,
        markersize=4,
    )
    ax.plot(samples.mean(axis=1), places, "|", color="#1a1a1a", markersize=12)
    return ax


def grouped_bars(names: Sequence[str], shares: Mapping[str, Floats], ax: Axes | None) -> Axes:
    """The first method as bars, and the others as markers of different shapes."""
    ax, ((reference, first), *others) = _rows(ax, names, "share of the method's top value", 0), shares.items()
    handles: list[Any] = [ax.barh(range(len(names)), first, color="#d5e3f0")]
    for (_, values), marker in zip(others, cycle("osD^vP*X"), strict=False):
        handles += ax.plot(values, range(len(names)), marker, markersize=5, fillstyle="none")
    legend = ax.legend(
        handles,
        map(_shortened, [reference, *dict(others)]),
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
    )
    plt.setp(legend.get_texts(), **_plain_text())
    return ax


def rank_shifts(
    names: Sequence[str], reference_ranks: Floats, ranks: Floats, label: str, ax: Axes | None
) -> Axes:
    """A line from each reference rank to the method's."""
    ax, places = _rows(ax, names, label, None), range(len(names))
    ax.hlines(places, reference_ranks, ranks, color=GREY, linewidth=1)
    ax.plot(reference_ranks, places, "o", color=BLUE, markersize=8)
    ax.plot(ranks, places, "D", color=ORANGE, markersize=5)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def dependence_map(names: Sequence[str], shares: Floats, groups: Sequence[range], ax: Axes | None) -> Axes:
    """How well the column below predicts the one on the left, with a frame round each group."""
    side = 4 + 0.18 * len(names)
    ax = _rows(
        ax or plt.subplots(figsize=(side + 1.5, side), layout="constrained")[1], names, "predicted from", None
    )
    image = ax.imshow(
        np.ma.masked_array(shares, np.eye(len(names), dtype=bool)), cmap="Blues", vmin=0, vmax=1
    )
    ax.set_xticks(range(len(names)), map(_shortened, names), rotation=90, **_plain_text())
    ax.figure.colorbar(image, ax=ax, label="share of variance explained", shrink=0.6)
    for group in groups:
        ax.add_patch(
            Rectangle(
                (group.start - 0.5,) * 2,
                len(group),
                len(group),
                fill=False,
                edgecolor=ORANGE,
                linewidth=2,
                clip_on=False,
            )
        )
    return ax


def selection_curve(
    points: Sequence[tuple[int, float, bool]], limit: float, metric: str, ax: Axes | None
) -> Axes:
    """Points are (columns left, loss, whether the removal was accepted)."""
    ax = ax or plt.subplots(figsize=(7, 4), layout="constrained")[1]
    for accepted, style, label in ((True, "o-", "removed"), (False, "x", "tried, and too costly")):
        if chosen := [point[:2] for point in points if point[2] == accepted]:
            ax.plot(*zip(*chosen, strict=True), style, label=label)
    ax.axhline(limit, color=GREY, linestyle="--", linewidth=0.8, label="tolerance")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="columns left", xscale="log" if points[0][0] > 50 else "linear")
    ax.set_ylabel(f"loss ({metric}) on the rows that chose", **_plain_text())
    ax.xaxis.set_inverted(True)
    ax.legend(frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def q_value_dots(names: Sequence[str], q_values: Floats, fdr: float, ax: Axes | None) -> Axes:
    """On a log scale, with a line at the rate. Those within it are coloured."""
    ax = _rows(ax, names, f"q-value (found up to {fdr:g})", fdr)
    ax.scatter(q_values, range(len(names)), color=[BLUE if q <= fdr else GREY for q in q_values])
    ax.set_xscale("log")
    return ax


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
