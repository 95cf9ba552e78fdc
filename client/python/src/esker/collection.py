"""A collection's writes and its administration."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Unpack

from . import _wire as wire
from ._cursor import Cursor
from ._input import Many, Records
from ._moments import Moment, moment_bytes, optional_moment
from ._pipeline import Pipeline
from ._query import Query, Range, check_names
from ._records import RecordOptions, batches_of
from ._schema import Policy, as_json
from ._values import Key, json_bytes
from ._wire import Request
from .batch import Batch, PutOptions, Source
from .load import AsyncLoad
from .past import Commit, Difference, commits, differences
from .reader import SCAN_PAGE_ROWS, AsyncReader
from .results import Ack, decode_json


class AsyncCollection(AsyncReader):
    """A write is durable when its method returns, and the next read sees it."""

    async def put(self, key: Key, body: Any, **options: Unpack[PutOptions]) -> Ack:
        """Replaces the document. Bytes and str stay as they are; the rest is stored as JSON.

        vector: anything that NumPy can make a row of floats of.
        ttl, expires_at: it expires after these seconds (or this timedelta), or at this timestamp.
        if_version: the `commit_ts` that the document must have, or 0 if it must be absent.
        """
        return await self.write(Batch().put(key, body, **options))

    async def patch(
        self, key: Key, patch: Any, *, must_exist: bool = False, **options: Unpack[PutOptions]
    ) -> Ack:
        """A JSON merge patch: `None` removes a member. The vector and expiry stay unless given."""
        return await self.write(Batch().patch(key, patch, must_exist=must_exist, **options))

    async def delete(self, key: Key, *, if_version: int | None = None) -> Ack:
        return await self.write(Batch().delete(key, if_version=if_version))

    async def write(self, batch: Batch, *, until_visible: bool = False) -> Ack:
        """Commits atomically. `until_visible` waits until even stale reads see the batch."""
        fields = wire.flag(0x1F, until_visible) + batch._encoded
        return Ack._decode(await self._session.write(self.name, Request.WRITE, fields))

    async def write_many(self, batches: Many[Batch]) -> Ack | None:
        """Commits in order, several in flight at once, and gives the last acknowledgement.

        After a batch that is refused, no other commits.
        """
        return await Pipeline(self._session, self.name, batches).run()

    async def put_many(self, records: Records, **options: Unpack[RecordOptions]) -> Ack | None:
        """Stores each record whole, in as many batches as it takes.

        records: dicts, a pandas or polars data frame, an Arrow table or a structured NumPy array.
        key: the member that holds a record's key, or a function that gives it. Default: "id".
        vectors: one for each record, such as the rows of a matrix.
        vector_field: otherwise, the member that holds its vector, or None. Default: "vector".
        timezone: of the times without one in `time` fields, such as "UTC" or "Europe/Oslo".
        """
        return await self.write_many(batches_of(records, await self.status(), **options))

    @asynccontextmanager
    async def load(
        self, source: Source | None = None, *, commit_ts: int | None = None
    ) -> AsyncIterator[AsyncLoad]:
        """A write of any size. It appears whole when the `with` block ends, unless that raises."""
        provenance = Batch(source, commit_ts=commit_ts)
        load = AsyncLoad(self, (await self._ask(Request.BEGIN_LOAD))["load"])
        async with load._published(provenance):
            yield load

    def changes(
        self, after: Moment | None = None, *, follow: bool = False, **keys: Unpack[Range]
    ) -> Cursor[Commit]:
        """The commits after a snapshot, by default the oldest. With `follow` it waits for more.

        A scan at a snapshot and then the changes after it have no gap and no repeat.
        """
        start, rest = wire.field(0x46, optional_moment(after)), _paging("changes", keys)
        ask = partial(self._turn, Request.CHANGES, start + wire.flag(0x49, follow) + rest)
        return commits(ask, follow)

    def diff(self, before: Moment, after: Moment, **keys: Unpack[Range]) -> Cursor[Difference]:
        """The keys whose bodies or vectors differ between two snapshots."""
        fields = wire.field(0x46, moment_bytes(before)) + wire.field(0x47, moment_bytes(after))
        ask = partial(self._turn, Request.DIFF, fields + _paging("diff", keys))
        return Cursor(ask, differences)

    async def position(self, stream: str, partition: int = 0) -> Source | None:
        """The place of the last batch that a partition has stored."""
        for it in (await self.status())["sources"]:
            if (it["stream"], it["partition"]) == (stream, partition):
                return Source(stream, int(it["seq"]), partition, int(it["epoch"]))
        return None

    async def alias(self) -> dict[str, Any]:
        """What `esker alias show` prints: the physical collections that this name has had."""
        return dict(await self._ask(Request.SHOW_ALIAS))

    async def set_alias(self, physical_id: str) -> None:
        await self._ask(Request.SET_ALIAS, wire.field(0x64, physical_id.encode()))

    async def undo_alias(self) -> None:
        """Points the name at the collection that it last left."""
        await self._ask(Request.SET_ALIAS)

    async def pin(self, name: str, at: Moment | None = None) -> int:
        """Keeps a snapshot, by default the present one, readable as "pin:NAME"."""
        fields = wire.text(0x61, name) + wire.field(0x62, optional_moment(at))
        return int((await self._ask(Request.ADD_PIN, fields))["at"])

    async def pins(self) -> dict[str, int]:
        return {pin["name"]: int(pin["at"]) for pin in await self._ask(Request.LIST_PINS)}

    async def drop_pin(self, name: str) -> None:
        await self._session.call(self.name, Request.DROP_PIN, wire.text(0x61, name))

    async def status(self) -> dict[str, Any]:
        """What `esker status` prints."""
        return await self._status()

    async def alter(self, *, durability: str | None = None, **policy: Unpack[Policy]) -> None:
        """retention: how long past snapshots stay readable, such as "30d", or "forever".
        history_mode: whether history has bodies: "metadata", "full" or "hybrid".
        history_window: how long a history view keeps a revision, or "none".
        hybrid_window: how young a revision must be for "hybrid" to keep its body.
        merge_fan_out, merge_max_set_bytes: a number in place of the daemon's, or "default".
        durability: with a shared store, "remote" or "local".
        """
        options = as_json(durability=durability, **policy)
        await self._ask(Request.ALTER, wire.field(0x60, json_bytes(options)))

    async def rebuild_view(self) -> None:
        """Fills this view anew. A history keeps its revisions, and gains any that it lacks."""
        await self._ask(Request.REBUILD_VIEW)

    async def reconcile_view(self, *, repair: bool = False) -> dict[str, Any]:
        """Compares this view with its source. With `repair`, a difference begins a rebuild."""
        return dict(await self._ask(Request.RECONCILE_VIEW, wire.flag(0x68, repair)))

    async def flush(self) -> None:
        """Returns when every acknowledged write is in an extent set."""
        await self._ask(Request.FLUSH)

    async def compact(self, horizon: Moment | None = None) -> None:
        """Returns when nothing is left to merge. A `horizon` destroys the history before it."""
        await self._ask(Request.COMPACT, wire.field(0x62, optional_moment(horizon)))

    async def _ask(self, kind: Request, fields: bytes = b"") -> Any:
        return decode_json(await self._session.call(self.name, kind, fields))


def _paging(call: str, keys: Range) -> bytes:
    check_names(call, keys, Range.__annotations__)
    return Query(**keys).encoded + wire.uint(0x44, SCAN_PAGE_ROWS)
