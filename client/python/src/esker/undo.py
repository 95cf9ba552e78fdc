"""A collection's log, and what reverts and erasures report."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from ._wire import Reply
from .results import decode_json


@dataclass(frozen=True, slots=True)
class LogEntry:
    """A commit. `who` is a token's name or a Unix user. An erasure has `erased`, its count of keys."""

    commit_ts: int
    time: datetime | None
    who: str | None
    message: str | None
    puts: int
    deletes: int
    erased: int | None

    @classmethod
    def _decode(cls, it: dict[str, Any]) -> Self:
        time = it["time"] and timedelta(microseconds=int(it["time"]) // 1000)
        time = None if time is None else datetime(1970, 1, 1, tzinfo=UTC) + time
        counts = it["puts"], it["deletes"], it.get("erased")
        return cls(int(it["commit_ts"]), time, it.get("who"), it.get("message"), *counts)


def log_entries(page: Reply) -> tuple[list[LogEntry], bytes | None]:
    found = decode_json(page)
    token = found.get("continuation")
    return list(map(LogEntry._decode, found["commits"])), None if token is None else bytes(token)


@dataclass(frozen=True, slots=True)
class Reverted:
    """`commit_ts` is `None` in a dry run, and if nothing differs.

    expired: documents that do not come back, because their time to live has run out since.
    """

    commit_ts: int | None
    puts: int
    deletes: int
    expired: int

    @classmethod
    def _decode(cls, reply: Reply) -> Self:
        it = decode_json(reply)
        commit_ts = it["commit_ts"] and int(it["commit_ts"])
        return cls(commit_ts, it["puts"], it["deletes"], it["expired"])


@dataclass(frozen=True, slots=True)
class Erased:
    """`keys` counts those that have any version, in the collection or in its history.

    past_only: those of them that the filter matches only in a replaced or deleted version.
    first_keys: in a dry run, the first of them.
    branches: the collections that the erasure reaches too.
    spared_origin: if the collection is a branch, its origin, which keeps its rows.
    """

    keys: int
    past_only: int
    first_keys: list[str]
    branches: list[str]
    spared_origin: str | None

    @classmethod
    def _decode(cls, reply: Reply) -> Self:
        it = decode_json(reply)
        return cls(*(it[name] for name in cls.__match_args__))
