"""Reads, each of which runs at one snapshot."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

from . import _wire as wire
from ._cursor import Ask, Cursor
from ._moments import Moment, moment_bytes, optional_moment
from ._query import Listing, Paging, Projection, Query, Ranking, Selection, Strings, check_names
from ._session import Session
from ._table import arrow_table
from ._values import Duration, Key, key_bytes, nanoseconds
from ._wire import Reply, Request
from .past import AsyncHistory
from .results import Row, Rows, decode_json, decode_rows
from .vectors import AnyVector

if TYPE_CHECKING:
    import pyarrow

SCAN_PAGE_ROWS = 1000
HISTORY_PAGE_REVISIONS = 100


@dataclass(frozen=True)
class AsyncPage(Rows):
    _reader: "AsyncReader" = field(repr=False, compare=False)
    _query: Query = field(repr=False, compare=False)
    _limit: int = field(repr=False, compare=False)

    async def next_page(self) -> "AsyncPage | None":
        """The rows behind these, at the same snapshot."""
        if self.continuation is None:
            return None
        return await self._reader._page(self._query, self._limit, self.continuation)

    async def to_arrow(self) -> "pyarrow.Table":
        """These rows as `Reader.to_arrow` gives them, and in a search their `score`."""
        return arrow_table(self.rows, await self._reader._status(), self._query)


class AsyncReader:
    """Reads a collection: at the present, or at the snapshot that made this reader.

    Options of `scan`, `to_arrow`, `page`, `search` and `count`:
        prefix, start, end: only these keys. `end` is excluded.
        where, params: a filter such as "year > :after", and the values of its parameters.
    Of all but `count`:
        select: only these members of each body.
        with_vector: the vectors too.
    Of `scan`, `to_arrow`, `page` and `search`:
        sort: "FIELD", "FIELD:desc", "_score", "_key" or "distance(FIELD, LAT, LON)", or several.
        reverse: from the highest key down.
    Of `page` and `search`:
        facets, facet_limit: the fields whose values to count, and the most values of each.
            One may also be "FIELD:..10,10..", "FIELD:month" or "FIELD:unfiltered".
        total, stats: count all rows that match, and sum up these fields of them.
        group_by, group_size: only the first rows of each value of a field. `limit` counts groups.
        offset: pass over so many rows, or groups.
        continuation: a page's token, to go on from there with the same options.
    """

    def __init__(self, session: Session, name: str, moment: bytes = b"", lag: bytes = b"") -> None:
        self.name = name
        self._session, self._moment, self._lag = session, moment, lag

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def as_of(self, moment: Moment) -> "AsyncReader":
        """Reads exactly this snapshot: a `commit_ts`, a datetime, "pin:NAME" or "10m ago"."""
        return AsyncReader(self._session, self.name, wire.field(0x30, moment_bytes(moment)))

    def at_least(self, moment: Moment) -> "AsyncReader":
        """Waits for this snapshot or a later one, as a follower must to show a write."""
        return AsyncReader(
            self._session, self.name, wire.field(0x31, moment_bytes(moment)), self._lag
        )

    def stale(self, max_lag: Duration | None = None) -> "AsyncReader":
        """Accepts a snapshot that trails by `max_lag`. With none, it never waits."""
        lag = wire.uint(0x32, nanoseconds(max_lag)) + wire.flag(0x33, max_lag is None)
        return AsyncReader(self._session, self.name, self._moment, lag)

    async def snapshot(self) -> "AsyncReader":
        """Stays at the snapshot that a read would take now, for as long as that is retained."""
        return self.as_of(await self.timestamp())

    async def timestamp(self) -> int:
        """The snapshot that a read would take now."""
        return wire.to_int(dict((await self._read(Request.GET, b"")).fields())[0x06])

    async def get(self, key: Key, **options: Unpack[Projection]) -> Row | None:
        return (await self.get_many([key], **options))[0]

    async def get_many(
        self, keys: Iterable[Key], **options: Unpack[Projection]
    ) -> list[Row | None]:
        """Up to 10,000 keys at one snapshot, with `None` for each that is absent."""
        if isinstance(keys, str | bytes):
            raise TypeError("get_many takes several keys; for one, there is get")
        check_names("get", options, Projection.__annotations__)
        fields = Query(**options).encoded if options else b""
        fields += b"".join(wire.field(0x40, key_bytes(key)) for key in keys)
        return decode_rows(await self._read(Request.GET, fields))[0]

    async def count(self, **options: Unpack[Selection]) -> int:
        check_names("count", options, Selection.__annotations__)
        reply = await self._read(Request.COUNT, Query(**options).encoded)
        return wire.to_int(dict(reply.fields())[0x08])

    def scan(self, *, limit: int | None = None, **options: Unpack[Listing]) -> Cursor[Row]:
        """Every row, in key order unless sorted. It fetches pages as it goes, all of one snapshot."""
        return self._scan(Query(**options), limit)

    async def to_arrow(
        self, *, limit: int | None = None, **options: Unpack[Listing]
    ) -> "pyarrow.Table":
        """What `scan` gives, as an Arrow table: `key`, `commit_ts`, and a column a member.

        `table.to_pandas()` and `polars.from_arrow(table)` make data frames of it.
        """
        query = Query(**options)
        rows = [row async for row in self._scan(query, limit)]
        return arrow_table(rows, await self._status(), query)

    async def page(self, *, limit: int = 100, **options: Unpack[Paging]) -> AsyncPage:
        """One page of what `scan` gives, with facets if asked for."""
        return await self._page(Query(**options), limit, options.get("continuation"))

    async def search(
        self,
        text: Strings | None = None,
        *,
        vector: AnyVector | None = None,
        similar: str | None = None,
        limit: int = 10,
        **options: Unpack[Ranking],
    ) -> AsyncPage:
        """The best rows by BM25, by vectors, or by all of them fused. Besides the options of `page`:

        text_field: where to look, as "FIELD" or "FIELD^WEIGHT", or several. Default: all.
        all_terms, min_terms: a row needs every word, or so many.
        syntax: read "a phrase", +must, -not, prefix* and field:word.
        type_ahead, typos: take the last word as a prefix, and forgive misspellings.
        highlight: the fields to give snippets of.

        similar: a text that the collection's embedder makes a vector of.
        using: the name of the vector that `vector`, `similar` or `like` ranks by.
        vectors: more to rank by, by their names.
        exact, effort: score every vector, or look this hard for neighbours, from 1 to 1,000.
        idf: weigh a sparse query by the inverse document frequency of each index.

        like: the key of a document to find others like.
        weights, min_scores: by ranking, which is "text", "like" or a vector's name.
        min_score: leave out the rows that score less in the end.
        boost: "FIELD[:FACTOR]" for a number, or "FIELD:HALF_LIFE" for a time, or several.
        candidates: boost, sort, group and count only so many of the best rows.
        explain: tell how each score came about.
        """
        query = Query(text=text, vector=vector, similar=similar, **options)
        return await self._page(query, limit, query.continuation)

    async def history(
        self,
        key: Key,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        preview_bytes: int = 4096,
    ) -> AsyncHistory:
        """The key's revisions. Both bounds are included. Bodies are cut to the preview."""
        fields = wire.field(0x40, key_bytes(key)) + wire.field(0x46, optional_moment(since))
        fields += wire.field(0x47, optional_moment(until)) + wire.uint(0x48, preview_bytes)
        fields += wire.uint(0x44, HISTORY_PAGE_REVISIONS)
        ask = partial(self._turn, Request.HISTORY, fields)
        return AsyncHistory(ask, await ask(None))

    async def _turn(self, kind: Request, fields: bytes, token: bytes | None) -> Reply:
        """A later page's token names the snapshot."""
        if token is None:
            return await self._read(kind, fields)
        return await self._session.call(self.name, kind, fields + wire.field(0x45, token))

    def _scan(self, query: Query, limit: int | None) -> Cursor[Row]:
        page_rows = min(limit or SCAN_PAGE_ROWS, SCAN_PAGE_ROWS)
        return Cursor(self._scanning(query, page_rows), _rows, limit)

    def _scanning(self, query: Query, limit: int) -> Ask:
        return partial(self._turn, Request.SCAN, query.encoded + wire.uint(0x44, limit))

    async def _page(self, query: Query, limit: int, token: bytes | None) -> AsyncPage:
        it = Rows._decode(await self._scanning(query, limit)(token or None))
        return AsyncPage(*it._parts(), self, query, limit)

    async def _status(self) -> dict[str, Any]:
        named = wire.text(0x01, self.name)
        return dict(decode_json(await self._session.call(self.name, Request.STATUS, named)))

    async def _read(self, kind: Request, fields: bytes) -> Reply:
        return await self._session.call(self.name, kind, self._moment + self._lag + fields)


def _rows(page: Reply) -> tuple[list[Row], bytes | None]:
    decoded = Rows._decode(page)
    return decoded.rows, decoded.continuation
