"""The operations beyond put and delete, sources, and bulk loads."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from harness import Daemon, Relay

import esker
from esker import Batch, Source, errors


def contents(reader: esker.Reader) -> dict[str, object]:
    return {row.key: row.value for row in reader.scan()}


def test_patches_wide_deletes_counters_and_sets(db: esker.Client) -> None:
    docs = db.create("docs", fields={"n": "int"})
    docs.put_many({"id": key, "n": n} for n, key in enumerate(["a", "b/1", "b/2", "c", "d", "e"]))
    docs.patch("a", {"id": None, "m": 1})
    ack = docs.write(Batch().delete_range(prefix="b/").delete_where("n = :n", {"n": 3}))
    assert ack.deleted == 1
    docs.write(Batch().delete_range("d", "e").increment("hits", 5).increment("hits", -2))
    docs.write(Batch().add("tags", "x", "y").remove("tags", "x").delete("e"))
    assert contents(docs) == {"a": {"n": 0, "m": 1}, "hits": {"counter": 3}, "tags": {"set": ["y"]}}
    with pytest.raises(errors.NotFound):
        docs.patch("absent", {}, must_exist=True)
    for bounds in (), ("b", "a"):
        with pytest.raises(errors.InvalidArgument):
            Batch().delete_range(*bounds)


def test_batches_with_a_source_count_once_whatever_is_lost(
    db: esker.Client, daemon: Daemon
) -> None:
    db.create("docs")
    relay = Relay(daemon)
    docs = esker.connect(relay.path, retry_for=60)["docs"]
    relay.losses = 2
    assert not docs.write(Batch(Source("s", 1)).increment("n")).duplicate
    relay.losses = 3
    docs.write_many(Batch(Source("s", seq)).increment("n") for seq in range(1, 101))
    assert contents(docs) == {"n": {"counter": 100}} and relay.losses == 0
    assert (docs.position("s"), docs.position("s", 1)) == (Source("s", 100), None)

    docs.write(Batch(Source("s", 0, epoch=1)))
    with pytest.raises(errors.StaleSourceEpoch):
        docs.write(Batch(Source("s", 101)))
    impatient = esker.connect(relay.path, retry_for=0)["docs"]
    relay.losses = 1
    with pytest.raises(errors.OutcomeUnknown):
        impatient.write(Batch(Source("s", 1, epoch=1)))


def test_a_seq_that_another_thread_has_overtaken_is_refused(db: esker.Client) -> None:
    docs, seqs = db.create("docs"), count(1)

    def write(seq: int) -> bool | None:
        try:
            return docs.write(Batch(Source("web", seq)).put(seq, "")).duplicate
        except errors.OutOfOrder:
            return None

    with ThreadPoolExecutor(8) as threads:
        answers = dict(threads.map(lambda _: (seq := next(seqs), write(seq)), range(800)))
    assert (write(802), write(801)) == (False, None)
    stored = {int(row.key) for row in docs.scan()} - {802}
    assert stored == {seq for seq, answer in answers.items() if answer is not None}
    assert all(write(seq) is (seq in stored or None) for seq in answers)


def test_a_source_clock_keeps_its_timestamps(db: esker.Client) -> None:
    for _ in range(2):
        docs = db.create("docs", clock="source", partitions=2, exist_ok=True)
    with pytest.raises(errors.AlreadyExists):
        db.create("docs", clock="source", exist_ok=True)
    docs.write(Batch(Source("s", 1), commit_ts=70, more=True).put("a", 1))
    docs.write(Batch(Source("s", 1, partition=1), commit_ts=75))
    assert contents(docs) == {}
    docs.write(Batch(Source("s", 2), commit_ts=70).put("b", 2))
    assert [row.commit_ts for row in docs.scan()] == [70, 70]


def test_a_load_appears_whole_or_not_at_all(db: esker.Client) -> None:
    docs = db.create("docs", vector=2)
    with pytest.raises(KeyError), docs.load() as load:
        load.add(Batch().put("lost", 1))
        raise KeyError
    with docs.load() as load:
        load.put_many(({"id": n} for n in range(2500)), vectors=np.ones((2500, 2)))
        assert docs.count() == 0
    assert load.ack and {row.commit_ts for row in docs.scan()} == {load.ack.commit_ts}
    assert docs.count() == len(load) == 2500
    assert not [it for it in docs.status()["loads"] if it["commit_ts"] is None]


def test_a_replacement_changes_the_schema_and_can_be_undone(db: esker.Client) -> None:
    docs = db.create("docs")
    docs.put("a", {"id": "a", "t": "sand"})
    with pytest.raises(KeyError), db.replace("docs"):
        raise KeyError
    assert docs.alias()["importing"] is None
    with db.replace("docs", fields={"t": "text"}) as load:
        load.put_many(row.value for row in docs.scan())
    assert [row.key for row in docs.search("sand")] == ["a"]
    docs.undo_alias()
    assert docs.status()["fields"] == [] and docs.count() == 1


def test_a_replacement_keeps_what_it_does_not_name(db: esker.Client) -> None:
    docs = db.create("docs", fields={"n": "int"}, vector=2, retention="forever")
    docs.put("old", {})
    docs.pin("release")
    with pytest.raises(errors.InvalidArgument, match="allow_empty"), db.replace("docs"):
        pass
    assert docs.count() == 1 and docs.alias()["importing"] is None
    with db.replace("docs", fields={"t": "keyword"}) as load:
        load.put_many([{"id": "new", "n": 1, "vector": [1, 0]}])
    assert [row.key for row in docs.search(vector=[1, 0], where="n = 1")] == ["new"]
    assert docs.status()["retention"] == "forever"
    assert contents(docs.as_of("pin:release")) == {"old": {}}
    with db.replace("docs", no_fields=True, no_vector=True, allow_empty=True):
        pass
    assert (docs.status()["fields"], docs.status()["vector"], docs.count()) == ([], None, 0)
