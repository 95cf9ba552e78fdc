"""The asyncio client: what it shares with the blocking one, and what only tasks can do to it."""

import asyncio
import inspect
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import pytest
from harness import Daemon, Relay

import esker
from esker import Batch, errors


def run(daemon: Daemon, body: Callable[[esker.AsyncClient], Awaitable[None]], **more: Any) -> None:
    async def main() -> None:
        async with asyncio.timeout(120), esker.AsyncClient(daemon.socket, **more) as db:
            await body(db)

    asyncio.run(main())


@pytest.mark.parametrize("name", ["Client", "Collection", "Reader", "Load", "Page", "History"])
def test_both_clients_have_the_same_calls(name: str) -> None:
    def calls(kind: type) -> dict[str, object]:
        public = inspect.getmembers(kind, inspect.isfunction)
        return {it: inspect.signature(call).parameters for it, call in public if it[0] != "_"}

    assert calls(getattr(esker, name)) == calls(getattr(esker, f"Async{name}"))


def test_every_kind_of_call(db: esker.Client, daemon: Daemon) -> None:
    async def records() -> AsyncIterator[dict[str, Any]]:
        for n in range(2500):
            await asyncio.sleep(0)
            yield {"id": f"{n:04}", "n": n}

    async def body(client: esker.AsyncClient) -> None:
        docs = await client.create("docs", fields={"n": "int"}, vector=2)
        await docs.put_many(records(), vectors=([1, n] for n in range(2500)))
        then = await docs.timestamp()
        await docs.patch("0007", {"n": -1})
        assert [row.value["n"] async for row in docs.as_of(then).scan()] == list(range(2500))
        assert len([row async for row in docs.scan(limit=1001)]) == 1001
        first = await docs.search(vector=[1, 0], limit=1, exact=True)
        assert [first[0].key, (await first.next_page())[0].key] == ["0000", "0001"]
        assert [it.value["n"] async for it in await docs.history("0007")] == [7, -1]
        assert [it.key async for it in docs.diff(then, await docs.timestamp())] == ["0007"]
        assert (await docs.to_arrow(where="n < 0"))["key"].to_pylist() == ["0007"]

        async with client.replace("docs") as load:
            await asyncio.gather(*(load.add(Batch().put(n, {"n": n})) for n in range(20)))
        with pytest.raises(ZeroDivisionError):
            async with docs.load() as load:
                await load.put_many([{"id": "lost"}])
                raise ZeroDivisionError
        assert await docs.count() == 20 and (await docs.status())["loads"] == []
        assert await client.exists("docs") and not await client.exists("other")
        with pytest.raises(TypeError, match="exists"):
            assert "docs" in client

    run(daemon, body)


def test_many_tasks_share_a_few_connections(db: esker.Client, daemon: Daemon) -> None:
    async def body(client: esker.AsyncClient) -> None:
        docs, copy = await client.create("docs"), await client.create("copy")
        await asyncio.gather(*(docs.put(n, n) for n in range(500)))
        rows = await asyncio.gather(*(docs.get(n) for n in range(500)))
        assert [row.value for row in rows] == list(range(500))
        assert (await client.status())["connections"] <= 5

        # Neither a feed nor a pipeline takes the one turn that the other calls need.
        feed = asyncio.ensure_future(anext(copy.changes(follow=True)))
        await copy.write_many(Batch().put(row.key, row.body) async for row in docs.scan())
        assert (await feed).changes[0].key == "0" and await copy.count() == 500

    run(daemon, body, max_connections=1)


def test_a_waiting_call_holds_up_no_task_and_can_be_cancelled(
    db: esker.Client, daemon: Daemon
) -> None:
    async def body(client: esker.AsyncClient) -> None:
        docs = await client.create("docs")
        await docs.put_many({"id": f"{n:04}"} for n in range(1001))
        rows = docs.scan()
        keys = [(await anext(rows)).key for _ in range(1000)]
        daemon.process.send_signal(signal.SIGSTOP)
        await asyncio.to_thread(os.waitpid, daemon.process.pid, os.WUNTRACED)
        for call in anext(rows), docs.get("0000"), docs.put("large", bytes(8 << 20)):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(call, 0.1)
        daemon.process.send_signal(signal.SIGCONT)
        assert await docs.get("absent") is None
        assert keys + [row.key async for row in rows] == [f"{n:04}" for n in range(1001)]

    run(daemon, body)


def test_a_lost_reply_is_asked_for_again_under_any_loop(db: esker.Client, daemon: Daemon) -> None:
    db.create("docs")
    relay = Relay(daemon)
    docs = esker.AsyncClient(relay.path, retry_for=60)["docs"]
    for _ in range(2):
        relay.losses = 2
        asyncio.run(docs.write_many(Batch().increment("n") for _ in range(50)))
        assert relay.losses == 0
    assert asyncio.run(docs.get("n")).value == {"counter": 100}


def test_the_blocking_client_works_inside_a_loop(db: esker.Client) -> None:
    docs = db.create("docs")
    docs.put_many({"id": n} for n in range(1500))

    async def begin() -> Any:
        return docs.scan()

    assert sum(1 for _ in asyncio.run(begin())) == 1500


def test_tls_and_an_absent_daemon(daemon: Daemon) -> None:
    with pytest.raises(errors.Unavailable, match=str(daemon.socket)):
        asyncio.run(esker.AsyncClient.connect(daemon.socket))
    own = daemon.make_certificate("own")
    daemon.start("--listen=127.0.0.1:0 --set=tls.cert=own.pem --set=tls.key=own.key")

    async def main() -> None:
        with pytest.raises(errors.TlsFailed, match="self-signed"):
            await esker.AsyncClient.connect(daemon.address(), tls=True)
        async with esker.AsyncClient(daemon.address(), tls_ca=own) as db:
            docs, body = await db.create("docs"), os.urandom(8 << 20)
            await docs.put("k", body)
            assert (await docs.get("k")).body == body

    asyncio.run(main())
