"""Reads, each of which runs at one snapshot."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Unpack

from . import _wire as wire
from ._moments import Moment, moment_bytes, optional_moment
from ._query import Listing, Paging, Projection, Query, Ranking, Selection, check_names
from ._session import Session
from ._values import Duration, Key, Vector, key_bytes, nanoseconds
from ._wire import Reply, Request
from .past import History
from .results import Page, Row, decode_rows

SCAN_PAGE_ROWS = 1000
HISTORY_PAGE_REVISIONS = 100


class Reader:
    """Reads a collection: at the present, or at the snapshot that made this reader.

    Options of `scan`, `page`, `search` and `count`:
        prefix, start, end: only these keys. `end` is excluded.
        where, params: a filter such as "year > :after", and the values of its parameters.
    Of all but `count`:
        select: only these members of each body.
        with_vector: the vectors too.
    Of `scan`, `page` and `search`:
        sort: "FIELD" or "FIELD:desc".
        reverse: from the highest key down.
    Of `page` and `search`:
        facets, facet_limit: the fields whose values to count, and the most values of each.
        continuation: a page's token, to go on from there with the same options.
    """

    def __init__(self, session: Session, name: str, moment: bytes = b"", lag: bytes = b"") -> None:
        self.name = name
        self._session, self._moment, self._lag = session, moment, lag

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def as_of(self, moment: Moment) -> "Reader":
        """Reads exactly this snapshot: a `commit_ts`, a datetime, "pin:NAME" or "10m ago"."""
        return Reader(self._session, self.name, wire.field(0x30, moment_bytes(moment)))

    def at_least(self, moment: Moment) -> "Reader":
        """Waits for this snapshot or a later one, as a follower must to show a write."""
        return Reader(self._session, self.name, wire.field(0x31, moment_bytes(moment)), self._lag)

    def stale(self, max_lag: Duration | None = None) -> "Reader":
        """Accepts a snapshot that trails by `max_lag`. With none, it never waits."""
        lag = wire.uint(0x32, nanoseconds(max_lag)) + wire.flag(0x33, max_lag is None)
        return Reader(self._session, self.name, self._moment, lag)

    def snapshot(self) -> "Reader":
        """Stays at the snapshot that a read would take now, for as long as that is retained."""
        return self.as_of(self.timestamp())

    def timestamp(self) -> int:
        """The snapshot that a read would take now."""
        return wire.to_int(dict(self._read(Request.GET, b"").fields())[0x06])

    def get(self, key: Key, **options: Unpack[Projection]) -> Row | None:
        return self.get_many([key], **options)[0]

    def get_many(self, keys: Iterable[Key], **options: Unpack[Projection]) -> list[Row | None]:
        """Up to 10,000 keys at one snapshot, with `None` for each that is absent."""
        if isinstance(keys, str | bytes):
            raise TypeError("get_many takes several keys; for one, there is get")
        check_names("get", options, Projection.__annotations__)
        fields = Query(**options).encode() if options else b""
        fields += b"".join(wire.field(0x40, key_bytes(key)) for key in keys)
        return decode_rows(self._read(Request.GET, fields))[0]

    def count(self, **options: Unpack[Selection]) -> int:
        check_names("count", options, Selection.__annotations__)
        return wire.to_int(
            dict(self._read(Request.COUNT, Query(**options).encode()).fields())[0x08]
        )

    def scan(self, *, limit: int | None = None, **options: Unpack[Listing]) -> Iterator[Row]:
        """Every row, in key order unless sorted. It fetches pages as it goes, all of one snapshot."""
        page_rows = min(limit or SCAN_PAGE_ROWS, SCAN_PAGE_ROWS)
        return islice(_rows_from(self._first_page(Query(**options), page_rows)), limit)

    def page(self, *, limit: int = 100, **options: Unpack[Paging]) -> Page:
        """One page of what `scan` gives, with facets if asked for."""
        return self._first_page(Query(**options), limit)

    def search(
        self,
        text: str | None = None,
        *,
        vector: Vector | None = None,
        limit: int = 10,
        **options: Unpack[Ranking],
    ) -> Page:
        """The best rows by BM25, by a vector, or by both fused. Besides the options of `page`:

        text_field: the field to search, if there are several.
        all_terms: a row needs every term.
        exact: score every vector.
        effort: from 1 to 1,000; more finds more of the true neighbours.
        """
        return self._first_page(Query(text=text, vector=vector, **options), limit)

    def history(
        self,
        key: Key,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        preview_bytes: int = 4096,
    ) -> History:
        """The key's revisions. Both bounds are included. Bodies are cut to the preview."""
        fields = wire.field(0x40, key_bytes(key)) + wire.field(0x46, optional_moment(since))
        fields += wire.field(0x47, optional_moment(until)) + wire.uint(0x48, preview_bytes)
        fields += wire.uint(0x44, HISTORY_PAGE_REVISIONS)
        return History(lambda token: self._turn(Request.HISTORY, fields, token))

    def _turn(self, kind: Request, fields: bytes, token: bytes | None) -> Reply:
        """A later page's token names the snapshot."""
        if token is None:
            return self._read(kind, fields)
        return self._session.call(self.name, kind, fields + wire.field(0x45, token))

    def _first_page(self, query: Query, limit: int) -> Page:
        fields = query.encode() + wire.uint(0x44, limit)

        def turn(token: bytes | None) -> Page:
            return Page._decode(self._turn(Request.SCAN, fields, token), turn)

        return turn(query.continuation or None)

    def _read(self, kind: Request, fields: bytes) -> Reply:
        return self._session.call(self.name, kind, self._moment + self._lag + fields)


def _rows_from(page: Page | None) -> Iterator[Row]:
    while page is not None:
        yield from page
        page = page.next_page()
