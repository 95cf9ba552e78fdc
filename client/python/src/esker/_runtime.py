"""How a call waits, which is all that differs between the blocking client and the asyncio one.

Every call is written once, as a coroutine. Under `Blocking` it never suspends, so `run` takes it to
its end without an event loop.
"""

import asyncio
import select
import socket
import threading
import time
from collections.abc import Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Runtime(Protocol):
    # How many connections are kept for reuse.
    max_idle: int

    async def ready(self, on: socket.socket, seconds: float, to_send: bool = False) -> bool:
        """Whether the socket has something to receive, or room to send, within that time."""

    async def sleep(self, seconds: float) -> None: ...

    async def resolve(self, host: str, port: int) -> Sequence[Any]: ...

    def turn(self) -> AbstractAsyncContextManager[object]:
        """Held by a call for as long as it needs a connection."""

    def lock(self) -> AbstractAsyncContextManager[object]: ...


class Blocking:
    max_idle = 16

    async def ready(self, on: socket.socket, seconds: float, to_send: bool = False) -> bool:
        return poll(on, seconds, to_send)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def resolve(self, host: str, port: int) -> Sequence[Any]:
        return socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)

    def turn(self) -> AbstractAsyncContextManager[object]:
        return nullcontext()

    def lock(self) -> AbstractAsyncContextManager[object]:
        return _ThreadLock()


class _ThreadLock:
    def __init__(self) -> None:
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        self._lock.acquire()

    async def __aexit__(self, *_: object) -> None:
        self._lock.release()


class Asyncio:
    """A socket is known to a loop only during a wait, so a client may outlive its loop."""

    def __init__(self, max_connections: int) -> None:
        self.max_idle = max_connections
        self._turns: dict[asyncio.AbstractEventLoop, asyncio.Semaphore] = {}

    async def ready(self, on: socket.socket, seconds: float, to_send: bool = False) -> bool:
        loop, descriptor = asyncio.get_running_loop(), on.fileno()
        outcome: asyncio.Future[bool] = loop.create_future()

        def end(is_ready: bool) -> None:
            if not outcome.done():
                outcome.set_result(is_ready)

        (loop.add_writer if to_send else loop.add_reader)(descriptor, end, True)
        timer = loop.call_later(seconds, end, False)
        try:
            return await outcome
        finally:
            timer.cancel()
            (loop.remove_writer if to_send else loop.remove_reader)(descriptor)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def resolve(self, host: str, port: int) -> Sequence[Any]:
        return await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)

    def turn(self) -> AbstractAsyncContextManager[object]:
        loop = asyncio.get_running_loop()
        if (turns := self._turns.get(loop)) is None:
            turns = asyncio.Semaphore(self.max_idle)
            others = {it: own for it, own in self._turns.items() if not it.is_closed()}
            self._turns = others | {loop: turns}
        return turns

    def lock(self) -> AbstractAsyncContextManager[object]:
        return asyncio.Lock()


def poll(on: socket.socket, seconds: float, to_send: bool = False) -> bool:
    watch = select.poll()
    watch.register(on, select.POLLOUT if to_send else select.POLLIN)
    return bool(watch.poll(min(seconds * 1000, 2**31 - 1)))


def run(call: Coroutine[Any, Any, T]) -> T:
    try:
        call.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    call.close()
    raise TypeError("the blocking client cannot wait for asynchronous input; use AsyncClient")
