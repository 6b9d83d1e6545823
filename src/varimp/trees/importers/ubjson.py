"""Read the part of Universal Binary JSON that XGBoost writes."""

import struct
from typing import Any

import numpy as np

_CODES = {b"i": "b", b"U": "B", b"I": "h", b"l": "i", b"L": "q", b"d": "f", b"D": "d"}
_SCALARS = {marker[0]: struct.Struct(">" + code) for marker, code in _CODES.items()}
_DTYPES = {marker[0]: np.dtype(">" + code) for marker, code in _CODES.items()}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_OBJECT, _OBJECT_END, _ARRAY, _TYPED, _STRING = b"{}[$S"
_length_at = struct.Struct(">xQ").unpack_from  # XGBoost writes every length as a marker and 8 bytes.
_LENGTH_SIZE = 9


def decode(data: bytes) -> Any:
    """Typed arrays come back as NumPy views of `data`."""
    try:
        value, end = _value(data, 0)
    except struct.error as error:
        raise ValueError("it ends early") from error
    if end != len(data):
        raise ValueError("there is more after its end")
    return value


def _value(data: bytes, at: int) -> tuple[Any, int]:
    marker = data[at]
    if marker == _ARRAY and data[at + 1] == _TYPED:
        (count,), dtype, start = _length_at(data, at + 4), _DTYPES[data[at + 2]], at + 4 + _LENGTH_SIZE
        return np.frombuffer(data, dtype, count, start), start + count * dtype.itemsize
    if marker == _STRING:
        return _text(data, at + 1)
    if marker == _OBJECT:
        members, at = {}, at + 1
        while data[at] != _OBJECT_END:
            key, at = _text(data, at)
            members[key], at = _value(data, at)
        return members, at + 1
    if marker == _ARRAY:
        (count,), items, at = _length_at(data, at + 2), [], at + 2 + _LENGTH_SIZE
        for _ in range(count):
            item, at = _value(data, at)
            items.append(item)
        return items, at
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at + 1
    return _SCALARS[marker].unpack_from(data, at + 1)[0], at + 1 + _SCALARS[marker].size


def _text(data: bytes, at: int) -> tuple[str, int]:
    end = at + _LENGTH_SIZE + _length_at(data, at)[0]
    return data[at + _LENGTH_SIZE : end].decode(), end
