"""Changes to a live schema, and named and sparse vectors."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest
from harness import eventually

import esker
from esker import SparseVector, errors


def test_alter_returns_when_the_field_can_be_used_in_the_past_too(db: esker.Client) -> None:
    docs = db.create("docs", fields={"t": "text"})
    docs.put_many({"id": n, "n": n, "t": "running"} for n in range(2000))
    then = docs.timestamp()
    docs.delete(1999)
    docs.alter(add_fields={"n": "int"}, fields={"t": "text:english"})
    assert "schema_change" not in docs.status() and len(docs.search("runs")) == 10
    assert [it.count(where="n > 1997") for it in (docs, docs.as_of(then))] == [1, 2]

    with pytest.raises(errors.InvalidArgument, match="1999 live documents do not fit"):
        docs.alter(fields={"t": "bool"})
    docs.alter(drop_fields="n")
    assert [it["name"] for it in docs.status()["fields"]] == ["t"]
    docs.alter(dynamic=True, wait=False)
    eventually(lambda: docs.status()["dynamic"])
    assert [row.key for row in docs.scan(sort="id:desc", limit=1)] == ["1998"]


def test_exist_ok_compares_the_whole_schema(db: esker.Client) -> None:
    schema: dict[str, Any] = {"dynamic": True, "vectors": {"a": "2:f16", "b": "sparse", "c": 3}}
    db.create("docs", **schema)
    db.create("docs", exist_ok=True, **schema)
    for other in {"dynamic": False}, {"vectors": {"a": "2:dot:f16", "b": "sparse", "c": 3}}:
        with pytest.raises(errors.AlreadyExists, match="another schema"):
            db.create("docs", exist_ok=True, **schema | other)


def test_named_vectors_are_set_searched_and_removed_one_by_one(db: esker.Client) -> None:
    docs = db.create("docs", vector=1, vectors={"terms": "sparse"})
    docs.alter(add_vectors={"new": "2:dot"})
    terms = [SparseVector([9, 2], [1, 3]), None, SimpleNamespace(indices=[9], values=[5])]
    records = [{"id": n, "vector": [n + 1], "column": [n, 1]} for n in range(3)]
    members = {"vector": "vector", "new": "column"}
    docs.put_many(records, vectors={"terms": terms}, vector_field=members)

    def hits(vector: Any, using: str) -> list[tuple[str, float | None]]:
        return [(row.key, row.score) for row in docs.search(vector=vector, using=using)]

    assert hits({"indices": [2, 9], "values": [1, 2]}, "terms") == [("2", 10), ("0", 5)]
    assert hits([1, 1], "new") == [("2", 3), ("1", 2), ("0", 1)]
    put = next(docs.changes()).changes[0]
    assert (put.vector.tolist(), sorted(put.vectors)) == ([1], ["new", "terms"])

    docs.patch(0, {}, vectors={"new": None})
    row = docs.get(0, with_vector=True)
    (sparse,) = row.vectors.values()
    assert (row.vector, list(sparse.indices), list(sparse.values)) == ([1], [2, 9], [3, 1])
    table = docs.to_arrow(with_vector=True).to_pydict()
    assert table["vectors.new"] == [None, [1, 1], [2, 1]]
    assert table["vectors.terms.indices"] == [[2, 9], None, [9]]
    docs.alter(drop_vectors=["terms", "vector"])
    assert list(docs.get(2, with_vector=True).vectors) == ["new"]


@pytest.mark.parametrize(
    ("vector", "cause"),
    [
        (SparseVector([1, 1], [1, 2]), "index 1 twice"),
        (SparseVector([-1], [1]), "whole numbers"),
        (SparseVector(np.array([2**32]), [1]), "whole numbers"),
        (SparseVector([0.5], [1]), "whole numbers"),
        (SparseVector([1], []), "1 indices and 0 values"),
        ({1: 0.5}, "'indices' and 'values'"),
    ],
)
def test_a_bad_sparse_vector_is_refused(vector: Any, cause: str) -> None:
    with pytest.raises(errors.InvalidArgument, match=cause):
        esker.Batch().put("k", {}, vectors={"terms": vector})
