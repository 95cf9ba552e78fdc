"""Dense and sparse vectors, and the bundles in which the named ones travel."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from .errors import InvalidArgument, MalformedFrame

Floats: TypeAlias = npt.NDArray[np.float32]

# Stands for the unnamed vector wherever a name is needed.
UNNAMED = "vector"

_MARK = b"\xff" * 4
# The length of a part's name, its form, and the length of its numbers.
_PART = struct.Struct("<BBI")
_DENSE, _SPARSE, _REMOVED = range(3)
_PAIR = np.dtype([("index", "<u4"), ("value", "<f4")])


@dataclass(frozen=True, slots=True, eq=False)
class SparseVector:
    """The values that are not zero, and their indices. One that the daemon gives has two arrays."""

    indices: npt.ArrayLike
    values: npt.ArrayLike


Vector: TypeAlias = npt.ArrayLike
# A sparse one may also be a dict or an object with `indices` and `values`, or a row of SciPy.
AnyVector: TypeAlias = Vector | SparseVector | Mapping[str, npt.ArrayLike]
Named: TypeAlias = dict[str, Floats | SparseVector]


def dense_bytes(vector: Any) -> bytes:
    floats = np.asarray(vector, dtype="<f4")
    # Models give one vector as a batch of one.
    if floats.ndim == 0 or floats.size != floats.shape[-1]:
        raise InvalidArgument(f"a vector has one dimension, and this has the shape {floats.shape}")
    return floats.tobytes()


def sparse_pairs(vector: Any) -> npt.NDArray[Any] | None:
    """By rising index. `None` if it is dense."""
    if isinstance(vector, Mapping):
        if vector.keys() != {"indices", "values"}:
            raise InvalidArgument("a sparse vector as a dict has just 'indices' and 'values'")
        vector = SparseVector(**vector)
    elif hasattr(vector, "tocoo"):
        row = vector.reshape(-1).tocoo()
        if row.shape[-1] != vector.shape[-1]:
            raise InvalidArgument(f"a vector has one row, and this has the shape {vector.shape}")
        vector = SparseVector(row.col, row.data)
    elif not hasattr(vector, "indices"):
        return None
    indices, values = np.asarray(vector.indices), np.asarray(vector.values, dtype="<f4")
    if indices.ndim != 1 or indices.shape != values.shape:
        raise InvalidArgument(
            f"a sparse vector has {indices.size} indices and {values.size} values"
        )
    if indices.size and (
        indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >> 32
    ):
        raise InvalidArgument("the indices of a sparse vector are whole numbers below 2**32")
    pairs, order = np.empty(len(indices), _PAIR), np.argsort(indices)
    pairs["index"], pairs["value"] = indices[order], values[order]
    if (repeats := pairs["index"][1:][np.diff(pairs["index"]) == 0]).size:
        raise InvalidArgument(f"a sparse vector has index {repeats[0]} twice")
    return pairs


def bundle(vectors: Mapping[str, AnyVector | None]) -> bytes:
    """One that is `None` is for a patch to take away."""
    packed = bytearray(_MARK)
    for name, vector in ((it.encode(), vectors[it]) for it in sorted(vectors)):
        if len(name) > 255:
            raise InvalidArgument(f"{name!r:.40} is too long for a vector's name")
        if vector is None:
            form, numbers = _REMOVED, b""
        elif (pairs := sparse_pairs(vector)) is not None:
            form, numbers = _SPARSE, pairs.tobytes()
        else:
            form, numbers = _DENSE, dense_bytes(vector)
        packed += _PART.pack(len(name), form, len(numbers)) + name + numbers
    return bytes(packed)


def unbundle(packed: bytes) -> Named:
    vectors: Named = {}
    at = len(_MARK)
    while at < len(packed):
        name_length, form, length = _PART.unpack_from(packed, at)
        start = at + _PART.size + name_length
        name, numbers = packed[start - name_length : start].decode(), packed[start : start + length]
        if form == _SPARSE:
            pairs = np.frombuffer(numbers, _PAIR)
            vectors[name] = SparseVector(pairs["index"].copy(), pairs["value"].copy())
        elif form == _DENSE:
            vectors[name] = to_floats(numbers)
        else:
            raise MalformedFrame(f"form {form} of a vector is not known; upgrade the client")
        at = start + length
    return vectors


def to_floats(value: bytes) -> Floats:
    return np.frombuffer(value, "<f4").copy()
