"""Draw results with matplotlib."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from varimp.arrays import Floats
from varimp.views.text import printable

LONGEST_LABEL = 40


def ranked_bars(
    names: Sequence[str],
    values: Floats,
    low: Floats,
    high: Floats,
    label: str,
    origin: float,
    ax: Axes | None,
) -> Axes:
    """Horizontal bars from `origin`, the first on top, with a line for each interval."""
    if ax is None:
        ax = plt.subplots(figsize=(7, 1.2 + 0.28 * len(names)), layout="constrained")[1]
    places = np.arange(len(names))
    ax.barh(places, values - origin, left=origin, color="#6a9fcb")
    ax.hlines(places, low, high, color="#1a1a1a", linewidth=1.2)
    ax.axvline(origin, color="#777777", linewidth=0.8)
    ax.set_yticks(places, [_shortened(name) for name in names], parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.set_xlabel(label, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _shortened(name: str) -> str:
    """Cut the middle, since similar names tend to differ at an end."""
    name, half = printable(name), LONGEST_LABEL // 2
    return name if len(name) <= LONGEST_LABEL else f"{name[:half]}…{name[1 - half :]}"


def selection_curve(
    points: Sequence[tuple[int, float, bool]], limit: float, metric: str, ax: Axes | None
) -> Axes:
    """Points are (columns left, loss, whether the removal was accepted)."""
    ax = ax or plt.subplots(figsize=(7, 4), layout="constrained")[1]
    for accepted, style, label in ((True, "o-", "removed"), (False, "x", "tried, and too costly")):
        if chosen := [point[:2] for point in points if point[2] == accepted]:
            ax.plot(*zip(*chosen, strict=True), style, label=label)
    ax.axhline(limit, color="#777777", linestyle="--", linewidth=0.8, label="tolerance")
    ax.set(xlabel="columns left", xscale="log" if points[0][0] > 50 else "linear")
    ax.set_ylabel(f"loss ({metric}) on the rows that chose", parse_math=False)
    ax.xaxis.set_inverted(True)
    ax.legend(frameon=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax
