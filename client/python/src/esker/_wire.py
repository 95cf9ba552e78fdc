"""Frames and fields, as docs/reference/protocol.md lays them out. No I/O."""

import struct
from collections.abc import Container, Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple, TypeAlias

from .errors import EskerError, InvalidArgument, LimitExceeded, MalformedFrame, from_code

VERSION = 1
MAX_FRAME_BYTES = 64 << 20
HEADER = struct.Struct("<IIB")
# The length counts the id and the kind.
COUNTED_HEADER_BYTES = 5
# Those, a timeout, a predecessor, and a write's id at a later try.
ROOM_FOR_OWN_FIELDS = 99


class Request(IntEnum):
    HELLO = 0x01
    PING = 0x02
    REPORT = 0x03
    WRITE = 0x10
    GET = 0x20
    SCAN = 0x21
    COUNT = 0x22
    HISTORY = 0x23
    CHANGES = 0x24
    DIFF = 0x25
    LOG = 0x28
    CREATE = 0x40
    ALTER = 0x41
    DROP = 0x42
    LIST = 0x43
    STATUS = 0x44
    FLUSH = 0x45
    COMPACT = 0x46
    ADD_PIN = 0x47
    DROP_PIN = 0x48
    LIST_PINS = 0x49
    BEGIN_IMPORT = 0x4A
    SHOW_ALIAS = 0x4B
    SET_ALIAS = 0x4C
    BRANCH = 0x4D
    REVERT = 0x4E
    ERASE = 0x4F
    BEGIN_LOAD = 0x50
    ADD_CHUNK = 0x52
    PUBLISH_LOAD = 0x53
    ABORT_LOAD = 0x54
    CREATE_VIEW = 0x58
    LIST_VIEWS = 0x59
    REBUILD_VIEW = 0x5A
    RECONCILE_VIEW = 0x5B


ERROR = 0x80

Fields: TypeAlias = dict[int, bytes]


class Reply(NamedTuple):
    id: int
    kind: int
    payload: bytes

    def fields(self) -> Iterator[tuple[int, bytes]]:
        payload, at = self.payload, 0
        try:
            while at < len(payload):
                tag, length, shift = payload[at], 0, 0
                while payload[at := at + 1] & 0x80:
                    length |= (payload[at] & 0x7F) << shift
                    shift += 7
                start = at + 1
                at = start + (length | payload[at] << shift)
                if at > len(payload):
                    raise IndexError
                yield tag, payload[start:at]
        except IndexError:
            raise MalformedFrame("a field of a reply is cut short") from None

    def error(self) -> EskerError | None:
        if self.kind != ERROR:
            return None
        fields = dict(self.fields())
        code, message = (fields.get(tag, b"").decode(errors="replace") for tag in (0x01, 0x02))
        return from_code(code, message, any(fields.get(0x03, b"")))


def split(fields: Iterable[tuple[int, bytes]], openers: Container[int]) -> list[Fields]:
    """Each field that opens an item, with those that follow it."""
    items: list[Fields] = []
    for tag, value in fields:
        if tag in openers:
            items.append({})
        if items:
            items[-1][tag] = value
    return items


def frame(request_id: int, kind: Request, fields: bytes) -> bytes:
    check_length(length := COUNTED_HEADER_BYTES + len(fields))
    return HEADER.pack(length, request_id, kind) + fields


def check_length(length: int) -> None:
    if length > MAX_FRAME_BYTES:
        raise LimitExceeded(f"a request holds {MAX_FRAME_BYTES} bytes at most, and not {length}")


def field(tag: int, value: bytes | None) -> bytes:
    """Like the encoders below, it gives nothing for `None`."""
    if value is None:
        return b""
    head, length = [tag], len(value)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    head.append(length)
    return bytes(head) + value


def text(tag: int, value: str | None) -> bytes:
    return b"" if value is None else field(tag, value.encode())


def uint(tag: int, value: int | None) -> bytes:
    return b"" if value is None else field(tag, eight_bytes(value).rstrip(b"\0"))


def flag(tag: int, value: bool) -> bytes:
    return uint(tag, 1) if value else b""


def eight_bytes(value: int) -> bytes:
    try:
        return struct.pack("<Q", value)
    except struct.error:
        raise InvalidArgument(f"{value!r} is not a whole number from 0 to 2**64 - 1") from None


def to_int(value: bytes) -> int:
    return int.from_bytes(value, "little")
