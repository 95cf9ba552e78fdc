"""Writes the Parquet files beside it with pyarrow, so that the tests read another program's output."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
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


def main() -> None:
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
