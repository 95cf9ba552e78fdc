"""Meilisearch over one loopback connection, with its default ranking, prefixes and typos."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from typing import Any

from peer import TOP, MissingError, Peer, Setup


class Meilisearch(Peer[bytes]):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if not shutil.which("meilisearch"):
            raise MissingError("meilisearch is not on the PATH")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        flags = ["--no-analytics", "--log-level=OFF", f"--http-addr=127.0.0.1:{port}"]
        quiet = subprocess.DEVNULL
        self.server = subprocess.Popen(
            ["meilisearch", *flags], cwd=setup.data, stdout=quiet, stderr=quiet
        )
        os.sched_setaffinity(0, {setup.load_cpu})
        self.connection = http.client.HTTPConnection("127.0.0.1", port)
        while self.server.poll() is None:
            try:
                self.connection.connect()
                break
            except ConnectionRefusedError:
                time.sleep(0.05)

    def send(self, method: str, path: str, body: bytes | None = None) -> bytes:
        self.connection.request(method, path, body, {"Content-Type": "application/json"})
        return self.connection.getresponse().read()

    def change(self, method: str, path: str, body: Any) -> None:
        task = json.loads(self.send(method, path, json.dumps(body).encode()))["taskUid"]
        while (report := json.loads(self.send("GET", f"/tasks/{task}")))["finishedAt"] is None:
            time.sleep(0.05)
        if report["status"] != "succeeded":
            raise RuntimeError(report["error"])

    def loader(self) -> Callable[[], None]:
        self.change("PATCH", "/indexes/c/settings", {"searchableAttributes": ["summary", "text"]})
        documents = [{**it, "number": number} for number, it in enumerate(self.documents.records)]
        return lambda: self.change("POST", "/indexes/c/documents?primaryKey=number", documents)

    def typist(self, kind: str, text: str) -> Callable[[], bytes]:
        # It closes a connection that has been idle while the other side took its turn.
        self.connection.close()
        self.send("GET", "/health")
        body = json.dumps({"q": text, "limit": TOP}).encode()
        return lambda: self.send("POST", "/indexes/c/search", body)

    def hits(self, answer: bytes) -> list[int]:
        return [hit["number"] for hit in json.loads(answer)["hits"]]

    def close(self) -> None:
        self.server.terminate()
        self.server.wait()
