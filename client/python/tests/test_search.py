"""Each option of a search means what the command's flag of that name does."""

import shlex
from typing import Any

import pytest
from harness import Daemon

import esker
from esker import SparseVector, errors

FIELDS = {"title": "text:english:symbols", "body": "text:exact", "kind": "keyword"}
FIELDS |= {"sales": "int", "place": "geo"}
SCHEMA: dict[str, Any] = {"fields": FIELDS, "vector": 2, "vectors": {"terms": "sparse"}}
SCHEMA |= {"synonyms": "telly => television"}
TITLES = ["red desert planet", "desert television", "planet of the red ocean", "ocean", "red C++"]
SPARSE = """'terms={"indices":[1,2],"values":[1,1]}'"""
CASES: list[tuple[dict[str, Any], str]] = [
    ({"text": ["ocean", "desert"]}, "--text ocean --text desert"),
    (
        {"text": "red", "text_field": ["title^3", "body"]},
        "--text red --text-field title^3 --text-field body",
    ),
    ({"text": '"red desert" -ocean', "syntax": True}, """--text '"red desert" -ocean' --syntax"""),
    (
        {"text": "dessert pla", "typos": True, "type_ahead": True},
        "--text 'dessert pla' --typos --type-ahead",
    ),
    ({"text": "red ocean planet", "min_terms": 2}, "--text 'red ocean planet' --min-terms 2"),
    (
        {"text": "telly", "highlight": "title", "explain": True},
        "--text telly --highlight title --explain",
    ),
    (
        {"text": "red", "boost": "sales:2", "candidates": 2},
        "--text red --boost sales:2 --candidates 2",
    ),
    ({"like": 0, "text_field": "title"}, "--like 0 --text-field title"),
    ({"like": "0", "min_score": 0.5}, "--like 0 --min-score 0.5"),
    (
        {"text": "red", "vector": [1, 0], "weights": {"text": 3}, "min_scores": {"vector": 0.5}},
        "--text red --vector [1,0] --weight text=3 --min-score vector=0.5",
    ),
    (
        {"vector": [0, 1], "vectors": {"terms": SparseVector([1, 2], [1, 1])}, "idf": True},
        f"--vector [0,1] --vector {SPARSE} --idf",
    ),
    ({"text": "red", "sort": ["kind:desc", "_score"]}, "--text red --sort kind:desc --sort _score"),
    ({"sort": "distance(place, 3, 3)", "offset": 1}, "--sort 'distance(place, 3, 3)' --offset 1"),
    (
        {"text": "red ocean", "group_by": "kind", "group_size": 2, "total": True, "stats": "sales"},
        "--text 'red ocean' --group-by kind --group-size 2 --total --stats sales",
    ),
]


def test_a_search_gives_what_the_command_does(db: esker.Client, daemon: Daemon) -> None:
    docs = db.create("docs", **SCHEMA)
    for n, title in enumerate(TITLES):
        body = {"title": title, "body": TITLES[-n], "kind": "ab"[n % 2], "sales": n**3}
        body["place"] = {"lat": n, "lon": n}
        docs.put(n, body, vector=[1, n], vectors={"terms": SparseVector([n % 3], [n + 1])})
    for options, flags in CASES:
        page, printed = docs.search(**options), daemon.run("search", "docs", *shlex.split(flags))
        assert len(page) == len(printed["rows"]) > 0, flags
        for row, expected in zip(page, printed["rows"], strict=True):
            assert (row.score or 0) == pytest.approx(expected["score"]), flags
            for name in "key", "scores", "group", "distance", "highlights", "explain":
                assert getattr(row, name) == expected.get(name), flags
        summary = page.total, page.total_groups, page.stats or None
        assert summary == tuple(map(printed.get, ["total", "total_groups", "stats"])), flags
    assert docs.page(facets="sales:..8,8..").facets == {"sales": {"..8": 2, "8..": 3}}


def test_the_options_of_text_fields_and_synonyms_belong_to_the_schema(db: esker.Client) -> None:
    docs = db.create("docs", **SCHEMA)
    docs.put("k", {"title": "television"})
    db.create("docs", exist_ok=True, **SCHEMA)
    with pytest.raises(errors.AlreadyExists, match="another schema"):
        db.create("docs", exist_ok=True, **SCHEMA | {"fields": FIELDS | {"body": "text"}})
    docs.alter(synonyms=["box, television"], fields={"body": "text:symbols"})
    assert [len(docs.search(word)) for word in ("box", "telly")] == [1, 0]
    docs.alter(synonyms=[])
    assert len(docs.search("box")) == 0
