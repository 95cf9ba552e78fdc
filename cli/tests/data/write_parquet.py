"""Writes the Parquet and NumPy files beside it, so that the tests read other programs' output.

It needs duckdb, fastparquet, pandas, polars and pyarrow.
"""

from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import fastparquet
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

HERE = Path(__file__).parent
NANOSECONDS = 1_769_851_800_123_456_789


def types() -> pa.Table:
    author = pa.struct([("name", pa.string()), ("roles", pa.list_(pa.string()))])
    return pa.table(
        {
            "ID": pa.array([2**64 - 1, 7], pa.uint64()),
            "ok": [True, None],
            "single": pa.array([0.1, None], pa.float32()),
            "price": pa.array([Decimal("-12345678901234567890.50"), None], pa.decimal128(22, 2)),
            "day": [date(1969, 12, 31), None],
            "at": pa.array([NANOSECONDS, None], pa.timestamp("ns", "UTC")),
            "Local Time": pa.array([None, NANOSECONDS // 10**6], pa.timestamp("ms")),
            "clock": pa.array([1, None], pa.time64("us")),
            "blob": [b"\xff\x00", None],
            "uuid": pa.array([bytes(range(16)), None], pa.uuid()),
            "grid": [[[1, None], [], None], []],
            "by": pa.array([[{"name": "é", "roles": ["x"]}, None, {}], None], pa.list_(author)),
            "counts": pa.array([[(1, "a"), (2, None)], []], pa.map_(pa.int8(), pa.string())),
            "embedding": pa.array([[0.1, 2], None], pa.list_(pa.float32())),
        }
    )


def many() -> pa.Table:
    rows = range(700)
    return pa.table(
        {
            "id": rows,
            "list": [list(range(row % 4)) for row in rows],
            "x": [float("nan") if row == 600 else 0.5 for row in rows],
        }
    )


def write_frames() -> None:
    def period(frequency: str) -> pd.PeriodIndex:
        return pd.PeriodIndex(["2026-01-31 09:30", "1969-11-30"], freq=frequency)

    frame = pd.DataFrame(
        {
            "took": pd.to_timedelta(["1D", "-1.5s"]),
            "last": [pd.Timestamp.max, None],
            **{name: period(name) for name in ["Y", "Q-MAR", "M", "W", "W-WED", "D", "15min"]},
        }
    )
    frame.index = pd.RangeIndex(10, 6, -2, name="id")
    frame.to_parquet(HERE / "pandas.parquet", compression="brotli")

    times = pd.DataFrame({"took": frame["took"].to_numpy()}).rename_axis("id")
    times["at"] = pd.to_datetime(["2026-01-31 09:30"] * 2).as_unit("ns")
    times["utc"] = times["at"].dt.tz_localize("UTC")
    times.to_parquet(HERE / "fastparquet.parquet", engine="fastparquet", times="int96")
    gaps = pd.DataFrame({"id": [1], "at": np.array(["NaT"], "M8[us]")})
    gaps["took"] = np.array(["NaT"], "m8[us]")
    gaps.to_parquet(HERE / "nat.parquet", engine="fastparquet", has_nulls=False)

    pl.DataFrame(
        {
            "id": pl.Series([-(2**100)], dtype=pl.Int128),
            "large": pl.Series([2**128 - 2], dtype=pl.UInt128),
            "laps": [[{"n": 1, "took": timedelta(minutes=90)}]],
        }
    ).write_parquet(HERE / "polars.parquet")


def write_duckdb() -> None:
    query = """
        SELECT 1 AS id, TIME '24:00:00' AS closes, INTERVAL '14 months 2 days 3.5 seconds' AS term,
            INTERVAL 1 DAY AS day, TIMESTAMPTZ '9999-12-31 23:59:59Z' AS at, DATE '9999-12-31' AS due,
            [DATE 'infinity', DATE '-infinity', DATE '0001-01-01', DATE '12000-01-01'] AS days,
            [TIMESTAMP 'infinity', TIMESTAMP '-infinity'] AS ends, TIMESTAMP_NS 'infinity' AS fine,
            'NaN'::DOUBLE AS nan, {'a': 1}::VARIANT AS anything, 'red fox'::BLOB AS words
    """
    duckdb.sql(query).write_parquet(str(HERE / "duckdb.parquet"))


def write_int96() -> None:
    local = pa.array([datetime(2026, 1, 31, 9, 30), datetime(1969, 12, 31, 23, 59, 59)])
    table = pa.table({"id": [1, 2], "at": local, "utc": local.cast(pa.timestamp("us", "UTC"))})
    table = table.append_column("ok", pa.array([1, 0], pa.bool8()))
    pq.write_table(table, HERE / "int96_local.parquet", use_deprecated_int96_timestamps=True)

    # With the footer that Spark 2.4 leaves.
    table = pa.table({"id": [1, 2], "at": local, "day": [date(1582, 10, 15), date(1, 1, 1)]})
    options = {"store_schema": False, "flavor": "spark"}
    with pq.ParquetWriter(HERE / "spark.parquet", table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"org.apache.spark.version": "2.4.8"})


def write_zero_offsets() -> None:
    """As some writers do: a dictionary's offset is 0, and the chunk starts at its first page."""
    path = HERE / "zero_offsets.parquet"
    table = pa.table({"id": [1, 2], "tag": ["a", "a"]})
    pq.write_table(table, path, store_schema=False, use_dictionary=["tag"])
    footer, written = fastparquet.ParquetFile(path).fmd, path.read_bytes()
    for chunk in (column.meta_data for column in footer.row_groups[0].columns):
        chunk.data_page_offset = chunk.dictionary_page_offset or chunk.data_page_offset
        chunk.dictionary_page_offset = 0
    pages = written[: -8 - int.from_bytes(written[-8:-4], "little")]
    encoded = bytes(footer.to_bytes())
    path.write_bytes(pages + encoded + len(encoded).to_bytes(4, "little") + b"PAR1")
    assert pq.read_table(path) == table


def main() -> None:
    write_frames()
    write_duckdb()
    write_int96()
    write_zero_offsets()
    np.save(HERE / "fortran.npy", pd.DataFrame({"x": [1, 2, 3.0], "y": [0.5, 1.5, 2.5]}).to_numpy())
    pq.write_table(types(), HERE / "types.parquet", store_schema=False, write_statistics=False)
    pq.write_table(
        types().select(["ID", "at"]),
        HERE / "int96.parquet",
        store_schema=False,
        use_deprecated_int96_timestamps=True,
        compression="gzip",
    )
    pq.write_table(
        many(),
        HERE / "many.parquet",
        store_schema=False,
        row_group_size=400,
        compression={"id": "zstd", "list": "lz4", "x": "none"},
        data_page_version="2.0",
        write_page_checksum=True,
    )


if __name__ == "__main__":
    main()
