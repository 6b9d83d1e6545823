"""Read the part of Universal Binary JSON that XGBoost writes."""

import re
import struct
from contextlib import suppress
from typing import Any

import numpy as np

_CODES = {b"i": "b", b"U": "B", b"I": "h", b"l": "i", b"L": "q", b"d": "f", b"D": "d"}
_SCALARS = {marker[0]: struct.Struct(">" + code) for marker, code in _CODES.items()}
_DTYPES = {marker[0]: np.dtype(">" + code) for marker, code in _CODES.items()}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_OBJECT, _OBJECT_END, _ARRAY, _TYPED, _STRING = b"{}[$S"
_length_at = struct.Struct(">xQ").unpack_from  # XGBoost writes every length as a marker and 8 bytes.
_LENGTH_SIZE = 9
_TYPED_HEADER = re.compile(rb"\[\$.#L\0\0\0\0(....)", re.DOTALL)


class Records:
    """An array of objects that all have the same typed arrays, read member by member.

    The trees are nearly all of a model. Splitting them at their arrays' headers in one call is several
    times quicker than stepping through them, and a header is too long to turn up among numbers by chance.
    """

    def __init__(self, data: bytes, at: int, count: int) -> None:
        self.first = _value(data, at)[0]
        self.end = _value(data, data.rindex(data[at : _text(data, at + 1)[1]]))[1]
        self._keys = [key for key, member in self.first.items() if isinstance(member, np.ndarray)]
        self._count = count
        self._parts = _TYPED_HEADER.split(memoryview(data)[at : self.end])[1:]
        if len(self._parts) != 2 * count * len(self._keys):
            raise ValueError("its trees differ in form")

    def __len__(self) -> int:
        return self._count

    def member(self, key: str, count: int) -> tuple[Any, Any]:
        """The lengths of one member of the first `count` objects, and their values end to end."""
        place = 2 * self._keys.index(key)
        stride = 2 * len(self._keys)
        dtype = self.first[key].dtype
        lengths = np.frombuffer(b"".join(self._parts[place::stride][:count]), ">u4").astype(np.int64)
        pairs = zip(self._parts[place + 1 :: stride], (lengths * dtype.itemsize).tolist(), strict=False)
        return lengths, np.frombuffer(b"".join([part[:size] for part, size in pairs]), dtype, lengths.sum())


def decode(data: bytes) -> Any:
    """Typed arrays come back as NumPy views of `data`, and the trees as `Records`."""
    try:
        value, end = _value(data, 0)
    except struct.error as error:
        raise ValueError("it ends early") from error
    if end != len(data):
        raise ValueError("there is more after its end")
    return value


def last_member(data: bytes, key: str) -> Any:
    """The last value with this key, without reading what comes before it."""
    encoded = b"L" + len(key).to_bytes(8) + key.encode()
    try:
        return _value(data, data.rindex(encoded) + len(encoded))[0]
    except (ValueError, struct.error) as error:
        raise ValueError(f"it has no {key}") from error


def _value(data: bytes, at: int) -> tuple[Any, int]:
    marker = data[at]
    if marker == _ARRAY and data[at + 1] == _TYPED:
        (count,) = _length_at(data, at + 4)
        dtype = _DTYPES[data[at + 2]]
        start = at + 4 + _LENGTH_SIZE
        return np.frombuffer(data, dtype, count, start), start + count * dtype.itemsize
    if marker == _STRING:
        return _text(data, at + 1)
    if marker == _OBJECT:
        members, at = {}, at + 1
        while data[at] != _OBJECT_END:
            key, at = _text(data, at)
            members[key], at = _trees(data, at) if key == "trees" else _value(data, at)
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


def _trees(data: bytes, at: int) -> tuple[Any, int]:
    if data[at] == _ARRAY and (count := _length_at(data, at + 2)[0]):
        with suppress(ValueError):  # Trees that differ in form are stepped through.
            records = Records(data, at + 2 + _LENGTH_SIZE, count)
            return records, records.end
    return _value(data, at)


def _text(data: bytes, at: int) -> tuple[str, int]:
    end = at + _LENGTH_SIZE + _length_at(data, at)[0]
    return data[at + _LENGTH_SIZE : end].decode(), end
