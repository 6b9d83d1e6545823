"""Names for the array types used throughout."""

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
