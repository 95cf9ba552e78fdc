"""What comes a page at a time, as an iterator of either kind."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

from ._runtime import run
from ._wire import Reply

T = TypeVar("T")

# Gives the page of a token, or with none the first.
Ask: TypeAlias = Callable[[bytes | None], Awaitable[Reply]]
# Gives a page's items, and the token to go on with.
Decode: TypeAlias = Callable[[Reply], tuple[list[T], bytes | None]]


@dataclass(slots=True)
class Cursor(AsyncIterator[T], Generic[T]):
    """It stays where it is if a fetch fails or is cancelled, so it can be asked again."""

    ask: Ask
    decode: Decode[T]
    limit: int | None = None
    _items: Iterator[T] | None = None
    _token: bytes | None = None

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 0:
            raise ValueError(f"limit must not be negative, and is {self.limit}")

    async def __anext__(self) -> T:
        while True:
            for item in self._items or ():
                return item
            if not await self.fetch():
                raise StopAsyncIteration

    async def fetch(self) -> bool:
        """Moves to the next page, if there is one."""
        if self._items is not None and self._token is None:
            return False
        self.enter(await self.ask(self._token))
        return True

    def enter(self, page: Reply) -> None:
        items, self._token = self.decode(page)
        if self.limit is not None:
            items = items[: self.limit]
            self.limit -= len(items)
            self._token = self._token if self.limit else None
        self._items = iter(items)

    def blocking(self) -> Iterator[T]:
        """The first page is fetched now, so the snapshot is that of the call."""

        def items() -> Iterator[T]:
            yield from self._items or ()
            while run(self.fetch()):
                yield from self._items or ()

        if self._items is None:
            run(self.fetch())
        return items()
