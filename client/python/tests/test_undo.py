"""Who and why, the log, reverts, branches and erasure."""

import os
import pwd

import pytest
from harness import Daemon, Relay

import esker
from esker import Batch, errors

USER = pwd.getpwuid(os.geteuid()).pw_name


def test_commits_say_who_made_them_and_why(db: esker.Client) -> None:
    docs = db.create("docs")
    docs.put("k", {}, message="put")
    docs.patch("k", {"a": 1}, message="patch")
    docs.put_many([{"id": "k"}], message="many")
    with docs.load(message="load") as load:
        load.add(Batch().put("k", 1))
    docs.delete("k", message="delete")
    docs.write_many(Batch().put("other", n) for n in range(250))
    said = [(USER, it) for it in ("put", "patch", "many", "load", "delete")]
    assert [(it.who, it.message) for it in docs.history("k")] == said
    assert [(it.who, it.message) for it in docs.changes(prefix="k")] == said
    log = list(docs.log())
    assert [(it.who, it.message) for it in reversed(log)] == said + [(USER, None)] * 250
    assert (log[250].puts, log[250].deletes, log[250].erased) == (0, 1, None)
    assert abs(log[0].time.timestamp() - log[0].commit_ts / 1e9) < 1e-3
    assert list(docs.log(until=log[3].commit_ts, limit=2)) == log[3:5]


def test_reverts_and_branches(db: esker.Client, daemon: Daemon) -> None:
    docs = db.create("docs", fields={"n": "int"})
    good = docs.put_many({"id": n, "n": n} for n in range(4)).commit_ts
    bad = docs.write(Batch().delete(0).put(1, {"n": 10}).put(4, {"n": 4})).commit_ts
    assert [it.key for it in docs.diff(good, bad, where="n > :n", params={"n": 3})] == ["1", "4"]
    assert docs.revert(good, dry_run=True) == esker.Reverted(None, 2, 1, 0)

    reverted = docs.revert(good, where="n = 10", message="why")
    assert reverted == esker.Reverted(docs.get(1).commit_ts, 1, 0, 0)
    with pytest.raises(errors.VersionConflict, match='"1"'):
        docs.revert(commit=bad)
    relay = Relay(daemon)
    lossy = esker.connect(relay.path)["docs"]
    relay.losses = 1
    assert lossy.revert(commit=reverted.commit_ts).commit_ts == next(docs.log()).commit_ts
    assert relay.losses == 0 and docs.get(1).value == {"n": 10}

    branch = docs.branch("trial", at=good)
    branch.delete(3)
    assert [[row.key for row in it.scan()] for it in (docs, branch)] == [[*"1234"], [*"012"]]
    with pytest.raises(TypeError, match="either"):
        docs.revert()


def test_an_erasure_reaches_the_past_and_a_copy_that_follows_the_feed(db: esker.Client) -> None:
    docs, copy = db.create("docs", fields={"n": "int"}), db.create("copy")
    records = [{"id": key, "n": n} for n, key in enumerate(["a", "ab", "b", "c1", "c2", "d", "7"])]
    then = docs.put_many(records).commit_ts
    copy.put_many(records)
    docs.put("d", {"n": 0})
    for nothing in {}, {"prefix": ""}, {"keys": []}:
        with pytest.raises(errors.InvalidArgument, match="not empty"):
            docs.erase(**nothing)
    assert docs.erase(where="n = 5", dry_run=True) == esker.Erased(1, 1, ["d"], [], None)
    assert docs.erase("ab", message="asked").keys == docs.erase(7).keys == 1
    assert [docs.erase(prefix="c").keys, docs.erase(where="n = 5").keys] == [2, 1]
    assert [(it.erased, it.message) for it in docs.log(erasures=True)][-1] == (1, "asked")

    for change in (it for commit in docs.changes(then) for it in commit.changes):
        assert change.kind == "erase_range"
        copy.erase(start=change.key, end=change.end)
    assert [[row.key for row in it.scan()] for it in (docs.as_of(then), copy)] == [["a", "b"]] * 2
