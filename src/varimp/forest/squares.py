"""Run share's kernel over squares of orders: on threads or a joblib backend, and with a cache."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from varimp.arrays import Flags, Floats, Ints
from varimp.forest.dealing import Dealer
from varimp.forest.growth import writable
from varimp.forest.orders import Band, Players
from varimp.kernels.forest.grow import new_workspace
from varimp.kernels.forest.prefixes import Credit, credit_features, new_buffers
from varimp.work import Workers
from varimp.work.backends import side_by_side


@dataclass(frozen=True, eq=False)
class Game:
    """Everything that a worker needs. Each row's gains are added up in its cell."""

    dealer: Dealer
    players: Players
    n_outputs: int
    cell_of: Ints
    shape: tuple[int, int]  # of the cells: (observations, strata)
    min_leaf: int = 1


class Square(NamedTuple):
    band: Band
    n_rounds: int
    seed: tuple[int, ...]


class Sums(NamedTuple):
    gains: Floats  # (observations, strata, features)
    weight: Floats  # (observations, strata)
    effort: Ints


def play_squares(game: Game, squares: Sequence[Square], workers: Workers) -> Iterator[Sums]:
    """In order, so that they add up alike however they are run."""
    cache = workers.cache.about(game)
    entries = {square: cache.about(square) for square in squares}
    saved = {square: Sums(**found) for square, entry in entries.items() if (found := entry.load())}
    with closing(_played(game, [square for square in squares if square not in saved], workers)) as played:
        for square in squares:
            while square not in saved:
                finished, saved[finished] = next(played)
                entries[finished].save(saved[finished]._asdict())
            yield saved.pop(square)


def _played(game: Game, squares: Sequence[Square], workers: Workers) -> Generator[tuple[Square, Sums]]:
    if workers.leaves_the_process:
        yield from side_by_side(_play_apart, game, squares, workers.width, "processes")
        return
    stop = np.zeros(1, bool)
    try:
        found = workers.map(partial(_play_square, stop, game), squares, "Adding orders", long=True)
        yield from zip(squares, found, strict=True)
    finally:
        stop[0] = True  # After Ctrl-C, this ends the trees that are still growing.


def _play_apart(game: Game, square: Square) -> Sums:
    dealer = replace(game.dealer, data=writable(game.dealer.data))
    return _play_square(np.zeros(1, bool), replace(game, dealer=dealer), square)


def _play_square(stop: Flags, game: Game, square: Square) -> Sums:
    rng, dealer, players = np.random.default_rng(square.seed), game.dealer, game.players
    n_worlds, n_cells = players.most_features(square.band.width) + 1, math.prod(game.shape)
    buffers = new_buffers(dealer.n_rows, len(players.columns), n_worlds, game.n_outputs)
    gains, weight, effort = (
        np.zeros((n_cells, players.n_features + 1)),
        np.zeros(n_cells),
        np.zeros(1, np.int64),
    )
    work = new_workspace(dealer.first_rows(), game.n_outputs, stop)
    for orders in players.square(square.band, square.n_rounds, rng):
        data, rows, blocks = dealer.deal(rng)
        work = work._replace(weight=data.weight)
        cell_of = game.cell_of[rows]
        credit_features(data, blocks, game.min_leaf, orders, work, buffers, Credit(cell_of, gains, effort))
        weight += np.bincount(cell_of, data.weight, n_cells)
    return Sums(gains[:, :-1].reshape(*game.shape, -1), weight.reshape(game.shape), effort)
