"""Connections that are kept for reuse, and the rules for sending a request again."""

import os
import time
import weakref
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import TypeVar

from . import _wire as wire
from ._attempt import Attempt, Writer, in_doubt
from ._connection import Connection, Lost
from ._runtime import Runtime
from ._servers import ENDS_OF_A_ROLE, FIRST_LOOK_SECONDS, Fitness, Purpose, Servers
from ._wire import Reply, Request
from .errors import EskerError, Timeout, Unavailable

T = TypeVar("T")

# How long the daemon may stay silent past the client's timeout, and if the client has none.
GRACE_SECONDS = 2.0
SILENCE_SECONDS = 60.0
PAUSE_SECONDS = 0.05

# Bulk writes wait this long for the daemon to have room, unless the client has a timeout.
ROOM_SECONDS = 300.0

# A follower can answer these.
_READS = {
    Request.PING,
    Request.REPORT,
    Request.GET,
    Request.SCAN,
    Request.COUNT,
    Request.HISTORY,
    Request.CHANGES,
    Request.DIFF,
    Request.LOG,
    Request.LIST,
    Request.STATUS,
    Request.LIST_PINS,
    Request.SHOW_ALIAS,
    Request.LIST_VIEWS,
}
# These have no id, so they are never sent twice.
_CHANGES = {
    Request.CREATE,
    Request.ALTER,
    Request.DROP,
    Request.COMPACT,
    Request.ADD_PIN,
    Request.DROP_PIN,
    Request.SET_ALIAS,
    Request.BRANCH,
    Request.CREATE_VIEW,
    Request.REBUILD_VIEW,
    Request.RECONCILE_VIEW,
}
_UNHURRIED = {
    Request.FLUSH,
    Request.COMPACT,
    Request.ADD_CHUNK,
    Request.PUBLISH_LOAD,
    Request.BRANCH,
    Request.REVERT,
    Request.ERASE,
    Request.RECONCILE_VIEW,
}
# These mostly wait, so they must not keep other calls from a connection.
_OUT_OF_TURN = _UNHURRIED | {Request.CHANGES}


class Session:
    """A call has a connection to itself, so threads and tasks can share a session."""

    def __init__(
        self,
        runtime: Runtime,
        servers: Servers,
        spreads_reads: bool,
        timeout: float | None,
        retry_for: float,
    ) -> None:
        self.runtime, self.servers, self._timeout = runtime, servers, timeout
        self._for_reads = Purpose.SPREAD_READS if spreads_reads else Purpose.READS
        self._retry_for = retry_for
        self._idle: deque[Connection] = deque()
        self._writers: deque[Writer] = deque()
        weakref.finalize(self, _close_all, self._idle)

    async def call(self, collection: str | None, kind: Request, fields: bytes = b"") -> Reply:
        return await self.patiently(lambda: self.call_once(collection, kind, fields))

    async def call_once(self, collection: str | None, kind: Request, fields: bytes) -> Reply:
        async with self._turn(kind):
            reply = await self._exchange(collection, kind, lambda _: fields)
        if error := reply.error():
            # A swap that meets a successor may have taken effect before that came.
            is_final = kind in _CHANGES and error.code == "writer-superseded"
            if self.servers.are_several and error.code in ENDS_OF_A_ROLE and not is_final:
                raise Unavailable(error.message, retryable=True)
            raise error
        return reply

    async def write(self, collection: str, kind: Request, fields: bytes) -> Reply:
        """A write, a publication, a revert or an erasure, which takes effect once however often it is sent."""

        async def once() -> Reply:
            reply = await self._exchange(collection, kind, lambda to: it.begin_try(to, it.number))
            if error := reply.error():
                raise it.refused(error, self.servers.are_several)
            return reply

        async with self._turn(kind):
            with self.writer() as writer:
                it = Attempt(writer, fields)
                try:
                    return await self.patiently(once)
                except EskerError as failure:
                    raise it.explain(failure) from None

    async def patiently(
        self,
        attempt: Callable[[], Awaitable[T]],
        progress: Callable[[], object] = lambda: None,
    ) -> T:
        """Repeats `attempt` while the daemon is away. The wait starts anew when `progress` changes."""
        deadline, reached = 0.0, None
        while True:
            try:
                return await attempt()
            except Unavailable:
                if not deadline or progress() is not reached:
                    deadline, reached = time.monotonic() + self._retry_for, progress()
                if time.monotonic() >= deadline:
                    raise
            await self.runtime.sleep(PAUSE_SECONDS)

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

    async def connection(self, collection: str | None, purpose: Purpose) -> Connection:
        """For `using`."""
        if idle := self._take_idle(collection, purpose):
            return idle
        connection = await self.servers.connect(collection, purpose, self._patience(None))
        connection.is_for_spread_reads = purpose is Purpose.SPREAD_READS
        return connection

    @contextmanager
    def using(self, connection: Connection, room: float | None) -> Iterator[Connection]:
        """Any exception closes it, as do Ctrl-C and cancelling, since a reply may be on its way."""
        try:
            connection.socket.patience = self._patience(room)
            if self.servers.are_several:
                look = partial(self.servers.look_around, connection)
                connection.socket.on_silence = FIRST_LOOK_SECONDS, look
            yield connection
        except BaseException:
            connection.close()
            raise
        finally:
            connection.socket.on_silence = None
            if connection.is_suspect:
                # The idle ones would each have to find that out too.
                self.close()
        # A write's second try must say which collection the first went to.
        if connection.is_suspect or (connection.collection and not connection.collection_id):
            return connection.close()
        self._idle.append(connection)
        _close_all(self._idle, keep=self.runtime.max_idle)

    def close(self) -> None:
        _close_all(self._idle)

    async def _exchange(
        self, collection: str | None, kind: Request, fields: Callable[[Connection], bytes]
    ) -> Reply:
        room = ROOM_SECONDS if kind is Request.ADD_CHUNK else None
        purpose = self._for_reads if kind in _READS else Purpose.CHANGES
        with self.using(await self.connection(collection, purpose), room) as connection:
            try:
                await connection.send(kind, self.timeout_field(room) + fields(connection))
                silence = self._patience(None)
                while kind in _UNHURRIED and not await connection.socket.hears_within(silence):
                    await self._check_alive(connection)
                reply = await connection.receive()
            except Lost as lost:
                is_untaken = lost.is_farewell and self.servers.are_several
                is_in_doubt = kind in _CHANGES and not is_untaken
                raise (in_doubt(lost.cause) if is_in_doubt else lost.cause) from None
            if self.servers.are_several and (error := reply.error()):
                connection.is_suspect |= error.code in {*ENDS_OF_A_ROLE, "outcome-unknown"}
            return reply

    async def _check_alive(self, to: Connection) -> None:
        """Long work may go on for as long as the daemon answers a handshake, if only to refuse it."""
        with suppress(EskerError):
            try:
                (await self.servers.greet(to.address, to.collection, self._patience(None))).close()
            except Timeout as silence:
                raise Lost(silence) from None

    def _turn(self, kind: Request) -> AbstractAsyncContextManager[object]:
        return nullcontext() if kind in _OUT_OF_TURN else self.runtime.turn()

    def _patience(self, room: float | None) -> float:
        if self._timeout is None:
            return (room or 0) + SILENCE_SECONDS
        return self._timeout + GRACE_SECONDS

    def _suits(self, connection: Connection, purpose: Purpose) -> bool:
        if not self.servers.are_several:
            return True
        if purpose is Purpose.SPREAD_READS:
            return connection.is_for_spread_reads
        return purpose.fitness(connection) > Fitness.UNFIT

    def _take_idle(self, collection: str | None, purpose: Purpose) -> Connection | None:
        # No lock, which a fork could leave held: whichever thread removes a connection has it.
        for connection in reversed(self._idle.copy()):
            if connection.collection != collection or not self._suits(connection, purpose):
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
