"""MessagePack with numpy arrays: the encoding of journal records and checkpoint parts."""

from typing import Any, TypeVar

import msgspec
import numpy as np

from scorewatch.stats.arrays import object_array

_NUMBERS, _OBJECTS = 1, 2
# numpy's code for a type, such as "<f8", opens the bytes of an array of numbers.
_TYPE_BYTES = 3
_Decoded = TypeVar("_Decoded")


def _encode_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise NotImplementedError(type(value))
    if value.dtype == object:
        return msgspec.msgpack.Ext(_OBJECTS, msgspec.msgpack.encode(value.tolist()))
    return msgspec.msgpack.Ext(
        _NUMBERS, b"".join([value.dtype.str.encode(), np.ascontiguousarray(value).data])
    )


def _decode_array(code: int, data: memoryview) -> Any:
    if code == _OBJECTS:
        return object_array(msgspec.msgpack.decode(data))
    # The copy aligns the numbers, and frees the message.
    return np.frombuffer(data[_TYPE_BYTES:], bytes(data[:_TYPE_BYTES]).decode()).copy()


def encode(value: object) -> bytes:
    """Arrays must have one dimension."""
    return msgspec.msgpack.encode(value, enc_hook=_encode_array)


def decode(data: bytes, shape: type[_Decoded] | Any = Any) -> _Decoded:
    decoded: _Decoded = msgspec.msgpack.decode(data, type=shape, ext_hook=_decode_array)
    return decoded
