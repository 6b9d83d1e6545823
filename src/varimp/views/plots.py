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
