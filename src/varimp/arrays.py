"""Array types and helpers used throughout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.integer[Any]]
type Flags = NDArray[np.bool_]
type Records = NDArray[Any]


def frozen[Scalar: np.generic](array: NDArray[Scalar]) -> NDArray[Scalar]:
    """A read-only, C-ordered view. The array itself stays writable, as it may be the user's."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def sampled_rows(n_rows: int, most: int, seed: int = 0) -> Ints:
    """Up to `most` distinct, rising row numbers."""
    return np.sort(np.random.default_rng(seed).choice(n_rows, min(n_rows, most), replace=False))
