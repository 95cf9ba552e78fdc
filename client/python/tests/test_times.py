"""The times and durations of Python, NumPy and pandas in documents."""

from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import esker
from esker import errors


def test_a_datetime64_is_a_naive_datetime(db: esker.Client) -> None:
    docs = db.create("docs", fields={"at": "time", "in.at": "time"})
    units = "h", "m", "15m", "s", "ms", "us", "ns"
    cases = [(np.datetime64("2026-01-05T09", it), "2026-01-05T09:00:00+01:00") for it in units]
    cases += [(np.datetime64("2026-01-01", it), "2026-01-01") for it in "YMWD"]
    cases += [
        (np.datetime64("2026-01-05T09:30"), "2026-01-05T09:30:00+01:00"),
        (np.datetime64("2026-07-05T09:30:00.5"), "2026-07-05T09:30:00.500000+02:00"),
        (np.datetime64("2026-07-05T09:30:00.000000001"), "2026-07-05T09:30:00.000000001+02:00"),
        (np.datetime64("NaT", "ns"), None),
    ]
    cases += [(np.datetime64(0, it), "1970-01-01T00:00:00+01:00") for it in ("ps", "fs", "as")]
    for value, text in cases:
        for given, stored in (value, text), (np.array(value), text), (np.array([value]), [text]):
            docs.put_many([{"id": 1, "at": given, "in": {"at": given}}], timezone="Europe/Oslo")
            assert next(docs.scan()).value == {"id": 1, "at": stored, "in": {"at": stored}}
    skipped = "2026-03-29T02:30:00"
    for naive in np.datetime64(skipped), datetime.fromisoformat(skipped):
        with pytest.raises(errors.InvalidArgument, match="no time zone"):
            docs.put_many([{"id": 1, "at": np.array([naive])}])
        with pytest.raises(errors.InvalidArgument, match="skips or repeats"):
            docs.put_many([{"id": 1, "at": naive}], timezone="Europe/Oslo")
        with pytest.raises(errors.InvalidArgument):
            docs.put(1, {"at": naive})
        docs.put(1, {"seen": naive})
        assert next(docs.scan()).value == {"seen": skipped}


def test_durations_are_iso_8601_text(db: esker.Client) -> None:
    docs = db.create("docs")
    day = np.timedelta64(1, "D")
    units = ["D", "h", "m", "15m", "s", "ms", "us", "ns"]
    cases = [(day.astype(f"m8[{it}]"), "PT24H") for it in units]
    cases += [
        (pd.Timedelta("1D"), "PT24H"),
        (timedelta(days=1), "PT24H"),
        (timedelta(0), "PT0S"),
        (timedelta(seconds=-3690.5), "-PT1H1M30.5S"),
        (pd.Timedelta(1, "ns"), "PT0.000000001S"),
        (np.timedelta64(10, "s"), "PT10S"),
        (np.timedelta64(10**6, "W"), "PT168000000H"),
        (np.timedelta64(2, "Y"), "P2Y"),
        (np.timedelta64(-3, "M"), "-P3M"),
        (np.timedelta64(1, "ps"), "PT0.000000000001S"),
        (np.timedelta64(1, "fs"), "PT0.000000000000001S"),
        (np.timedelta64(1, "as"), "PT0.000000000000000001S"),
        (np.timedelta64("NaT", "ns"), None),
    ]
    for value, text in cases:
        array = np.array([value])
        fields = array.astype([("x", array.dtype)])
        body = {"id": 1, "a": [value, np.array(value), {"b": array}, fields, Decimal(1)]}
        docs.put_many([body])
        docs.put(2, body)
        stored = {"id": 1, "a": [text, text, {"b": [text]}, [[text]], 1]}
        assert [row.value for row in docs.scan()] == [stored] * 2
    with pytest.raises(errors.InvalidArgument, match="no unit"):
        docs.put(1, {"a": np.timedelta64(1)})
