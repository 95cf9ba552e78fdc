"""Finding the daemon, securing the way to it, and losing it."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import pytest
from harness import Daemon, Relay, eventually

import esker
from esker import errors


def test_a_lost_reply_is_asked_for_again(db: esker.Client, daemon: Daemon) -> None:
    db.create("docs")
    relay = Relay(daemon)
    docs = esker.connect(relay.path, retry_for=60)["docs"]
    relay.losses = 2
    ack = docs.put("k", "v", if_version=0)
    relay.losses = 3
    assert docs.get("k") == esker.Row("k", ack.commit_ts, b"v") and relay.losses == 0
    relay.losses = 3
    docs.write_many(esker.Batch().increment("n") for _ in range(100))
    with docs.load() as load:
        load.add(esker.Batch().put("z", 1))
        relay.losses += 1
    assert load.ack and not load.ack.duplicate and relay.losses == 0
    assert [row.text for row in docs.scan()] == ["v", '{"counter":100}', "1"]


def test_writers_see_restarts_only_as_delays(db: esker.Client, daemon: Daemon) -> None:
    docs, counts, is_over = db.create("docs"), [0] * 4, threading.Event()

    def write(n: int) -> None:
        while not is_over.is_set():
            batch = esker.Batch().increment("n")
            assert docs.write_many([batch] * 40) if n % 2 else docs.write(batch)
            counts[n] += 40 if n % 2 else 1

    with ThreadPoolExecutor(4) as threads:
        writers = [threads.submit(write, n) for n in range(4)]
        try:
            for stop in signal.SIGTERM, signal.SIGKILL, signal.SIGTERM:
                before = sum(counts)
                eventually(partial(lambda before: sum(counts) > before + 100, before))
                daemon.process.send_signal(stop)
                daemon.process.wait()
                daemon.start()
        finally:
            is_over.set()
    assert [writer.result() for writer in writers] == [None] * 4
    assert [row.value for row in docs.scan()] == [{"counter": sum(counts)}]


def test_no_call_waits_for_a_frozen_daemon_for_ever(db: esker.Client, daemon: Daemon) -> None:
    db.create("docs")
    handles = [esker.connect(daemon.socket, timeout=1, retry_for=600)["docs"] for _ in range(4)]
    for docs in handles:
        docs.count()
    daemon.process.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.process.pid, os.WUNTRACED)
    with ThreadPoolExecutor(5) as threads:
        calls: list[Future[Any]] = [
            threads.submit(handles[0].get, "k"),
            threads.submit(handles[1].flush),
            threads.submit(esker.connect, daemon.socket, timeout=1),
            threads.submit(handles[2].put, "k", "v"),
            threads.submit(handles[3].write_many, [esker.Batch().put("k", "v")]),
        ]
        try:
            failures = [type(call.exception(30)) for call in calls]
        finally:
            daemon.process.send_signal(signal.SIGCONT)
    assert failures == [errors.Timeout] * 3 + [errors.OutcomeUnknown] * 2


def test_a_write_waits_for_a_daemon_that_restarts(db: esker.Client, daemon: Daemon) -> None:
    docs = db.create("docs")
    docs.put("a", "")
    for write in partial(docs.put, "b", ""), partial(docs.put_many, [{"id": "c"}]):
        daemon.kill()
        time.sleep(0.2)
        restart = threading.Timer(0.2, daemon.start)
        restart.start()
        write()
        restart.join()
    assert docs.count() == 3


def test_an_absent_daemon_is_named(daemon: Daemon) -> None:
    with pytest.raises(errors.Unavailable, match=str(daemon.socket)):
        esker.connect(daemon.socket)


def test_an_interrupted_call_leaves_no_reply_for_the_next(db: esker.Client) -> None:
    docs = db.create("docs")
    soon = docs.put("k", "v").commit_ts + 2 * 10**9
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        docs.as_of(soon).get("k")
    signal.signal(signal.SIGALRM, previous)
    assert docs.as_of(soon).get("absent") is None


def test_threads_and_forks_share_a_client(db: esker.Client) -> None:
    docs = db.create("docs")

    def write_and_read(n: int) -> None:
        for step in range(30):
            version = docs.put(f"{n}/{step}", n).commit_ts
            assert docs.get(f"{n}/{step}") == esker.Row(f"{n}/{step}", version, b"%d" % n)

    write_and_read(0)
    forks = [
        multiprocessing.get_context("fork").Process(target=write_and_read, args=[n]) for n in (1, 2)
    ]
    for fork in forks:
        fork.start()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write_and_read, range(3, 11)))
    for fork in forks:
        fork.join()
    assert [fork.exitcode for fork in forks] == [0, 0] and docs.count() == 330


def test_tls_certificates_and_tokens(daemon: Daemon, monkeypatch: pytest.MonkeyPatch) -> None:
    own, client = map(daemon.make_certificate, ["own", "client"])
    token = daemon.run("token", "add", "t", "--grant=admin:a/*", "--file=tokens.toml")["token"]
    settings = "tls.cert=own.pem tls.key=own.key tls.client_ca=client.pem access.tokens=tokens.toml"
    daemon.start("--listen=127.0.0.1:0 --set=" + settings.replace(" ", " --set="))
    good: dict[str, Any] = {"server": daemon.address(), "token": token, "tls_ca": own}
    good |= {"tls_cert": client, "tls_key": client.with_suffix(".key")}
    mistakes: list[tuple[dict[str, Any], str]] = [
        ({"tls": False}, "needs TLS"),
        ({"tls_ca": client}, "self-signed"),
        ({"tls_ca": "absent.pem"}, "absent.pem"),
        ({"tls_name": "db.example.com"}, "mismatch"),
        ({"tls_cert": None}, "client's certificate"),
        ({"token": None}, "needs a token"),
    ]
    for mistake, cause in mistakes:
        with pytest.raises(esker.EskerError, match=cause):
            esker.connect(**good | mistake)

    for name, value in good.items():
        monkeypatch.setenv(f"ESKER_{name.upper()}", str(value))
    with esker.connect() as db:
        docs = db.create("a/docs")
        docs.put_many({"id": n, "padding": "x" * 2000} for n in range(3000))
        assert sum(len(row.body) > 2000 for row in docs.scan()) == 3000
        with pytest.raises(errors.PermissionDenied):
            db.create("docs")
