"""Writes of any size that appear at one commit."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Unpack

from . import _wire as wire
from ._input import Input, Records
from ._records import RecordOptions, batches_of
from ._wire import Request
from .batch import Batch
from .errors import EskerError
from .reader import AsyncReader
from .results import Ack


class AsyncLoad:
    """Takes puts and deletes, of which the last for a key wins. Nothing shows until it is published.

    `ack` is set once it has been.
    """

    def __init__(self, target: AsyncReader, number: int) -> None:
        self.ack: Ack | None = None
        self._target, self._number = target, number
        self._session, self._collection = target._session, target.name
        self._chunks = self._operations = 0
        self._adding = self._session.runtime.lock()

    async def add(self, batch: Batch) -> None:
        # The daemon takes the chunks in the order of their numbers.
        async with self._adding:
            await self._call(Request.ADD_CHUNK, wire.uint(0x66, self._chunks) + batch._encoded)
            self._chunks += 1
            self._operations += len(batch)

    async def put_many(self, records: Records, **options: Unpack[RecordOptions]) -> None:
        """As `Collection.put_many`."""
        batches = Input(batches_of(records, await self._target._status(), **options))
        while (batch := await batches.take()) is not None:
            await self.add(batch)

    def __len__(self) -> int:
        """How many operations it has taken."""
        return self._operations

    @asynccontextmanager
    async def _published(self, provenance: Batch) -> AsyncIterator[None]:
        try:
            yield
        except BaseException:
            # The daemon aborts an idle load by itself, so the first error is the one to tell.
            with suppress(EskerError):
                await self._abort()
            raise
        # Only a replacement outlasts its daemon, and may have lost its last chunks meanwhile.
        chunks = wire.uint(0x66, self._chunks if self._number == 0 else None)
        fields = wire.uint(0x65, self._number) + chunks + provenance._encoded
        self.ack = Ack._decode(
            await self._session.write(self._collection, Request.PUBLISH_LOAD, fields)
        )

    async def _abort(self) -> None:
        # Load 0 fills a new physical collection, which goes with it.
        if self._number == 0:
            await self._session.call(self._collection, Request.DROP)
        else:
            await self._call(Request.ABORT_LOAD, b"")

    async def _call(self, kind: Request, fields: bytes) -> wire.Reply:
        return await self._session.call(
            self._collection, kind, wire.uint(0x65, self._number) + fields
        )
