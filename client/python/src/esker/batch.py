"""Operations that commit together or not at all."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import index
from typing import Any, Self, TypedDict, Unpack

from . import _wire as wire
from ._values import (
    Duration,
    Key,
    body_bytes,
    filter_text,
    json_bytes,
    key_bytes,
    key_range,
    nanoseconds,
)
from .errors import InvalidArgument
from .vectors import UNNAMED, AnyVector, Vector, bundle, dense_bytes


class PutOptions(TypedDict, total=False):
    vector: Vector | None
    # By name. In a patch, `None` takes one away.
    vectors: Mapping[str, AnyVector | None] | None
    # It expires this long after its commit...
    ttl: Duration | None
    # ...or at this timestamp.
    expires_at: int | None
    # The `commit_ts` that the key must have, or 0 if it must be absent.
    if_version: int | None


@dataclass(frozen=True, slots=True)
class Source:
    """A batch's place in a stream. One that is stored already is a repeat, and is ignored.

    Batches must arrive in the order of their seqs: one that comes late raises `OutOfOrder`.

    follows: the seq that the partition must be at, or the batch is refused.
    """

    stream: str
    seq: int
    partition: int = 0
    epoch: int = 0
    follows: int | None = None

    def _encode(self) -> bytes:
        numbers = {0x07: self.partition, 0x08: self.epoch, 0x09: self.seq, 0x0A: self.follows}
        return wire.text(0x06, self.stream) + b"".join(wire.uint(*it) for it in numbers.items())


class Batch:
    """Each method adds an operation and returns the batch. Each operation sees those before it.

    source: its place in a stream, by which a program that starts again can skip what it has sent.
    commit_ts, more: on a source clock, its timestamp, and whether the partition has more at it.
    message: why the commit is made, for history, the log and the feed.
    """

    def __init__(
        self,
        source: Source | None = None,
        *,
        commit_ts: int | None = None,
        more: bool = False,
        message: str | None = None,
    ) -> None:
        self._length = 0
        self._encoded = bytearray(source._encode() if source else b"")
        self._encoded += (
            wire.uint(0x0C, commit_ts) + wire.flag(0x0D, more) + wire.text(0x1A, message)
        )

    def put(self, key: Key, body: Any, **options: Unpack[PutOptions]) -> Self:
        """Replaces the document, vectors included. Bytes and str stay as they are; the rest is JSON."""
        opening = wire.field(0x11, key_bytes(key)) + wire.field(0x20, body_bytes(body))
        if named := options.get("vectors"):
            options["vectors"] = {name: it for name, it in named.items() if it is not None}
        return self._add(opening + _put_options(**options))

    def patch(
        self, key: Key, patch: Any, *, must_exist: bool = False, **options: Unpack[PutOptions]
    ) -> Self:
        """A JSON merge patch: `None` removes a member. Vectors and expiry stay unless given."""
        opening = wire.field(0x13, key_bytes(key)) + wire.flag(0x25, must_exist)
        return self._add(opening + wire.field(0x20, body_bytes(patch)) + _put_options(**options))

    def delete(self, key: Key, *, if_version: int | None = None) -> Self:
        return self._add(wire.field(0x12, key_bytes(key)) + wire.uint(0x21, if_version))

    def delete_range(
        self, start: Key | None = None, end: Key | None = None, *, prefix: Key | None = None
    ) -> Self:
        """`end` is spared. It costs as much as one put, however many keys it covers."""
        if start is None and end is None and prefix is None:
            raise InvalidArgument("give start, end or prefix; prefix='' means every key")
        if start is not None and end is not None and key_bytes(end) < key_bytes(start):
            raise InvalidArgument("the range ends before it starts")
        lowest, spared = key_range(prefix, start, end)
        return self._add(wire.field(0x14, lowest) + wire.field(0x26, spared))

    def delete_where(self, where: str, params: Mapping[str, Any] | None = None) -> Self:
        bound = json_bytes(dict(params)) if params else None
        return self._add(wire.text(0x15, filter_text(where) or "") + wire.field(0x27, bound))

    def increment(self, key: Key, by: int = 1) -> Self:
        """Changes a counter, which reads as {"counter": N}."""
        return self._change(key, {"increment": index(by)})

    def add(self, key: Key, *members: str) -> Self:
        """Adds to a set, which reads as {"set": [...]}."""
        return self._change(key, {"add": members})

    def remove(self, key: Key, *members: str) -> Self:
        return self._change(key, {"remove": members})

    def __len__(self) -> int:
        return self._length

    def _change(self, key: Key, change: Mapping[str, Any]) -> Self:
        return self._add(wire.field(0x16, key_bytes(key)) + wire.field(0x20, json_bytes(change)))

    def _add(self, operation: bytes) -> Self:
        self._encoded += operation
        self._length += 1
        return self


def _put_options(
    vector: Vector | None = None,
    vectors: Mapping[str, AnyVector | None] | None = None,
    ttl: Duration | None = None,
    expires_at: int | None = None,
    if_version: int | None = None,
) -> bytes:
    expiry = wire.uint(0x22, nanoseconds(ttl)) + wire.uint(0x23, expires_at)
    fields = expiry + wire.uint(0x21, if_version)
    if not vectors:
        return fields if vector is None else fields + wire.field(0x24, dense_bytes(vector))
    if vector is not None and UNNAMED in vectors:
        raise InvalidArgument("the unnamed vector is given twice")
    return fields + wire.field(
        0x28, bundle(vectors if vector is None else {UNNAMED: vector, **vectors})
    )
