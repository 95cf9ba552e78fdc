"""Where a daemon is, and how to open a socket to it."""

import os
import socket
import ssl
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._runtime import Runtime
from ._socket import Socket
from .errors import InvalidArgument, PermissionDenied, Timeout, TlsFailed, Unavailable

SYSTEM_SOCKET = "/run/esker/esker.sock"


@dataclass(frozen=True)
class Address:
    # With none, this user's daemon or else the system's.
    server: str | None
    tls: ssl.SSLContext | None = None
    tls_name: str | None = None

    async def open(self, runtime: Runtime, timeout: float) -> Socket:
        refusals, is_silent = [], False
        for place in [self.server] if self.server else _usual_sockets():
            host, colon, port = place.rpartition(":")
            try:
                if colon and port.isdecimal() and "/" not in place:
                    return await self._open_tcp(runtime, host.strip("[]"), int(port), timeout)
                return await _connect(Socket(runtime, socket.AF_UNIX, timeout), place)
            except OSError as cause:
                if isinstance(cause, PermissionError) and place == (self.server or SYSTEM_SOCKET):
                    advice = "the package's socket is open to group esker"
                    raise PermissionDenied(f"this user may not open {place}; {advice}") from None
                refusals.append(f"{place}: {cause}")
                is_silent |= isinstance(cause, TimeoutError)
        kind = Timeout if is_silent else Unavailable
        raise kind(f"no daemon at {'; nor at '.join(refusals)}", retryable=True)

    async def _open_tcp(self, runtime: Runtime, host: str, port: int, timeout: float) -> Socket:
        opened = await _connect_to_any(runtime, host, port, timeout)
        try:
            opened.raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            # A reset stops the daemon's work for us. A plain close only ends the requests.
            opened.raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            if self.tls is not None:
                await self._secure(opened, self.tls, self.tls_name or host)
        except BaseException:
            opened.raw.close()
            raise
        return opened

    async def _secure(self, opened: Socket, context: ssl.SSLContext, name: str) -> None:
        try:
            await opened.secure(context, name)
        except ssl.SSLEOFError:
            raise
        except ssl.SSLCertVerificationError as cause:
            raise TlsFailed(f"{self.server}: {cause.verify_message}") from None
        except ssl.SSLError as cause:
            why = "the daemon may not use TLS at this address, or have no room for a connection"
            raise TlsFailed(f"{self.server}: {cause.reason}; {why}") from None


async def _connect_to_any(runtime: Runtime, host: str, port: int, timeout: float) -> Socket:
    *others, last = await runtime.resolve(host, port)
    for family, *_, address in others:
        with suppress(OSError):
            return await _connect(Socket(runtime, family, timeout), address)
    return await _connect(Socket(runtime, last[0], timeout), last[-1])


async def _connect(opened: Socket, address: Any) -> Socket:
    try:
        await opened.connect(address)
    except BaseException:
        opened.raw.close()
        raise
    return opened


def _usual_sockets() -> list[str]:
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    own = Path(runtime if os.path.isabs(runtime) else f"/tmp/esker-{os.geteuid()}", "esker.sock")
    with suppress(OSError):
        # Anyone can make a directory in /tmp, and so pose as this user's daemon.
        if own.stat().st_uid != os.geteuid():
            return [SYSTEM_SOCKET]
    return [str(own), SYSTEM_SOCKET]


def tls_context(ca: str | None, cert: str | None, key: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca)
        if cert:
            context.load_cert_chain(cert, key)
    except OSError as cause:
        raise InvalidArgument(f"{', '.join(filter(None, [ca, cert, key]))}: {cause}") from None
    return context
