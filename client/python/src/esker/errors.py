"""Every failure that the daemon reports is an `EskerError`. Common codes have a class each."""

from typing import Any, ClassVar


class EskerError(Exception):
    """`code` is one of docs/reference/errors.md. If `retryable`, nothing changed and a repeat may succeed."""

    CODE: ClassVar[str] = "unknown"

    def __init__(self, message: str, code: str | None = None, retryable: bool = False) -> None:
        self.message, self.code, self.retryable = message, code or self.CODE, retryable
        super().__init__(f"{message} ({self.code})")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message, self.code, self.retryable), self.__dict__


class InvalidArgument(EskerError, ValueError):
    CODE = "invalid-argument"


class LimitExceeded(EskerError, ValueError):
    CODE = "limit-exceeded"


class MalformedFrame(EskerError):
    CODE = "malformed-frame"


class Unauthenticated(EskerError):
    CODE = "unauthenticated"


class PermissionDenied(EskerError):
    CODE = "permission-denied"


class TlsFailed(EskerError):
    CODE = "tls-failed"


class NotFound(EskerError):
    CODE = "not-found"


class CollectionNotFound(EskerError):
    CODE = "collection-not-found"


class AlreadyExists(EskerError):
    CODE = "already-exists"


class VersionConflict(EskerError):
    CODE = "version-conflict"


class OutOfOrder(EskerError):
    CODE = "out-of-order"


class StaleSourceEpoch(EskerError):
    CODE = "stale-source-epoch"


class ReadOnly(EskerError):
    CODE = "read-only"


class SnapshotTooOld(EskerError):
    CODE = "snapshot-too-old"


class NotReady(EskerError):
    CODE = "not-ready"


class Backpressure(EskerError):
    CODE = "backpressure"


class DiskFull(EskerError):
    CODE = "disk-full"


class Unavailable(EskerError):
    CODE = "unavailable"


class EmbedderFailed(EskerError):
    CODE = "embedder-failed"


class Timeout(EskerError):
    CODE = "timeout"


class OutcomeUnknown(EskerError):
    """The change may or may not have taken effect."""

    CODE = "outcome-unknown"


_BY_CODE = {kind.CODE: kind for kind in EskerError.__subclasses__()}


def from_code(code: str, message: str, retryable: bool) -> EskerError:
    return _BY_CODE.get(code, EskerError)(message, code, retryable)
