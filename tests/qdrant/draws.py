"""Random points, filters, operations and queries, from small domains so that they meet."""

import random
import uuid

from qdrant_client import models as m

SIZE = 6
DISTANCES = {"cosine": m.Distance.COSINE, "dot": m.Distance.DOT, "l2": m.Distance.EUCLID}
SPARSE = {"terms": m.SparseVectorParams(), "rare": m.SparseVectorParams(modifier=m.Modifier.IDF)}
IDS = [*range(50), 2**63 + 1, *(str(uuid.UUID(int=n << 100)) for n in range(1, 16))]
COLOURS = ["red", "Red", "green", "blue", "", "7", "it's"]
WORDS = ["north", "south", "river", "stone", "Über"]
KEYS = ["colour", "n", "flag", "when", "text", "place", "items", "deep", "deep.n", "absent"]


class Draws(random.Random):
    def __init__(self, seed, is_named):
        super().__init__(seed)
        self.names = [*DISTANCES, *SPARSE] if is_named else [""]

    def collection(self):
        if self.names == [""]:
            distance = self.choice([*DISTANCES.values()])
            return {"vectors_config": m.VectorParams(size=SIZE, distance=distance)}
        dense = {name: m.VectorParams(size=SIZE, distance=it) for name, it in DISTANCES.items()}
        return {"vectors_config": dense, "sparse_vectors_config": SPARSE}

    def some(self, values, most=3, least=1):
        return self.sample(values, self.randint(least, min(most, len(values))))

    def several(self, draw, most=3, least=1):
        return [draw() for _ in range(self.randint(least, most))]

    def vector(self, name):
        if name in SPARSE:
            indices = self.some(range(12), 5)
            return m.SparseVector(indices=indices, values=[self.uniform(0.1, 2) for _ in indices])
        return [self.uniform(-2, 2) for _ in range(SIZE)]

    def vectors(self):
        if self.names == [""]:
            return self.vector("")
        return {name: self.vector(name) for name in self.some(self.names, 5, 3)}

    def number(self):
        return self.choice([self.randint(-3, 6), self.randint(-3, 6), self.randint(-6, 12) / 2])

    def time(self):
        day, hour = self.randint(1, 4), self.randint(0, 23)
        rest = self.choice(
            ["", f"T{hour:02}:00:00Z", f"T{hour:02}:30:00+05:30", f" {hour:02}:15:00"]
        )
        return f"2024-03-{day:02}{rest}"

    def place(self):
        return {"lat": self.uniform(50, 54), "lon": self.uniform(10, 14)}

    def shaped(self, draw):
        shapes = [draw, draw, draw, lambda: self.several(draw, least=0), lambda: None]
        return self.choice(shapes)()

    def payload(self):
        item = lambda: {"colour": self.choice(COLOURS), "n": self.shaped(self.number)}
        members = {
            "colour": self.shaped(lambda: self.choice(COLOURS)),
            "n": self.shaped(self.number),
            "flag": self.shaped(lambda: self.random() < 0.5),
            "when": self.shaped(self.time),
            "text": " ".join(self.some(WORDS)),
            "place": self.shaped(self.place),
            "items": self.several(item, least=0),
            "deep": self.choice([item(), item(), {}]),
            "group": self.choice([self.randint(0, 4), self.choice(COLOURS)]),
        }
        return {name: value for name, value in members.items() if self.random() < 0.8}

    def ranked(self):
        """No two points get one rank, since the order of ties is open."""
        return self.payload() | ({"rank": self.random()} if self.random() < 0.8 else {})

    def bounds(self, draw):
        return {name: draw() for name in self.some(["gt", "gte", "lt", "lte"], 2)}

    def on_colour(self, key):
        matches = [
            m.MatchValue(value=self.choice([*COLOURS, 7])),
            m.MatchAny(any=self.some(COLOURS, least=0)),
            m.MatchExcept(**{"except": self.some(COLOURS)}),
        ]
        return m.FieldCondition(key=key, match=self.choice(matches))

    def on_number(self, key):
        tests = [
            {"match": m.MatchValue(value=self.randint(-3, 6))},
            {"match": m.MatchAny(any=self.some(range(-3, 6)))},
            {"range": m.Range(**self.bounds(self.number))},
        ]
        return m.FieldCondition(key=key, **self.choice(tests))

    def on_place(self):
        corners = [m.GeoPoint(**self.place()) for _ in range(3)]
        top_left = m.GeoPoint(lat=self.uniform(52, 54), lon=self.uniform(10, 12))
        bottom_right = m.GeoPoint(lat=self.uniform(50, 52), lon=self.uniform(12, 14))
        ring = m.GeoLineString(points=[*corners, corners[0]])
        tests = [
            {"geo_radius": m.GeoRadius(center=corners[0], radius=self.uniform(5e4, 2e5))},
            {"geo_bounding_box": m.GeoBoundingBox(top_left=top_left, bottom_right=bottom_right)},
            {"geo_polygon": m.GeoPolygon(exterior=ring)},
        ]
        return m.FieldCondition(key="place", **self.choice(tests))

    def condition(self, depth):
        key, words = m.PayloadField(key=self.choice(KEYS)), " ".join(self.some(WORDS, 2))
        counts = m.ValuesCount(**self.bounds(lambda: self.randint(0, 3)))
        within = m.Filter(must=[self.on_colour("colour")], must_not=[self.on_number("n")])
        conditions = [
            self.on_colour(
                self.choice(["colour", "items[].colour", "items[0].colour", "deep.colour"])
            ),
            self.on_number(self.choice(["n", "items[].n", "deep.n"])),
            self.on_place(),
            m.FieldCondition(key="flag", match=m.MatchValue(value=self.random() < 0.5)),
            m.FieldCondition(key="when", range=m.DatetimeRange(**self.bounds(self.time))),
            m.FieldCondition(key="text", match=m.MatchText(text=words)),
            m.FieldCondition(key="text", match=m.MatchTextAny(text_any=words)),
            m.FieldCondition(key=self.choice(["colour", "n", "items"]), values_count=counts),
            m.IsEmptyCondition(is_empty=key),
            m.IsNullCondition(is_null=key),
            m.HasIdCondition(has_id=self.some(IDS, 30)),
            m.HasVectorCondition(has_vector=self.choice(self.names)),
            m.NestedCondition(nested=m.Nested(key="items", filter=within)),
        ]
        return (
            self.filter(depth + 1)
            if depth < 2 and self.random() < 0.15
            else self.choice(conditions)
        )

    def filter(self, depth=0):
        clauses = {}
        for name in self.some(["must", "should", "must_not", "min_should"], 2):
            conditions = self.several(lambda: self.condition(depth), 2 if "must" in name else 4)
            least = m.MinShould(conditions=conditions, min_count=self.randint(1, 2))
            clauses[name] = least if name == "min_should" else conditions
        return m.Filter(**clauses)

    def maybe_filter(self):
        return self.filter() if self.random() < 0.6 else None

    def upsert(self, most=8):
        ids = self.some(IDS, most, most // 2)
        if self.names == [""] and self.random() < 0.5:
            vectors, payloads = [self.vectors() for _ in ids], [self.ranked() for _ in ids]
            batch = m.PointsBatch(batch=m.Batch(ids=ids, vectors=vectors, payloads=payloads))
            return m.UpsertOperation(upsert=batch)
        points = [m.PointStruct(id=it, vector=self.vectors(), payload=self.ranked()) for it in ids]
        return m.UpsertOperation(upsert=m.PointsList(points=points))

    def operation(self, present):
        """It names only points that are present, since local mode has no error of its own for others."""
        ids, few = self.some(present), m.Filter(must=[self.filter(), self.on_colour("colour")])
        chosen, selector = self.choice(
            [
                ({"points": ids}, m.PointIdsList(points=ids)),
                ({"filter": few}, m.FilterSelector(filter=few)),
            ]
        )
        key = self.choice([None, None, "deep", "new.inner"])
        keys = self.some(["colour", "n", "deep.n", "items[].n", "absent"])
        vectors = [m.PointVectors(id=it, vector=self.vectors()) for it in ids]
        operations = [
            self.upsert(),
            self.upsert(),
            m.DeleteOperation(delete=selector),
            m.SetPayloadOperation(
                set_payload=m.SetPayload(payload=self.payload(), key=key, **chosen)
            ),
            m.OverwritePayloadOperation(
                overwrite_payload=m.SetPayload(payload=self.payload(), **chosen)
            ),
            m.DeletePayloadOperation(delete_payload=m.DeletePayload(keys=keys, **chosen)),
            m.ClearPayloadOperation(clear_payload=selector),
            m.UpdateVectorsOperation(update_vectors=m.UpdateVectors(points=vectors)),
            m.DeleteVectorsOperation(
                delete_vectors=m.DeleteVectors(vector=self.some(self.names, 1), **chosen)
            ),
        ]
        return self.choice(operations)

    def shown(self):
        keys = self.some(["colour", "deep", "deep.n", "items[].n", "absent"])
        payloads = [True, False, keys, m.PayloadSelectorExclude(exclude=keys)]
        vectors = [False, True, self.some(self.names) if self.names != [""] else True]
        return {"with_payload": self.choice(payloads), "with_vectors": self.choice(vectors)}

    def order(self):
        start = self.choice([None, self.random()])
        return m.OrderBy(key="rank", direction=self.choice([*m.Direction]), start_from=start)

    def search(self, having):
        """`having` gives the points with each vector."""
        name = self.choice(self.names)
        example = lambda: self.choice([self.vector(name), self.choice(having[name])])
        examples = m.RecommendInput(
            positive=self.several(example), negative=self.several(example, 2, 0)
        )
        query = self.choice(
            [m.NearestQuery(nearest=example()), m.RecommendQuery(recommend=examples)]
        )
        return {"query": query, "using": name or None}

    def prefetch(self):
        """Its filter is wrapped, since Qdrant would join its `should` to that of the query."""
        name, own = self.choice(self.names), m.Filter(must=self.several(self.filter, 1, 0))
        return m.Prefetch(
            query=self.vector(name), using=name or None, filter=own, limit=self.randint(1, 20)
        )

    def query(self, having):
        name, threshold = self.choice(self.names), self.choice([None, None, self.uniform(0, 3)])
        diversity = m.Mmr(diversity=self.random(), candidates_limit=self.randint(5, 30))
        fusions = [m.FusionQuery(fusion=it) for it in m.Fusion] + [m.RrfQuery(rrf=m.Rrf(k=60))]
        queries = [
            self.search(having) | {"score_threshold": threshold},
            self.search(having) | {"search_params": m.SearchParams(exact=True, hnsw_ef=64)},
            self.search(having) | {"prefetch": self.several(self.prefetch, 2)},
            {
                "query": m.NearestQuery(nearest=self.vector(name), mmr=diversity),
                "using": name or None,
            },
            {"query": self.choice(fusions), "prefetch": self.several(self.prefetch)},
            {"query": m.OrderByQuery(order_by=self.order())},
            {},
        ]
        return self.choice(queries) | {"query_filter": self.maybe_filter()}
