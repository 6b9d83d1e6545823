"""The orders in which share adds the features.

A Shapley value is a mean over the places that a player can have. Early places vary most and cost least, so
the places are cut into bands that are each sampled as often as they need. In one round of a band, every
player has one of its places once. Every second round reverses the one before it, and the pairs step
through a Latin square, in which each player has each place.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from varimp.arrays import Ints
from varimp.kernels.forest.prefixes import Orders

FIRST_PLACES = 3
FEW_PLAYERS = 12  # These make one band. An order and its reverse then settle every pair exactly.


class Band(NamedTuple):
    start: int
    stop: int

    @property
    def width(self) -> int:
        return self.stop - self.start


def bands_of(n_players: int, widest: int) -> list[Band]:
    """Each is about as wide as all before it."""
    if n_players <= FEW_PLAYERS:
        return [Band(0, n_players)]
    borders = [n_players]
    while borders[-1] > FIRST_PLACES:
        borders.append(max(borders[-1] // 2, borders[-1] - widest))
    return [Band(*ends) for ends in pairwise([0, *reversed(borders)])]


@dataclass(frozen=True, eq=False)
class Players:
    """Features that enter together. Those of one family do so one after another, in every order.

    `families` numbers each feature's family at each depth, from the players down to the features themselves.
    """

    columns: Ints  # of all the features
    features: Ints  # for each of those
    families: Ints  # (depths, features)

    @classmethod
    def of(cls, features: Sequence[Sequence[int]], families: Sequence[Ints] = ()) -> Players:
        """A family at one depth lies within one at the depth before."""
        numbered = [
            np.unique(labels, return_inverse=True)[1] for labels in (*families, np.arange(len(features)))
        ]
        owners = np.repeat(np.arange(len(features)), list(map(len, features)))
        return cls(np.concatenate(features), owners, np.array(numbered))

    def __len__(self) -> int:
        return int(self.families[0].max()) + 1

    @property
    def n_features(self) -> int:
        return int(self.families.shape[1])

    def most_features(self, n_players: int) -> int:
        return int(np.sort(np.bincount(self.families[0]))[::-1][:n_players].sum())

    def square(self, band: Band, n_rounds: int, rng: np.random.Generator) -> Iterator[Orders]:
        """Each round's orders. Any one of them, on its own, is uniformly random."""
        n_players, player_of = len(self), self.families[0, self.features]
        starts = np.append(0, np.cumsum(np.bincount(player_of)))
        ring, firsts = rng.permutation(n_players), np.arange(0, n_players, band.width)
        # The band's places are neighbours on the ring, so stepping by its width gives each player one.
        others = band.width + rng.permutation(n_players - band.width)
        inside, turns = rng.permutation(band.width), rng.permutation(band.width)
        ranks = [_ranks_in_family(*pair, n_rounds, rng) for pair in pairwise(self.families)]
        for number in range(n_rounds):
            pair, way = number // 2, -1 if number % 2 else 1
            before = np.roll(others, -number * band.start)[: band.start]
            steps = firsts[:, None] + np.append(before, inside[::way])
            credited = steps < n_players  # The last order wraps round to players that have had their turn.
            keys = [way * rank[pair, self.features] for rank in reversed(ranks)]
            entries = np.lexsort([self.features, *keys, player_of])
            players = ring[(steps + turns[pair % band.width]) % n_players]
            yield Orders(players, band.start, credited, starts, self.columns[entries], self.features[entries])


def _ranks_in_family(parents: Ints, children: Ints, n_rounds: int, rng: np.random.Generator) -> Ints:
    """(rounds, features): keys that order each family's children, as the rows of a Latin square."""
    parent_of = np.empty(children.max() + 1, np.intp)
    parent_of[children] = parents
    sizes = np.bincount(parent_of)
    first = (np.cumsum(sizes) - sizes)[parent_of]
    seats = np.argsort(np.lexsort([rng.random(len(parent_of)), parent_of])) - first
    turned = first + (seats + np.arange(n_rounds)[:, None]) % sizes[parent_of]
    return np.asarray(rng.permutation(len(parent_of))[turned][:, children])
