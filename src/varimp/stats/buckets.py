"""Each value's error, split over a few dozen buckets of rows.

That is enough to pair two columns, or two results from the same rows, and says nothing about any one row.
"""

import hashlib

import numpy as np
import pandas as pd
from scipy import sparse

from varimp.arrays import Floats, Ints

N_BUCKETS = 48


def bucket_of(positions: Ints) -> Ints:
    """Each run of 48 is turned by a hash, so the buckets are even and follow no cycle in the rows."""
    turns = pd.util.hash_array((positions // N_BUCKETS).astype(np.int64)) % np.uint64(N_BUCKETS)
    return np.asarray((positions + turns.astype(np.intp)) % N_BUCKETS)


def in_buckets(parts: Floats) -> Floats:
    """Sums (features, buckets) of the observations' `parts` (features, observations)."""
    n_parts = parts.shape[1]
    buckets = bucket_of(np.arange(n_parts))
    members = sparse.csc_array((np.ones(n_parts), buckets, np.arange(n_parts + 1)), (N_BUCKETS, n_parts))
    return np.array([members @ one for one in parts]).reshape(len(parts), N_BUCKETS)


def scaled_to(buckets: Floats, variance: Floats) -> Floats:
    """The buckets give the correlations, and all the rows a better variance. Five digits keep files small."""
    own = np.square(buckets).sum(axis=1)
    scaled = buckets * np.sqrt(np.nan_to_num(variance) / np.where(own > 0, own, np.inf))[:, None]
    mantissa, exponent = np.frexp(np.nan_to_num(scaled))
    return np.asarray(np.ldexp(np.trunc(mantissa * 2**16), exponent - 16))


def beyond(buckets: Floats, errors: Floats) -> Floats:
    """The part of each error that the buckets don't hold: from training, from the seed, or all of it."""
    return np.asarray(
        np.sqrt(np.maximum(errors**2 - (np.square(buckets).sum(axis=1) if buckets.size else 0), 0))
    )


def digest_of(*arrays: np.ndarray | None) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(b"-" if array is None else np.ascontiguousarray(array, np.float64).data)
    return digest.hexdigest()[:16]
