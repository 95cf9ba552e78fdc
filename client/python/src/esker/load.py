"""Writes of any size that appear at one commit."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Unpack

from . import _wire as wire
from ._records import Record, RecordOptions, batches_of
from ._session import Session
from ._wire import Request
from .batch import Batch
from .errors import EskerError
from .results import Ack, decode_json


class Load:
    """Takes puts and deletes, of which the last for a key wins. Nothing shows until it is published.

    `ack` is set once it has been.
    """

    def __init__(self, session: Session, collection: str, number: int) -> None:
        self.ack: Ack | None = None
        self._session, self._collection, self._number = session, collection, number
        self._chunks = self._operations = 0

    def add(self, batch: Batch) -> None:
        self._call(Request.ADD_CHUNK, wire.uint(0x66, self._chunks) + batch._encoded)
        self._chunks += 1
        self._operations += len(batch)

    def put_many(self, records: Iterable[Record], **options: Unpack[RecordOptions]) -> None:
        """As `Collection.put_many`."""
        name = self._collection
        status = decode_json(self._session.call(name, Request.STATUS, wire.text(0x01, name)))
        for batch in batches_of(records, status, **options):
            self.add(batch)

    def __len__(self) -> int:
        """How many operations it has taken."""
        return self._operations

    @contextmanager
    def _published(self, provenance: Batch) -> Iterator["Load"]:
        try:
            yield self
        except BaseException:
            # The daemon aborts an idle load by itself, so the first error is the one to tell.
            with suppress(EskerError):
                self._abort()
            raise
        fields = wire.uint(0x65, self._number) + provenance._encoded
        self.ack = Ack._decode(self._session.write(self._collection, Request.PUBLISH_LOAD, fields))

    def _abort(self) -> None:
        # Load 0 fills a new physical collection, which goes with it.
        if self._number == 0:
            self._session.call(self._collection, Request.DROP)
        else:
            self._call(Request.ABORT_LOAD, b"")

    def _call(self, kind: Request, fields: bytes) -> wire.Reply:
        return self._session.call(self._collection, kind, wire.uint(0x65, self._number) + fields)
