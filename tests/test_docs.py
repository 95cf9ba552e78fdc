"""The manual's examples, run as a reader would."""

import doctest
import os
import pty
import re
import signal
import subprocess
import sys
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from harness import BINARY, ROOT, Daemon, free_port

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))]
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def on_a_terminal(script: Path) -> str:
    """What it prints. Whatever it leaves running is killed."""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (50, 120))
    ends = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    shell = subprocess.Popen(["bash", "-eo", "pipefail", script], start_new_session=True, **ends)
    os.close(terminal)

    def watch() -> str:
        shown = b""
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", shown.decode())

    with ThreadPoolExecutor() as threads:
        shown = threads.submit(watch)
        with suppress(subprocess.TimeoutExpired):
            shell.wait(180)
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert shell.wait() == 0, shown.result()
    return shown.result()


def test_the_tutorial(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """A block of text is what the commands before it print. Only one that shows an error may fail."""
    page = (ROOT / "docs/guides/tutorial.md").read_text()
    for port in "7420", "7421":
        page = page.replace(port, str(free_port()))
    steps = re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", page, re.DOTALL)
    script = "".join(
        ("! {{\n{}}}\n" if shown.startswith("error") else "{}").format(commands) + "echo '<end>'\n"
        for commands, shown in steps
    )
    (tmp_path / "script").write_text(script)
    monkeypatch.setenv("PATH", f"{BINARY.parent}:{Path(sys.executable).parent}", os.pathsep)

    *printed, _ = on_a_terminal(tmp_path / "script").split("<end>\n")
    for (commands, shown), actual in zip(steps, printed, strict=True):
        agrees = doctest.OutputChecker().check_output(shown or "...", actual, LOOSELY)
        assert agrees, f"{commands}printed:\n{actual}"


@pytest.mark.parametrize("guide", ["search", "streams", "views"])
def test_the_commands_of_a_guide_succeed(
    guide: str, daemon: Daemon, monkeypatch: pytest.MonkeyPatch
) -> None:
    """Blocks that need a value from an earlier answer are left out."""
    daemon.start()
    monkeypatch.setenv("ESKER_SERVER", str(daemon.socket))
    monkeypatch.setenv("PATH", str(BINARY.parent), os.pathsep)
    page = (ROOT / f"docs/guides/{guide}.md").read_text()
    blocks = [it for it in re.findall(r"```sh\n(.*?)```", page, re.DOTALL) if '"$' not in it]
    assert blocks
    subprocess.run(["bash", "-eo", "pipefail", "-c", "".join(blocks)], check=True)


def test_the_python_manual(daemon: Daemon, monkeypatch: pytest.MonkeyPatch) -> None:
    daemon.start()
    monkeypatch.setenv("ESKER_SERVER", str(daemon.socket))
    outcome = doctest.testfile(str(ROOT / "docs/guides/python.md"), module_relative=False)
    assert outcome.attempted and not outcome.failed


def test_every_link_leads_somewhere() -> None:
    def anchors(page: Path) -> list[str]:
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings]

    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken
