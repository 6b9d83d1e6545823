"""Array types and helpers used throughout."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Records = NDArray[Any]

Scalar = TypeVar("Scalar", bound=np.generic)


def frozen(array: NDArray[Scalar]) -> NDArray[Scalar]:
    """A read-only, C-ordered view. The array itself stays writable, as it may be the user's."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def sampled_rows(n_rows: int, most: int, seed: int = 0) -> Ints:
    """Up to `most` distinct, rising row numbers."""
    return np.sort(np.random.default_rng(seed).choice(n_rows, min(n_rows, most), replace=False))
