"""The options of reads, and their fields."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias, TypedDict

from . import _wire as wire
from ._values import Key, filter_text, json_bytes, key_bytes, key_range, names
from .errors import InvalidArgument
from .vectors import AnyVector, dense_bytes, sparse_pairs

# One, or several.
Strings: TypeAlias = str | Iterable[str]


class Range(TypedDict, total=False):
    prefix: Key | None
    start: Key | None
    end: Key | None


class Selection(Range, total=False):
    where: str | None
    params: Mapping[str, Any] | None


class Projection(TypedDict, total=False):
    select: Strings
    with_vector: bool


class Listing(Selection, Projection, total=False):
    sort: Strings | None
    reverse: bool


class Paging(Listing, total=False):
    facets: Strings
    facet_limit: int | None
    stats: Strings
    total: bool
    group_by: str | None
    group_size: int | None
    offset: int
    continuation: bytes | None


class Ranking(Paging, total=False):
    text_field: Strings | None
    all_terms: bool
    min_terms: int | None
    syntax: bool
    type_ahead: bool
    typos: bool
    highlight: Strings
    vectors: Mapping[str, AnyVector] | None
    using: str | None
    exact: bool
    effort: int | None
    idf: bool
    like: Key | None
    weights: Mapping[str, float] | None
    min_score: float | None
    min_scores: Mapping[str, float] | None
    boost: Strings
    candidates: int | None
    explain: bool


_MATCHING = ("syntax", "type_ahead", "typos", "min_terms")
# Each needs one of the arguments that it is listed with.
_BELONGS_TO = {
    "params": ["where"],
    "group_size": ["group_by"],
    "text_field": ["text", "like"],
    "using": ["vector", "similar", "like"],
    **{it: ["text"] for it in ("all_terms", *_MATCHING)},
    **{it: ["vector", "vectors", "similar", "like"] for it in ("exact", "effort", "idf")},
}


def check_names(call: str, given: Iterable[str], known: Iterable[str]) -> None:
    """`Query` takes the options of every read, and the daemon could name a stray one only by its tag."""
    for name in set(given).difference(known):
        raise TypeError(f"{call}() takes no argument {name!r}; it takes {', '.join(known)}")


@dataclass(frozen=True)
class Query:
    select: Strings = ()
    with_vector: bool = False
    prefix: Key | None = None
    start: Key | None = None
    end: Key | None = None
    where: str | None = None
    params: Mapping[str, Any] | None = None

    text: Strings | None = None
    text_field: Strings | None = None
    all_terms: bool = False
    min_terms: int | None = None
    syntax: bool = False
    type_ahead: bool = False
    typos: bool = False
    highlight: Strings = ()

    vector: AnyVector | None = None
    vectors: Mapping[str, AnyVector] | None = None
    similar: str | None = None
    using: str | None = None
    exact: bool = False
    effort: int | None = None
    idf: bool = False

    like: Key | None = None
    weights: Mapping[str, float] | None = None
    min_score: float | None = None
    min_scores: Mapping[str, float] | None = None
    boost: Strings = ()
    candidates: int | None = None
    explain: bool = False

    sort: Strings | None = None
    facets: Strings = ()
    facet_limit: int | None = None
    stats: Strings = ()
    total: bool = False
    group_by: str | None = None
    group_size: int | None = None
    offset: int = 0
    reverse: bool = False
    continuation: bytes | None = None

    def __post_init__(self) -> None:
        for name in "similar", "using", "group_by":
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"{name} must be a string, and not {value!r:.40}")
        for name, needed in _BELONGS_TO.items():
            if getattr(self, name) and all(getattr(self, it) is None for it in needed):
                raise TypeError(f"{name} needs the argument {' or '.join(needed)}")

    @property
    def is_ranked(self) -> bool:
        rankings = self.text, self.vector, self.vectors, self.similar, self.like
        return any(it is not None for it in rankings)

    @cached_property
    def selected(self) -> list[str]:
        return self._strings("select")

    @cached_property
    def encoded(self) -> bytes:
        """All but the continuation, which differs from page to page."""
        start, end = key_range(self.prefix, self.start, self.end)
        texts, text_fields = self._strings("text"), self._strings("text_field")
        fields = [
            wire.flag(0x34, self.with_vector),
            *(wire.text(0x35, member) for member in self.selected),
            wire.field(0x41, start or None),
            wire.field(0x42, end),
            wire.text(0x50, filter_text(self.where)),
            wire.field(0x51, json_bytes(dict(self.params)) if self.params else None),
            *(self._text(text, text_fields) for text in texts),
            b"" if self.vector is None else self._near(self.vector, self.using),
            *(self._near(vector, name) for name, vector in (self.vectors or {}).items()),
            b"" if self.similar is None else wire.text(0x5E, self.similar) + self._how(self.using),
            self._options([] if texts else text_fields),
            *map(_sort, self._strings("sort")),
            *(wire.text(0x5A, name) for name in self._strings("facets")),
            wire.uint(0x5B, self.facet_limit),
            wire.flag(0x43, self.reverse),
        ]
        return b"".join(fields)

    def _strings(self, name: str) -> list[str]:
        if (given := getattr(self, name)) is None:
            return []
        listed = list(names(given)) if isinstance(given, Iterable) else [given]
        if isinstance(given, Mapping) or not all(isinstance(it, str) for it in listed):
            raise TypeError(f"{name} must be a string or several, and not {given!r:.40}")
        return listed

    def _text(self, text: str, fields: list[str]) -> bytes:
        encoded = wire.text(0x52, text) + b"".join(wire.text(0x53, it) for it in fields)
        matching = {name: it for name in _MATCHING if (it := getattr(self, name))}
        return encoded + wire.flag(0x54, self.all_terms) + _json(0x4E, matching)

    def _near(self, vector: AnyVector, name: str | None) -> bytes:
        if (pairs := sparse_pairs(vector)) is None:
            return wire.field(0x55, dense_bytes(vector)) + self._how(name)
        sparse = {"indices": pairs["index"].tolist(), "values": pairs["value"].tolist()}
        return _json(0x5C, sparse) + self._how(name) + wire.flag(0x4F, self.idf)

    def _how(self, name: str | None) -> bytes:
        return wire.text(0x5D, name) + wire.flag(0x56, self.exact) + wire.uint(0x57, self.effort)

    def _options(self, like_fields: list[str]) -> bytes:
        like = None
        if self.like is not None:
            how = {"exact": bool(self.exact), "effort": self.effort, "idf": bool(self.idf)}
            key = list(key_bytes(self.like))
            like = {"key": key, "using": self.using, "fields": like_fields, **how}
        options = {
            "like": like,
            "weights": dict(self.weights or {}) or None,
            "min_scores": dict(self.min_scores or {}) or None,
            "boosts": self._strings("boost") or None,
            "highlights": self._strings("highlight") or None,
            "stats": self._strings("stats") or None,
            **{it: getattr(self, it) or None for it in ("offset", "total", "explain")},
            **{
                it: getattr(self, it)
                for it in ("min_score", "candidates", "group_by", "group_size")
            },
        }
        return _json(0x4D, {name: it for name, it in options.items() if it is not None})


def _json(tag: int, members: Mapping[str, Any]) -> bytes:
    return wire.field(tag, json_bytes(members)) if members else b""


def _sort(spelling: str) -> bytes:
    field, colon, way = spelling.rpartition(":")
    if not colon or way.lower() not in ("asc", "desc"):
        return wire.text(0x58, spelling)
    if (field, way.lower()) == ("_score", "asc"):
        raise InvalidArgument("a sort by _score always puts the best first")
    return wire.text(0x58, field) + wire.flag(0x59, way.lower() == "desc")
