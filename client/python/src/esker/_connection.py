"""One socket to the daemon."""

import os
import ssl
import time

from . import _wire as wire
from ._address import Address
from ._socket import Socket
from ._wire import Reply, Request
from .errors import EskerError, MalformedFrame, Timeout, TlsFailed, Unavailable


class Lost(Exception):
    """The connection ended, with requests unanswered. After a farewell they were not taken."""

    def __init__(self, cause: EskerError, is_farewell: bool = False) -> None:
        self.cause, self.is_farewell = cause, is_farewell


def hello(collection: str | None, token: str | None) -> bytes:
    versions = wire.uint(0x03, wire.VERSION) + wire.uint(0x04, wire.VERSION)
    return wire.text(0x01, collection) + versions + wire.text(0x05, token)


class Connection:
    def __init__(self, opened: Socket, address: Address, collection: str | None) -> None:
        self.collection, self.socket, self.address = collection, opened, address
        # What a daemon with a shared store has said of itself, and whether it has since seemed unwell.
        self.role: str | None = None
        self.writer: str | None = None
        self.epoch, self.is_cut_off, self.is_suspect = 0, False, False
        self.is_for_spread_reads = False
        self._last_id, self._pid = 0, os.getpid()
        # What the name pointed to at the handshake, and how far the daemon's clock is from ours.
        self.collection_id, self._clock_offset = b"", 0

    async def greet(self, token: str | None) -> None:
        """Nothing is sent behind the handshake, so a refused connection leaves no change in doubt."""
        try:
            await self.send(Request.HELLO, hello(self.collection, token))
            reply = await self.receive()
        except Lost as lost:
            raise lost.cause from None
        if refusal := reply.error():
            raise refusal
        fields = dict(reply.fields())
        self.collection_id = fields.get(0x0D, b"")
        self.role, self.writer = (fields.get(it, b"").decode() or None for it in (0x6A, 0x6D))
        self.epoch, self.is_cut_off = wire.to_int(fields.get(0x6B, b"")), 0x6C in fields
        self._clock_offset = wire.to_int(fields.get(0x0C, b"")) - time.monotonic_ns()

    def now(self) -> int:
        """By the daemon's clock."""
        return time.monotonic_ns() + self._clock_offset

    def is_usable(self) -> bool:
        """Of an idle connection. The daemon says nothing unasked but farewell."""
        return self._pid == os.getpid() and self.socket.is_silent()

    async def send(self, kind: Request, fields: bytes) -> int:
        request_id = self._last_id % 0xFFFF_FFFF + 1
        try:
            await self.socket.send(wire.frame(request_id, kind, fields))
        except TimeoutError as cause:
            raise _lost(cause) from None
        except OSError:
            # Replies that came before still count, and the last may say why. `receive` finds out.
            pass
        self._last_id = request_id
        return request_id

    async def receive(self) -> Reply:
        length, request_id, kind = wire.HEADER.unpack(await self._read(wire.HEADER.size))
        if not wire.COUNTED_HEADER_BYTES <= length <= wire.MAX_FRAME_BYTES or kind < wire.ERROR:
            raise Lost(MalformedFrame("what answers at this address is not Esker"))
        reply = Reply(request_id, kind, await self._read(length - wire.COUNTED_HEADER_BYTES))
        if request_id == 0:
            cause = reply.error() or MalformedFrame("a reply has no id")
            raise Lost(cause, is_farewell=isinstance(cause, Unavailable))
        return reply

    def close(self) -> None:
        self.socket.raw.close()

    async def _read(self, length: int) -> bytes:
        try:
            received = await self.socket.receive(length)
        except OSError as cause:
            raise _lost(cause) from None
        if len(received) < length:
            raise Lost(Unavailable("the daemon closed the connection", retryable=True))
        return received


def _lost(cause: OSError) -> Lost:
    if isinstance(cause, TimeoutError):
        return Lost(Timeout("the daemon did not answer in time", retryable=True))
    if isinstance(cause, ssl.SSLError) and "ALERT" in (cause.reason or ""):
        return Lost(TlsFailed(f"the daemon refused this client's certificate: {cause.reason}"))
    return Lost(Unavailable(f"the connection was lost: {cause}", retryable=True))
