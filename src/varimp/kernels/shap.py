"""Path-dependent SHAP by Gauss-Legendre quadrature, for a block of rows at once.

A leaf's part in a column's value is an integral over t in [0, 1] of a product with one factor
z + t (o - z) per column on its path. z is the column's `reach`, and o is 1 if the row agrees with all
the column's splits. The products are built on the way down. On the way up, each split sums its children's
leaves, and credits its column. As o is 0 or 1, a split's factors are linear forms in two flags per row, and
the loops over rows are multiply-adds that run in vector lanes.

At each t, a column's credit is the product times its slope, (o - z) over its factor. A pair's interaction is
the product times both slopes. So a split's credit, times the slope of a column above it, goes to that pair.
"""

from typing import Any, NamedTuple

from varimp.arrays import Floats, Ints, Records
from varimp.kernels.bits import is_member
from varimp.kernels.jit import fused, kernel, routine, step
from varimp.kernels.trees.layout import NONE, Layout


class Quadrature(NamedTuple):
    """Row q has the rule with q points. It is exact for paths with up to 2q columns."""

    points: Floats
    weights: Floats
    n_points: Ints  # per tree


class Lanes(NamedTuple):
    """One entry per depth, with rows innermost."""

    path: Ints  # the splits from the root down
    agrees: Floats  # o, for the column of the split above; 1 at the root
    left: Floats  # whether the row agrees with the split's column all the way to its left child
    product: Floats  # (depths, points, rows)
    below: Floats  # (depths, sides, points, rows): each leaf's value times its factors from here down, summed
    by_point: Floats  # (points, rows): one split's credit, for its pairs. It is 0 between splits.


@kernel
def add_shap(
    layout: Layout,
    places: Records,
    trees: Ints,
    rule: Quadrature,
    pair_of: Ints,
    slots: Ints,
    lanes: Lanes,
    shap: Floats,
) -> None:
    """Add to shap[output, column, row] or, unless `pair_of` is empty, to shap[output, pair, row].

    `slots` is (slots, rows). The root's `agrees` and `product` are 1.
    """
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
                pair_of,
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
    pair_of: Ints,
    slots: Ints,
    lanes: Lanes,
    credit: Floats,
) -> None:
    """Visit the splits depth first. A leaf is only a constant of its parent."""
    lanes.path[0], in_pairs = root, len(pair_of) > 0
    depth, side = (0 if layout.nodes[root]["child"] >= 0 else -1), 0  # the next child to go down to
    while depth >= 0:
        node = layout.nodes[lanes.path[depth]]
        child, region, left = node["child"], node["region"], lanes.left[depth]
        before = lanes.agrees[0 if region == NONE else places[region]["depth"]]
        reach = 1.0 if region == NONE else places[region]["reach"]
        if side == 0:
            _mark(layout, node, slots[node["slot"]], before, left)
        while side < 2 and layout.nodes[child + side]["child"] < 0:
            side += 1
        if side < 2:
            _agree(left, before, side, lanes.agrees[depth + 1])
            edge = _Edge(places[child + side]["share"], places[child + side]["reach"], reach, side)
            _descend(edge, points, lanes.product[depth], left, before, lanes.product[depth + 1])
            lanes.path[depth + 1], depth, side = child + side, depth + 1, 0
            continue
        side = lanes.path[depth] - layout.nodes[lanes.path[depth - 1]]["child"] if depth else 0
        # If only one child is a leaf, it comes first.
        first = int(layout.nodes[child]["child"] >= 0)
        edges = (
            _Edge(places[child + first]["share"], places[child + first]["reach"], reach, first),
            _Edge(places[child + 1 - first]["share"], places[child + 1 - first]["reach"], reach, 1 - first),
        )
        one, other = layout.nodes[child + first]["child"], layout.nodes[child + 1 - first]["child"]
        own = lanes.by_point if in_pairs else credit[node["slot"] >> 1 :]
        rows = _Rows(left, before, lanes.product[depth], lanes.below[depth, side], own, int(in_pairs))
        if other < 0:
            _of_leaves(edges, points, weights, layout.value[~one, output], layout.value[~other, output], rows)
        elif one < 0:
            _of_leaf_and_split(
                edges, points, weights, layout.value[~one, output], lanes.below[depth + 1, 1 - first], rows
            )
        else:
            _of_splits(edges, points, weights, lanes.below[depth + 1, 1], lanes.below[depth + 1, 0], rows)
        if in_pairs:
            _pair_up(layout.nodes, places, depth, points, pair_of[node["slot"] >> 1], lanes, credit)
        depth, side = depth - 1, side + 1


class _Edge(NamedTuple):
    share: float
    reach: float
    reach_before: float
    side: int


class _Rows(NamedTuple):
    left: Floats
    before: Floats
    product: Floats
    below: Floats
    credit: Floats  # Each point adds to credit[point * stride].
    stride: int


class _Forms(NamedTuple):
    """An edge's factor is plain + left * x + before * y, and its credit left * u + before * v."""

    plain: float
    x: float
    y: float
    u: float
    v: float


@step
def _forms(edge: _Edge, t: float, weight: float) -> _Forms:
    """A row either still agrees with the column's splits, stops agreeing here, or had stopped before."""
    factor, per_before = (
        edge.reach + t * (1 - edge.reach),
        1 / (edge.reach_before + t * (1 - edge.reach_before)),
    )
    earlier, share = (1 - edge.reach_before) * per_before, edge.share
    still, stops = factor * per_before, edge.reach * (1 - t) * per_before
    gains = weight * per_before * (1 - edge.reach - factor * earlier)
    loses = -weight * per_before * edge.reach * (1 + (1 - t) * earlier)
    if edge.side:
        return _Forms(share, stops - still, still - share, loses - gains, gains)
    return _Forms(share, still - stops, stops - share, gains - loses, loses)


@step
def _mark(layout: Layout, node: Any, steps: Ints, before: Floats, left: Floats) -> None:
    cut = node["cut"]
    if cut >= 0:
        _mark_numbers(steps, cut, before, left)
    else:
        for row in range(len(steps)):
            left[row] = before[row] * (1 - is_member(layout.members[~cut:], steps[row]))


@routine
def _mark_numbers(steps: Ints, cut: int, before: Floats, left: Floats) -> None:
    for row in range(len(steps)):
        left[row] = before[row] * (steps[row] < cut)


@fused
def _agree(left: Floats, before: Floats, side: int, agrees: Floats) -> None:
    for row in range(len(left)):
        agrees[row] = before[row] * side + left[row] * (1 - 2 * side)


@fused
def _descend(
    edge: _Edge, points: Floats, above: Floats, left: Floats, before: Floats, product: Floats
) -> None:
    for point in range(len(points)):
        plain, x, y, _, _ = _forms(edge, points[point], 0.0)
        for row in range(len(left)):
            product[point, row] = above[point, row] * (plain + x * left[row] + y * before[row])


@fused
def _of_leaves(edges: Any, points: Floats, weights: Floats, value: float, other: float, rows: _Rows) -> None:
    for point in range(len(points)):
        a, b = (
            _forms(edges[0], points[point], weights[point]),
            _forms(edges[1], points[point], weights[point]),
        )
        plain, x, y = value * a.plain + other * b.plain, value * a.x + other * b.x, value * a.y + other * b.y
        u, v = value * a.u + other * b.u, value * a.v + other * b.v
        credit = rows.credit[point * rows.stride]
        for row in range(len(rows.left)):
            left, before = rows.left[row], rows.before[row]
            credit[row] += rows.product[point, row] * (u * left + v * before)
            rows.below[point, row] = plain + x * left + y * before


@fused
def _of_leaf_and_split(
    edges: Any, points: Floats, weights: Floats, value: float, sums: Floats, rows: _Rows
) -> None:
    for point in range(len(points)):
        a, b = (
            _forms(edges[0], points[point], weights[point]),
            _forms(edges[1], points[point], weights[point]),
        )
        plain, x, y, u, v = value * a.plain, value * a.x, value * a.y, value * a.u, value * a.v
        credit = rows.credit[point * rows.stride]
        for row in range(len(rows.left)):
            left, before, other = rows.left[row], rows.before[row], sums[point, row]
            credit[row] += rows.product[point, row] * ((u + other * b.u) * left + (v + other * b.v) * before)
            rows.below[point, row] = (
                plain + other * b.plain + (x + other * b.x) * left + (y + other * b.y) * before
            )


@fused
def _of_splits(
    edges: Any, points: Floats, weights: Floats, sums: Floats, others: Floats, rows: _Rows
) -> None:
    for point in range(len(points)):
        a, b = (
            _forms(edges[0], points[point], weights[point]),
            _forms(edges[1], points[point], weights[point]),
        )
        credit = rows.credit[point * rows.stride]
        for row in range(len(rows.left)):
            left, before, one, other = rows.left[row], rows.before[row], sums[point, row], others[point, row]
            change = one * (a.u * left + a.v * before) + other * (b.u * left + b.v * before)
            credit[row] += rows.product[point, row] * change
            rows.below[point, row] = one * (a.plain + a.x * left + a.y * before) + other * (
                b.plain + b.x * left + b.y * before
            )


@fused
def _pair_up(
    nodes: Records, places: Records, depth: int, points: Floats, pair_of: Ints, lanes: Lanes, credit: Floats
) -> None:
    """Pass a split's credit to its pair with each other column above it."""
    for above in range(depth):
        column, latest = nodes[lanes.path[above]]["slot"] >> 1, depth
        while nodes[lanes.path[latest]]["slot"] >> 1 != column:
            latest -= 1
        if latest > above:  # A column's last split on the path stands for all of them.
            continue
        reach, agrees = places[lanes.path[above + 1]]["reach"], lanes.agrees[above + 1]
        total = credit[pair_of[column]]
        for point in range(len(points)):
            t = points[point]
            otherwise = -1 / (1 - t)
            if_agrees = (1 - reach) / (reach + t * (1 - reach)) - otherwise
            for row in range(len(total)):
                total[row] += lanes.by_point[point, row] * (otherwise + if_agrees * agrees[row])
    for point in range(len(points)):
        for row in range(lanes.by_point.shape[1]):
            lanes.by_point[point, row] = 0
