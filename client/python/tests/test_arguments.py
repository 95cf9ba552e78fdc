"""Values as programs really have them, and arguments that are wrong."""

import time
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pytest

import esker
from esker import errors


def test_a_record_brings_its_vector(db: esker.Client) -> None:
    docs = db.create("docs", vector=2)
    docs.put_many([{"id": "a", "vector": [1, 0]}, {"id": "b", "vector": np.nan}, {"id": "c"}])
    docs.put_many([{"id": "d", "emb": np.array([0.0, 1.0])}], vector_field="emb")
    assert [row.key for row in docs.search(vector=[1, 0.1])] == ["a", "d"]
    with pytest.raises(errors.InvalidArgument, match="vector_field"):
        docs.put_many([{"id": "e", "vector": "mosquito"}])
    db.create("plain").put_many([{"id": "e", "vector": "mosquito"}])


def test_a_data_frame_is_stored_as_it_is_meant(db: esker.Client) -> None:
    docs = db.create("docs", fields={"at": "time", "x": "float"})
    times = pd.to_datetime(["2031-01-02 09:30", None])
    prices = [Decimal("12345678901234567890.10"), Decimal("NaN")]
    frame = pd.DataFrame({"id": [1, 2], "x": [0.5, None], "at": times, "seen": times, "p": prices})
    records = frame.to_dict("records")
    with pytest.raises(errors.InvalidArgument, match="column 'at'.*timezone="):
        docs.put_many(records)
    docs.put_many(records, timezone="Europe/Oslo")
    assert [row.text for row in docs.scan()] == [
        '{"id":1,"x":0.5,"at":"2031-01-02T09:30:00+01:00","seen":"2031-01-02T09:30:00",'
        + '"p":12345678901234567890.10}',
        '{"id":2,"x":null,"at":null,"seen":null,"p":null}',
    ]
    for column, value in ("at", datetime(2031, 3, 30, 2, 30)), ("x", np.inf), ("b", b""):
        with pytest.raises(errors.InvalidArgument, match=f"column '{column}'"):
            docs.put_many([{"id": 3, column: value}], timezone="Europe/Oslo")
    docs.put(1, {"all": [pd.NaT, pd.NA, np.datetime64("NaT", "s")]})
    assert next(docs.scan()).value == {"all": [None] * 3}


def test_keys_may_be_integers_and_uuids(db: esker.Client) -> None:
    docs, uuid = db.create("docs"), UUID(int=7)
    docs.put_many([{"id": uuid}, {"id": np.int64(5)}])
    docs.put(6, "")
    assert [row and row.key for row in docs.get_many([uuid, 5, "6"])] == [str(uuid), "5", "6"]
    with pytest.raises(TypeError, match="bool"):
        docs.get(True)


def test_moments_are_read_as_the_command_reads_them(db: esker.Client) -> None:
    docs = db.create("docs", retention="forever")
    empty = datetime.now(UTC).isoformat()
    docs.put("k", "v")
    assert [docs.as_of(it).count() for it in (empty, "now", "0s 1ns ago")] == [0, 1, 1]
    for early in int(time.time()), "1h ago":
        with pytest.raises(errors.SnapshotTooOld, match="did not exist"):
            docs.as_of(early).count()
    wrong: list[Any] = [None, time.time(), "1h", "10 ago", "2031-05-04"]
    for moment in wrong:
        with pytest.raises(errors.InvalidArgument, match="no moment"):
            docs.as_of(moment)


def test_a_wrong_argument_is_named(db: esker.Client) -> None:
    docs: Any = db.create("docs", retention="30d")
    for name, value in ("text", "x"), ("where", {"a": 1}), ("params", {"a": 1}), ("sort", "a"):
        with pytest.raises(TypeError, match=name):
            docs.count(**{name: value})
    with pytest.raises(TypeError, match="where"):
        esker.Batch().delete_where(docs)
    with pytest.raises(errors.AlreadyExists, match="retention='30d'"):
        db.create("docs", exist_ok=True, retention="90d")
    db.create("docs", exist_ok=True, retention=30 * 86_400, history_window="none")


def test_a_precision_and_a_merge_policy_are_declared(db: esker.Client) -> None:
    docs = db.create("docs", vector=2, precision="f16", merge_fan_out=8)
    docs.put("a", {}, vector=[2049, 1])
    found = docs.get("a", with_vector=True)
    assert found and found.vector is not None and list(found.vector) == [2048, 1]
    same: Any = {"exist_ok": True, "vector": 2, "precision": "f16"}
    db.create("docs", **same, merge_fan_out=8, merge_max_set_bytes="default")
    with pytest.raises(errors.AlreadyExists, match="another schema"):
        db.create("docs", exist_ok=True, vector=2)
    with pytest.raises(errors.AlreadyExists, match="merge_fan_out=8"):
        db.create("docs", **same, merge_fan_out="default")
    docs.alter(merge_fan_out="default", merge_max_set_bytes=1 << 20)
    assert [docs.status()[it] for it in ("merge_fan_out", "merge_max_set_bytes")] == [None, 1 << 20]
    with pytest.raises(errors.InvalidArgument, match='a whole number or "default"'):
        docs.alter(merge_fan_out=-1)
