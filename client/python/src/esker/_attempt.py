"""The id by which the daemon knows a write that comes again, and what a refusal says of it."""

import os
import secrets
import struct

from . import _wire as wire
from ._connection import Connection
from ._servers import ENDS_OF_A_ROLE
from .errors import EskerError, OutcomeUnknown, Unavailable

_ID = struct.Struct("<4Q")
# Only these come after the daemon has looked for an earlier try.
_VERDICTS = {
    "invalid-argument",
    "limit-exceeded",
    "not-found",
    "version-conflict",
    "predecessor-failed",
    "out-of-order",
    "wrong-kind",
    "stale-source-epoch",
    "commit-ts-too-old",
    "replication-too-old",
    "not-yet-visible",
    "outcome-unknown",
}


class Writer:
    """What the daemon takes for one client. Its writes are in order, so one call has it at a time."""

    def __init__(self) -> None:
        self.id, self.last_number, self.pid = secrets.randbits(64), 0, os.getpid()


class Attempt:
    """A write, through all of its tries."""

    def __init__(self, writer: Writer, fields: bytes) -> None:
        wire.check_length(len(fields) + wire.ROOM_FOR_OWN_FIELDS)
        writer.last_number += 1
        self.number, self._client, self._fields = writer.last_number, writer.id, fields
        # The tries that may have been stored, and when and where the first of them went.
        self._tries, self._sent_at, self._sent_to = 0, 0, b""

    def begin_try(self, connection: Connection, awaited_from: int) -> bytes:
        """The fields to send. It is in doubt from now on."""
        if self._tries:
            retry = wire.uint(0x18, self._tries) + wire.field(0x19, self._sent_to or None)
        else:
            retry, self._sent_at, self._sent_to = b"", connection.now(), connection.collection_id
        self._tries += 1
        own = _ID.pack(self._client, self.number, awaited_from, self._sent_at)
        return wire.field(0x17, own) + retry + self._fields

    def refused(self, refusal: EskerError, has_other_servers: bool) -> EskerError:
        """Takes in the answer to a try. Gives `Unavailable` if another may do better."""
        is_first = self._tries == 1
        # A writer that has been replaced ships what it can, which its successor may then have.
        may_be_stored = isinstance(refusal, OutcomeUnknown) or (
            has_other_servers and refusal.code == "writer-superseded"
        )
        if is_first and not may_be_stored:
            self._tries = 0
        if has_other_servers and (may_be_stored or refusal.code in ENDS_OF_A_ROLE):
            may_pass = True
        else:
            may_pass = isinstance(refusal, OutcomeUnknown) if is_first else refusal.retryable
        return Unavailable(refusal.message, retryable=True) if may_pass else refusal

    def explain(self, failure: EskerError) -> EskerError:
        """What to tell the caller when there will be no more tries."""
        return in_doubt(failure) if self._tries and failure.code not in _VERDICTS else failure


def in_doubt(cause: EskerError) -> OutcomeUnknown:
    return OutcomeUnknown(f"{cause.message}, so the change may or may not have been made")
