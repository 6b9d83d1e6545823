"""Deal rows into the four blocks that share's trees grow on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from varimp.arrays import Floats, Ints
from varimp.kernels.forest.candidates import no_lists
from varimp.kernels.forest.grow import Data
from varimp.kernels.forest.prefixes import N_BLOCKS

FEWEST_ROWS, USUAL_ROWS, MOST_ROWS = 2048, 8192, 32_768
MOST_CELLS = 2**22
RARE = 12  # times the mean loss


@dataclass(frozen=True, eq=False)
class Dealer:
    """Rows of one group stay together. With `blocks`, every deal has those.

    With both, each group is dealt to one block, and only its rows in that block take part.
    """

    data: Data
    rows: Ints  # those that have weight
    groups: Ints | None = None
    blocks: Ints | None = None
    surprise: Floats | None = None  # each row's loss under guessing

    def __getstate__(self) -> dict[str, object]:
        """Without what is worked out on first use, which would change its name in the cache."""
        return {key: value for key, value in vars(self).items() if key != "_rare"}

    @property
    def n_rows(self) -> int:
        """In one deal. A long table gives each deal other rows."""
        wanted = min(max(len(self.rows) // 8, USUAL_ROWS), MOST_ROWS)
        return min(wanted, len(self.rows), max(MOST_CELLS // len(self.data.columns), FEWEST_ROWS))

    @cached_property
    def _rare(self) -> Ints:
        """The places in `rows` of a rare class or of extreme values. Every deal has them all."""
        if self.surprise is None:
            return np.zeros(0, np.intp)
        surprise = self.surprise[self.rows]
        most = np.argsort(-surprise, kind="stable")[: self.n_rows // 4]
        return np.asarray(most[surprise[most] > RARE * surprise.mean()])

    def first_rows(self) -> Data:
        """As many as the largest deal has."""
        return self._of(self.rows[: self.n_rows], self.data.weight[: self.n_rows])

    def _of(self, rows: Ints, weight: Floats) -> Data:
        data = self.data
        if len(rows) == len(data.weight):
            return data
        by_row = data.by_row[rows]
        return Data(
            np.ascontiguousarray(by_row.T),
            by_row,
            data.columns,
            weight,
            data.target[rows],
            no_lists(len(data.columns)),
        )

    def deal(self, rng: np.random.Generator) -> tuple[Data, Ints, Ints]:
        """Some rows' data, their numbers and their blocks."""
        rows, weight = self.rows, self.data.weight[self.rows]
        if self.n_rows < len(rows):
            common = np.delete(np.arange(len(rows)), self._rare)
            drawn = rng.choice(common, self.n_rows - len(self._rare), replace=False)
            weight[self._rare] = np.ceil(weight[self._rare] * len(drawn) / len(common))
            places = np.sort(np.append(drawn, self._rare))
            rows, weight = rows[places], weight[places]
        if self.groups is None:
            blocks = rng.permutation(len(rows)) % N_BLOCKS if self.blocks is None else self.blocks[rows]
        else:
            distinct, members = np.unique(self.groups[rows], return_inverse=True)
            blocks = rng.permutation(len(distinct))[members] % N_BLOCKS
            if self.blocks is not None:
                inside = blocks == self.blocks[rows]
                inside |= len(np.unique(blocks[inside])) < N_BLOCKS  # No block may be empty.
                rows, weight, blocks = rows[inside], weight[inside], self.blocks[rows[inside]]
        return self._of(rows, weight), rows, blocks.astype(np.uint8)
