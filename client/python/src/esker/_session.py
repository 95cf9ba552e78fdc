"""Connections that are kept for reuse, and the rules for sending a request again."""

import os
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from . import _wire as wire
from ._address import Address
from ._attempt import Attempt, Writer, in_doubt
from ._connection import Connection, Lost
from ._wire import Reply, Request
from .errors import EskerError, Timeout, Unavailable

T = TypeVar("T")

MAX_IDLE_CONNECTIONS = 16
# How long the daemon may stay silent past the client's timeout, and if the client has none.
GRACE_SECONDS = 2.0
SILENCE_SECONDS = 60.0
PAUSE_SECONDS = 0.05

# Bulk writes wait this long for the daemon to have room, unless the client has a timeout.
ROOM_SECONDS = 300.0

# These have no id, so they are never sent twice.
_CHANGES = {
    Request.CREATE,
    Request.ALTER,
    Request.DROP,
    Request.COMPACT,
    Request.ADD_PIN,
    Request.DROP_PIN,
    Request.SET_ALIAS,
    Request.CREATE_VIEW,
    Request.REBUILD_VIEW,
    Request.RECONCILE_VIEW,
}
_UNHURRIED = {
    Request.FLUSH,
    Request.COMPACT,
    Request.ADD_CHUNK,
    Request.PUBLISH_LOAD,
    Request.RECONCILE_VIEW,
}


class Session:
    """A call has a connection to itself, so threads share a session without waiting."""

    def __init__(
        self, address: Address, token: str | None, timeout: float | None, retry_for: float
    ) -> None:
        self.address, self._timeout = address, timeout
        self._token, self._retry_for = token, retry_for
        self._idle: deque[Connection] = deque()
        self._writers: deque[Writer] = deque()
        weakref.finalize(self, _close_all, self._idle)

    def call(self, collection: str | None, kind: Request, fields: bytes = b"") -> Reply:
        return self.patiently(lambda: self.call_once(collection, kind, fields))

    def call_once(self, collection: str | None, kind: Request, fields: bytes) -> Reply:
        reply = self._exchange(collection, kind, lambda _: fields)
        if error := reply.error():
            raise error
        return reply

    def write(self, collection: str, kind: Request, fields: bytes) -> Reply:
        """A write or a publication, which takes effect once however often it is sent."""

        def once() -> Reply:
            reply = self._exchange(collection, kind, lambda to: it.begin_try(to, it.number))
            if error := reply.error():
                raise it.refused(error)
            return reply

        with self.writer() as writer:
            it = Attempt(writer, fields)
            try:
                return self.patiently(once)
            except EskerError as failure:
                raise it.explain(failure) from None

    def patiently(
        self,
        attempt: Callable[[], T],
        progress: Callable[[], object] = lambda: None,
    ) -> T:
        """Repeats `attempt` while the daemon is away. The wait starts anew when `progress` changes."""
        deadline, reached = 0.0, None
        while True:
            try:
                return attempt()
            except Unavailable:
                if not deadline or progress() is not reached:
                    deadline, reached = time.monotonic() + self._retry_for, progress()
                if time.monotonic() >= deadline:
                    raise
            time.sleep(PAUSE_SECONDS)

    def timeout_field(self, default: float | None) -> bytes:
        seconds = default if self._timeout is None else self._timeout
        return wire.uint(0x02, None if seconds is None else round(seconds * 1000))

    @contextmanager
    def writer(self) -> Iterator[Writer]:
        """They are reused, so that a program takes up little of the daemon's memory of clients."""
        try:
            # A forked process must not go on with the numbers of its parent.
            while (writer := self._writers.pop()).pid != os.getpid():
                pass
        except IndexError:
            writer = Writer()
        try:
            yield writer
        finally:
            self._writers.append(writer)

    @contextmanager
    def connection(self, collection: str | None, room: float | None) -> Iterator[Connection]:
        """Any exception closes it, Ctrl-C included, since a reply may still be on its way."""
        connection = self._take_idle(collection) or self._connect(collection)
        try:
            connection.wait_at_most(self._patience(room))
            yield connection
        except BaseException:
            connection.close()
            raise
        # A write's second try must say which collection the first went to.
        if collection and not connection.collection_id:
            return connection.close()
        self._idle.append(connection)
        _close_all(self._idle, keep=MAX_IDLE_CONNECTIONS)

    def close(self) -> None:
        _close_all(self._idle)

    def _exchange(
        self, collection: str | None, kind: Request, fields: Callable[[Connection], bytes]
    ) -> Reply:
        room = ROOM_SECONDS if kind is Request.ADD_CHUNK else None
        with self.connection(collection, room) as connection:
            try:
                connection.send(kind, self.timeout_field(room) + fields(connection))
                while kind in _UNHURRIED and not connection.hears_within(self._patience(None)):
                    self._check_alive(collection)
                return connection.receive()
            except Lost as lost:
                raise (in_doubt(lost.cause) if kind in _CHANGES else lost.cause) from None

    def _check_alive(self, collection: str | None) -> None:
        """Long work may go on for as long as the daemon answers a handshake, if only to refuse it."""
        with suppress(EskerError):
            try:
                self._connect(collection).close()
            except Timeout as silence:
                raise Lost(silence) from None

    def _patience(self, room: float | None) -> float:
        if self._timeout is None:
            return (room or 0) + SILENCE_SECONDS
        return self._timeout + GRACE_SECONDS

    def _connect(self, collection: str | None) -> Connection:
        connection = Connection(self.address.open(self._patience(None)), collection)
        try:
            connection.greet(self._token)
        except BaseException:
            connection.close()
            raise
        return connection

    def _take_idle(self, collection: str | None) -> Connection | None:
        # No lock, which a fork could leave held: whichever thread removes a connection has it.
        for connection in reversed(self._idle.copy()):
            if connection.collection != collection:
                continue
            try:
                self._idle.remove(connection)
            except (ValueError, IndexError):
                continue
            if connection.is_usable():
                return connection
            connection.close()
        return None


def _close_all(idle: deque[Connection], keep: int = 0) -> None:
    while len(idle) > keep:
        try:
            idle.popleft().close()
        except IndexError:
            return
