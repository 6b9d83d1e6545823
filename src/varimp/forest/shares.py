"""Choose share's leaf size, and add orders where they cut the seed error most for their cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.forest.orders import Band, Players, bands_of
from varimp.forest.squares import Game, Square, Sums, play_squares
from varimp.kernels.forest.prefixes import N_BLOCKS
from varimp.stats.agreement import expected_agreement
from varimp.stats.estimate import Estimate
from varimp.work import Workers

SEED_ERROR_GOAL = 0.2  # as a share of the rows' error
LEAF_SIZES = (2, 5, 12, 30, 75, 190)
LEAF_TOLERANCE = 0.03  # of the gain, given up for larger leaves and so a steadier ranking
LEAF_ROWS = 2**14  # The sizes are tried on at least this many rows in all.
FIRST_SQUARES, MOST_GROWTH, ROUNDS_PER_SQUARE = 4, 4, 4
EFFORT_PER_CELL, LEAST_EFFORT, MOST_EFFORT = 5000, 1.5e8, 1e10
STEADY, UNSTEADY_EFFORT = (
    0.993,
    3,
)  # While seeds would agree less than this, the effort may be that much more.
CELLS_PER_ROUND = 2**21  # More than this, and a square is a single round.
WORLD_CELLS = 2**22  # rows x worlds x outputs, in one thread's buffer


class BandSums:
    """One band's sums by cell, and by square."""

    def __init__(self, band: Band, game: Game, unit: float) -> None:
        self.band, self.share = band, unit * band.width / len(game.players)
        self.gains, self.weight = np.zeros((*game.shape, game.players.n_features)), np.zeros(game.shape)
        self.squares: list[Sums] = []

    def add(self, sums: Sums) -> None:
        self.gains += sums.gains
        self.weight += sums.weight
        self.squares.append(Sums(sums.gains.sum(axis=0), sums.weight.sum(axis=0), sums.effort))

    @property
    def effort(self) -> int:
        return sum(square.effort.item() for square in self.squares)

    def estimates(self, strata: Ints | slice) -> tuple[Estimate, Estimate]:
        """Its part in the values, with the observations' parts in the error, and with the squares'."""
        gains, weight = self.gains[:, strata].sum(axis=1), self.weight[:, strata].sum(axis=1)
        total = weight.sum() or 1.0
        mean, n_squares = gains.sum(axis=0) / total, len(self.squares)
        by_square = np.array(
            [one.gains[strata].sum(axis=0) - one.weight[strata].sum() * mean for one in self.squares]
        )
        by_square *= np.sqrt(n_squares / (n_squares - 1))
        by_observation = gains - weight[:, None] * mean
        return tuple(
            Estimate(self.share * mean, self.share / total * part.T) for part in (by_observation, by_square)
        )  # type: ignore[return-value]


def total_of_bands(bands: Sequence[BandSums], strata: Ints | slice = slice(None)) -> tuple[Estimate, Floats]:
    """The values with each observation's part in their error, and each square's part (features, squares)."""
    of_rows, of_seed = zip(*(band.estimates(strata) for band in bands), strict=True)
    return sum(of_rows[1:], of_rows[0]), np.hstack([one.influence for one in of_seed])


def play(game: Game, unit: float, seed: int, workers: Workers) -> list[BandSums]:
    """`unit` is the loss that counts as 1 in the kernel."""
    n_cells = game.dealer.n_rows * len(game.players.columns)
    n_rounds = ROUNDS_PER_SQUARE if n_cells < CELLS_PER_ROUND else 1
    widest = max(WORLD_CELLS // (game.dealer.n_rows * game.n_outputs), 16)
    bands = [BandSums(band, game, unit) for band in bands_of(len(game.players), widest)]
    usual = max(EFFORT_PER_CELL * len(game.dealer.rows) * len(game.players.columns), LEAST_EFFORT)
    wanted = np.full(len(bands), FIRST_SQUARES)
    while wanted.any():
        squares = [
            Square(sums.band, n_rounds, (seed, place, len(sums.squares) + more))
            for place, sums in enumerate(bands)
            for more in range(wanted[place])
        ]
        for square, sums in zip(squares, play_squares(game, squares, workers), strict=True):
            bands[square.seed[1]].add(sums)
        wanted = _more_squares(bands, min(usual, MOST_EFFORT))
        if not wanted.any():
            of_rows, of_seed = total_of_bands(bands)
            if expected_agreement(of_rows.value, of_seed) < STEADY:
                more = 1.5 * sum(band.effort for band in bands)
                wanted = _more_squares(bands, min(more, UNSTEADY_EFFORT * usual, MOST_EFFORT))
    return bands


def _more_squares(bands: Sequence[BandSums], budget: float) -> Ints:
    """Neyman's allocation: as many as the goal needs and the budget allows, a step at a time."""
    of_rows = total_of_bands(bands)[0].variance
    varies = of_rows > 0
    done = np.array([len(band.squares) for band in bands])
    if not varies.any():
        return np.zeros_like(done)
    errors = np.array(
        [np.mean(band.estimates(slice(None))[1].variance[varies] / of_rows[varies]) for band in bands]
    )
    spent = np.array([band.effort for band in bands])
    if errors.sum() <= SEED_ERROR_GOAL**2 or spent.sum() > 0.9 * budget:
        return np.zeros_like(done)
    spread, cost = np.sqrt(errors * done), spent / done
    shares = spread / np.sqrt(cost)
    scale = min(
        spread @ np.sqrt(cost) / (0.9 * SEED_ERROR_GOAL) ** 2,
        min(budget, MOST_GROWTH * spent.sum()) / (shares @ cost),
    )
    more = np.maximum(scale * shares - done, 0)
    affordable = min((budget - spent.sum()) / max(more @ cost, 1), 1)
    return np.asarray(np.round(affordable * more), np.intp)


def with_leaf_size(game: Game, workers: Workers) -> Game:
    """The largest size that keeps nearly all the gain of the best. The seed has no part in it."""
    n_rows, players = game.dealer.n_rows, game.players
    sizes = [size for size in LEAF_SIZES if 2 * N_BLOCKS * size <= n_rows / 4] or [1]
    whole = replace(
        game, players=Players.of([players.columns.tolist()]), cell_of=0 * game.cell_of, shape=(1, 1)
    )
    square = Square(Band(0, 1), min(-(-LEAF_ROWS // n_rows), 32), (0,))
    found = [
        sums for size in sizes for sums in play_squares(replace(whole, min_leaf=size), [square], workers)
    ]
    gains = np.array([sums.gains.item() / sums.weight.item() for sums in found])
    enough = gains.max() - LEAF_TOLERANCE * abs(gains.max())
    last = int(np.flatnonzero(gains >= enough)[-1])
    if last == len(sizes) - 1:
        return replace(game, min_leaf=sizes[last])
    # Between two sizes, a small change in the table then makes only a small change in the values.
    way = (gains[last] - enough) / (gains[last] - gains[last + 1])
    return replace(game, min_leaf=round(sizes[last] * (sizes[last + 1] / sizes[last]) ** way))
