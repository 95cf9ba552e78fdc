"""What many records or batches may come as."""

import sys
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np

from ._table import import_pyarrow
from .errors import InvalidArgument

T = TypeVar("T")

# A table becomes Python's objects this many rows at a time.
_SLICE_ROWS = 1000


class Table(Protocol):
    """Such as a data frame of pandas or polars, or an Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Many: TypeAlias = Iterable[T] | AsyncIterable[T]
Record: TypeAlias = Mapping[str, Any]
Records: TypeAlias = Many[Record] | Table | np.ndarray[Any, Any]


class Input(Generic[T]):
    def __init__(self, items: Many[T]) -> None:
        self._items = aiter(items) if isinstance(items, AsyncIterable) else iter(items)

    async def take(self) -> T | None:
        if isinstance(self._items, Iterator):
            return next(self._items, None)
        return await anext(self._items, None)


def records_of(given: Any) -> Iterable[Record]:
    # Whoever has a data frame has imported pandas. It is read without Arrow, which need not be there.
    if (pandas := sys.modules.get("pandas")) and isinstance(given, pandas.DataFrame):
        return _of_pandas(given)
    if isinstance(given, np.ndarray) and (columns := given.dtype.names):
        return (dict(zip(columns, row, strict=True)) for row in given)
    if hasattr(given, "__arrow_c_stream__") and not hasattr(given, "to_frame"):
        return _of_arrow(import_pyarrow().RecordBatchReader.from_stream(given))
    records: Iterable[Record] = given
    return records


def _of_pandas(frame: Any) -> Iterator[Record]:
    """A named index counts as a column."""
    levels = [it for it in frame.index.names if it is not None and it not in frame.columns]
    _check_distinct(list(frame.columns))
    for start in range(0, len(frame), _SLICE_ROWS):
        rows = frame.iloc[start : start + _SLICE_ROWS]
        yield from (rows.reset_index(levels) if levels else rows).to_dict("records")


def _of_arrow(reader: Any) -> Iterator[Record]:
    _check_distinct(reader.schema.names)
    for batch in reader:
        for start in range(0, len(batch), _SLICE_ROWS):
            yield from batch.slice(start, _SLICE_ROWS).to_pylist(maps_as_pydicts="strict")


def _check_distinct(columns: list[Any]) -> None:
    for name in columns:
        if columns.count(name) > 1:
            raise InvalidArgument(f"there are several columns named {name!r}")
