"""Exact SHAP values against background rows.

At a leaf, a row is only a pattern: the set F of the path's players whose splits it fails. A row and a
background row G can reach the leaf if F and G share no player. Then, over t in [0, 1], each player in G gains
the integral of t^(|G|-1) (1-t)^|F|, and each in F loses that of t^|G| (1-t)^(|F|-1).

With few players, one sum over subsets gives these for every F at once, whatever the number of rows. With
many, each row finds its few partners through one bit set per player.
"""

from typing import Any, NamedTuple

import numpy as np

from varimp.arrays import Flags, Floats, Ints
from varimp.kernels.bits import ONE, Words, count_bits, is_member, lowest_bit
from varimp.kernels.jit import kernel, routine, step
from varimp.kernels.shap import Quadrature
from varimp.kernels.trees.layout import Layout

MOST_PLAYERS = 63  # on one path


class Side(NamedTuple):
    """The rows, or the background. Both layouts number the nodes alike."""

    layout: Layout
    slots: Ints  # (slots, rows)
    fails: Any  # (depths, rows): F at each node of the path. The root's are 0.


class Path(NamedTuple):
    nodes: Ints  # per depth
    n_players: Ints  # per depth
    players: Ints  # in the order of their bits


class Tables(NamedTuple):
    rule: Quadrature
    integrals: Floats  # [a, b]: of t^a (1-t)^b
    sums: Floats  # room for (patterns, points)
    by_pattern: Floats  # (3, patterns)
    powers: Floats  # (3, players + 1, points)
    agreeing: Words  # (players + 2, words of background rows). The last is room for a row's partners.
    by_player: Floats


@kernel
def add_background_shap(
    own: Side,
    other: Side,
    player_of: Ints,
    trees: Ints,
    path: Path,
    tables: Tables,
    stop: Flags,
    shap: Floats,
) -> None:
    """Add to shap[output, player, row] the sum over the background. `player_of` is by the trees' columns."""
    nodes = own.layout.nodes
    for tree in trees:
        path.nodes[0], path.n_players[0] = own.layout.roots[tree], 0
        path.nodes[1] = nodes[path.nodes[0]]["child"]
        depth, going_down = int(path.nodes[1] >= 0), True
        while depth and not stop[0]:
            index, parent = path.nodes[depth], path.nodes[depth - 1]
            child, side = nodes[index]["child"], index - nodes[parent]["child"]
            if going_down:
                bit = _place(path, depth, player_of[nodes[parent]["slot"] >> 1])
                _mark(own, parent, side, depth, bit)
                _mark(other, parent, side, depth, bit)
                if child < 0:
                    first, players = own.layout.first_output[tree], path.players[: path.n_players[depth]]
                    _leaf(
                        own.fails[depth],
                        other.fails[depth],
                        players,
                        own.layout.value[~child],
                        tables,
                        shap[first:],
                    )
            if going_down and child >= 0:
                depth += 1
                path.nodes[depth] = child
            elif side == 0:
                path.nodes[depth], going_down = index + 1, True
            else:
                depth, going_down = depth - 1, False


@step
def _place(path: Path, depth: int, player: int) -> np.uint64:
    """The player's bit, which is a new one if the path hasn't met it."""
    n_before, place = path.n_players[depth - 1], 0
    path.players[n_before] = player
    while path.players[place] != player:
        place += 1
    path.n_players[depth] = max(n_before, place + 1)
    return ONE << np.uint64(place)


@routine
def _mark(rows: Side, parent: int, side: int, depth: int, bit: np.uint64) -> None:
    cut, steps = rows.layout.nodes[parent]["cut"], rows.slots[rows.layout.nodes[parent]["slot"]]
    before, fails, is_right = rows.fails[depth - 1], rows.fails[depth], side == 1
    if cut >= 0:
        for row in range(len(steps)):
            fails[row] = before[row] | (bit if (steps[row] >= cut) != is_right else np.uint64(0))
    else:
        members = rows.layout.members[~cut:]
        for row in range(len(steps)):
            fails[row] = before[row] | bit * np.uint64(is_member(members, steps[row]) != side)


@routine
def _leaf(fails: Words, others: Words, players: Ints, values: Floats, tables: Tables, shap: Floats) -> None:
    """By the quicker way, from rough counts of nanoseconds."""
    size, n_points = len(players), (len(players) + 1) // 2
    by_partners = len(fails) * (20 + len(others) * (size / 600 + 8 * 0.65**size))
    if 2.0**size <= tables.by_pattern.shape[1] and 2.0**size * (8 + size * n_points / 4) < by_partners:
        _tabulate(others, size, n_points, tables)
        _look_up(fails, players, values, tables, shap)
    else:
        _list_agreeing(others, size, tables.agreeing)
        for row in range(len(fails)):
            if _meet_partners(np.uint64(fails[row]), others, size, tables):
                for output in range(len(values)):
                    for place in range(size):
                        shap[output, players[place], row] += values[output] * tables.by_player[place]


@routine
def _tabulate(others: Words, size: int, n_points: int, tables: Tables) -> None:
    """by_pattern[0, F] - by_pattern[1, F with a player] is that player's credit."""
    n_patterns, sums, counts = 1 << size, tables.sums, tables.by_pattern[0]
    everyone, (rising, same, next_up) = np.uint64(n_patterns - 1), _powers(size, n_points, tables)
    for pattern in range(n_patterns):
        counts[pattern] = 0
    for row in range(len(others)):
        counts[others[row] ^ everyone] += 1
    for pattern in range(np.uint64(n_patterns)):
        factors, start = rising[size - count_bits(pattern)], pattern * np.uint64(n_points)
        for point in range(np.uint64(n_points)):
            sums[start + point] = counts[pattern] * factors[point]
    for player in range(size):
        half = n_points << player
        for lower in range(0, n_patterns * n_points, 2 * half):
            _add(sums[lower + half : lower + 2 * half], sums[lower : lower + half])
    for pattern in range(np.uint64(n_patterns)):
        n_failed, start, first, second = count_bits(pattern), pattern * np.uint64(n_points), 0.0, 0.0
        for point in range(np.uint64(n_points)):
            first += sums[start + point] * same[n_failed, point]
            second += sums[start + point] * next_up[n_failed, point]
        tables.by_pattern[0, pattern], tables.by_pattern[1, pattern] = first, second


@step
def _powers(size: int, n_points: int, tables: Tables) -> tuple[Floats, Floats, Floats]:
    """By k and point: t^k, and the weight over t, times (1-t)^k and (1-t)^(k-1)."""
    rising, same, next_up = tables.powers[0], tables.powers[1], tables.powers[2]
    for point in range(n_points):
        t = tables.rule.points[n_points, point]
        up, down = 1.0, tables.rule.weights[n_points, point] / t
        for k in range(size + 1):
            rising[k, point], same[k, point], next_up[k, point] = up, down, down / (1 - t)
            up, down = up * t, down * (1 - t)
    return rising, same, next_up


@step
def _add(source: Floats, total: Floats) -> None:
    for i in range(len(source)):
        total[i] += source[i]


@routine
def _look_up(fails: Words, players: Ints, values: Floats, tables: Tables, shap: Floats) -> None:
    first, second, gains = tables.by_pattern[0], tables.by_pattern[1], tables.by_pattern[2]
    for output in range(len(values)):
        for place in range(len(players)):
            credit, value, bit = shap[output, players[place]], values[output], ONE << np.uint64(place)
            for pattern in range(np.uint64(1 << len(players))):
                gains[pattern] = value * (first[pattern] - second[pattern | bit])
            for row in range(len(fails)):
                credit[row] += gains[fails[row]]


@routine
def _list_agreeing(others: Words, size: int, agreeing: Words) -> None:
    """The last set has every background row."""
    for word in range(agreeing.shape[1]):
        some = others[64 * word : 64 * word + 64]
        for place in range(size + 1):
            bits = np.uint64(0)
            for row in range(np.uint64(len(some))):
                bits |= (~np.uint64(some[row]) >> np.uint64(place) & ONE) << row
            agreeing[place, word] = bits


@step
def _meet_partners(failed: Any, others: Words, size: int, tables: Tables) -> bool:
    """Put each player's credit in `by_player`, if the row has any partner."""
    partners, credit, n_failed = tables.agreeing[-1], tables.by_player, count_bits(failed)
    left, lost, has_any = failed, 0.0, False
    for word in range(len(partners)):
        partners[word] = tables.agreeing[size, word]
    while left:
        agreeing = tables.agreeing[lowest_bit(left)]
        for word in range(len(partners)):
            partners[word] &= agreeing[word]
        left &= left - ONE
    for word in range(len(partners)):
        rows = partners[word]
        if rows and not has_any:
            has_any = True
            for place in range(size):
                credit[place] = 0
        while rows:
            theirs = np.uint64(others[np.uint64(64 * word + lowest_bit(rows))])
            n_theirs = count_bits(theirs)
            gain = tables.integrals[max(n_theirs - 1, 0), n_failed]
            lost += tables.integrals[n_theirs, max(n_failed - 1, 0)]
            while theirs:
                credit[np.uint64(lowest_bit(theirs))] += gain
                theirs &= theirs - ONE
            rows &= rows - ONE
    while failed and has_any:
        credit[np.uint64(lowest_bit(failed))] = -lost
        failed &= failed - ONE
    return has_any
