"""Deal rows into the four blocks that share's trees grow on."""

from dataclasses import dataclass

import numpy as np

from varimp.arrays import Ints
from varimp.kernels.forest.grow import Data
from varimp.kernels.forest.prefixes import N_BLOCKS

FEWEST_ROWS, USUAL_ROWS, MOST_ROWS = 2048, 8192, 32_768
MOST_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Dealer:
    """Rows of one group stay together. With `blocks`, every deal has those."""

    data: Data
    rows: Ints  # those that have weight
    groups: Ints | None = None
    blocks: Ints | None = None

    @property
    def n_rows(self) -> int:
        """In one deal. A long table gives each deal other rows."""
        wanted = min(max(len(self.rows) // 8, USUAL_ROWS), MOST_ROWS)
        return min(wanted, len(self.rows), max(MOST_CELLS // len(self.data.columns), FEWEST_ROWS))

    def deal(self, rng: np.random.Generator) -> tuple[Data, Ints, Ints]:
        """Some rows' data, their numbers and their blocks."""
        data, rows = self.data, self.rows
        if self.n_rows < len(rows):
            rows = rows[np.sort(rng.choice(len(rows), self.n_rows, replace=False))]
        if len(rows) < len(data.weight):
            by_row = data.by_row[rows]
            data = Data(
                np.ascontiguousarray(by_row.T), by_row, data.columns, data.weight[rows], data.target[rows]
            )
        if self.blocks is not None:
            blocks = self.blocks[rows]
        elif self.groups is not None:
            distinct, members = np.unique(self.groups[rows], return_inverse=True)
            blocks = rng.permutation(len(distinct))[members] % N_BLOCKS
        else:
            blocks = rng.permutation(len(rows)) % N_BLOCKS
        return data, rows, blocks.astype(np.uint8)
