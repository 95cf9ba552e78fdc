"""History, the change feed and views."""

from datetime import timedelta

import pytest
from harness import Daemon

import esker
from esker import Batch, Difference, errors


def test_history_has_every_kind_of_revision_across_pages(db: esker.Client) -> None:
    docs = db.create("docs")
    docs.write_many(Batch().put("k", n) for n in range(250))
    long = docs.put("k", "x" * 5000).commit_ts
    docs.write_many([Batch().delete("k"), Batch().increment("k"), Batch().delete_range("a", "z")])

    history = docs.history("k")
    *numbers, cut, deleted, delta, erased = history
    assert (history.source, history.truncated) == ("log_window", False)
    assert [it.value for it in numbers] == list(range(250))
    assert (cut.commit_ts, cut.is_cut, cut.length) == (long, True, 5000)
    assert [it.kind for it in (deleted, delta, erased)] == [
        "delete",
        "crdt_delta",
        "range_tombstone",
    ]
    assert (erased.start, erased.end) == ("a", "z")
    (whole,) = docs.history("k", since=long, until=long, preview_bytes=5000)
    assert (whole.text, whole.is_cut, whole.hash) == ("x" * 5000, False, cut.hash)


def test_a_history_view_outlasts_the_horizon(db: esker.Client) -> None:
    docs = db.create("docs")
    db.create_view("audit", "docs", history=True)
    written = [docs.put("k", n).commit_ts for n in range(3)]
    assert docs.history("k").source == "view"
    docs.compact(docs.timestamp())
    assert [(it.value, it.commit_ts) for it in docs.history("k")] == list(enumerate(written))


def test_a_scan_and_the_changes_after_it_make_a_copy(db: esker.Client) -> None:
    docs = db.create("docs", vector=1)
    docs.put_many({"id": n} for n in range(10))
    then = docs.timestamp()
    docs.write_many(Batch().put(f"new/{n}", n, vector=[n + 1]) for n in range(1200))
    with docs.load() as load:
        load.put_many({"id": f"bulk/{n}"} for n in range(26_000))
    docs.write(Batch().delete("3").delete_range(prefix="new/1"))

    copy = {row.key: row.body for row in docs.as_of(then).scan()}
    commits = list(docs.changes(then))
    for change in (change for commit in commits for change in commit.changes):
        if change.kind == "delete_range":
            copy = {key: it for key, it in copy.items() if not change.key <= key < str(change.end)}
        elif change.body is None:
            del copy[change.key]
        else:
            copy[change.key] = change.body
    assert copy == {row.key: row.body for row in docs.scan()}
    assert commits[1].changes[0].vector == [2] and any(commit.more for commit in commits)
    (gone,) = docs.diff(then, docs.timestamp(), end="bulk")
    assert gone == Difference("3", then, None)
    assert sum(1 for _ in docs.diff(then, docs.timestamp(), prefix="bulk/1")) == 11_111


def test_following_goes_on_through_a_restart(db: esker.Client, daemon: Daemon) -> None:
    docs = db.create("docs")
    feed = docs.changes(follow=True, prefix="a")
    for _ in range(2):
        docs.put("b", "")
        assert docs.put("a", "").commit_ts == next(feed).commit_ts
        daemon.kill()
        daemon.start()


def test_a_view_follows_its_source_and_takes_no_writes(db: esker.Client) -> None:
    docs = db.create("docs", fields={"n": "int"})
    large = db.create_view("large", "docs", where="n > :n", params={"n": 7})
    docs.put_many({"id": n, "n": n} for n in range(10))
    assert [row.key for row in large.scan()] == ["8", "9"]
    with pytest.raises(errors.ReadOnly):
        large.put("k", {})
    assert large.reconcile_view()["checked"] == 2
    large.rebuild_view()
    assert large.count() == 2 and db.views()[0]["last_rebuild"]["reason"] == "operator"


def test_settings_take_durations_as_every_other_call_does(db: esker.Client) -> None:
    docs = db.create("timed", fields={"n": "int"}, retention=timedelta(days=2), hybrid_window=1.5)
    docs.alter(history_window="3h", retention=60)
    db.create_view("big", "timed", where="n > :n", params={"n": 1}, lag_budget=timedelta(hours=1))
    status, view = docs.status(), db.views()[0]
    settings = [status[name] for name in ("retention", "hybrid_window", "history_window")]
    assert settings == ["1m", "1500ms", "3h"]
    assert (view["lag_budget"], view["params"]) == ("1h", {"n": 1})
