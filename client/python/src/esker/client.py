"""A daemon, and its collections."""

import os
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, Unpack

from . import _wire as wire
from ._address import Address, tls_context
from ._schema import CreateOptions, as_json, fixed_part, other_settings, spelled, without_none
from ._session import Session
from ._values import Duration, filter_text, json_bytes, seconds
from ._wire import Request
from .batch import Batch, Source
from .collection import Collection
from .errors import AlreadyExists, InvalidArgument
from .load import Load
from .results import decode_json


def connect(
    server: str | os.PathLike[str] | None = None,
    *,
    token: str | None = None,
    tls: bool | ssl.SSLContext | None = None,
    tls_ca: str | os.PathLike[str] | None = None,
    tls_cert: str | os.PathLike[str] | None = None,
    tls_key: str | os.PathLike[str] | None = None,
    tls_name: str | None = None,
    timeout: Duration | None = None,
    retry_for: Duration = 10,
) -> "Client":
    """Checks that the daemon answers, and gives a client that threads may share.

    What is left out comes from the variables of the `esker` command, such as ESKER_SERVER.

    server: the path of a socket, or "HOST:PORT". Default: this user's daemon, or the system's.
    token: a secret from `esker token add`.
    tls: True trusts the system's authorities. Any other `tls_` option implies it.
    tls_ca: trust only the certificates in this PEM file.
    tls_cert, tls_key: a client certificate.
    tls_name: the name that the daemon's certificate must have, if not the server's host.
    timeout: how long the daemon may keep a read waiting for its snapshot, or a write for room.
        The client itself gives up 2 seconds later, if the daemon says nothing.
    retry_for: how long a call keeps trying while the daemon is away.
    """
    ca, cert = _given(tls_ca, "TLS_CA"), _given(tls_cert, "TLS_CERT")
    name = _given(tls_name, "TLS_NAME")
    if tls is None:
        is_off = os.environ.get("ESKER_TLS", "").lower() in ("", "0", "false", "no", "off")
        tls = bool(ca or cert or name or not is_off)
    if tls is True:
        tls = tls_context(ca, cert, _given(tls_key, "TLS_KEY"))
    if token is None and (file := os.environ.get("ESKER_TOKEN_FILE")):
        token = Path(file).read_text(encoding="utf-8-sig")
    secret = _given(token, "TOKEN")

    address = Address(_given(server, "SERVER"), tls or None, name)
    limit = None if timeout is None else seconds(timeout)
    session = Session(address, secret and secret.strip(), limit, seconds(retry_for))
    session.call_once(None, Request.PING, b"")
    return Client(session)


def _given(value: str | os.PathLike[str] | None, variable: str) -> str | None:
    return os.fspath(value) if value else os.environ.get(f"ESKER_{variable}") or None


class Client:
    """Made by `connect`. `client["books"]` gives a collection."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def __getitem__(self, name: str) -> Collection:
        """`name` is "NAME" or "NAMESPACE/NAME". Nothing is sent until the collection is used."""
        return Collection(self._session, name)

    def __contains__(self, name: str) -> bool:
        return (name if "/" in name else f"default/{name}") in self.collections()

    def collections(self) -> list[str]:
        return [each["name"] for each in decode_json(self._session.call(None, Request.LIST))]

    def create(
        self, name: str, *, exist_ok: bool = False, **options: Unpack[CreateOptions]
    ) -> Collection:
        """Makes a collection, whose fields and vector are fixed from then on.

        fields: by name, "keyword", "int", "float", "bool", "time", "text" or "text:english".
        vector, metric: the dimensions of each document's vector, and "cosine", "dot" or "l2".
        precision: "f16" or "int8" rounds each vector, and stores it in a half or a quarter.
        clock, partitions: "source" keeps the timestamps that this many partitions give.
        durability: "remote" acknowledges a write only once the shared store has it.
        retention, history_mode and the other options of `Collection.alter`.
        exist_ok: take a collection of that name, provided that it has this schema and these settings.
        """
        wanted = as_json(**options)
        request = wire.text(0x01, name) + wire.field(0x60, json_bytes(wanted))
        try:
            self._session.call(None, Request.CREATE, request)
        except AlreadyExists:
            if not exist_ok:
                raise
            status = self[name].status()
            if (found := fixed_part(status)) != fixed_part(wanted):
                raise AlreadyExists(f"{name} exists with another schema: {found}") from None
            if others := ", ".join(other_settings(wanted, status)):
                raise AlreadyExists(f"{name} exists with {others}; `alter` changes that") from None
        return self[name]

    @contextmanager
    def replace(
        self,
        name: str,
        *,
        source: Source | None = None,
        commit_ts: int | None = None,
        no_fields: bool = False,
        no_vector: bool = False,
        allow_empty: bool = False,
        **options: Unpack[CreateOptions],
    ) -> Iterator[Load]:
        """Fills a new collection, and gives it the name when the `with` block ends.

        It has the old one's fields, settings and pins, except where the options of `create` say
        otherwise. The old one is kept, for `undo_alias`, until it is dropped as "NAME@ID".

        no_fields, no_vector: take none of the old one's fields, or not its vector.
        allow_empty: go ahead even if the new collection has no documents.
        """
        without = {"no_fields": no_fields or None, "no_vector": no_vector or None}
        request = wire.field(0x60, json_bytes(as_json(**options) | without_none(**without)))
        made = decode_json(self._session.call(name, Request.BEGIN_IMPORT, request))
        provenance = Batch(source, commit_ts=commit_ts)
        with Load(self._session, made["name"], 0)._published(provenance) as load:
            yield load
        cutover = wire.text(0x64, made["id"]) + wire.flag(0x6E, allow_empty)
        try:
            self._session.call(name, Request.SET_ALIAS, cutover)
        except InvalidArgument:
            self.drop(made["name"])
            raise

    def create_view(
        self,
        name: str,
        source: str,
        *,
        history: bool = False,
        where: str | None = None,
        params: Mapping[str, Any] | None = None,
        key: str | None = None,
        lag_budget: str | Duration | None = None,
    ) -> Collection:
        """Makes a read-only collection that follows `source`.

        history: keep every revision of every key, for the source's `history`.
        where, params: only the rows that pass this filter.
        key: key the rows by this field, and then by their key in the source.
        lag_budget: rebuild the view if it trails by more than this, such as "1h".
        """
        view = without_none(source=source, history=history, where=filter_text(where), key=key)
        view |= without_none(params=params and dict(params), lag_budget=spelled(lag_budget))
        request = wire.text(0x01, name) + wire.field(0x60, json_bytes(view))
        self._session.call(None, Request.CREATE_VIEW, request)
        return self[name]

    def views(self) -> list[dict[str, Any]]:
        """What `esker view list` prints."""
        return list(decode_json(self._session.call(None, Request.LIST_VIEWS)))

    def drop(self, name: str) -> None:
        """Destroys a collection and its history."""
        self._session.call(None, Request.DROP, wire.text(0x01, name))

    def status(self) -> dict[str, Any]:
        """What `esker status` prints."""
        return dict(decode_json(self._session.call(None, Request.STATUS)))

    def report(self) -> dict[str, Any]:
        """What `esker top --json` prints."""
        return dict(decode_json(self._session.call(None, Request.REPORT)))

    def close(self) -> None:
        """Closes the connections that are kept for reuse."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
