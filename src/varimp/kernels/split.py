"""Find one column's best split of a node's rows.

Weights and amounts are whole numbers. Their sums are exact, so a split never depends on the order of
the rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from varimp.arrays import Floats, Ints, Records
from varimp.kernels.bits import ONE, Words, add_member, lowest_bit
from varimp.kernels.jit import step

N_BINS = 256
MISSING_BIN = N_BINS - 1
BIN_WORDS = N_BINS // 64

# A row's amount is its weight times its target. With many classes it goes to the output of its class.
SAMPLE = np.dtype([("weight", "i8"), ("amount", "i8"), ("row", "u4"), ("output", "u4")], align=True)
CELL = np.dtype([("weight", "i8"), ("amount", "i8"), ("count", "i8"), ("mean", "f8")], align=True)


class NodeRows(NamedTuple):
    """The training rows in a node, and their totals."""

    samples: Records
    weight: float
    means: Floats
    impurity: float


class Histogram(NamedTuple):
    """Totals per bin. All zero between uses."""

    cells: Records
    class_weights: Floats  # (bins, outputs), used only with many classes
    touched: Words
    order: NDArray[np.uint8]  # the touched bins, in the order that they are swept
    class_left: Floats  # (outputs,)


class Cut(NamedTuple):
    """The first `position` bins of the sweep go left. A gain below 0 means that there is no split."""

    gain: float
    position: int
    n_left: int


def new_histogram(n_outputs: int) -> Histogram:
    return Histogram(
        np.zeros(N_BINS, CELL),
        np.zeros((N_BINS, n_outputs)),
        np.zeros(BIN_WORDS, np.uint64),
        np.zeros(N_BINS + 1, np.uint8),
        np.zeros(n_outputs),
    )


@step
def try_column(
    bins: Ints,
    categorical: bool,
    node: NodeRows,
    min_leaf: int,
    to_beat: float,
    histogram: Histogram,
    left: Words,
) -> float:
    """Return the column's best gain. If it is above `to_beat`, put the bins that go left in `left`."""
    n_touched = _fill(bins, node, histogram)
    order = histogram.order[1 : n_touched + 1]
    trust = 1.0
    if categorical and n_touched > 2:
        trust = _order_levels(order, node, histogram)
    cut = _sweep(order, node, min_leaf, histogram)
    if not categorical and n_touched > 2 and order[n_touched - 1] == MISSING_BIN:
        histogram.order[0] = MISSING_BIN
        missing_first = histogram.order[:n_touched]
        other = _sweep(missing_first, node, min_leaf, histogram)
        if other.gain > cut.gain:
            cut, order = other, missing_first
    gain = cut.gain * trust if trust > 0 else -1.0
    if cut.gain < 0:
        gain = -1.0
    if gain > to_beat:
        heavier_left = 2 * cut.n_left > len(node.samples)
        if categorical:
            _mark_levels(order, cut.position, heavier_left, left)
        else:
            _mark_range(order, cut.position, heavier_left, left)
    _clear(order, len(node.means), histogram)
    return gain


@step
def _fill(bins: Ints, node: NodeRows, histogram: Histogram) -> int:
    """Total the rows per bin, and list the touched bins in `order[1:]`."""
    for i in range(len(node.samples)):
        sample = node.samples[i]
        bin_ = bins[sample["row"]]
        cell = histogram.cells[bin_]
        cell["weight"] += sample["weight"]
        cell["amount"] += sample["amount"]
        cell["count"] += 1
        add_member(histogram.touched, bin_)
        if len(node.means) > 1:
            histogram.class_weights[bin_, sample["output"]] += sample["weight"]
    n_touched = 0
    for index in range(BIN_WORDS):
        word = histogram.touched[index]
        histogram.touched[index] = 0
        while word:
            n_touched += 1
            histogram.order[np.uint32(n_touched)] = 64 * index + lowest_bit(word)
            word &= word - ONE
    return n_touched


@step
def _sweep(order: Ints, node: NodeRows, min_leaf: int, histogram: Histogram) -> Cut:
    """Move bins to the left side one by one, and find the largest drop in squared error."""
    n_outputs, mean = len(node.means), node.means[0]
    # Gains are compared by their bits, which rise with them: integer selects are several times quicker.
    best, position, best_count = np.float64(-1).view(np.int64), 0, 0
    weight, amount, count = 0, 0, 0
    if n_outputs > 1:
        for output in range(n_outputs):
            histogram.class_left[output] = 0
    for i in range(len(order) - 1):
        cell = histogram.cells[order[i]]
        weight += cell["weight"]
        amount += cell["amount"]
        count += cell["count"]
        excess = (amount - weight * mean) ** 2
        if n_outputs > 1:
            excess = 0.0
            for output in range(n_outputs):
                histogram.class_left[output] += histogram.class_weights[order[i], output]
                excess += (histogram.class_left[output] - weight * node.means[output]) ** 2
        gain = np.float64(excess / (float(weight) * (node.weight - float(weight)))).view(np.int64)
        if (gain > best) & (count >= min_leaf) & (len(node.samples) - count >= min_leaf):
            best, position, best_count = gain, i + 1, count
    return Cut(np.int64(best).view(np.float64) * node.weight, position, best_count)


@step
def _order_levels(order: Ints, node: NodeRows, histogram: Histogram) -> float:
    """Sort a category's levels by their mean target, and return the share of their spread to trust.

    L levels that mean nothing still explain (L - 1) / (rows - 1) of a node's impurity. One of those
    degrees of freedom is granted, as it is to any two-valued column. The rest is discounted.
    """
    n_outputs = len(node.means)
    spread, widest = 0.0, -1.0
    for output in range(n_outputs):
        output_spread = 0.0
        for level in order:
            weight = histogram.cells[level]["weight"]
            output_spread += weight * (_level_mean(level, output, histogram) - node.means[output]) ** 2
        spread += output_spread
        if output_spread > widest:
            widest = output_spread
            for level in order:
                histogram.cells[level]["mean"] = _level_mean(level, output, histogram)
    for i in range(1, len(order)):
        level, slot = order[i], i
        while slot > 0 and histogram.cells[order[slot - 1]]["mean"] > histogram.cells[level]["mean"]:
            order[slot] = order[slot - 1]
            slot -= 1
        order[slot] = level
    by_chance = node.impurity * (len(order) - 2) / (len(node.samples) - 1)
    return 1 - by_chance / spread


@step
def _level_mean(level: int, output: int, histogram: Histogram) -> float:
    cell = histogram.cells[level]
    many_classes = len(histogram.class_left) > 1
    return float(
        (histogram.class_weights[level, output] if many_classes else cell["amount"]) / cell["weight"]
    )


@step
def _mark_levels(order: Ints, position: int, heavier_left: bool, left: Words) -> None:
    """Unseen levels are most like the rare ones, so they join the side with more levels."""
    unseen_left = 2 * position + heavier_left > len(order)
    for index in range(BIN_WORDS):
        left[index] = 0
    for level in order[position:] if unseen_left else order[:position]:
        add_member(left, level)
    if unseen_left:
        for index in range(BIN_WORDS):
            left[index] = ~left[index]


@step
def _mark_range(order: Ints, position: int, heavier_left: bool, left: Words) -> None:
    """Cut halfway between the two sides. Missing values, if the node has none, follow the heavier."""
    below, above = int(order[position - 1]), int(order[position])
    n_left = (below + above + 1) // 2
    if above == MISSING_BIN:
        n_left = MISSING_BIN
    if below == MISSING_BIN:
        n_left = 0
    for index in range(BIN_WORDS):
        n_bits = min(max(n_left - 64 * index, 0), 64)
        left[index] = ((ONE << np.uint64(n_bits & 63)) - ONE) | (np.uint64(0) - np.uint64(n_bits >> 6))
    if order[0] == MISSING_BIN or (heavier_left and order[len(order) - 1] != MISSING_BIN):
        add_member(left, MISSING_BIN)


@step
def _clear(order: Ints, n_outputs: int, histogram: Histogram) -> None:
    for bin_ in order:
        cell = histogram.cells[bin_]
        cell["weight"], cell["amount"], cell["count"] = 0, 0, 0
        if n_outputs > 1:
            for output in range(n_outputs):
                histogram.class_weights[bin_, output] = 0
