"""What the daemon answers with."""

import json
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias, overload

from ._values import key_text
from ._wire import Reply, to_int
from .vectors import Floats, Named, to_floats, unbundle

_DETAILS = {"scores", "group", "distance", "highlights", "explain"}
_Parts: TypeAlias = tuple[list["Row"], int, Any, bytes | None, int | None, int | None, Any]


@dataclass(frozen=True, slots=True)
class Ack:
    """A durable batch. `commit_ts` is the first snapshot that shows it.

    deleted: how many documents its deletes by filter removed, if it has any.
    """

    commit_ts: int
    duplicate: bool = False
    deleted: int | None = None

    @classmethod
    def _decode(cls, reply: Reply) -> Self:
        fields = dict(reply.fields())
        deleted = to_int(fields[0x08]) if 0x08 in fields else None
        return cls(to_int(fields.get(0x20, b"")), any(fields.get(0x0A, b"")), deleted)


class HasBody:
    __slots__ = ()
    body: bytes | None

    @property
    def value(self) -> Any:
        """The body, parsed as JSON."""
        return json.loads(self.text)

    @property
    def text(self) -> str:
        if self.body is None:
            raise ValueError("it has no body; history keeps them under history_mode='full'")
        return self.body.decode()


@dataclass(slots=True)
class Row(HasBody):
    """A document. `commit_ts` is its version, as `if_version` takes it.

    In a search it may also have these, as `esker search` prints them:
        scores: its own in each ranking, if its score is fused or boosted.
        group, distance: its value of `group_by`, and its metres in a sort by distance.
        highlights: by field, snippets with their "text" and the places of their "matches".
        explain: how its score came about.
    """

    key: str
    commit_ts: int = 0
    body: bytes = b""
    score: float | None = None
    expires_at: int | None = None
    vector: Floats | None = field(default=None, repr=False, compare=False)
    vectors: Named = field(default_factory=dict, repr=False, compare=False)
    scores: dict[str, float] | None = field(default=None, repr=False)
    group: Any = field(default=None, repr=False)
    distance: float | None = field(default=None, repr=False)
    highlights: dict[str, list[dict[str, Any]]] | None = field(default=None, repr=False)
    explain: dict[str, Any] | None = field(default=None, repr=False)


def decode_rows(reply: Reply) -> tuple[list[Row | None], dict[int, bytes]]:
    """The rows, with `None` for each absent key, and the reply's other fields."""
    rows: list[Row | None] = []
    rest: dict[int, bytes] = {}
    row = Row("")
    for tag, value in reply.fields():
        match tag:
            case 0x10:
                rows.append(row := Row(key_text(value)))
            case 0x11:
                rows.append(None)
            case 0x20:
                row.commit_ts = to_int(value)
            case 0x21:
                row.body = value
            case 0x22:
                row.expires_at = to_int(value)
            case 0x23:
                row.vector = to_floats(value)
            case 0x24:
                (row.score,) = struct.unpack("<f", value)
            case 0x26:
                row.vectors = unbundle(value)
            case _:
                rest[tag] = value
    return rows, rest


@dataclass(frozen=True)
class Rows(Sequence[Row]):
    """Rows of one snapshot. `facets` gives each field's values with their counts, commonest first.

    total, total_groups, stats: of all the rows that match, if they were asked for.
    """

    rows: list[Row]
    snapshot: int
    facets: dict[str, dict[Any, int]]
    continuation: bytes | None = field(repr=False)
    total: int | None
    total_groups: int | None
    stats: dict[str, dict[str, Any]]

    @staticmethod
    def _decode(reply: Reply) -> "Rows":
        rows, rest = decode_rows(reply)
        facets = {
            name: {each["value"]: each["count"] for each in counts}
            for name, counts in json.loads(rest.get(0x0B, b"{}")).items()
        }
        snapshot = to_int(rest.get(0x06, b""))
        for row, details in zip(rows, json.loads(rest.get(0x0F, b"[]")), strict=False):
            for name in details.keys() & _DETAILS:
                setattr(row, name, details[name])
        summary = json.loads(rest.get(0x0E, b"{}"))
        totals = summary.get("total"), summary.get("total_groups"), summary.get("stats", {})
        return Rows([row for row in rows if row], snapshot, facets, rest.get(0x07), *totals)

    def _parts(self) -> "_Parts":
        totals = self.total, self.total_groups, self.stats
        return self.rows, self.snapshot, self.facets, self.continuation, *totals

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        return self.rows[index]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)


def decode_json(reply: Reply) -> Any:
    return json.loads(dict(reply.fields())[0x09])
