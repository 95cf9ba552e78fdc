"""A socket that never blocks by itself, and waits through a `Runtime`."""

import errno
import os
import socket
import ssl
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from ._runtime import Runtime, poll

T = TypeVar("T")

_PIECE_BYTES = 256 << 10
_BACKLOG_PAUSE_SECONDS = 0.01


class Socket:
    """Each method raises `TimeoutError` after `patience` seconds of silence."""

    def __init__(self, runtime: Runtime, family: int, patience: float) -> None:
        self.raw, self.patience, self._runtime = socket.socket(family), patience, runtime
        self.raw.setblocking(False)
        self._received = bytearray()
        # After how long a silence to call what. It is told when that began, and gives the next span.
        self.on_silence: tuple[float, Callable[[float], Awaitable[float]]] | None = None

    async def connect(self, address: Any) -> None:
        paused = 0.0
        # A Unix socket whose backlog is full has no event to wait for.
        while (code := self.raw.connect_ex(address)) == errno.EAGAIN:
            if (paused := paused + _BACKLOG_PAUSE_SECONDS) > self.patience:
                raise TimeoutError("timed out")
            await self._runtime.sleep(_BACKLOG_PAUSE_SECONDS)
        if code == errno.EINPROGRESS:
            await self._wait(to_send=True)
            code = self.raw.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if code:
            raise OSError(code, os.strerror(code))

    async def secure(self, context: ssl.SSLContext, name: str) -> None:
        secured = context.wrap_socket(self.raw, server_hostname=name, do_handshake_on_connect=False)
        self.raw = secured
        await self._when_ready(secured.do_handshake)

    async def send(self, data: bytes) -> None:
        unsent = memoryview(data)
        while unsent:
            piece = partial(self.raw.send, unsent[:_PIECE_BYTES])
            unsent = unsent[await self._when_ready(piece, to_send=True) :]

    async def receive(self, length: int) -> bytes:
        """Fewer only at the end of the stream."""
        while len(self._received) < length:
            # This also gives other tasks a turn. TLS holds back less than a piece has room for.
            await self._wait(to_send=False)
            if not (piece := await self._when_ready(partial(self.raw.recv, _PIECE_BYTES))):
                break
            self._received += piece
        taken = bytes(self._received[:length])
        del self._received[:length]
        return taken

    def is_silent(self) -> bool:
        return not self._received and not poll(self.raw, 0)

    async def hears_within(self, seconds: float) -> bool:
        return bool(self._received) or await self._is_ready_within(seconds, to_send=False)

    async def _when_ready(self, step: Callable[[], T], to_send: bool = False) -> T:
        while True:
            try:
                return step()
            except BlockingIOError:
                needs_room = to_send
            except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as want:
                needs_room = isinstance(want, ssl.SSLWantWriteError)
            await self._wait(needs_room)

    async def _wait(self, to_send: bool) -> None:
        if not await self._is_ready_within(self.patience, to_send):
            raise TimeoutError("timed out")

    async def _is_ready_within(self, seconds: float, to_send: bool) -> bool:
        if self.on_silence:
            began, (span, look) = time.monotonic(), self.on_silence
            while time.monotonic() + span < began + seconds:
                if await self._runtime.ready(self.raw, span, to_send):
                    return True
                span = await look(began)
            seconds = max(0, began + seconds - time.monotonic())
        return await self._runtime.ready(self.raw, seconds, to_send)
