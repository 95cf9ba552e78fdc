"""The procedures of the guides to backups and shared storage."""

import os
import re
import subprocess
from pathlib import Path

import esker
import pytest
from harness import BINARY, ROOT, Daemon, eventually, http_get

GUIDE = (ROOT / "docs/guides/backups.md").read_text()


def test_backing_up_and_going_back(db: esker.Client, daemon: Daemon, tmp_path: Path) -> None:
    orders = db.create("orders", fields={"n": "int"})
    db.create_view("large", "orders", where="n > 1")
    db.create("shop/other")
    good = orders.put("k", {"n": 2}).commit_ts
    orders.delete("k")

    page = re.sub(r"'\w+ ago'", str(good), GUIDE.replace("s3:/", f"file://{tmp_path}"))
    variables = {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "ESKER_SERVER": daemon.socket}
    counts = []
    lines = "".join(re.findall("```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    reload = f"esker export orders --as-of {good} | esker import orders - --format rows"
    for line in [*lines, f"{reload} --lane replace"]:
        subprocess.run(["bash", "-eo", "pipefail", "-c", line], env=variables, check=True)
        counts.append(orders.count())
    # The restore in its place brings the row back, until the undo. So does the reload.
    assert counts == [0, 0, 0, 0, 1, 0, 0, 1]
    assert db["trial"].as_of(good).count() == db["large"].count() == 1


def test_a_follower_takes_over_and_the_old_writer_follows(daemon: Daemon, tmp_path: Path) -> None:
    flags = f"--store=file://{tmp_path}/store --http=127.0.0.1:0"
    follower = f"{flags} --set=store.follow=true"
    old, new = daemon, Daemon(tmp_path)
    old.start(flags)
    at_old = esker.connect(old.socket).create("orders")
    try:
        new.start(follower)
        at_new = esker.connect(new.socket)["orders"]
        assert at_new.at_least(at_old.put("a", "").commit_ts).count() == 1
        assert 'esker_store_lag_seconds{collection="default/orders"}' in metrics(new)

        for restart in f"{flags} --take-over", flags:
            new.process.terminate()
            new.process.wait()
            new.start(restart)
        at_new.put("b", "")
        eventually(lambda: 'esker_store_role{role="superseded"} 1' in metrics(old))
        with pytest.raises(esker.EskerError, match="writer-superseded"):
            at_old.put("c", "")

        old.kill()
        old.start(follower)
        assert [row.key for row in at_old.scan()] == ["a", "b"]
    finally:
        new.kill()


def metrics(daemon: Daemon) -> str:
    return http_get(daemon.address("http://") + "/metrics")[1]
