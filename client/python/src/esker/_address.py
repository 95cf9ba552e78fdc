"""Where a daemon is, and how to open a socket to it."""

import os
import socket
import ssl
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .errors import InvalidArgument, PermissionDenied, Timeout, TlsFailed, Unavailable

SYSTEM_SOCKET = "/run/esker/esker.sock"


@dataclass(frozen=True)
class Address:
    # With none, this user's daemon or else the system's.
    server: str | None
    tls: ssl.SSLContext | None = None
    tls_name: str | None = None

    def open(self, timeout: float) -> socket.socket:
        refusals, is_silent = [], False
        for place in [self.server] if self.server else _usual_sockets():
            host, colon, port = place.rpartition(":")
            try:
                if colon and port.isdecimal() and "/" not in place:
                    return self._open_tcp(host.strip("[]"), int(port), timeout)
                return _open_unix(place, timeout)
            except OSError as cause:
                if isinstance(cause, PermissionError) and place == (self.server or SYSTEM_SOCKET):
                    advice = "the package's socket is open to group esker"
                    raise PermissionDenied(f"this user may not open {place}; {advice}") from None
                refusals.append(f"{place}: {cause}")
                is_silent |= isinstance(cause, TimeoutError)
        kind = Timeout if is_silent else Unavailable
        raise kind(f"no daemon at {'; nor at '.join(refusals)}", retryable=True)

    def _open_tcp(self, host: str, port: int, timeout: float) -> socket.socket:
        plain = socket.create_connection((host, port), timeout)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        # A reset stops the daemon's work for us. A plain close only ends the requests.
        plain.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if self.tls is None:
            return plain
        try:
            return self.tls.wrap_socket(plain, server_hostname=self.tls_name or host)
        except ssl.SSLEOFError:
            raise
        except ssl.SSLCertVerificationError as cause:
            raise TlsFailed(f"{self.server}: {cause.verify_message}") from None
        except ssl.SSLError as cause:
            why = "the daemon may not use TLS at this address, or have no room for a connection"
            raise TlsFailed(f"{self.server}: {cause.reason}; {why}") from None


def _open_unix(path: str, timeout: float) -> socket.socket:
    local = socket.socket(socket.AF_UNIX)
    try:
        local.settimeout(timeout)
        local.connect(path)
    except OSError:
        local.close()
        raise
    return local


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
