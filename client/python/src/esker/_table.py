"""Rows as an Arrow table, with the columns of `esker export`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import chain
from typing import Any

import numpy as np

from ._moments import time_since_epoch
from ._query import Query
from ._values import json_bytes, key_bytes
from .results import Row

# With more, the names of the members are data, and not columns.
_MAX_MEMBERS = 1000
_SCALARS = {
    "keyword": "string",
    "text": "string",
    "int": "int64",
    "float": "double",
    "bool": "bool",
}


def import_pyarrow() -> Any:
    try:
        return import_module("pyarrow")
    except ImportError as cause:
        raise ImportError("Arrow tables and polars need pyarrow: pip install pyarrow") from cause


def arrow_table(rows: Sequence[Row], status: Mapping[str, Any], query: Query) -> Any:
    pa = import_pyarrow()
    first = {"key": _text_or_binary([key_bytes(row.key) for row in rows])}
    first["commit_ts"] = pa.array([row.commit_ts for row in rows], pa.uint64())
    if query.is_ranked:
        first["score"] = pa.array([row.score for row in rows], pa.float32())
    if any(row.distance is not None for row in rows):
        first["distance"] = pa.array([row.distance for row in rows], pa.float64())
    if any(row.expires_at is not None for row in rows):
        first["expires_at"] = pa.array([row.expires_at for row in rows], pa.uint64())

    selected = {path.partition(".")[0] for path in query.selected}
    declared = {
        it["name"]: it["type"]
        for it in status["fields"]
        if "." not in it["name"] and (not selected or it["name"] in selected)
    }
    objects = [_object(row.body) for row in rows]
    members = list(dict.fromkeys(chain(declared, *filter(None, objects))))
    if len(members) > _MAX_MEMBERS:
        members, objects = [], [None] * len(rows)

    last = {}
    if None in objects:
        bodies = [row.body if it is None else None for row, it in zip(rows, objects, strict=True)]
        last["body"] = _text_or_binary(bodies)
    if query.with_vector:
        last |= _vectors(rows, status)

    for member in members:
        name = member
        while name in first or name in last or (name != member and name in members):
            name = f"value.{name}"
        values = [it.get(member) if it else None for it in objects]
        first[name] = _column(values, declared.get(member))
    return pa.table(first | last)


def _object(body: bytes) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(body.decode()), dict):
            return value
    return None


def _text_or_binary(values: Sequence[bytes | None]) -> Any:
    pa = import_pyarrow()
    binary = pa.array(values, pa.binary())
    with suppress(pa.ArrowInvalid):
        return binary.cast(pa.string())
    return binary


def _vectors(rows: Sequence[Row], status: Mapping[str, Any]) -> dict[str, Any]:
    pa, columns = import_pyarrow(), {}
    if status["vector"]:
        columns["vector"] = _dense([row.vector for row in rows], status["vector"]["dimensions"])
    for name, kind in status.get("vectors", {}).items():
        vectors: list[Any] = [row.vectors.get(name) for row in rows]
        if kind != "sparse":
            columns[f"vectors.{name}"] = _dense(vectors, kind["dimensions"])
            continue
        for part, number in ("indices", pa.uint32()), ("values", pa.float32()):
            lists = [it and getattr(it, part) for it in vectors]
            columns[f"vectors.{name}.{part}"] = pa.array(lists, pa.list_(number))
    return columns


def _dense(vectors: list[Any], dimensions: int) -> Any:
    pa, zeros = import_pyarrow(), np.zeros(dimensions, np.float32)
    matrix = np.array([zeros if it is None else it for it in vectors], np.float32)
    absent = pa.array([it is None for it in vectors], pa.bool_())
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), dimensions, mask=absent)


def _column(values: list[Any], declared: str | None) -> Any:
    """Values that no one type of Arrow holds exactly become JSON text."""
    pa = import_pyarrow()
    if declared == "time" and (times := _times(values)) is not None:
        return times
    with suppress(ValueError, OverflowError, RecursionError):
        return pa.array(values, _type_of(values, declared))
    return pa.array([None if it is None else _json_text(it) for it in values], pa.string())


def _json_text(value: Any) -> str:
    with suppress(ValueError):
        return json_bytes(value).decode()
    return json.dumps(value)


def _type_of(values: list[Any], declared: str | None = None) -> Any:
    pa, present = import_pyarrow(), [it for it in values if it is not None]
    kinds = set(map(type, present))
    if not kinds:
        return pa.type_for_alias(_SCALARS.get(declared or "", "string"))
    if kinds <= {int, float}:
        return pa.float64() if float in kinds or declared == "float" else pa.int64()
    if kinds in ({str}, {bool}):
        return pa.string() if str in kinds else pa.bool_()
    if kinds == {list}:
        return pa.list_(_type_of(list(chain(*present)), declared))
    if kinds == {dict} and 0 < len(members := dict.fromkeys(chain(*present))) <= _MAX_MEMBERS:
        return pa.struct({name: _type_of([it.get(name) for it in present]) for name in members})
    raise ValueError("the values have several types")


def _times(values: list[Any]) -> Any:
    """`None` if one is a list, is infinite, or cannot be told exactly."""
    pa = import_pyarrow()
    times = [time_since_epoch(it) if isinstance(it, str) else None for it in values]
    if times.count(None) != values.count(None):
        return None
    if all(it is None or it % 1000 == 0 for it in times):
        return pa.array([it and it // 1000 for it in times], pa.timestamp("us", "UTC"))
    with suppress(OverflowError):
        return pa.array(times, pa.timestamp("ns", "UTC"))
    return None
