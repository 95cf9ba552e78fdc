"""Data frames in, Arrow tables out, and the tables of `esker export` as their real readers see them."""

import csv
import json
import subprocess
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import BINARY, Daemon

import esker
from esker import errors

FIELDS = {"title": "text", "price": "float", "at": "time", "unused": "int"}
NOON = datetime(2031, 5, 4, 12, tzinfo=UTC)
COLUMNS = {
    "id": [1, 2**60],
    "title": ["dune", None],
    "price": [1.5, None],
    "at": [NOON, None],
    "tags": [["a", "b"], []],
    "vector": [[0.5, 1.0], None],
}


def export(daemon: Daemon, file: str, *flags: str) -> Any:
    line = [BINARY, f"--server={daemon.socket}", "export", "docs", f"--output={file}", *flags]
    subprocess.run(line, check=True)
    return file


@pytest.mark.parametrize(
    "make", [pd.DataFrame, lambda it: pd.DataFrame(it).set_index("id"), pl.DataFrame, pa.table]
)
def test_a_frame_is_stored_a_row_a_document(db: esker.Client, make: Any) -> None:
    docs = db.create("docs", fields=FIELDS, vector=2)
    docs.put_many(make(COLUMNS))
    first, second = docs.scan(with_vector=True)
    assert first.value == {name: it[0] for name, it in COLUMNS.items()} | {"at": NOON.isoformat()}
    assert second.value == {name: it[1] for name, it in COLUMNS.items()}
    assert (first.key, first.vector.tolist(), second.vector) == ("1", [0.5, 1.0], None)


def test_large_frames_and_arrays_go_with_a_matrix(db: esker.Client) -> None:
    docs, count = db.create("docs", fields={"id": "int"}, vector=2), 2500
    matrix = np.stack([np.ones(count), np.arange(count)], axis=1)
    ids = {"id": np.arange(count)}
    for records in pd.DataFrame(ids), pl.DataFrame(ids), np.rec.fromarrays([ids["id"]], names="id"):
        with db.replace("docs") as load:
            load.put_many(records, vectors=matrix)
        table = docs.to_arrow(sort="id", with_vector=True)
        assert np.array_equal(pl.from_arrow(table)["vector"].to_numpy(), matrix)
    with pytest.raises(errors.InvalidArgument, match="2500 records and 3 vectors"):
        docs.put_many(pd.DataFrame(ids), vectors=matrix[:3])
    with pytest.raises(errors.InvalidArgument, match="several columns named 'id'"):
        docs.put_many(pd.DataFrame([[1, 2]], columns=["id", "id"]))


@pytest.fixture
def docs(db: esker.Client) -> esker.Collection:
    docs = db.create("docs", fields=FIELDS, vector=2)
    first = {"title": "=1+1", "price": 2, "at": "2031-05-04T14:00:00+02:00", "tags": ["a", None]}
    docs.put("a", first | {"key": "own", "mixed": 1, "big": 2**70}, vector=[0.5, 1])
    docs.put("b", {"title": 'a "b",\nc', "tags": [], "mixed": "1", "nested": {"x": -1}})
    return docs


def test_arrow_and_parquet_have_the_same_typed_columns(
    docs: esker.Collection, daemon: Daemon
) -> None:
    expected = {
        "key": ["a", "b"],
        "commit_ts": [row.commit_ts for row in docs.scan()],
        "title": ["=1+1", 'a "b",\nc'],
        "price": [2.0, None],
        "at": [NOON, None],
        "unused": [None, None],
        "tags": [["a", None], []],
        "value.key": ["own", None],
        "mixed": ["1", '"1"'],
        "big": [str(2**70), None],
        "nested": [None, {"x": -1}],
        "vector": [[0.5, 1.0], None],
    }
    table, file = docs.to_arrow(with_vector=True), export(daemon, "docs.parquet")
    as_text = expected | {"nested": [None, '{"x":-1}']}
    assert table.to_pydict() == pl.from_arrow(table).to_dict(as_series=False) == expected
    assert pq.read_table(file).to_pydict() == as_text
    assert pl.read_parquet(file).to_dict(as_series=False) == as_text
    for frame in table.to_pandas(), pd.read_parquet(file):
        assert list(frame) == list(expected) and frame["at"][0] == NOON
        assert frame["price"].dtype == np.float64
    assert table["unused"].type == pq.read_table(file)["unused"].type == pa.int64()

    empty = export(daemon, "none.parquet", "--prefix=z")
    assert len(pd.read_parquet(empty)) == len(docs.to_arrow(prefix="z").to_pandas()) == 0
    hits = docs.search("c", select="title").to_arrow()
    assert hits.column_names == ["key", "commit_ts", "score", "title"] and len(hits) == 1


def test_csv_keeps_text_from_being_a_formula(docs: esker.Collection, daemon: Daemon) -> None:
    docs.put("-c", {"title": "-5", "price": -5, "@sum": ""})
    for flags, mark in ([], "'"), (["--verbatim"], ""):
        with open(export(daemon, "docs.csv", *flags), newline="") as file:
            c, a, b = csv.DictReader(file)
        assert (a["title"], b["title"], c["key"]) == (f"{mark}=1+1", 'a "b",\nc', f"{mark}-c")
        assert (c["title"], c["price"], c[f"{mark}@sum"]) == ("-5", "-5", "")
        assert (json.loads(a["vector"]), a["big"]) == ([0.5, 1.0], str(2**70))
    assert pl.read_csv("docs.csv", infer_schema=False)["@sum"].to_list() == ["", None, None]


def test_bodies_that_are_no_objects_have_one_column(db: esker.Client, daemon: Daemon) -> None:
    docs = db.create("docs")
    docs.write(esker.Batch().put("a", {"n": 1}).put(b"b\xff", b"\xfe"))
    for table in docs.to_arrow(), pq.read_table(export(daemon, "docs.parquet")):
        found = table.drop_columns("commit_ts").to_pydict()
        assert found == {"key": [b"a", b"b\xff"], "n": [1, None], "body": [None, b"\xfe"]}

    docs.write(esker.Batch().delete(b"b\xff").put("wide", {f"m{n}": n for n in range(1000)}))
    for table in docs.to_arrow(), pq.read_table(export(daemon, "docs.parquet")):
        assert table["body"].to_pylist() == [row.text for row in docs.scan()]
        assert table.column_names == ["key", "commit_ts", "body"]


def test_a_parquet_file_of_several_row_groups(db: esker.Client, daemon: Daemon) -> None:
    docs = db.create("docs")
    docs.put_many({"id": n, "text": str(n % 10) * (1 << 20)} for n in range(40))
    file = pq.ParquetFile(export(daemon, "docs.parquet"))
    assert file.num_row_groups == 2 and file.read().equals(docs.to_arrow())
