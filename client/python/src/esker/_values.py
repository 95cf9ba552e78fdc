"""From Python's values to the bytes of fields."""

import json
from collections.abc import Iterable
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Integral
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np

from ._iso8601 import duration_text, time_text
from .errors import InvalidArgument

Key: TypeAlias = str | bytes | int | UUID
# A number means seconds.
Duration: TypeAlias = float | timedelta


def key_bytes(key: Key) -> bytes:
    if isinstance(key, str):
        return key.encode(errors="surrogateescape")
    if isinstance(key, bytes):
        return key
    if isinstance(key, bool) or not isinstance(key, Integral | UUID):
        raise TypeError(f"a key is str, bytes, int or UUID, and not {type(key).__name__}")
    return str(key).encode()


def key_text(key: bytes) -> str:
    """Bytes that are not UTF-8 are escaped as in file names, so the key still finds its row."""
    return key.decode(errors="surrogateescape")


def key_range(prefix: Key | None, start: Key | None, end: Key | None) -> tuple[bytes, bytes | None]:
    """The keys that have the prefix and also lie from `start` to just before `end`."""
    lowest = key_bytes(b"" if prefix is None else prefix)
    ends = [] if end is None else [key_bytes(end)]
    if stem := lowest.rstrip(b"\xff"):
        ends.append(stem[:-1] + bytes([stem[-1] + 1]))
    lowest = lowest if start is None else max(lowest, key_bytes(start))
    return lowest, max(lowest, min(ends)) if ends else None


def body_bytes(body: Any) -> bytes:
    if isinstance(body, bytes | bytearray | memoryview):
        return bytes(body)
    return body.encode() if isinstance(body, str) else json_bytes(body)


def is_missing(value: Any) -> bool:
    """Whether it is None, NaN, or the NaT or NA of NumPy or pandas."""
    if isinstance(value, float | Decimal | date | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)  # noqa: PLR0124
    return value is None or type(value).__name__ == "NAType"


class _HasDecimal(Exception):
    pass


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        raise _HasDecimal
    if not isinstance(value, np.floating) and is_missing(value):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, np.datetime64):
        return time_text(value)
    if isinstance(value, timedelta | np.timedelta64):
        return duration_text(value)
    # Of these two, `item` would turn a time into a count of nanoseconds.
    if isinstance(value, np.void) and value.dtype.names:
        return [value[name] for name in value.dtype.names]
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return value[()]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray | set | frozenset):
        return list(value)
    raise TypeError(f"{type(value).__name__} has no form in JSON")


_JSON = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)


def _json(value: Any) -> str:
    """The standard encoder cannot write a number with more digits than a float has."""
    try:
        return _JSON.encode(value)
    except _HasDecimal:
        if isinstance(value, Decimal):
            return str(value) if value.is_finite() else _JSON.encode(float(value))
        if isinstance(value, dict):
            # An object of one member has the encoder spell the name.
            members = (_JSON.encode({name: 0})[1:-2] + _json(it) for name, it in value.items())
            return "{" + ",".join(members) + "}"
        return "[" + ",".join(map(_json, value)) + "]"


def json_bytes(value: Any) -> bytes:
    try:
        return _json(value).encode()
    except ValueError as cause:
        advice = "; write None for NaN" if "float" in str(cause) else ""
        raise InvalidArgument(f"{cause}{advice}") from None


def nanoseconds(span: Duration | None) -> int | None:
    if isinstance(span, timedelta):
        return span // timedelta(microseconds=1) * 1000
    return None if span is None else round(span * 1e9)


def seconds(span: Duration) -> float:
    return span.total_seconds() if isinstance(span, timedelta) else span


def filter_text(where: str | None) -> str | None:
    if where is not None and not isinstance(where, str):
        example = "where='a = :a', params={'a': 1}"
        raise TypeError(f"where takes a filter as text, such as {example}, and not {where!r:.40}")
    return where


def names(given: str | Iterable[str]) -> Iterable[str]:
    """One name is not to be taken for a list of letters."""
    return [given] if isinstance(given, str) else given
