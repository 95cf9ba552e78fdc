"""The client against the test vectors of docs/reference/protocol.md, byte for byte."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import pytest
from harness import ROOT

import esker
from esker import _wire as wire
from esker._connection import hello
from esker._session import Session

PROTOCOL = (ROOT / "docs/reference/protocol.md").read_text()
VECTORS = {
    re.findall("# (.*)", block)[0]: bytes.fromhex(re.sub("#.*", "", block))
    for block in re.findall("```hex\n(.*?)```", PROTOCOL, re.DOTALL)
}


def reply(name: str) -> wire.Reply:
    _, request_id, kind = wire.HEADER.unpack_from(VECTORS[name])
    return wire.Reply(request_id, kind, VECTORS[name][wire.HEADER.size :])


def assert_encodes(name: str, kind: wire.Request, fields: bytes) -> None:
    assert wire.frame(reply(name).id, kind, fields).hex(" ") == VECTORS[name].hex(" ")


def exchange(request: str, answer: str, call: Callable[[esker.Client], Any]) -> Any:
    """Checks that `call` sends the one vector, and gives what it makes of the other."""

    class Scripted(Session):
        def __init__(self) -> None:
            pass

        async def call(
            self,
            collection: str | None,
            kind: wire.Request,
            fields: bytes = b"",
        ) -> wire.Reply:
            assert_encodes(request, kind, fields)
            return reply(answer)

        write = call

    return call(esker.Client(esker.AsyncClient._over(Scripted())))


def test_hello() -> None:
    assert_encodes("hello", wire.Request.HELLO, hello("books", None))
    assert reply("hello reply").error() is None


def test_writes() -> None:
    batch = esker.Batch().put("a", "one", ttl=5, if_version=0).delete("b", if_version=70)
    fields = wire.uint(0x02, 500) + wire.uint(0x10, 2) + batch._encoded
    assert_encodes("write", wire.Request.WRITE, fields)
    batch = esker.Batch().put("a", {}, vector=[1, -0.5])
    ack = exchange("put with a vector", "ack", lambda db: db["c"].write(batch, until_visible=True))
    assert ack == esker.Ack(1000)


def test_a_batch_from_a_stream() -> None:
    batch = esker.Batch(esker.Source("s", 12, 1, 2, follows=9), commit_ts=70, more=True)
    batch.patch("a", {}, must_exist=True).delete_range("d", "f").delete_where("n>:p", {"p": 1})
    ack = exchange("write from a stream", "duplicate", lambda db: db["c"].write(batch.add("n")))
    assert ack == esker.Ack(70, duplicate=True)


def test_reads() -> None:
    rows = exchange("get", "rows", lambda db: db["c"].as_of(1000).get_many(["a", b"b"]))
    assert rows == [esker.Row("a", 1000, b"one", expires_at=5_000_001_000), None]

    page = exchange(
        "scan", "page", lambda db: db["c"].as_of("pin:v1").page(prefix="a", reverse=True, limit=1)
    )
    assert (page.rows, page.snapshot, page.continuation) == ([esker.Row("az", 60)], 70, b"\xca\xfe")

    second = datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)
    assert (
        exchange("count", "count reply", lambda db: db["c"].at_least(second).stale().count()) == 0
    )


def test_search() -> None:
    options: dict[str, Any] = {"with_vector": True, "select": "n", "where": "n>:p"}
    options |= {"params": {"p": 1}, "text_field": "t", "all_terms": True, "vector": [1, 0]}
    options |= {"exact": True, "effort": 20, "sort": "n:desc", "facets": ["n"], "facet_limit": 5}
    hits = exchange("search", "hits", lambda db: db["c"].search("sand", **options))
    assert (hits.rows, hits.facets) == ([esker.Row("a", 60, b"{}", score=0.25)], {"n": {}})
    assert hits[0].vector.tolist() == [1, -0.5]


def test_the_past() -> None:
    history = exchange("history", "revisions", lambda db: db["c"].history("a", since=60))
    assert (history.source, history.truncated) == ("view", False)
    assert list(history) == [
        esker.Revision(60, "set", b"one", hash=0xCAFE, length=3),
        esker.Revision(70, "delete", origin="b", author_clock=50, is_loser=True),
    ]
    commit = exchange("changes", "commits", lambda db: next(db["c"].changes(60, follow=True)))
    assert commit == esker.Commit(70, [esker.Change("delete", "a")], False, "b", 50)
    differences = exchange("diff", "differences", lambda db: list(db["c"].diff(60, 70)))
    assert differences == [esker.Difference("a", 60, None)]


def test_administration() -> None:
    exchange("create", "json", lambda db: db.create("a/b", retention="1d"))
    assert exchange("list pins", "json", lambda db: db["c"].pins()) == {}


def test_errors() -> None:
    error = reply("error").error()
    assert isinstance(error, esker.errors.NotReady) and (error.message, error.retryable) == (
        "late",
        True,
    )
    documented = re.findall(
        r"^\| `(.*?)`", (ROOT / "docs/reference/errors.md").read_text(), re.MULTILINE
    )
    assert {kind.CODE for kind in esker.EskerError.__subclasses__()} <= set(documented)


def test_each_kind_of_request_has_its_documented_number() -> None:
    for kind in wire.Request:
        assert f"| `{kind:02x}` | {kind.name.title().replace('_', '')} |" in PROTOCOL


def test_a_field_that_is_cut_short_is_refused() -> None:
    whole = wire.field(0x21, bytes(300))
    assert whole[:3] == b"\x21\xac\x02"
    for length in 1, 2, 3, 302:
        with pytest.raises(esker.errors.MalformedFrame):
            list(wire.Reply(1, 0x84, whole[:length]).fields())
