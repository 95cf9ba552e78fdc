"""The blocking client. Each call is the asyncio client's, run over sockets that block."""

import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeAlias, TypeVar, Unpack

from ._connecting import ConnectOptions, Places, session
from ._cursor import Cursor
from ._runtime import Blocking, run
from .client import AsyncClient
from .collection import AsyncCollection
from .load import AsyncLoad
from .past import AsyncHistory, History
from .reader import AsyncPage, AsyncReader
from .results import Ack, Rows

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")
_Call: TypeAlias = Coroutine[Any, Any, T]


def connect(server: Places = None, **options: Unpack[ConnectOptions]) -> "Client":
    """Checks that the daemon answers, and gives a client that threads may share.

    What is left out comes from the variables of the `esker` command, such as ESKER_SERVER.

    server: the path of a socket, or "HOST:PORT". Default: this user's daemon, or the system's.
        With several, in a list or with commas between them, it finds the writer and follows it.
    spread_reads: send reads to the followers among them.
    token: a secret from `esker token add`.
    tls: True trusts the system's authorities. Any other `tls_` option implies it.
    tls_ca: trust only the certificates in this PEM file.
    tls_cert, tls_key: a client certificate.
    tls_name: the name that the daemon's certificate must have, if not the server's host.
    timeout: how long the daemon may keep a read waiting for its snapshot, or a write for room.
        The client itself gives up 2 seconds later, if the daemon says nothing.
    retry_for: how long a call keeps trying while the daemon is away. Default: 10 seconds, or 30
        with several servers.
    """
    return Client(run(AsyncClient._over(session(Blocking(), server, **options)).__aenter__()))


def _giving(
    convert: Callable[[T], U], method: Callable[Concatenate[Any, P], T]
) -> Callable[Concatenate[Any, P], U]:
    @wraps(method, ("__name__", "__doc__"))
    def call(self: Any, /, *args: P.args, **options: P.kwargs) -> U:
        return convert(method(self._inner, *args, **options))

    return call


def _blocking(method: Callable[Concatenate[Any, P], _Call[T]]) -> Callable[Concatenate[Any, P], T]:
    return _giving(run, method)


def _iterating(
    method: Callable[Concatenate[Any, P], Cursor[T]],
) -> Callable[Concatenate[Any, P], Iterator[T]]:
    return _giving(Cursor.blocking, method)


def _reader(inner: AsyncReader) -> "Reader":
    return Reader(inner)


def _snapshot(call: _Call[AsyncReader]) -> "Reader":
    return Reader(run(call))


def _collection(call: _Call[AsyncCollection]) -> "Collection":
    return Collection(run(call))


def _page(call: _Call[AsyncPage]) -> "Page":
    return Page._of(run(call))


def _history(call: _Call[AsyncHistory]) -> History:
    inner = run(call)
    return History(inner._ask, inner._first)


def _load(block: AbstractAsyncContextManager[AsyncLoad]) -> AbstractContextManager["Load"]:
    @contextmanager
    def entered() -> Iterator[Load]:
        load = Load(run(block.__aenter__()))
        try:
            yield load
        except BaseException:
            run(block.__aexit__(*sys.exc_info()))
            raise
        run(block.__aexit__(None, None, None))

    return entered()


@dataclass(frozen=True)
class Page(Rows):
    __doc__ = Rows.__doc__
    _inner: AsyncPage = field(repr=False, compare=False)

    @classmethod
    def _of(cls, it: AsyncPage) -> Self:
        return cls(*it._parts(), it)

    def next_page(self) -> "Page | None":
        """The rows behind these, at the same snapshot."""
        following = run(self._inner.next_page())
        return None if following is None else Page._of(following)

    to_arrow = _blocking(AsyncPage.to_arrow)


class Reader:
    __doc__ = AsyncReader.__doc__

    def __init__(self, inner: AsyncReader) -> None:
        self.name, self._inner = inner.name, inner

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    as_of = _giving(_reader, AsyncReader.as_of)
    at_least = _giving(_reader, AsyncReader.at_least)
    stale = _giving(_reader, AsyncReader.stale)
    snapshot = _giving(_snapshot, AsyncReader.snapshot)
    timestamp = _blocking(AsyncReader.timestamp)
    get = _blocking(AsyncReader.get)
    get_many = _blocking(AsyncReader.get_many)
    count = _blocking(AsyncReader.count)
    scan = _iterating(AsyncReader.scan)
    to_arrow = _blocking(AsyncReader.to_arrow)
    page = _giving(_page, AsyncReader.page)
    search = _giving(_page, AsyncReader.search)
    history = _giving(_history, AsyncReader.history)


class Load:
    __doc__ = AsyncLoad.__doc__

    def __init__(self, inner: AsyncLoad) -> None:
        self._inner = inner

    @property
    def ack(self) -> Ack | None:
        return self._inner.ack

    def __len__(self) -> int:
        return len(self._inner)

    add = _blocking(AsyncLoad.add)
    put_many = _blocking(AsyncLoad.put_many)


class Collection(Reader):
    __doc__ = AsyncCollection.__doc__

    load = _giving(_load, AsyncCollection.load)
    changes = _iterating(AsyncCollection.changes)
    diff = _iterating(AsyncCollection.diff)
    log = _iterating(AsyncCollection.log)
    branch = _giving(_collection, AsyncCollection.branch)
    revert = _blocking(AsyncCollection.revert)
    erase = _blocking(AsyncCollection.erase)
    put = _blocking(AsyncCollection.put)
    patch = _blocking(AsyncCollection.patch)
    delete = _blocking(AsyncCollection.delete)
    write = _blocking(AsyncCollection.write)
    write_many = _blocking(AsyncCollection.write_many)
    put_many = _blocking(AsyncCollection.put_many)
    position = _blocking(AsyncCollection.position)
    alias = _blocking(AsyncCollection.alias)
    set_alias = _blocking(AsyncCollection.set_alias)
    undo_alias = _blocking(AsyncCollection.undo_alias)
    pin = _blocking(AsyncCollection.pin)
    pins = _blocking(AsyncCollection.pins)
    drop_pin = _blocking(AsyncCollection.drop_pin)
    status = _blocking(AsyncCollection.status)
    alter = _blocking(AsyncCollection.alter)
    rebuild_view = _blocking(AsyncCollection.rebuild_view)
    reconcile_view = _blocking(AsyncCollection.reconcile_view)
    flush = _blocking(AsyncCollection.flush)
    compact = _blocking(AsyncCollection.compact)


class Client:
    """Made by `connect`. `client["books"]` gives a collection."""

    def __init__(self, inner: AsyncClient) -> None:
        self._inner = inner

    def __getitem__(self, name: str) -> Collection:
        """`name` is "NAME" or "NAMESPACE/NAME". Nothing is sent until the collection is used."""
        return Collection(self._inner[name])

    def __contains__(self, name: str) -> bool:
        return self.exists(name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    create = _giving(_collection, AsyncClient.create)
    create_view = _giving(_collection, AsyncClient.create_view)
    replace = _giving(_load, AsyncClient.replace)
    exists = _blocking(AsyncClient.exists)
    collections = _blocking(AsyncClient.collections)
    views = _blocking(AsyncClient.views)
    drop = _blocking(AsyncClient.drop)
    status = _blocking(AsyncClient.status)
    report = _blocking(AsyncClient.report)
    close = _blocking(AsyncClient.close)
