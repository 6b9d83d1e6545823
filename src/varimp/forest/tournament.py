"""Rank columns among row-shuffled copies of themselves, never favouring the real ones.

So a column of noise is as likely to do well as each of its copies, whatever the judges' biases.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.forest.judges import Heat, Judges
from varimp.work import Workers

HEAT, N_LEADERS, FINALISTS = 256, 16, 32  # entrants
KEPT, FEWEST_HEATS = 1 / 3, 8  # in each round of forests


@dataclass(frozen=True, eq=False)
class Tournament:
    """Entrant e is column e % columns, with the rows of donors[e // columns]. A ranking lists entrants."""

    judges: Judges
    donors: Ints  # (sets, rows)
    rng: np.random.Generator
    workers: Workers

    def places(self) -> Ints:
        """(sets, columns): 0 is the strongest. Each entrant counts by the best of three rankings."""
        everyone = self.rng.permutation(len(self.donors) * len(self.judges.bins))
        by_trend = self._round(self.judges.trends, everyone, 0)
        by_gain = self._knockout(by_trend)
        beyond_leaders = self._round(self.judges.trends, by_gain, N_LEADERS)
        rivals = np.min([self._rivals_ahead(one) for one in (by_trend, by_gain, beyond_leaders)], axis=0)
        ranking = by_gain[np.argsort(rivals[by_gain], kind="stable")]
        return self._places_in(ranking)[:, np.argsort(self.judges.order)]

    def _knockout(self, ranking: Ints) -> Ints:
        """Each round keeps the entrants that gained most, and the others are placed by how far they came."""
        ranking, n_left = ranking.copy(), len(ranking)
        while n_left >= min(FINALISTS, len(ranking)):
            n_leaders = N_LEADERS if n_left > HEAT else 0
            ranking[:n_left] = self._round(self.judges.gains, ranking[:n_left], n_leaders, FEWEST_HEATS)
            n_left = int(n_left * KEPT)
        return ranking

    def _round(
        self, judge: Callable[[Heat], Floats], field: Ints, n_leaders: int, fewest_heats: int = 1
    ) -> Ints:
        """The field in a new order. Its leaders play in every heat, for columns that act only with them."""
        leaders, others = field[:n_leaders], field[n_leaders:]
        heats: list[Ints] = []
        while len(heats) < fewest_heats:
            parts = np.array_split(self.rng.permutation(others), -(-len(others) // HEAT))
            heats += [np.append(leaders, part) for part in parts]

        def play(job: tuple[Ints, int]) -> Floats:
            entrants, seed = job
            sets, columns = np.divmod(entrants, len(self.judges.bins))
            bins = self.judges.bins[columns]
            for one in np.unique(sets):
                bins[sets == one] = bins[sets == one].take(self.donors[one], axis=1)
            return judge(Heat(bins, self.judges.categorical[columns], n_leaders, seed))

        jobs = list(zip(heats, self.rng.integers(2**63, size=len(heats)).tolist(), strict=True))
        scores = self.workers.map(play, jobs, f"Comparing {len(field):,} columns and copies", long=True)
        played = np.concatenate(heats)
        means = np.bincount(played, np.concatenate(list(scores)))[field] / np.bincount(played)[field]
        return field[np.argsort(-means, kind="stable")]

    def _rivals_ahead(self, ranking: Ints) -> Ints:
        """For each entrant, how many are ahead of it outside the set that has the most there.

        Plain places don't compare between rankings: one that finds more would push its own finds down.
        """
        places = self._places_in(ranking)
        within_set = np.argsort(np.argsort(places)).ravel()
        of_best_set = np.maximum.accumulate(np.append(0, within_set[ranking] + 1))
        return np.asarray(places - of_best_set[places]).ravel()

    def _places_in(self, ranking: Ints) -> Ints:
        return np.argsort(ranking).reshape(len(self.donors), -1)
