"""A data directory on a file system that has no direct I/O."""

import errno
import json
import os
import subprocess
from pathlib import Path

import esker
import pytest
from harness import BINARY, Daemon, eventually


@pytest.mark.parametrize("backend", ["uring", "portable"])
def test_the_log_is_written_and_replayed_on_ramfs(daemon: Daemon, backend: str) -> None:
    (daemon.directory / "data").mkdir()
    mount = "mount -t ramfs none data && touch data/probe && exec cat"
    line = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount]
    with subprocess.Popen(line, cwd=daemon.directory, stdin=subprocess.PIPE) as holder:
        probe = Path(f"/proc/{holder.pid}/cwd/data/probe")
        eventually(probe.exists)
        with pytest.raises(OSError, match=os.strerror(errno.EINVAL)):
            os.open(probe, os.O_RDWR | os.O_DIRECT)
        enter = f"nsenter --target={holder.pid} --user --mount --wd --preserve-credentials".split()

        daemon.start(f"--set=io.backend={backend}", under=enter)
        docs = esker.connect(daemon.socket).create("docs")
        docs.put("flushed", "a")
        docs.flush()
        docs.put("logged", "b")
        daemon.kill()
        daemon.start(f"--set=io.backend={backend}", under=enter)
        assert [row.text for row in docs.scan()] == ["a", "b"]


def test_doctor_finds_no_lack_of_room_where_no_size_is_stated(daemon: Daemon) -> None:
    script = 'mkdir data && mount -t ramfs none data && exec "$0" doctor --data data'
    line = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(BINARY)]
    printed = subprocess.run(line, cwd=daemon.directory, capture_output=True, check=False).stdout
    findings = {finding["check"]: finding for finding in map(json.loads, printed.splitlines())}
    assert (findings["room"]["verdict"], findings["room"]["found"]) == ("ok", "no stated size")
