"""Per-row losses. Each takes predictions (..., rows, outputs) and the perfect ones (rows, outputs)."""

import numpy as np
from scipy.special import xlogy

from varimp.arrays import Floats

EPSILON = float(np.finfo(np.float64).eps)


def _total(per_output: Floats) -> Floats:
    """Sum the last axis. NumPy's own sum is slow when that axis is short."""
    return per_output[..., 0] if per_output.shape[-1] == 1 else np.asarray(np.einsum("...k->...", per_output))


def _mean(per_output: Floats) -> Floats:
    return per_output[..., 0] if per_output.shape[-1] == 1 else _total(per_output) / per_output.shape[-1]


def _squared_errors(prediction: Floats, one_hot: Floats) -> Floats:
    errors = prediction - one_hot
    return np.square(errors, out=errors)


def squared(prediction: Floats, one_hot: Floats) -> Floats:
    return _mean(_squared_errors(prediction, one_hot))


def absolute(prediction: Floats, one_hot: Floats) -> Floats:
    return _mean(np.abs(prediction - one_hot))


def relative(prediction: Floats, one_hot: Floats) -> Floats:
    return _mean(np.abs(prediction - one_hot) / np.maximum(np.abs(one_hot), EPSILON))


def squared_log(prediction: Floats, one_hot: Floats) -> Floats:
    return squared(np.log1p(prediction), np.log1p(one_hot))


def deviance(power: float, prediction: Floats, one_hot: Floats) -> Floats:
    """Tweedie's, which is Poisson's at the power 1 and the gamma distribution's at 2."""
    return deviance_of_logs(power, np.log(prediction), one_hot)


def deviance_of_logs(power: float, logs: Floats, one_hot: Floats) -> Floats:
    """In place where it can be: exact permutation calls it on many millions of predictions."""
    if power == 1:
        half = np.exp(logs)
        half -= one_hot * logs
        half += xlogy(one_hot, one_hot) - one_hot
    else:
        half = (1 - power) * logs
        np.exp(half, out=half)
        if power == 2:
            half *= one_hot
            half += logs
            half -= np.log(one_hot) + 1
        else:
            factor = np.exp(logs)
            factor *= 1 / (2 - power)
            factor -= one_hot / (1 - power)
            half *= factor
            half += (one_hot.clip(min=0) if power < 0 else one_hot) ** (2 - power) / (
                (1 - power) * (2 - power)
            )
    return _mean(np.add(half, half, out=half))


def pinball(levels: tuple[float, ...], prediction: Floats, one_hot: Floats) -> Floats:
    shortfall = one_hot - prediction
    loss = shortfall * np.array(levels)
    return _mean(np.subtract(loss, np.minimum(shortfall, 0, out=shortfall), out=loss))


def brier(prediction: Floats, one_hot: Floats) -> Floats:
    return _total(_squared_errors(prediction, one_hot))


def log_loss(prediction: Floats, one_hot: Floats) -> Floats:
    binary = one_hot.shape[-1] == 1
    own_class = np.abs(1 - one_hot - prediction)[..., 0] if binary else _total(prediction * one_hot)
    return np.asarray(-np.log(np.clip(own_class, EPSILON, 1 - EPSILON)))


def mistake(prediction: Floats, one_hot: Floats) -> Floats:
    if one_hot.shape[-1] == 1:
        return np.asarray((prediction[..., 0] > 0.5) != one_hot[..., 0], np.float64)
    return np.asarray(prediction.argmax(axis=-1) != one_hot.argmax(axis=-1), np.float64)


def label_log_loss(prediction: Floats, one_hot: Floats) -> Floats:
    return _mean(-np.log(np.clip(np.abs(1 - one_hot - prediction), EPSILON, 1 - EPSILON)))


def any_label_wrong(prediction: Floats, one_hot: Floats) -> Floats:
    return np.asarray(((prediction > 0.5) != one_hot).any(axis=-1), np.float64)
