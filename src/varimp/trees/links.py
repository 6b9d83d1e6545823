"""From the trees' raw score to a prediction."""

from collections.abc import Callable

import numpy as np

from varimp.arrays import Floats


def _sigmoid(raw: Floats) -> Floats:
    with np.errstate(over="ignore"):  # NumPy's exp is vectorised and SciPy's expit is not.
        return np.asarray(1 / (1 + np.exp(-raw)))


def _softmax(raw: Floats) -> Floats:
    odds = np.exp(raw - raw.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda raw: raw,
    "sigmoid": _sigmoid,
    "softmax": _softmax,
    "exp": np.exp,
}
