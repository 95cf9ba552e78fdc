"""Cuts many records into batches, and stores their values as `esker import` does."""

import json
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sized,
)
from datetime import datetime, tzinfo
from decimal import Decimal
from numbers import Integral
from operator import length_hint
from typing import Any, TypeAlias, TypedDict, Unpack
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from ._input import Many, Record, Records, records_of
from ._iso8601 import is_date, time_text
from ._values import Key, is_missing, json_bytes
from .batch import Batch
from .errors import InvalidArgument
from .vectors import UNNAMED, AnyVector

BATCH_RECORDS = 1000
# Each batch must get its vectors within the timeout.
EMBEDDED_BATCH_RECORDS = 256
BATCH_BYTES = 1 << 20

_END = object()

KeyOf: TypeAlias = str | Callable[[Any], Key]
# One for each record: of the unnamed vector, or of several by their names.
Vectors: TypeAlias = Iterable[AnyVector | None] | Mapping[str, Iterable[AnyVector | None]]


class RecordOptions(TypedDict, total=False):
    key: KeyOf
    vectors: Vectors | None
    vector_field: str | Mapping[str, str] | None
    timezone: str | tzinfo | None


def batches_of(
    records: Records,
    status: Mapping[str, Any],
    message: str | None = None,
    **options: Unpack[RecordOptions],
) -> Many[Batch]:
    """`status` is that of the collection, for its schema."""
    for vectors in _by_name(options.get("vectors")).values():
        # The length of a sparse matrix is ambiguous, but its shape is not.
        count = vectors.shape[0] if hasattr(vectors, "shape") else length_hint(vectors, -1)
        if isinstance(records, Sized) and count not in (-1, len(records)):
            raise InvalidArgument(f"there are {len(records)} records and {count} vectors")
    cutter = _Cutter(status, message, **options)
    if isinstance(records, AsyncIterable):
        return cutter.cut_async(records)
    return cutter.cut(records_of(records))


def _by_name(given: Any) -> Mapping[str, Any]:
    if given is None:
        return {}
    return given if isinstance(given, Mapping) else {UNNAMED: given}


class _Cutter:
    def __init__(
        self,
        status: Mapping[str, Any],
        message: str | None,
        key: KeyOf = "id",
        vectors: Vectors | None = None,
        vector_field: str | Mapping[str, str] | None = UNNAMED,
        timezone: str | tzinfo | None = None,
    ) -> None:
        if vector_field == UNNAMED and not status["vector"]:
            vector_field = None
        self._key, self._message = key, message
        self._vectors = {name: iter(it) for name, it in _by_name(vectors).items()}
        members = _by_name(vector_field).items()
        self._members = {name: member for name, member in members if name not in self._vectors}
        self._zone = ZoneInfo(timezone) if isinstance(timezone, str) else timezone
        self._times = [field["name"] for field in status["fields"] if field["type"] == "time"]
        self._max_records = EMBEDDED_BATCH_RECORDS if status.get("embed") else BATCH_RECORDS
        self._batch, self._count = Batch(message=message), 0

    def cut(self, records: Iterable[Record]) -> Iterator[Batch]:
        yield from filter(None, map(self._add, records))
        yield from self._finish()

    async def cut_async(self, records: AsyncIterable[Record]) -> AsyncIterator[Batch]:
        async for record in records:
            if full := self._add(record):
                yield full
        for last in self._finish():
            yield last

    def _add(self, record: Record) -> Batch | None:
        """The batch, once it is full."""
        try:
            self._put(record)
        except (TypeError, ValueError) as error:
            error.add_note(f"This is about the record at index {self._count}.")
            raise
        self._count += 1
        if len(self._batch) < self._max_records and len(self._batch._encoded) < BATCH_BYTES:
            return None
        full, self._batch = self._batch, Batch(message=self._message)
        return full

    def _put(self, record: Record) -> None:
        key = self._key(record) if callable(self._key) else _key_in(record, self._key)
        vectors: dict[str, Any] = {name: next(it, _END) for name, it in self._vectors.items()}
        if any(it is _END for it in vectors.values()):
            raise InvalidArgument("there are more records than vectors")
        body: Any = record
        if isinstance(record, Mapping):
            vectors |= {name: _vector_in(record, member) for name, member in self._members.items()}
            body = _body(record, self._times, self._zone)
        self._batch.put(key, body, vector=vectors.pop(UNNAMED, None), vectors=vectors)

    def _finish(self) -> list[Batch]:
        if any(next(it, _END) is not _END for it in self._vectors.values()):
            raise InvalidArgument("there are more vectors than records")
        return [self._batch] if self._batch else []


def _key_in(record: Record, name: str) -> str:
    if not isinstance(record, Mapping):
        raise TypeError(f"{record!r:.40} is no dict; give dicts, a data frame or an Arrow table")
    value = record.get(name)
    if isinstance(value, bool) or not isinstance(value, str | Integral | UUID):
        kinds = "a string, an integer or a UUID"
        raise InvalidArgument(f"the key {name!r} must be {kinds}, and is {value!r}")
    return str(value)


def _vector_in(record: Record, name: str) -> AnyVector | None:
    value = record.get(name)
    try:
        listed = json.loads(value) if isinstance(value, str) else value
        if isinstance(listed, Mapping) and "indices" in listed:
            return listed
        return None if is_missing(listed) else np.asarray(listed, dtype="<f4")
    except (TypeError, ValueError):
        advice = "vector_field names another member, or None"
        raise InvalidArgument(f"{name!r} is no list of numbers; {advice}") from None


def _body(record: Record, times: list[str], zone: tzinfo | None) -> bytes:
    members = dict(record)
    for field in times:
        members = _with_zone(members, field, field, zone)
    try:
        return json_bytes(members)
    except (TypeError, ValueError):
        members = _without_nan(members)
    for name, value in members.items():
        try:
            json_bytes(value)
        except (TypeError, ValueError) as cause:
            raise InvalidArgument(
                f"column {name!r} holds {value!r:.40}, which JSON cannot"
            ) from cause
    return json_bytes(members)


def _without_nan(value: Any) -> Any:
    """A data frame marks what is missing with NaN."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return _without_nan(value[()])
    if isinstance(value, Mapping):
        return {name: _without_nan(member) for name, member in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float | np.floating | Decimal) and is_missing(value) else value


def _with_zone(value: Any, path: str, field: str, zone: tzinfo | None) -> Any:
    """A copy in which the times at `path`, whose dots lead inward, have a zone."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return _with_zone(value[()], path, field, zone)
    if isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return [_with_zone(item, path, field, zone) for item in value]
    if isinstance(value, Mapping):
        name, _, rest = (path, "", "") if path in value else path.partition(".")
        inner = {name: _with_zone(value[name], rest, field, zone)} if name in value else {}
        return {**value, **inner}
    if path or is_missing(value):
        return value
    if isinstance(value, np.datetime64) and not is_date(value):
        # A datetime keeps only microseconds, so it gives the offset and nothing else.
        text = time_text(value)
        naive = datetime.fromisoformat(text)
        return text + _in_zone(naive, field, zone).isoformat().removeprefix(naive.isoformat())
    if isinstance(value, datetime) and not value.tzinfo:
        return _in_zone(value, field, zone)
    return value


def _in_zone(value: datetime, field: str, zone: tzinfo | None) -> datetime:
    if zone is None:
        advice = "give timezone='UTC', or the zone that it is in"
        raise InvalidArgument(f"column {field!r} holds {value}, which has no time zone; {advice}")
    local = datetime.combine(value.date(), value.time(), zone)
    if local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset():
        problem = f"which a change of the clocks skips or repeats in {zone}"
        raise InvalidArgument(f"column {field!r} holds {value}, {problem}; give a fixed timezone")
    return value.replace(tzinfo=zone)
