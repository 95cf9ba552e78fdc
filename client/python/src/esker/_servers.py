"""Which of several daemons a connection goes to. Only the addresses that were given are tried."""

import random
import time
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, IntEnum, auto

from ._address import Address
from ._connection import Connection, Lost
from ._runtime import Runtime
from .errors import EskerError, Timeout, Unavailable

# Another daemon of the same store may answer what one has refused with these.
ENDS_OF_A_ROLE = {"unavailable", "store-unavailable", "writer-superseded"}

# When one of several daemons has been silent for this long, it is asked whether it is well. That is
# repeated now and then, and once it is not, the others are asked often.
FIRST_LOOK_SECONDS = 0.5
_LOOK_WHILE_WELL_SECONDS = 2.0
_NEXT_LOOK_SECONDS = 0.2


class Fitness(IntEnum):
    UNFIT = auto()
    CUT_OFF = auto()
    FIT = auto()
    BEST = auto()


class Purpose(Enum):
    CHANGES = auto()
    READS = auto()
    SPREAD_READS = auto()

    def fitness(self, to: Connection) -> Fitness:
        """A daemon with no role has no store, and is its own writer."""
        if to.role is None:
            return Fitness.BEST
        if to.role == "superseded" or (to.role, self) == ("follower", Purpose.CHANGES):
            return Fitness.UNFIT
        if to.is_cut_off:
            return Fitness.CUT_OFF
        is_first_choice = (to.role == "follower") == (self is Purpose.SPREAD_READS)
        return Fitness.BEST if is_first_choice else Fitness.FIT


class Servers:
    def __init__(self, runtime: Runtime, addresses: Sequence[Address], token: str | None) -> None:
        self._runtime, self._addresses, self._token = runtime, list(addresses), token
        self.are_several = len(addresses) > 1
        # Those that did not answer when they were last asked, and the one that was last the writer.
        self._silent: set[Address] = set()
        self._writer: str | None = None
        self._missed_since: float | None = None

    async def connect(self, collection: str | None, purpose: Purpose, limit: float) -> Connection:
        if not self.are_several:
            return await self.greet(self._addresses[0], collection, limit)
        began = self._missed_since = self._missed_since or time.monotonic()
        found = await self._best(self._addresses, collection, purpose, min(limit, _glance(began)))
        self._missed_since = None
        return found

    async def greet(self, address: Address, collection: str | None, limit: float) -> Connection:
        connection = Connection(await address.open(self._runtime, limit), address, collection)
        try:
            await connection.greet(self._token)
        except BaseException:
            connection.close()
            raise
        return connection

    async def look_around(self, silent: Connection, since: float) -> float:
        """Raises `Lost` if another daemon has taken its place. Otherwise gives when to look again."""
        purpose = Purpose.CHANGES if silent.role == "writer" else Purpose.READS
        if not silent.is_suspect:
            with suppress(EskerError):
                (again := await self.greet(silent.address, None, _glance(since))).close()
                if purpose.fitness(again) >= Fitness.FIT:
                    return _LOOK_WHILE_WELL_SECONDS
        silent.is_suspect = True
        others = [it for it in self._addresses if it != silent.address]
        try:
            (found := await self._best(others, None, purpose, _glance(since))).close()
        except EskerError:
            return _NEXT_LOOK_SECONDS
        is_later = silent.role != "writer" or found.epoch > silent.epoch
        if is_later and purpose.fitness(found) >= Fitness.FIT and silent.socket.is_silent():
            self._silent.add(silent.address)
            raise Lost(Unavailable(f"it has given way to {found.address.server}", retryable=True))
        return _NEXT_LOOK_SECONDS

    async def _best(
        self, addresses: list[Address], collection: str | None, purpose: Purpose, limit: float
    ) -> Connection:
        is_spread = purpose is Purpose.SPREAD_READS
        untried = random.sample(addresses, len(addresses)) if is_spread else list(addresses)
        heard: list[Connection] = []
        refusals: list[EskerError] = []
        best = None
        try:
            while untried and not (heard and purpose.fitness(heard[-1]) is Fitness.BEST):
                untried.sort(
                    key=lambda it: (it in self._silent, (it.server == self._writer) == is_spread)
                )
                address = untried.pop(0)
                try:
                    heard.append(await self.greet(address, collection, limit))
                except EskerError as refusal:
                    self._silent.add(address)
                    refusals.append(refusal)
                else:
                    self._silent.discard(address)
                    self._writer = (
                        address.server if heard[-1].role == "writer" else heard[-1].writer
                    )
            usable = (it for it in heard if purpose.fitness(it) > Fitness.UNFIT)
            best = max(usable, key=lambda it: (purpose.fitness(it), it.epoch), default=None)
        finally:
            for connection in heard:
                if connection is not best:
                    connection.close()
        if best:
            return best
        # A refused token or certificate ends the search, unless another daemon has taken it.
        lasting = [it for it in refusals if not isinstance(it, Unavailable | Timeout)]
        if lasting and not heard:
            raise lasting[0]
        why = [f"{it.address.server} is {it.role}" for it in heard] + [
            it.message for it in refusals
        ]
        sought = "writer" if purpose is Purpose.CHANGES else "daemon"
        raise Unavailable(f"found no {sought}: {'; '.join(why)}", retryable=True)


def _glance(troubled_since: float) -> float:
    """A paused daemon must not hide the others for long, and a far one must get through in the end."""
    return min(0.4 + (time.monotonic() - troubled_since) / 16, 3)
