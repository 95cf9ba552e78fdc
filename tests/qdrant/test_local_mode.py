"""The same random requests go to Esker and to the local mode of Qdrant's client."""

import os

import pytest
from draws import IDS, Draws
from pydantic import BaseModel
from pydantic_core import to_json
from qdrant_client import QdrantClient
from qdrant_client import models as m

SEEDS = range(int(os.environ.get("QDRANT_SEEDS", "4")))
STEPS = 40
# These are each server's own.
UNCOMPARED = {"version", "operation_id"}


def assert_same(ours, theirs, where):
    if isinstance(theirs, BaseModel):
        ours, theirs = dict(ours), dict(theirs)
    if isinstance(theirs, dict) and isinstance(ours, dict):
        assert ours.keys() == theirs.keys(), where
        for name in theirs.keys() - UNCOMPARED:
            if name == "payload":
                assert ours[name] == theirs[name], where
            assert_same(ours[name], theirs[name], f"{where}.{name}")
    elif isinstance(theirs, list | tuple) and isinstance(ours, list | tuple):
        assert len(ours) == len(theirs), where
        for place, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, f"{where}[{place}]")
    elif isinstance(theirs, float):
        assert ours == pytest.approx(theirs, rel=1e-4, abs=1e-4), where
    else:
        assert ours == theirs, where


class Both:
    """Calls a method of both clients, and gives the answer once it is the same."""

    def __init__(self, ours):
        self.clients = ours, QdrantClient(":memory:")

    def __getattr__(self, method):
        def call(*positional, **named):
            ours, theirs = (getattr(it, method)("c", *positional, **named) for it in self.clients)
            request = to_json([positional, named], exclude_none=True).decode()
            assert_same(ours, theirs, f"{method} {request} ")
            return ours

        return call


def apply(both, draws, operation):
    """Through its own route, or that of batches."""
    [(name, it)] = dict(operation).items()
    points = (
        getattr(it, "points", None) or getattr(it, "filter", None) or getattr(it, "batch", None)
    )
    if draws.random() < 0.3:
        both.batch_update_points([operation, draws.upsert(2)])
    elif name == "set_payload":
        both.set_payload(it.payload, points, key=it.key)
    elif name == "overwrite_payload":
        both.overwrite_payload(it.payload, points)
    elif name == "delete_payload":
        both.delete_payload(it.keys, points)
    elif name == "delete_vectors":
        both.delete_vectors(it.vector, points)
    else:
        getattr(both, name)(points)


def read(both, draws, having):
    chosen, limit = draws.filter(), draws.randint(1, 15)
    both.retrieve(draws.some(IDS, 6), **draws.shown())
    both.facet(draws.choice(["colour", "flag", "items[].colour"]), draws.maybe_filter(), limit)
    points, offset = both.scroll(chosen, limit, **draws.shown())
    while offset is not None:
        page, offset = both.scroll(chosen, limit, offset=offset)
        points += page
    assert both.count(chosen).count == len(points)
    both.scroll(draws.maybe_filter(), limit, draws.order())
    found = both.query_points(
        **draws.query(having), **draws.shown(), limit=limit, offset=draws.randint(0, 2)
    )
    both.query_batch_points([m.QueryRequest(**draws.search(having), limit=3) for _ in range(2)])
    grouping = {
        "group_by": "group",
        "limit": draws.randint(1, 5),
        "group_size": draws.randint(1, 4),
    }
    both.query_points_groups(**draws.search(having), **grouping, query_filter=draws.maybe_filter())
    return bool(points), bool(found.points)


@pytest.mark.filterwarnings("ignore:Local mode performs exact")
@pytest.mark.parametrize("seed", SEEDS)
def test_the_answers_agree(client, daemon, seed):
    both, draws, finds = Both(client), Draws(seed, is_named=seed % 2), []
    both.create_collection(**draws.collection())
    apply(both, draws, draws.upsert(60))
    for step in range(STEPS):
        points, _ = both.scroll(limit=100, with_vectors=True)
        names = lambda it: it.vector if isinstance(it.vector, dict) else [""] * bool(it.vector)
        having = {name: [it.id for it in points if name in names(it)] for name in draws.names}
        finds.append(read(both, draws, having))
        apply(both, draws, draws.operation([it.id for it in points]))
        if step % 15 == 10:
            daemon.run("flush", "c")
    assert all(sum(kind) > STEPS / 2 for kind in zip(*finds, strict=True)), (
        "most requests must find something"
    )
