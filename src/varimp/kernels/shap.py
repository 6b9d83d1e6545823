"""Path-dependent SHAP by Gauss-Legendre quadrature, for a block of rows at once.

A leaf's part in a column's value is an integral over t in [0, 1] of a product with one factor
z + t (o - z) per column on its path. z is the column's `reach`, and o is 1 if the row agrees with all
the column's splits. The products are built on the way down, summed over leaves on the way up, and
credited at each edge. As o is 0 or 1, every division is a constant of the edge, and the loops over rows
are multiply-adds that run in vector lanes.
"""

from typing import Any, NamedTuple

from varimp.arrays import Floats, Ints, Records
from varimp.kernels.bits import is_member
from varimp.kernels.jit import kernel, routine, step
from varimp.kernels.trees.layout import NONE, Layout


class Quadrature(NamedTuple):
    """Row q has the rule with q points. It is exact for paths with up to 2q columns."""

    points: Floats
    weights: Floats
    n_points: Ints  # per tree


class Pin(NamedTuple):
    """A column that is taken as known or as unknown throughout, and gets no credit."""

    column: int
    known: bool


class Lanes(NamedTuple):
    """One entry per depth, with rows innermost."""

    path: Ints  # the nodes from the root down
    agrees: Floats  # o; 1 at the root
    product: Floats  # (depths, points, rows)
    total: Floats  # (depths, points, rows): leaf value times product, over the leaves below


@kernel
def add_shap(
    layout: Layout,
    places: Records,
    trees: Ints,
    rule: Quadrature,
    pin: Pin,
    slots: Ints,
    lanes: Lanes,
    shap: Floats,
) -> None:
    """Add to shap[output, column, row]. `slots` is (slots, rows). The root's `agrees` and `product` are 1."""
    for tree in trees:
        n_points = rule.n_points[tree]
        for output in range(layout.value.shape[1]):
            credit = shap[layout.first_output[tree] + output]
            _walk(
                layout,
                places,
                layout.roots[tree],
                output,
                rule.points[n_points, :n_points],
                rule.weights[n_points],
                pin,
                slots,
                lanes,
                credit,
            )


@step
def _walk(
    layout: Layout,
    places: Records,
    root: int,
    output: int,
    points: Floats,
    weights: Floats,
    pin: Pin,
    slots: Ints,
    lanes: Lanes,
    credit: Floats,
) -> None:
    """Take every edge twice, depth first: down to build its product, and up to credit its column."""
    lanes.path[0], lanes.path[1] = root, layout.nodes[root]["child"]
    depth, going_down = int(lanes.path[1] >= 0), True
    while depth:
        index, parent = lanes.path[depth], layout.nodes[lanes.path[depth - 1]]
        child, column, region = layout.nodes[index]["child"], parent["slot"] >> 1, parent["region"]
        agrees, before = lanes.agrees[depth], lanes.agrees[0 if region == NONE else places[region]["depth"]]
        edge = _Edge(
            places[index]["share"], places[index]["reach"], 1.0 if region == NONE else places[region]["reach"]
        )
        if going_down:
            _mark(layout, parent, index - parent["child"], slots[parent["slot"]], before, agrees)
        for point in range(len(points)):
            ratios, gains = _constants(edge, points[point], weights[point], pin, column)
            above, total = lanes.product[depth - 1, point], lanes.total[depth - 1, point]
            if child < 0:
                _settle_leaf(
                    above, agrees, before, ratios, gains, layout.value[~child, output], total, credit[column]
                )
            elif going_down:
                _descend(
                    above, agrees, before, ratios, lanes.product[depth, point], lanes.total[depth, point]
                )
            else:
                _ascend(lanes.total[depth, point], agrees, before, gains, total, credit[column])
        if going_down and child >= 0:
            depth += 1
            lanes.path[depth] = child
        elif index == parent["child"]:
            lanes.path[depth], going_down = index + 1, True
        else:
            depth, going_down = depth - 1, False


class _Edge(NamedTuple):
    share: float
    reach: float
    reach_before: float


@step
def _constants(
    edge: _Edge, t: float, weight: float, pin: Pin, column: int
) -> tuple[tuple[float, float, float], tuple[float, float]]:
    """How the edge scales the product, and what it credits, as linear forms in `agrees` and `before`.

    A row either still agrees with the column's splits, stops agreeing here, or had stopped before.
    """
    if column == pin.column:
        return (0.0, 1.0, 0.0) if pin.known else (edge.share, 0.0, 0.0), (0.0, 0.0)
    factor = edge.reach + t * (1 - edge.reach)
    per_before = 1 / (edge.reach_before + t * (1 - edge.reach_before))
    still, stops = factor * per_before, edge.reach * (1 - t) * per_before
    earlier = (1 - edge.reach_before) * per_before
    gain_still, gain_stops = (1 - edge.reach) / factor - earlier, -1 / (1 - t) - earlier
    return (edge.share, still - stops, stops - edge.share), (
        weight * (gain_still - gain_stops),
        weight * gain_stops,
    )


@step
def _mark(layout: Layout, parent: Any, side: int, steps: Ints, before: Floats, agrees: Floats) -> None:
    cut = parent["cut"]
    if cut >= 0:
        _mark_numbers(steps, cut, side == 1, before, agrees)
    else:
        for row in range(len(steps)):
            agrees[row] = before[row] * (is_member(layout.members[~cut:], steps[row]) == side)


@routine
def _mark_numbers(steps: Ints, cut: int, right: bool, before: Floats, agrees: Floats) -> None:
    for row in range(len(steps)):
        agrees[row] = before[row] if (steps[row] >= cut) == right else 0.0


@routine
def _descend(
    above: Floats, agrees: Floats, before: Floats, ratios: Any, product: Floats, total: Floats
) -> None:
    for row in range(len(above)):
        product[row] = above[row] * (ratios[0] + ratios[1] * agrees[row] + ratios[2] * before[row])
        total[row] = 0


@routine
def _ascend(below: Floats, agrees: Floats, before: Floats, gains: Any, total: Floats, credit: Floats) -> None:
    for row in range(len(below)):
        part, gain = below[row], gains[0] * agrees[row] + gains[1] * before[row]
        total[row] += part
        credit[row] += part * gain


@routine
def _settle_leaf(
    above: Floats,
    agrees: Floats,
    before: Floats,
    ratios: Any,
    gains: Any,
    value: float,
    total: Floats,
    credit: Floats,
) -> None:
    """Down and up in one pass: half of all edges end in a leaf."""
    for row in range(len(above)):
        now, earlier = agrees[row], before[row]
        part = value * above[row] * (ratios[0] + ratios[1] * now + ratios[2] * earlier)
        total[row] += part
        credit[row] += part * (gains[0] * now + gains[1] * earlier)
