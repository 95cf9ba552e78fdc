"""Records what Debezium's PostgreSQL connector makes of changes.sql, under several settings.

Needs Java, `pip install pydbzengine`, and PostgreSQL with pgvector on the PATH. PostgreSQL does not
run as root. The files beside it came from Debezium 3.6.3 and PostgreSQL 18.
"""

import gzip
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from pydbzengine import BasePythonChangeHandler, ChangeEvent, DebeziumJsonEngine

HERE = Path(__file__).parent
BARE = {"converter.schemas.enable": "false"}
FLAT = {
    "transforms": "flatten",
    "transforms.flatten.type": "io.debezium.transforms.ExtractNewRecordState",
    "transforms.flatten.delete.tombstone.handling.mode": "rewrite",
}
SETTINGS = {
    "default": {},
    "bare": BARE,
    "bounds": BARE | {"provide.transaction.metadata": "true", "heartbeat.interval.ms": "60000"},
    "strings": {
        "decimal.handling.mode": "string",
        "time.precision.mode": "isostring",
        "binary.handling.mode": "hex",
        "hstore.handling.mode": "map",
    },
    "doubles": {"decimal.handling.mode": "double", "time.precision.mode": "connect"},
    "base64": {"binary.handling.mode": "base64"},
    "url_safe": BARE | {"binary.handling.mode": "base64-url-safe"},
    "placeholder": {"unavailable.value.placeholder": "(same)"},
    "hex_placeholder": BARE | {"unavailable.value.placeholder": "hex:5f00ff"},
    "flat": BARE | FLAT,
    "snapshot": {"snapshot.mode": "initial_only", "table.include.list": r"public\..*,z\.finish"},
}


class Recorder(BasePythonChangeHandler):
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.finished = threading.Event()

    def handleJsonBatch(self, records: list[ChangeEvent]) -> None:
        for record in records:
            # Its one row comes last, in the stream and in a snapshot.
            if str(record.destination()).endswith(".finish"):
                self.finished.set()
            else:
                self.lines.append(f"{record.value() or 'null'}\n")


def record(name: str, port: int) -> None:
    properties = {
        "name": name,
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
        "database.hostname": "127.0.0.1",
        "database.port": port,
        "database.user": "postgres",
        "database.dbname": "postgres",
        "topic.prefix": "shop",
        "plugin.name": "pgoutput",
        "publication.name": "everything",
        "slot.name": name,
        "snapshot.mode": "no_data",
        "skipped.operations": "none",
        "column.exclude.list": r".*\.padding",
    }
    recorder = Recorder()
    with DebeziumJsonEngine(properties | SETTINGS[name], recorder) as engine:
        runner = threading.Thread(target=engine.run, daemon=True)
        runner.start()
        while runner.is_alive() and not recorder.finished.is_set():
            runner.join(timeout=0.1)
    assert recorder.finished.is_set(), f"{name}: the connector has failed"
    (HERE / f"{name}.jsonl.gz").write_bytes(
        gzip.compress("".join(recorder.lines).encode(), mtime=0)
    )


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    psql = ["psql", "-q", "-v", "ON_ERROR_STOP=1", f"postgres://postgres@127.0.0.1:{port}"]
    options = f"-p {port} -h 127.0.0.1 -k '' -c wal_level=logical -c fsync=off"
    with tempfile.TemporaryDirectory() as data:
        subprocess.run(["initdb", "-N", "-U", "postgres", "-A", "trust", data], check=True)
        subprocess.run(["pg_ctl", "-D", data, "-o", options, "start"], check=True)
        try:
            subprocess.run([*psql, "-f", HERE / "tables.sql"], check=True)
            for name in SETTINGS:
                slot = f"SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')"
                subprocess.run([*psql, "-c", slot], check=True)
            subprocess.run([*psql, "-f", HERE / "changes.sql"], check=True)
            for name in SETTINGS:
                record(name, port)
        finally:
            subprocess.run(["pg_ctl", "-D", data, "-m", "immediate", "stop"], check=True)


if __name__ == "__main__":
    main()
