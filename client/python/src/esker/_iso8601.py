"""Times and durations as the text that a document holds."""

from datetime import timedelta

import numpy as np

from .errors import InvalidArgument

# In attoseconds, NumPy's finest unit. Python's integers do not overflow where NumPy's would.
_SECOND = 10**18
_LENGTHS = {
    "W": 604_800 * _SECOND,
    "D": 86_400 * _SECOND,
    "h": 3600 * _SECOND,
    "m": 60 * _SECOND,
    "s": _SECOND,
    "ms": 10**15,
    "us": 10**12,
    "ns": 10**9,
    "ps": 10**6,
    "fs": 10**3,
    "as": 1,
}


def is_date(value: np.datetime64) -> bool:
    return np.datetime_data(value.dtype)[0] in ("Y", "M", "W", "D")


def time_text(value: np.datetime64) -> str:
    """As `isoformat` spells a date or a naive datetime, with any finer digits kept."""
    if is_date(value):
        return str(np.datetime_as_string(value, unit="D"))
    if np.datetime_data(value.dtype)[0] in ("h", "m"):
        return str(np.datetime_as_string(value, unit="s"))
    whole, _, fraction = str(np.datetime_as_string(value)).partition(".")
    digits = fraction.rstrip("0")
    return f"{whole}.{digits.ljust(6 if len(digits) <= 6 else 9, '0')}" if digits else whole


def duration_text(span: timedelta | np.timedelta64) -> str:
    """As `esker import` spells it: in hours at most, since days differ in length."""
    # That of pandas has nanoseconds, which it hides as a `timedelta`.
    span = span.to_timedelta64() if hasattr(span, "to_timedelta64") else span
    if isinstance(span, timedelta):
        unit, count = "us", span // timedelta(microseconds=1)
    else:
        unit, step = np.datetime_data(span.dtype)
        count = int(span.astype(np.int64)) * step
    sign = "-" if count < 0 else ""
    if unit in ("Y", "M"):
        return f"{sign}P{abs(count)}{unit}"
    if unit not in _LENGTHS:
        raise InvalidArgument(f"{span!r} has no unit")
    seconds, fraction = divmod(abs(count) * _LENGTHS[unit], _SECOND)
    rest = f"{seconds % 60}.{fraction:018}".rstrip("0").removesuffix(".")
    parts = (str(seconds // 3600), "H"), (str(seconds // 60 % 60), "M"), (rest, "S")
    return f"{sign}PT" + ("".join(n + letter for n, letter in parts if n != "0") or "0S")
