import os
from collections.abc import Iterator

import pytest
from harness import Daemon
from qdrant_client import QdrantClient


@pytest.fixture
def url(daemon: Daemon) -> str:
    daemon.start("--qdrant=127.0.0.1:0")
    return "http://" + daemon.address("Qdrant's API at http://")


@pytest.fixture
def client(url: str) -> Iterator[QdrantClient]:
    client = QdrantClient(url=url, timeout=60)
    yield client
    client.close()


def pytest_configure() -> None:
    os.environ |= {"HAYSTACK_TELEMETRY_ENABLED": "False", "LANGSMITH_TRACING": "false"}
