"""The options of reads, and their fields."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

from . import _wire as wire
from ._values import Key, filter_text, json_bytes, key_range, names
from .vectors import AnyVector, dense_bytes, sparse_pairs


class Range(TypedDict, total=False):
    prefix: Key | None
    start: Key | None
    end: Key | None


class Selection(Range, total=False):
    where: str | None
    params: Mapping[str, Any] | None


class Projection(TypedDict, total=False):
    select: str | Iterable[str]
    with_vector: bool


class Listing(Selection, Projection, total=False):
    sort: str | None
    reverse: bool


class Paging(Listing, total=False):
    facets: str | Iterable[str]
    facet_limit: int | None
    continuation: bytes | None


class Ranking(Paging, total=False):
    text_field: str | None
    all_terms: bool
    using: str | None
    exact: bool
    effort: int | None


_BELONGS_TO = {
    "params": "where",
    "text_field": "text",
    "all_terms": "text",
}


def check_names(call: str, given: Iterable[str], known: Iterable[str]) -> None:
    """`Query` takes the options of every read, and the daemon could name a stray one only by its tag."""
    for name in set(given).difference(known):
        raise TypeError(f"{call}() takes no argument {name!r}; it takes {', '.join(known)}")


@dataclass(frozen=True)
class Query:
    select: str | Iterable[str] = ()
    with_vector: bool = False
    prefix: Key | None = None
    start: Key | None = None
    end: Key | None = None
    where: str | None = None
    params: Mapping[str, Any] | None = None
    text: str | None = None
    text_field: str | None = None
    all_terms: bool = False
    vector: AnyVector | None = None
    similar: str | None = None
    using: str | None = None
    exact: bool = False
    effort: int | None = None
    sort: str | None = None
    facets: str | Iterable[str] = ()
    facet_limit: int | None = None
    reverse: bool = False
    continuation: bytes | None = None

    def __post_init__(self) -> None:
        for name in "text", "text_field", "similar", "using", "sort":
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"{name} must be a string, and not {value!r:.40}")
        for name, needed in _BELONGS_TO.items():
            if getattr(self, name) and getattr(self, needed) is None:
                raise TypeError(f"{name} needs the argument {needed}")
        if self.vector is not None and self.similar is not None:
            raise TypeError("give vector or similar, and not both")
        for name in "using", "exact", "effort":
            if getattr(self, name) and self.vector is None and self.similar is None:
                raise TypeError(f"{name} needs the argument vector, or similar")

    @property
    def is_ranked(self) -> bool:
        return any(it is not None for it in (self.text, self.vector, self.similar))

    @cached_property
    def encoded(self) -> bytes:
        """All but the continuation, which differs from page to page."""
        start, end = key_range(self.prefix, self.start, self.end)
        sort = self.sort and self.sort.removesuffix(":desc")
        fields = [
            wire.flag(0x34, self.with_vector),
            *(wire.text(0x35, member) for member in names(self.select)),
            wire.field(0x41, start or None),
            wire.field(0x42, end),
            wire.text(0x50, filter_text(self.where)),
            wire.field(0x51, json_bytes(dict(self.params)) if self.params else None),
            wire.text(0x52, self.text),
            wire.text(0x53, self.text_field),
            wire.flag(0x54, self.all_terms),
            _near(self.vector),
            wire.text(0x5E, self.similar),
            wire.text(0x5D, self.using),
            wire.flag(0x56, self.exact),
            wire.uint(0x57, self.effort),
            wire.text(0x58, sort),
            wire.flag(0x59, sort != self.sort),
            *(wire.text(0x5A, name) for name in names(self.facets)),
            wire.uint(0x5B, self.facet_limit),
            wire.flag(0x43, self.reverse),
        ]
        return b"".join(fields)


def _near(vector: AnyVector | None) -> bytes:
    if vector is None:
        return b""
    if (pairs := sparse_pairs(vector)) is None:
        return wire.field(0x55, dense_bytes(vector))
    sparse = {"indices": pairs["index"].tolist(), "values": pairs["value"].tolist()}
    return wire.field(0x5C, json_bytes(sparse))
