"""What is installed. packaging/boot/run and packaging/check-install take it further."""

import gzip
import os
import subprocess
import tomllib
from pathlib import Path

import pytest
from harness import BINARY, ROOT, Daemon, eventually


def output(*line: str | Path) -> str:
    return subprocess.check_output(line, text=True)


def test_the_package_is_whole_and_runs_the_readme(
    daemon: Daemon, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("DPKG_DEB_COMPRESSOR_TYPE", "none")
    package = output(ROOT / "packaging/build-deb", BINARY, tmp_path).strip()
    output("dpkg-deb", "--raw-extract", package, root := tmp_path / "root")
    for file in [
        "esker.service",
        "esker.socket",
        "esker-sync@.service",
        "sysusers.d/esker.conf",
        "completions/esker",
        "_esker",
        "esker.fish",
        "docs/guides/operating.md",
        "monitoring/alerts.yml",
        "third-party/bitmaps-*/LICENCE*",
    ]:
        assert list(root.rglob(file)), file
    page = gzip.decompress((root / "usr/share/man/man1/esker-serve.1.gz").read_bytes())
    assert b"listen" in page
    assert (root / "DEBIAN/conffiles").read_text() == "/etc/esker/esker.toml\n"
    installing = (root / "DEBIAN/postinst").read_text()
    assert installing.index("systemd-sysusers") < installing.index("deb-systemd-invoke")

    settings = root / "etc/esker/esker.toml"
    listened = tomllib.loads(settings.read_text())["socket"]
    assert f"ListenStream={listened}\n" in next(root.rglob("esker.socket")).read_text()
    monkeypatch.setenv("PATH", f"{root}/usr/bin:{os.environ['PATH']}")
    monkeypatch.setenv("ESKER_SERVER", str(daemon.socket))
    daemon.spawn(["esker", "serve", f"--config={settings}", "--data=data", "--socket=esker.sock"])
    eventually(lambda: "serving" in daemon.log())
    output("bash", "-eo", "pipefail", "-c", output(ROOT / "packaging/readme-example"))


def test_the_rust_client_brings_none_of_the_daemon() -> None:
    tree = ["cargo", "tree", "--locked", "--package=esker-client", "--edges=normal,build"]
    lines = output(*tree, "--prefix=none", f"--manifest-path={ROOT}/Cargo.toml").splitlines()
    crates = {line.split()[0] for line in lines}
    assert {it for it in crates if "esker" in it} == {"esker-client", "esker-model", "esker-proto"}
    assert not [it for it in crates if "glommio" in it or "uring" in it]
