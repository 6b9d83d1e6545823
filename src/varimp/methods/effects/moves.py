"""Where each row is moved to, for each kind of effect."""

from typing import Literal

import numpy as np

from varimp.arrays import Flags
from varimp.data.points import Points
from varimp.stats.local_effects import Moves

Kind = Literal["ale", "partial"]

FAINT = 1e-4  # the strength of a move that only ties islands of rows together


def everywhere(n_rows: int, n_points: int) -> Moves:
    return Moves(np.zeros(n_rows, np.intp), np.arange(n_points)[None])


def moves_along(points: Points, kind: Kind) -> Moves:
    """Between its neighbours, or else from its own level to every other. A missing value meets the median."""
    n_points, n_known = len(points), points.n_known
    if kind == "partial" or n_points <= 2:
        return everywhere(len(points.of_row), n_points)
    if points.kind == "level":
        return Moves(points.of_row, np.add.outer(*[np.arange(n_points)] * 2) % n_points)
    ends = np.add.outer(np.arange(n_points - 1), [0, 1])
    if n_known < n_points:
        rows_below = np.cumsum(points.counts[:n_known])
        ends[-1, 0] = np.searchsorted(rows_below, rows_below[-1] / 2)
    return Moves(np.maximum(points.upper - 1, 0), ends)


def moves_across(first: Points, second: Points, kind: Kind) -> Moves:
    """Over all pairs of two columns' points, numbered with the second's running fastest."""
    cell_of_row, n_points = first.of_row * len(second) + second.of_row, len(first) * len(second)
    if kind == "partial":
        return everywhere(len(cell_of_row), n_points)
    is_near = np.kron(_neighbours(first), np.eye(len(second))) + np.kron(
        np.eye(len(first)), _neighbours(second)
    )
    own, most = np.arange(n_points)[:, None], int(is_near.sum(axis=1).max())
    nearest = np.argsort(-is_near, axis=1, kind="stable")[:, :most]
    nearest = np.where(np.take_along_axis(is_near, nearest, axis=1), nearest, own)
    commonest = np.full_like(own, np.bincount(cell_of_row).argmax())
    return Moves(cell_of_row, np.hstack([own, nearest, commonest]), np.append(np.ones(most), FAINT))


def _neighbours(points: Points) -> Flags:
    places = np.arange(len(points))
    is_loose = (places >= points.n_known) | (points.kind == "level")
    apart = np.abs(places[:, None] - places)
    return np.asarray((apart == 1) | ((apart > 0) & (is_loose | is_loose[:, None])))
