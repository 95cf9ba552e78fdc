"""PostgreSQL with pgvector's HNSW, on a Unix socket: prepared statements with binary vectors,
sent straight through libpq. Every commit is synced, and everything fits in memory.
"""

import json
import os
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg import pq

from peer import TOP, MissingError, Peer, Setup

SETTINGS = [
    "listen_addresses=",
    "shared_buffers=2GB",
    "maintenance_work_mem=2GB",
    "max_wal_size=8GB",
    "max_parallel_workers=0",
    "max_parallel_maintenance_workers=0",
    "autovacuum=off",
    "jit=off",
    "plan_cache_mode=force_generic_plan",
]
#: The vectors have unit length, so the inner product ranks as the cosine does, and costs less.
STATEMENTS = {
    b"search": f"SELECT number FROM documents ORDER BY embedding <#> $1 LIMIT {TOP}".encode(),
    b"upsert": b"INSERT INTO documents VALUES ($1, $2, $3) ON CONFLICT (number)"
    b" DO UPDATE SET body = excluded.body, embedding = excluded.embedding",
}


def binary(vector: NDArray[np.float32]) -> bytes:
    return struct.pack(">HH", len(vector), 0) + vector.astype(">f4").tobytes()


class Pgvector(Peer[pq.abc.PGresult]):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if not shutil.which("postgres"):
            raise MissingError("postgres is not on the PATH")
        self.run_dir = tempfile.TemporaryDirectory()
        # PostgreSQL refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(setup.data, user)
            shutil.chown(self.run_dir.name, user)
        init = ["initdb", "--no-sync", "--auth=trust", "--username=bench", "--encoding=UTF8"]
        subprocess.run([*init, setup.data], user=user, stdout=subprocess.DEVNULL, check=True)
        flags = [f"--{setting}" for setting in SETTINGS]
        command = ["postgres", "-D", str(setup.data), "-k", self.run_dir.name, *flags]
        self.server = subprocess.Popen(command, user=user, stderr=subprocess.DEVNULL)
        os.sched_setaffinity(0, {setup.load_cpu})
        self.connection = self.connect()
        self.effort = 0
        try:
            self.connection.execute("CREATE EXTENSION vector")
        except psycopg.errors.FeatureNotSupported as why:
            self.close()
            raise MissingError("PostgreSQL has no pgvector") from why

    def connect(self) -> psycopg.Connection:
        address = psycopg.conninfo.make_conninfo(
            host=self.run_dir.name, user="bench", dbname="postgres"
        )
        while pq.PGconn.ping(address.encode()) != pq.Ping.OK and self.server.poll() is None:
            time.sleep(0.05)
        return psycopg.connect(address, autocommit=True, prepare_threshold=None)

    def row(self, number: int, vector: NDArray[np.float32]) -> list[bytes]:
        body = json.dumps(self.documents.records[number]).encode()
        return [struct.pack(">i", number), body, binary(vector)]

    def loader(self) -> Callable[[], None]:
        rows = [self.row(number, vector) for number, vector in enumerate(self.documents.vectors)]
        run = self.connection.execute
        run(
            "CREATE TABLE documents (number int PRIMARY KEY, body text,"
            f" embedding vector({self.documents.vectors.shape[1]}) STORAGE PLAIN)".encode()
        )

        def load() -> None:
            with self.connection.cursor().copy("COPY documents FROM STDIN BINARY") as copy:
                for row in rows:
                    copy.write_row(row)
            run("CREATE INDEX ON documents USING hnsw (embedding vector_ip_ops)")
            run("VACUUM ANALYZE documents")
            run("CHECKPOINT")
            for name, statement in STATEMENTS.items():
                self.connection.pgconn.prepare(name, statement)

        return load

    def call(self, statement: bytes, values: list[bytes]) -> Callable[[], pq.abc.PGresult]:
        execute, formats = self.connection.pgconn.exec_prepared, [pq.Format.BINARY] * len(values)

        def call() -> pq.abc.PGresult:
            result = execute(statement, values, formats)
            if result.error_message:
                raise RuntimeError(result.get_error_message())
            return result

        return call

    def searcher(
        self, query: int, effort: int, section: str | None
    ) -> Callable[[], pq.abc.PGresult]:
        if effort != self.effort:
            self.connection.execute(f"SET hnsw.ef_search = {min(effort, 1000):d}".encode())
            self.effort = effort
        return self.call(b"search", [binary(self.queries.vectors[query])])

    def hits(self, answer: pq.abc.PGresult) -> list[int]:
        return [int(answer.get_value(row, 0) or b"") for row in range(answer.ntuples)]

    def upserter(self, query: int) -> Callable[[], object]:
        return self.call(b"upsert", self.row(query, self.queries.vectors[query]))

    def close(self) -> None:
        self.connection.close()
        self.server.send_signal(signal.SIGQUIT)
        self.server.wait()
        self.run_dir.cleanup()
