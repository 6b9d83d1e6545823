"""Sets as arrays of 64-bit words, and hashed random numbers."""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from varimp.kernels.jit import compiled_by, step

type Words = NDArray[np.uint64]

ONE = np.uint64(1)


def _count_trailing_zeros(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.cttz(arguments[0], context.get_constant(types.boolean, True))


@compiled_by(lambda word: types.int64, _count_trailing_zeros)
def lowest_bit(word: np.uint64) -> int:
    """The position of the lowest set bit. The word must not be 0."""
    return (int(word) & -int(word)).bit_length() - 1


@compiled_by(
    lambda word: types.int64, lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])
)
def count_bits(word: Any) -> int:
    return int(word).bit_count()


@step
def add_member(words: Words, member: Any) -> None:
    words[np.uint32(member) >> 6] |= ONE << np.uint64(member & 63)


@step
def is_member(words: Words, member: Any) -> np.int64:
    """1 or 0, so that callers can count with it instead of branching."""
    return np.int64((words[np.uint32(member) >> 6] >> np.uint64(member & 63)) & ONE)


@step
def mix(key: np.uint64, salt: int) -> np.uint64:
    """Output number `salt` of the SplitMix64 generator seeded with `key`."""
    word = key + np.uint64(salt + 1) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@step
def draw_below(key: np.uint64, salt: int, bound: int) -> np.uint32:
    """A random whole number in [0, bound), fixed by the key and the salt."""
    return np.uint32(((mix(key, salt) >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32))
