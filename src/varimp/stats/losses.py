"""Per-row losses. Each takes predictions (..., rows, outputs) and the ideal ones (rows, outputs)."""

import numpy as np
from scipy.special import xlogy

from varimp.arrays import Floats

EPSILON = float(np.finfo(np.float64).eps)


def _total(per_output: Floats) -> Floats:
    """Sum the last axis. NumPy's own sum is slow when that axis is short."""
    return per_output[..., 0] if per_output.shape[-1] == 1 else np.asarray(np.einsum("...k->...", per_output))


def _mean(per_output: Floats) -> Floats:
    return per_output[..., 0] if per_output.shape[-1] == 1 else _total(per_output) / per_output.shape[-1]


def _squared_errors(prediction: Floats, ideal: Floats) -> Floats:
    errors = prediction - ideal
    return np.square(errors, out=errors)


def squared(prediction: Floats, ideal: Floats) -> Floats:
    return _mean(_squared_errors(prediction, ideal))


def absolute(prediction: Floats, ideal: Floats) -> Floats:
    return _mean(np.abs(prediction - ideal))


def relative(prediction: Floats, ideal: Floats) -> Floats:
    return _mean(np.abs(prediction - ideal) / np.maximum(np.abs(ideal), EPSILON))


def squared_log(prediction: Floats, ideal: Floats) -> Floats:
    return squared(np.log1p(prediction), np.log1p(ideal))


def poisson(prediction: Floats, ideal: Floats) -> Floats:
    return 2 * _mean(xlogy(ideal, ideal) - ideal * np.log(prediction) + prediction - ideal)


def gamma(prediction: Floats, ideal: Floats) -> Floats:
    return 2 * _mean(np.log(prediction / ideal) + ideal / prediction - 1)


def brier(prediction: Floats, ideal: Floats) -> Floats:
    return _total(_squared_errors(prediction, ideal))


def log_loss(prediction: Floats, ideal: Floats) -> Floats:
    binary = ideal.shape[-1] == 1
    own_class = np.abs(1 - ideal - prediction)[..., 0] if binary else _total(prediction * ideal)
    return np.asarray(-np.log(np.clip(own_class, EPSILON, 1 - EPSILON)))


def mistake(prediction: Floats, ideal: Floats) -> Floats:
    if ideal.shape[-1] == 1:
        return np.asarray((prediction[..., 0] > 0.5) != ideal[..., 0], np.float64)
    return np.asarray(prediction.argmax(axis=-1) != ideal.argmax(axis=-1), np.float64)
