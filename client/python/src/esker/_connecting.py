"""The options of a client, with what the environment adds to them."""

import os
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias, TypedDict

from ._address import Address, tls_context
from ._runtime import Runtime
from ._servers import Servers
from ._session import Session
from ._values import Duration, seconds

Place: TypeAlias = str | os.PathLike[str] | None
Places: TypeAlias = Place | Sequence[str | os.PathLike[str]]


class ConnectOptions(TypedDict, total=False):
    token: str | None
    tls: bool | ssl.SSLContext | None
    tls_ca: Place
    tls_cert: Place
    tls_key: Place
    tls_name: str | None
    timeout: Duration | None
    retry_for: Duration | None
    spread_reads: bool


def session(
    runtime: Runtime,
    server: Places,
    token: str | None = None,
    tls: bool | ssl.SSLContext | None = None,
    tls_ca: Place = None,
    tls_cert: Place = None,
    tls_key: Place = None,
    tls_name: str | None = None,
    timeout: Duration | None = None,
    retry_for: Duration | None = None,
    spread_reads: bool = False,
) -> Session:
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

    addresses = [Address(place, tls or None, name) for place in _listed(server)]
    servers = Servers(runtime, addresses, secret and secret.strip())
    if retry_for is None:
        retry_for = 30 if servers.are_several else 10
    limit = None if timeout is None else seconds(timeout)
    return Session(runtime, servers, spread_reads, limit, seconds(retry_for))


def _listed(server: Places) -> Sequence[str | None]:
    """The path of a socket that exists is never cut at its commas."""
    if isinstance(server, Sequence) and not isinstance(server, str):
        return [os.fspath(place) for place in server] or _listed(None)
    text = _given(server, "SERVER")
    if text is None or isinstance(server, os.PathLike) or os.path.exists(text):
        return [text]
    return [part.strip() for part in text.split(",") if part.strip()] or [None]


def _given(value: Place, variable: str) -> str | None:
    return os.fspath(value) if value else os.environ.get(f"ESKER_{variable}") or None
