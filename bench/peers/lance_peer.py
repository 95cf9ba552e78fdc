"""LanceDB, in process: RaBitQ codes in lists, rescored, with a bitmap index for the filter."""

import json
from collections.abc import Callable
from math import isqrt
from typing import Any

import lancedb
import pyarrow as pa

from peer import TOP, Peer, Setup


class Lance(Peer[Any]):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.database = lancedb.connect(setup.data)
        self.table: Any = None

    def loader(self) -> Callable[[], None]:
        records, vectors = self.documents.records, self.documents.vectors
        rows = pa.table(
            {
                "number": range(len(records)),
                "section": [record["section"] for record in records],
                "body": [json.dumps(record) for record in records],
                "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
            }
        )

        def load() -> None:
            self.table = self.database.create_table("documents", rows)
            self.table.create_scalar_index("section", index_type="BITMAP")
            self.table.create_index("cosine", isqrt(len(records)), index_type="IVF_RQ")

        return load

    def searcher(self, query: int, effort: int, section: str | None) -> Callable[[], Any]:
        search = self.table.search(self.queries.vectors[query]).distance_type("cosine")
        search = search.nprobes(effort).refine_factor(10).select(["number", "_distance"]).limit(TOP)
        if section:
            literal = section.replace("'", "''")
            search = search.where(f"section = '{literal}'", prefilter=True)
        call: Callable[[], Any] = search.to_arrow
        return call

    def hits(self, answer: Any) -> list[int]:
        return [int(number) for number in answer["number"].to_pylist()]
