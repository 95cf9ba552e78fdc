"""Several batches in flight on one connection, so that they share the syncs of the disk."""

from collections import deque
from dataclasses import dataclass

from . import _wire as wire
from ._attempt import Attempt, Writer
from ._connection import Connection, Lost
from ._input import Input, Many
from ._servers import Purpose
from ._session import ROOM_SECONDS, Session
from ._wire import Reply, Request
from .batch import Batch
from .errors import EskerError
from .results import Ack

# So few that their replies fit in the daemon's buffers, and sending never waits for our reading.
WINDOW = 16


@dataclass
class _Unanswered:
    attempt: Attempt
    length: int
    request_id: int = 0


class Pipeline:
    """Each batch commits only if the one before it did."""

    def __init__(self, session: Session, collection: str, batches: Many[Batch]) -> None:
        self._session, self._collection, self._batches = session, collection, Input(batches)
        self._unanswered: deque[_Unanswered] = deque()
        self._early: dict[int, Reply] = {}
        self._input_error: Exception | None = None
        self._stored = 0
        self._last: Ack | None = None

    async def run(self) -> Ack | None:
        """The last acknowledgement. An exception gets a note of how much was stored."""
        try:
            await self._send_all()
            if self._input_error:
                raise self._input_error
        except BaseException as error:
            error.add_note(f"The first {self._stored} operations were stored.")
            raise
        return self._last

    async def _send_all(self) -> None:
        with self._session.writer() as writer:
            try:
                await self._session.patiently(lambda: self._attempt(writer), lambda: self._last)
            except EskerError as failure:
                # Only if the oldest was stored can any behind it have been.
                oldest = self._unanswered[0].attempt if self._unanswered else None
                raise (oldest.explain(failure) if oldest else failure) from None

    async def _attempt(self, writer: Writer) -> None:
        # It waits for no turn, since its input may itself come from calls that do.
        connection = await self._session.connection(self._collection, Purpose.CHANGES)
        with self._session.using(connection, ROOM_SECONDS):
            try:
                self._early.clear()
                previous = None
                for batch in self._unanswered:
                    previous = await self._send(connection, batch, previous)
                while await self._take_next(writer):
                    previous = await self._send(connection, self._unanswered[-1], previous)
                    await self._settle(connection, WINDOW - 1)
                    await self._session.runtime.sleep(0)
                await self._settle(connection, 0)
            except Lost as lost:
                raise lost.cause from None

    async def _take_next(self, writer: Writer) -> bool:
        # What was sent before a bad record is stored, and has to be counted before the error.
        try:
            batch = None if self._input_error else await self._batches.take()
            if batch is None:
                return False
            # A copy, since the caller may go on using its batch.
            attempt = Attempt(writer, bytes(batch._encoded))
        except Exception as error:  # noqa: BLE001
            self._input_error = error
            return False
        self._unanswered.append(_Unanswered(attempt, len(batch)))
        return True

    async def _send(self, connection: Connection, batch: _Unanswered, after: int | None) -> int:
        own = self._session.timeout_field(ROOM_SECONDS) + wire.uint(0x10, after)
        fields = batch.attempt.begin_try(connection, self._unanswered[0].attempt.number)
        batch.request_id = await connection.send(Request.WRITE, own + fields)
        return batch.request_id

    async def _settle(self, connection: Connection, leave: int) -> None:
        while len(self._unanswered) > leave:
            oldest = self._unanswered[0]
            while oldest.request_id not in self._early:
                reply = await connection.receive()
                self._early[reply.id] = reply
            reply = self._early.pop(oldest.request_id)
            if error := reply.error():
                raise oldest.attempt.refused(error, self._session.servers.are_several)
            self._unanswered.popleft()
            self._stored, self._last = self._stored + oldest.length, Ack._decode(reply)
