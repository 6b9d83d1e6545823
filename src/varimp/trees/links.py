"""From the trees' raw score to a prediction."""

from collections.abc import Callable

import numpy as np

from varimp.arrays import Floats

SMALLEST_GAP = 1e-6  # between two of XGBoost's expectiles


def _sigmoid(raw: Floats) -> Floats:
    with np.errstate(over="ignore"):  # NumPy's exp is vectorised and SciPy's expit is not.
        odds = np.negative(raw)
        np.exp(odds, out=odds)
    odds += 1
    return np.reciprocal(odds, out=odds)


def _softmax(raw: Floats) -> Floats:
    """Unlike SciPy's, it makes only one copy."""
    odds: Floats = raw - raw.max(axis=-1, keepdims=True)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


def _softplus_gaps(raw: Floats) -> Floats:
    """The first output is as it is, and each of the others is a positive step up from the one before."""
    steps: Floats = np.logaddexp(0, raw) + SMALLEST_GAP
    steps[..., 0] = raw[..., 0]
    return np.cumsum(steps, axis=-1)


LINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda raw: raw,
    "sigmoid": _sigmoid,
    "softmax": _softmax,
    "exp": np.exp,
    "expm1": np.expm1,
    "softplus": lambda raw: np.logaddexp(0, raw),
    "softplus_gaps": _softplus_gaps,
    "sorted": lambda raw: np.sort(raw, axis=-1),  # so that quantiles don't cross
    "signed_square": lambda raw: raw * np.abs(raw),
    "step": lambda raw: np.heaviside(raw, 0),
    "mean_and_variance": lambda raw: np.stack([raw[..., 0], np.exp(2 * raw[..., -1])], axis=-1),
}

# From predictions back to raw scores. Those of several classes are centred.
UNLINKS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda prediction: prediction,
    "sigmoid": lambda chance: np.log(chance) - np.log1p(-chance),
    "softmax": lambda chances: np.log(chances) - np.log(chances).mean(axis=-1, keepdims=True),
    "exp": np.log,
}


def usual_link(n_classes: int) -> str:
    return "softmax" if n_classes > 2 else "sigmoid" if n_classes else "identity"
