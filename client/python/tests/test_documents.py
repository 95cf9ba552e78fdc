"""Writing and reading against the real daemon."""

import pickle
import time
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import pytest
from harness import Daemon

import esker
from esker import Batch, errors


def test_keys_and_bodies_come_back_as_they_went_in(db: esker.Client, daemon: Daemon) -> None:
    docs = db.create("docs")
    large = np.random.default_rng(1).bytes(3 << 20)
    docs.write(Batch().put(b"\xff\xff", large).put("é", "tea ☕").put("j", {"n": 2**63, "é": None}))
    json, text, raw = docs.scan()
    assert (json.value, text.text, raw.body) == ({"n": 2**63, "é": None}, "tea ☕", large)
    assert docs.get(raw.key) == raw and list(docs.scan(prefix=b"\xff")) == [raw]
    assert docs.get_many(["j", "absent"]) == [json, None]
    assert daemon.run("get", "docs", "j")["value"] == json.value


def test_numpy_values_and_dates_are_stored_as_json(db: esker.Client) -> None:
    docs = db.create("docs", fields={"n": "int", "at": "time", "ok": "bool"})
    moments = [
        date(2030, 1, 2),
        datetime(2031, 1, 2, tzinfo=UTC),
        np.datetime64("2032-01-02"),
    ]
    docs.put("k", {"n": np.arange(2), "ok": np.True_, "at": moments})
    for year in 2030, 2031, 2032:
        span = {"a": date(year, 1, 1), "b": date(year, 2, 1)}
        assert docs.count(where="n = 1 AND ok = TRUE AND at BETWEEN :a AND :b", params=span) == 1
    with pytest.raises(errors.InvalidArgument, match="None for NaN"):
        docs.put("k", {"x": np.nan})


def test_a_condition_refuses_its_whole_batch(db: esker.Client) -> None:
    docs = db.create("docs")
    first = docs.put("a", 1, if_version=0)
    with pytest.raises(errors.VersionConflict) as refusal:
        docs.write(Batch().put("b", 1).delete("a", if_version=first.commit_ts - 1))
    assert [row.key for row in docs.scan()] == ["a"]
    assert pickle.loads(pickle.dumps(refusal.value)).message == refusal.value.message
    docs.delete("a", if_version=first.commit_ts)
    assert docs.count() == 0


def test_a_snapshot_stays_while_the_collection_moves_on(db: esker.Client) -> None:
    docs = db.create("docs")
    first = docs.put("k", "old", ttl=0.05)
    pinned = docs.pin("p", first.commit_ts)
    time.sleep(0.05)
    expired = datetime.now(UTC)
    docs.put("other", "")
    snapshot = docs.snapshot()
    docs.put("k", "new")
    bodies = [
        [row.text for row in reader.scan()]
        for reader in (docs.as_of(pinned), docs.as_of("pin:p"), docs.as_of(expired), snapshot, docs)
    ]
    assert bodies == [["old"], ["old"], [], [""], ["new", ""]]
    assert docs.pins() == {"p": first.commit_ts}
    docs.drop_pin("p")
    docs.compact(docs.timestamp())
    with pytest.raises(errors.SnapshotTooOld):
        snapshot.get("k")
    with pytest.raises(errors.InvalidArgument, match="time zone"):
        docs.as_of(datetime(2030, 1, 1))


def test_a_scan_keeps_its_snapshot_across_pages_and_a_restart(
    db: esker.Client, daemon: Daemon
) -> None:
    docs = db.create("docs")
    docs.put_many(({"n": n} for n in range(2500)), key=lambda record: f"{record['n']:04}")
    rows = docs.scan()
    docs.delete("2400")
    daemon.kill()
    daemon.start()
    assert [row.value["n"] for row in rows] == list(range(2500))
    keys = [row.key for row in docs.scan(prefix="1", start="1996", end="3", reverse=True, limit=3)]
    assert keys == ["1999", "1998", "1997"]
    assert docs.count(prefix="1", start="2") == 0


def test_search_agrees_with_numpy(db: esker.Client) -> None:
    docs = db.create("docs", fields={"t": "text:english", "odd": "bool"}, vector=8, metric="dot")
    matrix = np.random.default_rng(7).normal(size=(8, 300)).T
    records = [
        {"id": n, "t": "deserts" if n == 5 else "sea", "odd": n % 2 == 1} for n in range(300)
    ]
    docs.put_many(records, vectors=matrix)

    scores = matrix @ matrix[0]
    best = [n for n in np.argsort(-scores) if n % 2][:8]
    hits = docs.search(vector=matrix[:1], where="odd = TRUE", limit=4, with_vector=True)
    found = [*hits, *(hits.next_page() or [])]
    assert [int(row.key) for row in found] == best
    assert [row.score for row in found] == pytest.approx(scores[best], rel=1e-4)
    assert np.array_equal(np.array([row.vector for row in found]), matrix[best].astype("f4"))

    assert [row.value for row in docs.search("desert", select="id")] == [{"id": 5}]
    assert docs.search("sea", facets="odd").facets == {"odd": {False: 150, True: 149}}
    with pytest.raises(errors.InvalidArgument, match=r"shape \(300, 8\)"):
        docs.search(vector=matrix)


@pytest.mark.parametrize(
    ("bad", "cause"), [({"id": None}, "index 2500"), ({"id": "x", "n": "1"}, '"x"')]
)
def test_a_load_stops_at_a_bad_record_and_says_what_is_stored(
    db: esker.Client, bad: Any, cause: str
) -> None:
    def records() -> Iterator[Any]:
        return (bad if n == 2500 else {"id": n} for n in range(6000))

    docs = db.create("docs", fields={"n": "int"})
    with pytest.raises(errors.InvalidArgument, match=cause) as refusal:
        docs.put_many(records())
    assert refusal.match("first 2000 operations") and docs.count() == 2000
    with pytest.raises(errors.InvalidArgument, match="2 records and 3 vectors"):
        docs.put_many([{"id": 1}, {"id": 2}], vectors=np.ones((3, 2)))


def test_creating_again_needs_the_same_schema(db: esker.Client) -> None:
    for _ in range(2):
        db.create("a/b", fields={"t": "text:english", "n": "int"}, vector=2, exist_ok=True)
    with pytest.raises(errors.AlreadyExists, match="another schema"):
        db.create("a/b", fields={"t": "text", "n": "int"}, vector=2, exist_ok=True)
    db["a/b"].alter(retention="forever")
    assert db["a/b"].status()["retention"] == "forever" and db.collections() == ["a/b"]
    db.drop("a/b")
    assert "a/b" not in db and db.status()["collections"] == 0
    with pytest.raises(errors.CollectionNotFound):
        db["a/b"].get("k")
