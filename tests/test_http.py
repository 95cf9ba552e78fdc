"""The HTTP API against its own OpenAPI document, and the examples of its guide."""

import doctest
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import jsonschema_rs
import pytest
from harness import BINARY, ROOT, Daemon, eventually, free_port, http_get

LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
END = "<end>"

# Left to itself it would name any URL for a backup, follow the feed for ever, and drop the
# collection that the other requests work on.
SCHEMATHESIS = """
[parameters]
"path.collection" = "c"
"query.follow" = false

[checks]
# Most filters, durations and timestamps that fit the schema mean nothing.
positive_data_acceptance.enabled = false
# A strict read of a snapshot that is yet to come gets `not-ready`.
not_a_server_error.expected-statuses = ["2xx", "3xx", "4xx", "503"]
negative_data_rejection.expected-statuses = ["4xx"]

[[operations]]
include-operation-id = ["backup", "backups", "restore"]
enabled = false

[[operations]]
include-operation-id = ["create", "alter", "drop", "view_create"]
parameters = { "path.collection" = "scratch" }
"""


def test_the_api_keeps_to_its_openapi_document(daemon: Daemon, tmp_path: Path) -> None:
    token = daemon.run("token", "add", "all", "--file=tokens.toml", "--grant=admin:*")["token"]
    daemon.start("--api=127.0.0.1:0 --set=access.tokens=tokens.toml --set=net.default_timeout=1s")
    daemon.run("create", "c", "--field=title:text", "--field=year:int", "--vector=2")
    daemon.run("put", "c", "0", '{"title":"0","year":0}', "--vector=[1,0]", "--ttl=1h")
    daemon.run("view", "create", "v", "--source=c")
    url, bearer = f"http://{daemon.address('API at http://')}/v1/openapi.json", f"Bearer {token}"
    with urlopen(Request(url, headers={"Authorization": bearer})) as response:
        assert len(json.load(response)["paths"]) > 30

    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS)
    line = [str(Path(sys.executable).with_name("schemathesis")), "run", url]
    flags = "--phases=fuzzing --max-examples=15 --seed=1 --suppress-health-check=all --no-color"
    subprocess.run([*line, "--header", f"Authorization: {bearer}", *flags.split()], check=True)
    assert "panicked" not in daemon.log()


def test_each_line_of_a_stream_fits_its_schema(daemon: Daemon) -> None:
    """Schemathesis does not read JSON lines."""
    daemon.start("--api=127.0.0.1:0")
    daemon.run("create", "c", "--vector=2", "--vector=terms=sparse")
    start = daemon.run("put", "c", "gone", "{}")["commit_ts"]
    sparse = '--vector=terms={"indices":[1],"values":[1]}'
    daemon.run("put", "c", "text", "a b", "--vector=[1,0]", sparse, "--ttl=1h", "--message=why")
    daemon.run("increment", "c", "counter")
    daemon.run("set", "add", "c", "set", "member")
    daemon.run("delete", "c", "absent")
    daemon.run("delete", "c", "--prefix=g")
    daemon.run("put", "c", "erased", "1")
    daemon.run("erase", "c", "erased", "--yes")
    api = f"{daemon.address('API at http://')}/v1"
    document = json.loads(http_get(f"{api}/openapi.json")[1])
    for route, query in [("export", ""), ("changes", ""), ("diff", f"from={start}&bodies")]:
        success = document["paths"][f"/v1/collections/{{collection}}/{route}"]["get"]["responses"]
        schema = success["200"]["content"]["application/x-ndjson"]["schema"]
        lines = http_get(f"{api}/collections/c/{route}?{query}")[1].splitlines()
        assert len(lines) >= 3
        for line in lines:
            jsonschema_rs.validate(
                schema | {"components": document["components"]}, json.loads(line)
            )


def test_the_guide(daemon: Daemon, monkeypatch: pytest.MonkeyPatch) -> None:
    """A block of text is what the code before it prints. Settings take effect where they stand."""
    port = free_port()
    page = (ROOT / "docs/guides/http.md").read_text().replace("7422", str(port))
    before, settings, after = re.split(r"```toml\n(.*?)```", page, flags=re.DOTALL)
    monkeypatch.setenv("PATH", str(BINARY.parent), os.pathsep)
    monkeypatch.chdir(daemon.directory)

    def run(part: str, language: str, program: list[str], end: str) -> None:
        pattern = rf"```{language}\n(.*?)```(?:\n\n```text\n(.*?)```)?"
        steps = re.findall(pattern, part, re.DOTALL)
        script = "".join(f"{code}{end}\n" for code, _ in steps)
        *printed, _ = subprocess.check_output([*program, script], text=True).split(f"{END}\n")
        assert steps
        for (code, shown), actual in zip(steps, printed, strict=True):
            agrees = doctest.OutputChecker().check_output(shown, actual, LOOSELY)
            assert agrees, f"{code}printed:\n{actual}"

    bash, node = ["bash", "-eo", "pipefail", "-c"], ["node", "--input-type=module", "--eval"]
    Path("esker.toml").touch()
    daemon.start(f"--api=127.0.0.1:{port} --config=esker.toml")
    run(before, "sh", bash, f"echo '{END}'")
    run(before, "js", node, f"console.log('{END}');")

    run(after, "sh", bash, f"echo $TOKEN > token; echo '{END}'")
    monkeypatch.setenv("TOKEN", Path("token").read_text().strip())
    Path("esker.toml").write_text(settings)
    daemon.process.send_signal(signal.SIGHUP)
    eventually(lambda: http_get(f"127.0.0.1:{port}/v1/status")[0] == 401)
    run(after, "js", node, f"console.log('{END}');")
