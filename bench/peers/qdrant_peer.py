"""Qdrant Edge, in process: one HNSW segment over 8-bit vectors, rescored, all in memory."""

from collections.abc import Callable

import qdrant_edge as edge

from peer import TOP, Peer, Setup

BATCH = 1000
#: Without it, the error of 8 bits alone keeps the recall at a million documents below 0.95.
OVERSAMPLING = 2.0


class Qdrant(Peer[list[edge.ScoredPoint]]):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        config = edge.EdgeConfig(
            vectors=edge.EdgeVectorParams(self.documents.vectors.shape[1], edge.Distance.Cosine),
            hnsw_config=edge.HnswIndexConfig(16, 100, 10_000, max_indexing_threads=1),
            quantization_config=edge.ScalarQuantizationConfig(
                edge.ScalarType.Int8, always_ram=True
            ),
            optimizers=edge.EdgeOptimizersConfig(default_segment_number=1, indexing_threshold=1),
            max_search_threads=1,
        )
        self.shard = edge.EdgeShard.create(str(setup.data), config)

    def loader(self) -> Callable[[], None]:
        vectors = self.documents.vectors
        points = [
            edge.Point(number, vectors[number].tolist(), record)
            for number, record in enumerate(self.documents.records)
        ]

        def load() -> None:
            keyword = edge.PayloadSchemaType.Keyword
            self.shard.update(edge.UpdateOperation.create_field_index("section", keyword))
            for first in range(0, len(points), BATCH):
                self.shard.update(edge.UpdateOperation.upsert_points(points[first : first + BATCH]))
            self.shard.optimize()
            self.shard.flush()

        return load

    def searcher(
        self, query: int, effort: int, section: str | None
    ) -> Callable[[], list[edge.ScoredPoint]]:
        in_section = section and edge.FieldCondition("section", match=edge.MatchValue(section))
        request = edge.SearchRequest(
            edge.Query.Nearest(self.queries.vectors[query].tolist()),
            TOP,
            filter=edge.Filter(must=[in_section]) if in_section else None,
            params=edge.SearchParams(
                hnsw_ef=effort,
                quantization=edge.QuantizationSearchParams(rescore=True, oversampling=OVERSAMPLING),
            ),
            with_vector=False,
            with_payload=False,
        )
        return lambda: self.shard.search(request)

    def hits(self, answer: list[edge.ScoredPoint]) -> list[int]:
        return [int(point.id) for point in answer]

    def upserter(self, query: int) -> Callable[[], None]:
        vector = self.queries.vectors[query].tolist()
        point = edge.Point(query, vector, self.documents.records[query])
        operation = edge.UpdateOperation.upsert_points([point])

        def upsert() -> None:
            self.shard.update(operation)
            self.shard.flush()

        return upsert

    def close(self) -> None:
        self.shard.close()
