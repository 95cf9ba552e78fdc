"""Three standbys, and a client that follows their writer."""

import asyncio
import json
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import Daemon, eventually, free_port

import esker


class Cluster:
    def __init__(self, directory: Path) -> None:
        self.store = f"--store=file://{directory}/store --set=store.lease=500ms --cores=1"
        self.daemons: dict[str, Daemon] = {}
        for name in "abc":
            (directory / name).mkdir()
            self.daemons[address := f"127.0.0.1:{free_port()}"] = Daemon(directory / name)
            self.start(address)

    def start(self, address: str) -> None:
        self.daemons[address].start(f"{self.store} --standby --advertise={address}")

    def writer(self) -> str:
        with esker.connect(list(self.daemons)) as db:
            eventually(lambda: db.close() or db.status()["store"]["holds_lease"])
            return str(db.status()["store"]["writer"])


@pytest.fixture
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    cluster = Cluster(tmp_path_factory.mktemp("c"))
    yield cluster
    for daemon in cluster.daemons.values():
        daemon.kill()


def test_increments_count_once_through_a_kill_a_pause_and_a_stop(cluster: Cluster) -> None:
    counters = esker.connect(",".join(cluster.daemons)).create("counters")
    spread = esker.connect(list(cluster.daemons), spread_reads=True)["counters"]
    done, is_over = [counters.write(esker.Batch().increment("n"))], False

    def count() -> None:
        while not is_over:
            done.append(counters.write(esker.Batch().increment("n")))
            least, row = len(done), spread.get("n")
            assert row and json.loads(row.body)["counter"] >= least

    with ThreadPoolExecutor() as threads:
        counting = [threads.submit(count) for _ in range(2)]
        try:
            for blow in signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM:
                process = cluster.daemons[writer := cluster.writer()].process
                process.send_signal(blow)
                enough = len(done) + 5
                eventually(lambda: len(done) > enough or any(it.done() for it in counting))  # noqa: B023
                if blow == signal.SIGSTOP:
                    process.send_signal(signal.SIGCONT)
                else:
                    process.wait()
                    cluster.start(writer)
        finally:
            is_over = True
        for thread in counting:
            thread.result()
    row = counters.get("n")
    assert row and json.loads(row.body)["counter"] == len(done)


def test_a_pipeline_and_a_feed_carry_on_under_asyncio(cluster: Cluster) -> None:
    writer = cluster.daemons[cluster.writer()].process

    def records() -> Iterator[dict[str, str]]:
        for number in range(5000):
            if number == 2500:
                writer.send_signal(signal.SIGSTOP)
            yield {"id": f"{number:04}"}

    async def main() -> None:
        async with esker.AsyncClient(list(cluster.daemons)) as db:
            docs = await db.create("docs")

            async def follow() -> None:
                seen = 0
                async for commit in docs.changes(follow=True):
                    if (seen := seen + len(commit.changes)) >= 5000:
                        break
                assert seen == 5000

            await asyncio.gather(follow(), docs.put_many(records()))

    asyncio.run(main())


def test_it_goes_only_to_the_addresses_that_it_was_given(cluster: Cluster) -> None:
    everyone = list(cluster.daemons)
    assert esker.connect(everyone[::-1]).status()["store"]["role"] == "writer"
    assert esker.connect(everyone, spread_reads=True).status()["store"]["role"] == "follower"
    everyone.remove(cluster.writer())
    followers = esker.connect(everyone, retry_for=0.2)
    assert followers.collections() == []
    with pytest.raises(esker.errors.Unavailable, match="found no writer"):
        followers.create("docs")


def test_a_replacement_that_has_lost_its_last_chunks_is_not_published(cluster: Cluster) -> None:
    db = esker.connect(list(cluster.daemons))
    db.create("docs").put("old", {})
    with pytest.raises(esker.errors.EskerError, match="waiting for chunk 0"):  # noqa: SIM117
        with db.replace("docs", allow_empty=True) as load:
            load.put_many([{"id": "new"}])
            cluster.daemons[cluster.writer()].kill()
    assert db["docs"].get("old")
