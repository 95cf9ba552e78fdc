"""The units, and the daemon's side of socket activation and of notifications."""

import ctypes
import os
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import esker
import pytest
from harness import BINARY, ROOT, Daemon, eventually, free_port, http_get

UNITS = ROOT / "systemd"
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT, WAIT_ALL = 17, 0x4206, 0x4207, 0x4000_0000


class Manager:
    """The socket on which systemd hears a service."""

    def __init__(self, path: Path) -> None:
        self.path, self._socket = path, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(path))
        self._unread: list[str] = []

    def until(self, start: str) -> list[str]:
        """Everything up to and including the next line that starts so."""
        self._socket.settimeout(60)
        for _ in range(1000):
            for index, line in enumerate(self._unread):
                if line.startswith(start):
                    heard, self._unread = self._unread[: index + 1], self._unread[index + 1 :]
                    return heard
            self._unread += self._socket.recv(4096).decode().splitlines()
        raise AssertionError(f"no {start} among {set(self._unread)}")


def activate(daemon: Daemon, *flags: str) -> Manager:
    """Listens as the socket unit does. The first client starts the daemon."""
    manager = Manager(daemon.directory / "notify")
    variables = [f"-ENOTIFY_SOCKET={manager.path}", "-EWATCHDOG_USEC=60000000"]
    activator = ["systemd-socket-activate", f"--listen={daemon.socket}", *variables, *flags]
    daemon.spawn([*activator, str(BINARY), "serve", "--data=data", "--socket=unused", "--cores=2"])
    eventually(lambda: daemon.log().count("Listening on") == str(activator).count("--listen"))
    return manager


@contextmanager
def frozen(thread: int) -> Iterator[None]:
    libc = ctypes.CDLL(None, use_errno=True)
    for request in PTRACE_SEIZE, PTRACE_INTERRUPT:
        assert libc.ptrace(request, thread, None, None) == 0, os.strerror(ctypes.get_errno())
    os.waitpid(thread, WAIT_ALL)
    try:
        yield
    finally:
        libc.ptrace(PTRACE_DETACH, thread, None, None)


def test_the_units_verify_without_a_remark(tmp_path: Path) -> None:
    for unit in UNITS.glob("esker*.s[eo]*"):
        (tmp_path / unit.name).write_text(unit.read_text().replace("/usr/bin/esker", str(BINARY)))
    units = ["./esker.service", "./esker.socket", "./esker-sync@products.service"]
    line = ["systemd-analyze", "verify", "--man=no", *units]
    run = subprocess.run(line, check=False, capture_output=True, text=True)
    assert (run.returncode, run.stdout + run.stderr) == (0, "")


@pytest.mark.parametrize("unit", ["esker.service", "esker-sync@.service"])
def test_the_service_is_rated_2_or_better(unit: str) -> None:
    line = ["systemd-analyze", "security", "--offline=true", "--threshold=20"]
    subprocess.run([*line, UNITS / unit], check=True)


def test_a_client_starts_the_daemon_which_reports_each_stage(daemon: Daemon) -> None:
    tcp, http = free_port(), free_port()
    ports = [f"--listen=127.0.0.1:{port}" for port in (tcp, http)]
    manager = activate(daemon, *ports, "--fdname=esker:esker:http")
    assert not (daemon.directory / "data").exists()

    daemon.run("create", "docs")
    start = manager.until("READY=1")
    assert start[0].startswith("STATUS=Recovering") and "WATCHDOG=1" not in start
    assert esker.connect(f"127.0.0.1:{tcp}").collections() == ["default/docs"]
    assert http_get(f"127.0.0.1:{http}/health/ready")[0] == 200
    assert not (daemon.directory / "unused").exists()

    daemon.process.send_signal(signal.SIGHUP)
    manager.until("RELOADING=1")
    assert manager.until("READY=1")[0].startswith("MONOTONIC_USEC=")
    daemon.process.terminate()
    manager.until("STOPPING=1")
    assert daemon.process.wait() == 0 and daemon.socket.is_socket()


def test_one_stalled_core_starves_the_watchdog(daemon: Daemon) -> None:
    port = free_port()
    manager = activate(daemon, f"--listen=127.0.0.1:{port}", "--fdname=esker:http")
    daemon.run("status")
    manager.until("WATCHDOG=1")
    threads = Path(f"/proc/{daemon.process.pid}/task").iterdir()
    # Threads that the core starts may have its name, and come after it.
    core = min(int(it.name) for it in threads if (it / "comm").read_text() == "esker-core-1\n")

    with frozen(core):
        manager.until("STATUS=Collections: 0 (0 open); a core has stalled")
        assert http_get(f"127.0.0.1:{port}/health/live")[0] == 503
        assert "esker_stalled_cores 1" in http_get(f"127.0.0.1:{port}/metrics")[1]
        daemon.process.send_signal(signal.SIGHUP)
        assert "WATCHDOG=1" not in manager.until("READY=1")
    manager.until("WATCHDOG=1")
    assert http_get(f"127.0.0.1:{port}/health/live")[0] == 200


@pytest.mark.parametrize(("is_journal", "start"), [(True, "<6>"), (False, "20")])
def test_lines_for_the_journal_have_a_priority_and_no_time(
    daemon: Daemon, monkeypatch: pytest.MonkeyPatch, is_journal: bool, start: str
) -> None:
    (log := daemon.directory / "log").touch()
    stream = (log if is_journal else daemon.directory).stat()
    monkeypatch.setenv("JOURNAL_STREAM", f"{stream.st_dev}:{stream.st_ino}")
    daemon.start("--set=io.backend=portable")
    assert all(line.startswith(start) for line in daemon.log().splitlines())
