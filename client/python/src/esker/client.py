"""A daemon, and its collections."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Self, Unpack

from . import _wire as wire
from ._connecting import ConnectOptions, Places, session
from ._runtime import Asyncio
from ._schema import CreateOptions, as_json, fixed_part, other_settings, spelled, without_none
from ._session import Session
from ._values import Duration, filter_text, json_bytes
from ._wire import Request
from .batch import Batch, Source
from .collection import AsyncCollection
from .errors import AlreadyExists, InvalidArgument
from .load import AsyncLoad
from .results import decode_json


class AsyncClient:
    """The client for asyncio, which tasks may share. `client["books"]` gives a collection.

    It takes the arguments of `connect`, and sends nothing until `async with` or its first call.

    max_connections: how many calls are under way at once. Others wait for their turn.
    """

    def __init__(
        self, server: Places = None, *, max_connections: int = 32, **options: Unpack[ConnectOptions]
    ) -> None:
        if max_connections < 1:
            raise InvalidArgument("max_connections must be at least 1")
        self._session = session(Asyncio(max_connections), server, **options)

    @classmethod
    async def connect(
        cls, server: Places = None, *, max_connections: int = 32, **options: Unpack[ConnectOptions]
    ) -> Self:
        """Checks that the daemon answers, as `async with` does."""
        return await cls(server, max_connections=max_connections, **options).__aenter__()

    @classmethod
    def _over(cls, session: Session) -> Self:
        client = cls.__new__(cls)
        client._session = session
        return client

    def __getitem__(self, name: str) -> AsyncCollection:
        """`name` is "NAME" or "NAMESPACE/NAME". Nothing is sent until the collection is used."""
        return AsyncCollection(self._session, name)

    def __contains__(self, name: str) -> bool:
        raise TypeError("`in` cannot wait for the daemon; use `await client.exists(name)`")

    async def exists(self, name: str) -> bool:
        return (name if "/" in name else f"default/{name}") in await self.collections()

    async def collections(self) -> list[str]:
        return [it["name"] for it in decode_json(await self._session.call(None, Request.LIST))]

    async def create(
        self, name: str, *, exist_ok: bool = False, **options: Unpack[CreateOptions]
    ) -> AsyncCollection:
        """Makes a collection. `alter` changes its fields and vectors later.

        fields: by name, "keyword", "int", "float", "bool", "time", "geo" or "text".
            The last may go on as in "text:english:exact:symbols".
        vector, metric: the dimensions of each document's vector, and "cosine", "dot" or "l2".
        precision: "f16" or "int8" rounds each vector, and stores it in a half or a quarter.
        vectors: more of them by name, each as 384, "384:dot:f16" or "sparse".
        embed: "EMBEDDER:title,body" has the daemon compute the vector. With several, a dict by name.
        dynamic: filter, sort and facet on any member, without declaring it.
        synonyms: rules for queries, such as "tv, television" and "nyc => new york".
        clock, partitions: "source" keeps the timestamps that this many partitions give.
        durability: "remote" acknowledges a write only once the shared store has it.
        retention, history_mode and the other options of `Collection.alter`.
        exist_ok: take a collection of that name, provided that it has this schema and these settings.
        """
        wanted = as_json(**options)
        request = wire.text(0x01, name) + wire.field(0x60, json_bytes(wanted))
        try:
            await self._session.call(None, Request.CREATE, request)
        except AlreadyExists:
            if not exist_ok:
                raise
            status = await self[name].status()
            if (found := fixed_part(status)) != fixed_part(wanted):
                raise AlreadyExists(f"{name} exists with another schema: {found}") from None
            if others := ", ".join(other_settings(wanted, status)):
                raise AlreadyExists(f"{name} exists with {others}; `alter` changes that") from None
        return self[name]

    @asynccontextmanager
    async def replace(
        self,
        name: str,
        *,
        source: Source | None = None,
        commit_ts: int | None = None,
        message: str | None = None,
        no_fields: bool = False,
        no_vector: bool = False,
        allow_empty: bool = False,
        **options: Unpack[CreateOptions],
    ) -> AsyncIterator[AsyncLoad]:
        """Fills a new collection, and gives it the name when the `with` block ends.

        It has the old one's fields, settings and pins, except where the options of `create` say
        otherwise. The old one is kept, for `undo_alias`, until it is dropped as "NAME@ID".

        no_fields, no_vector: take none of the old one's fields, or none of its vectors.
        allow_empty: go ahead even if the new collection has no documents.
        """
        without = {"no_fields": no_fields or None, "no_vector": no_vector or None}
        request = wire.field(0x60, json_bytes(as_json(**options) | without_none(**without)))
        made = decode_json(await self._session.call(name, Request.BEGIN_IMPORT, request))
        provenance = Batch(source, commit_ts=commit_ts, message=message)
        load = AsyncLoad(self[made["name"]], 0)
        async with load._published(provenance):
            yield load
        cutover = wire.text(0x64, made["id"]) + wire.flag(0x6E, allow_empty)
        try:
            await self._session.call(name, Request.SET_ALIAS, cutover)
        except InvalidArgument:
            await self.drop(made["name"])
            raise

    async def create_view(
        self,
        name: str,
        source: str,
        *,
        history: bool = False,
        where: str | None = None,
        params: Mapping[str, Any] | None = None,
        key: str | None = None,
        lag_budget: str | Duration | None = None,
    ) -> AsyncCollection:
        """Makes a read-only collection that follows `source`.

        history: keep every revision of every key, for the source's `history`.
        where, params: only the rows that pass this filter.
        key: key the rows by this field, and then by their key in the source.
        lag_budget: rebuild the view if it trails by more than this, such as "1h".
        """
        view = without_none(source=source, history=history, where=filter_text(where), key=key)
        view |= without_none(params=params and dict(params), lag_budget=spelled(lag_budget))
        request = wire.text(0x01, name) + wire.field(0x60, json_bytes(view))
        await self._session.call(None, Request.CREATE_VIEW, request)
        return self[name]

    async def views(self) -> list[dict[str, Any]]:
        """What `esker view list` prints."""
        return list(decode_json(await self._session.call(None, Request.LIST_VIEWS)))

    async def drop(self, name: str) -> None:
        """Destroys a collection and its history."""
        await self._session.call(None, Request.DROP, wire.text(0x01, name))

    async def status(self) -> dict[str, Any]:
        """What `esker status` prints."""
        return dict(decode_json(await self._session.call(None, Request.STATUS)))

    async def report(self) -> dict[str, Any]:
        """What `esker top --json` prints."""
        return dict(decode_json(await self._session.call(None, Request.REPORT)))

    async def close(self) -> None:
        """Closes the connections that are kept for reuse."""
        self._session.close()

    async def __aenter__(self) -> Self:
        await self._session.call_once(None, Request.PING, b"")
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
