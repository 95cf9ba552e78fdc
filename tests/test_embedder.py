"""The guide to embedders, against llama.cpp's server with all-MiniLM-L6-v2."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import esker
import pytest
from esker import errors
from harness import BINARY, ROOT, Daemon, eventually, free_port, http_get

GUIDE = (ROOT / "docs/guides/embedders.md").read_text()
# `.ci/install` puts both beside the interpreter.
SERVER, MODEL = Path(sys.prefix, "bin/llama-server"), Path(sys.prefix, "minilm.gguf")


@pytest.fixture(scope="module")
def address() -> Iterator[str]:
    port = free_port()
    flags = f"--embeddings --offline --no-webui --host 127.0.0.1 --port {port} --api-key made-up"
    with subprocess.Popen([SERVER, "--model", MODEL, "--threads", "1", *flags.split()]) as server:
        try:
            eventually(lambda: http_get(f"127.0.0.1:{port}/health")[0] == 200)
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture
def db(daemon: Daemon, address: str) -> esker.Client:
    settings = re.findall(r"```toml\n(.*?)```", GUIDE, re.DOTALL)[0]
    settings = settings.replace("127.0.0.1:8080", address) + 'key_file = "key"\n'
    uncut = re.sub("max_text_bytes.*", "", settings.replace(".mini]", ".uncut]"))
    (daemon.directory / "esker.toml").write_text(settings + uncut)
    (daemon.directory / "key").write_text("made-up\n")
    daemon.start("--config=esker.toml")
    return esker.connect(daemon.socket)


def test_the_guide_finds_documents_by_their_meaning(
    db: esker.Client, daemon: Daemon, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("ESKER_SERVER", str(daemon.socket))
    monkeypatch.setenv("PATH", str(BINARY.parent), ":")
    script = "".join(re.findall(r"```sh\n(esker .*?)```", GUIDE, re.DOTALL))
    printed = subprocess.check_output(["bash", "-eo", "pipefail", "-c", script])
    pages = [it for it in map(json.loads, printed.splitlines()) if "rows" in it]
    assert [page["rows"][0]["key"] for page in pages] == ["solaris", "dune", "solaris"]


def test_the_vectors_are_the_models(db: esker.Client) -> None:
    """The cosines are those that the model's authors get with their own library."""
    docs = db.create("docs", vector=384, embed="mini:text")
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    docs.put_many({"id": n, "text": text} for n, text in enumerate(texts))
    scores = {row.key: row.score for row in docs.search(similar=texts[0])}
    assert scores == pytest.approx({"0": 1, "1": 0.666, "2": 0.1046}, abs=0.002)

    # The model takes 512 tokens, which is fewer than these 1,100 bytes have.
    records = [{"id": "short", "text": "a"}, {"id": "long", "text": "a " * 550}]
    docs.put_many(records)
    assert docs.count(where="vector IS NOT NULL") == 5
    whole = db.create("whole", vector=384, embed="uncut:text")
    with pytest.raises(errors.InvalidArgument, match='key "long".*too large'):
        whole.put_many(records)
    assert whole.count() == 0
