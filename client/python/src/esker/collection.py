"""A collection's writes and its administration."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Unpack

from . import _wire as wire
from ._cursor import Cursor
from ._input import Many, Records
from ._moments import Moment, moment_bytes, optional_moment
from ._pipeline import Pipeline
from ._query import Query, Range, Selection, check_names
from ._records import RecordOptions, batches_of
from ._schema import AlterOptions, alteration, is_met
from ._values import Key, json_bytes, key_bytes
from ._wire import Reply, Request
from .batch import Batch, PutOptions, Source
from .errors import InvalidArgument
from .load import AsyncLoad
from .past import Commit, Difference, commits, differences
from .reader import SCAN_PAGE_ROWS, AsyncReader
from .results import Ack, decode_json
from .undo import Erased, LogEntry, Reverted, log_entries

LOG_PAGE_COMMITS = 100
ALTER_CHECK_SECONDS = 0.1


class AsyncCollection(AsyncReader):
    """A write is durable when its method returns, and the next read sees it."""

    async def put(
        self, key: Key, body: Any, *, message: str | None = None, **options: Unpack[PutOptions]
    ) -> Ack:
        """Replaces the document. Bytes and str stay as they are; the rest is stored as JSON.

        vector: anything that NumPy can make a row of floats of.
        vectors: the named ones, dense or sparse, by their names.
        ttl, expires_at: it expires after these seconds (or this timedelta), or at this timestamp.
        if_version: the `commit_ts` that the document must have, or 0 if it must be absent.
        message: why the commit is made.
        """
        return await self.write(Batch(message=message).put(key, body, **options))

    async def patch(
        self,
        key: Key,
        patch: Any,
        *,
        must_exist: bool = False,
        message: str | None = None,
        **options: Unpack[PutOptions],
    ) -> Ack:
        """A JSON merge patch: `None` removes a member. Vectors and expiry stay unless given."""
        batch = Batch(message=message).patch(key, patch, must_exist=must_exist, **options)
        return await self.write(batch)

    async def delete(
        self, key: Key, *, if_version: int | None = None, message: str | None = None
    ) -> Ack:
        return await self.write(Batch(message=message).delete(key, if_version=if_version))

    async def write(self, batch: Batch, *, until_visible: bool = False) -> Ack:
        """Commits atomically. `until_visible` waits until even stale reads see the batch."""
        fields = wire.flag(0x1F, until_visible) + batch._encoded
        return Ack._decode(await self._session.write(self.name, Request.WRITE, fields))

    async def write_many(self, batches: Many[Batch]) -> Ack | None:
        """Commits in order, several in flight at once, and gives the last acknowledgement.

        After a batch that is refused, no other commits.
        """
        return await Pipeline(self._session, self.name, batches).run()

    async def put_many(
        self, records: Records, *, message: str | None = None, **options: Unpack[RecordOptions]
    ) -> Ack | None:
        """Stores each record whole, in as many batches as it takes.

        records: dicts, a pandas or polars data frame, an Arrow table or a structured NumPy array.
        key: the member that holds a record's key, or a function that gives it. Default: "id".
        vectors: one for each record, such as the rows of a matrix. For named ones, a dict of such.
        vector_field: otherwise, the member that holds its vector, or None. Default: "vector".
            For named ones, a dict from their names to their members.
        timezone: of the times without one in `time` fields, such as "UTC" or "Europe/Oslo".
        """
        return await self.write_many(batches_of(records, await self.status(), message, **options))

    @asynccontextmanager
    async def load(
        self,
        source: Source | None = None,
        *,
        commit_ts: int | None = None,
        message: str | None = None,
    ) -> AsyncIterator[AsyncLoad]:
        """A write of any size. It appears whole when the `with` block ends, unless that raises."""
        provenance = Batch(source, commit_ts=commit_ts, message=message)
        load = AsyncLoad(self, (await self._ask(Request.BEGIN_LOAD))["load"])
        async with load._published(provenance):
            yield load

    def changes(
        self, after: Moment | None = None, *, follow: bool = False, **keys: Unpack[Range]
    ) -> Cursor[Commit]:
        """The commits after a snapshot, by default the oldest. With `follow` it waits for more.

        A scan at a snapshot and then the changes after it have no gap and no repeat.
        """
        check_names("changes", keys, Range.__annotations__)
        start = wire.field(0x46, optional_moment(after))
        rest = Query(**keys).encoded + wire.uint(0x44, SCAN_PAGE_ROWS)
        ask = partial(self._turn, Request.CHANGES, start + wire.flag(0x49, follow) + rest)
        return commits(ask, follow)

    def diff(
        self, before: Moment, after: Moment, **selection: Unpack[Selection]
    ) -> Cursor[Difference]:
        """The keys whose bodies or vectors differ between two snapshots.

        where, params: only those whose document passes the filter in either.
        """
        fields = wire.field(0x46, moment_bytes(before)) + wire.field(0x47, moment_bytes(after))
        fields += _selected("diff", selection) + wire.uint(0x44, SCAN_PAGE_ROWS)
        return Cursor(partial(self._turn, Request.DIFF, fields), differences)

    def log(
        self,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        erasures: bool = False,
        limit: int | None = None,
    ) -> Cursor[LogEntry]:
        """The commits, newest first. Both bounds are included.

        erasures: only those, which are listed however old they are.
        """
        fields = wire.field(0x46, optional_moment(since)) + wire.field(0x47, optional_moment(until))
        page_commits = min(limit or LOG_PAGE_COMMITS, LOG_PAGE_COMMITS)
        fields += wire.flag(0x4A, erasures) + wire.uint(0x44, page_commits)
        return Cursor(partial(self._turn, Request.LOG, fields), log_entries, limit)

    async def revert(
        self,
        to: Moment | None = None,
        *,
        commit: int | None = None,
        dry_run: bool = False,
        message: str | None = None,
        **selection: Unpack[Selection],
    ) -> Reverted:
        """Takes commits back, in one new commit of any size.

        to: make the present equal to this snapshot.
        commit: or undo this commit alone, which is refused if later ones have changed its keys.
        prefix, start, end, where, params: only these documents.
        dry_run: count, and change nothing.
        """
        if (to is None) == (commit is None):
            raise TypeError("revert takes either to or commit")
        fields = wire.field(0x47, optional_moment(to)) + wire.uint(0x4B, commit)
        fields += _selected("revert", selection)
        return Reverted._decode(await self._undo(Request.REVERT, fields, dry_run, message))

    async def branch(self, name: str, at: Moment | None = None) -> "AsyncCollection":
        """Makes a writable collection that shares this one's files, and its history up to `at`."""
        await self._ask(
            Request.BRANCH, wire.text(0x69, name) + wire.field(0x62, optional_moment(at))
        )
        return AsyncCollection(self._session, name)

    async def erase(
        self,
        keys: Key | Iterable[Key] = (),
        *,
        dry_run: bool = False,
        message: str | None = None,
        **selection: Unpack[Selection],
    ) -> Erased:
        """Removes every version of some keys for good, also from views and branches.

        It returns when no file holds them, and needs an erase grant.

        keys: one, or several. Or else:
        prefix, start, end, where, params: the keys of which any version that is kept matches.
        dry_run: count, and change nothing.
        message: it stays in the audit record for good.
        """
        # Bytes and str are iterable too.
        several = (
            keys if isinstance(keys, Iterable) and not isinstance(keys, str | bytes) else [keys]
        )
        named = b"".join(wire.field(0x40, key_bytes(key)) for key in several)
        selected = _selected("erase", selection)
        if not named and not selected:
            raise InvalidArgument("give keys, a filter or bounds that are not empty")
        return Erased._decode(await self._undo(Request.ERASE, named + selected, dry_run, message))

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

    async def alter(self, *, wait: bool = True, **options: Unpack[AlterOptions]) -> None:
        """Changes the schema or the settings, while reads and writes go on.

        It returns when new indexes are ready and new vectors filled in, or without `wait` at once.
        If live documents do not fit a new type, it raises and nothing changes.

        add_fields, fields: new fields, or other types for those that exist, as in `create`.
        add_vectors: as `vectors` in `create`. The name of the unnamed one is "vector".
        drop_fields, drop_vectors: their names.
        embed, dynamic, synonyms: as in `create`. The synonyms replace all earlier ones.
        retention: how long past snapshots stay readable, such as "30d", or "forever".
        history_mode: whether history has bodies: "metadata", "full" or "hybrid".
        history_window: how long a history view keeps a revision, or "none".
        hybrid_window: how young a revision must be for "hybrid" to keep its body.
        merge_fan_out, merge_max_set_bytes: a number in place of the daemon's, or "default".
        durability: with a shared store, "remote" or "local".
        """
        wanted, pause = alteration(**options), 0.001
        status = await self._ask(Request.ALTER, wire.field(0x60, json_bytes(wanted)))
        while wait and not is_met(wanted, status):
            await self._session.runtime.sleep(pause := min(2 * pause, ALTER_CHECK_SECONDS))
            status = await self._status()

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

    async def _undo(
        self, kind: Request, fields: bytes, dry_run: bool, message: str | None
    ) -> Reply:
        fields += wire.flag(0x4C, dry_run) + wire.text(0x1A, message)
        return await (self._session.call if dry_run else self._session.write)(
            self.name, kind, fields
        )

    async def _ask(self, kind: Request, fields: bytes = b"") -> Any:
        return decode_json(await self._session.call(self.name, kind, fields))


def _selected(call: str, selection: Selection) -> bytes:
    check_names(call, selection, Selection.__annotations__)
    return Query(**selection).encoded
