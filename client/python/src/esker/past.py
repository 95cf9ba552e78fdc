"""What the daemon tells of the past: a key's revisions, commits, and differences."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Self, cast

from ._cursor import Ask, Cursor
from ._values import key_text
from ._wire import Fields, Reply, split, to_int
from .errors import MalformedFrame
from .results import HasBody
from .vectors import UNNAMED, Floats, Named, to_floats, unbundle


@dataclass(frozen=True, slots=True)
class Revision(HasBody):
    """`kind` is "set", "delete", "crdt_delta" or "range_tombstone".

    body: the start of a set's body if the history mode keeps it, or of a delta.
    hash, length: of the whole of it.
    origin, author_clock: where and when it was made, if it was replicated.
    is_loser: it was replicated, lost to a later author, and changed no read.
    start, end: the range of a range tombstone.
    who, message: the token or the Unix user that made its commit, and why.
    """

    commit_ts: int
    kind: str
    body: bytes | None = None
    hash: int | None = None
    length: int | None = None
    expires_at: int | None = None
    origin: str | None = None
    author_clock: int | None = None
    is_loser: bool = False
    start: str | None = None
    end: str | None = None
    who: str | None = None
    message: str | None = None

    @property
    def is_cut(self) -> bool:
        return self.body is not None and len(self.body) != self.length

    @classmethod
    def _decode(cls, it: Fields) -> Self:
        return cls(
            to_int(it[0x38]),
            it[0x40].decode(),
            body=it.get(0x46),
            hash=_number(it, 0x44),
            length=_number(it, 0x45),
            expires_at=_number(it, 0x47),
            origin=_text(it, 0x41),
            author_clock=_number(it, 0x42),
            is_loser=bool(_number(it, 0x43)),
            start=_text(it, 0x48),
            end=_text(it, 0x49),
            who=_text(it, 0x4E),
            message=_text(it, 0x4F),
        )


class Revisions:
    """A key's revisions, oldest first. Iterating fetches pages as it goes.

    source: "view", "log_window" (what the collection itself retains), or "none" (not allowed).
    truncated: whether revisions at or before `earliest_available` may be missing.
    """

    def __init__(self, ask: Ask, first: Reply) -> None:
        self._ask, self._first = ask, first
        about = dict(first.fields())
        self.source = about[0x30].decode()
        self.truncated = bool(_number(about, 0x31))
        self.earliest_available = _number(about, 0x32) or 0

    def __repr__(self) -> str:
        return f"{type(self).__name__}(source={self.source!r}, truncated={self.truncated})"

    def _cursor(self) -> Cursor[Revision]:
        cursor = Cursor(self._ask, _revisions)
        cursor.enter(self._first)
        return cursor


class History(Revisions):
    def __iter__(self) -> Iterator[Revision]:
        return self._cursor().blocking()


class AsyncHistory(Revisions):
    def __aiter__(self) -> AsyncIterator[Revision]:
        return self._cursor()


@dataclass(frozen=True, slots=True)
class Change(HasBody):
    """`kind` is "put", "delete", "crdt" (whose body is the delta), "delete_range" or "erase_range".

    A range goes from `key` to just before `end`, or with none to the last key. After an
    erasure, a copy must forget every version of those keys.
    """

    kind: str
    key: str
    body: bytes | None = None
    end: str | None = None
    expires_at: int | None = None
    vector: Floats | None = field(default=None, repr=False, compare=False)
    vectors: Named = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def _decode(cls, it: Fields) -> Self:
        opening, key = next(iter(it.items()))
        # A copy that skipped an operation would go wrong.
        if opening not in _CHANGE_KINDS:
            raise MalformedFrame(f"operation {opening:#04x} is not known; upgrade the client")
        named = unbundle(it.get(0x28, b""))
        vector = to_floats(it[0x24]) if 0x24 in it else cast(Floats, named.pop(UNNAMED, None))
        kind, expires_at = _CHANGE_KINDS[opening], _number(it, 0x23)
        return cls(kind, key_text(key), it.get(0x20), _text(it, 0x26), expires_at, vector, named)


_CHANGE_KINDS = {
    0x11: "put",
    0x12: "delete",
    0x14: "delete_range",
    0x16: "crdt",
    0x1B: "erase_range",
}
_OPENS_AN_OPERATION = range(0x11, 0x20)


@dataclass(frozen=True, slots=True)
class Commit:
    """`more`: the commit is too large to come at once, and the next one given goes on with it."""

    commit_ts: int
    changes: list[Change]
    more: bool
    origin: str
    author_clock: int
    who: str | None = None
    message: str | None = None

    @classmethod
    def _decode(cls, it: Fields) -> Self:
        operations = split(Reply(0, 0, it.get(0x4B, b"")).fields(), _OPENS_AN_OPERATION)
        changes, more = list(map(Change._decode, operations)), bool(_number(it, 0x4A))
        author = it[0x41].decode(), to_int(it[0x42])
        return cls(to_int(it[0x39]), changes, more, *author, _text(it, 0x4E), _text(it, 0x4F))


@dataclass(frozen=True, slots=True)
class Difference:
    """A key, and its `commit_ts` in each of two snapshots that shows it."""

    key: str
    before: int | None
    after: int | None


def commits(ask: Ask, follow: bool) -> Cursor[Commit]:
    """Without `follow`, it ends once it has given at least all that there was at the start."""
    present: int | None = None

    def decode(page: Reply) -> tuple[list[Commit], bytes | None]:
        nonlocal present
        about = dict(page.fields())
        present = to_int(about[0x06]) if present is None else present
        in_page = list(map(Commit._decode, split(page.fields(), {0x39})))
        is_whole = not (in_page and in_page[-1].more)
        is_done = not follow and is_whole and to_int(about[0x34]) >= present
        return in_page, None if is_done else about[0x07]

    return Cursor(ask, decode)


def differences(page: Reply) -> tuple[list[Difference], bytes | None]:
    found = [
        Difference(key_text(it[0x3A]), _number(it, 0x4C), _number(it, 0x4D))
        for it in split(page.fields(), {0x3A})
    ]
    return found, _token(page)


def _revisions(page: Reply) -> tuple[list[Revision], bytes | None]:
    return list(map(Revision._decode, split(page.fields(), {0x38}))), _token(page)


def _token(page: Reply) -> bytes | None:
    return dict(page.fields()).get(0x07)


def _number(fields: Fields, tag: int) -> int | None:
    return to_int(fields[tag]) if tag in fields else None


def _text(fields: Fields, tag: int) -> str | None:
    return key_text(fields[tag]) if tag in fields else None
