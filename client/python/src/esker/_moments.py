"""Moments and durations, spelled as the `esker` command spells them."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from fractions import Fraction
from numbers import Integral
from typing import TypeAlias

from . import _wire as wire
from ._values import nanoseconds
from .errors import InvalidArgument

# A timestamp, a moment of the server's time, or "pin:NAME".
Moment: TypeAlias = int | datetime | str

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = 10**9
_UNITS = {
    name: length
    for names, length in {
        "ns nsec nanos": 1,
        "us µs usec": 10**3,
        "ms msec millis": 10**6,
        "s sec secs second seconds": _SECOND,
        "m min mins minute minutes": 60 * _SECOND,
        "h hr hrs hour hours": 3600 * _SECOND,
        "d day days": 86_400 * _SECOND,
        "w wk wks week weeks": 604_800 * _SECOND,
        "M month months": 2_630_016 * _SECOND,
        "y yr yrs year years": 31_557_600 * _SECOND,
    }.items()
    for name in names.split()
}
_PART = re.compile(r"([0-9]+(?:\.[0-9]+)?)\s*([a-zA-Zµ]+)\s*")
_FORMS = "a commit_ts, a datetime, 'pin:NAME', '2031-05-04T12:00:00Z', '10m ago' or 'now'"


def parse_duration(text: str) -> int | None:
    """In nanoseconds, if it is a duration such as "1h 30m"."""
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text).strip() or any(unit not in _UNITS for _, unit in parts):
        return None
    return sum(int(Fraction(count) * _UNITS[unit]) for count, unit in parts)


def optional_moment(moment: Moment | None) -> bytes | None:
    return None if moment is None else moment_bytes(moment)


def moment_bytes(moment: Moment) -> bytes:
    if isinstance(moment, datetime):
        if moment.tzinfo is None:
            raise InvalidArgument(f"{moment} has no time zone; try datetime.now(UTC)")
        return _server_time(nanoseconds(moment - _EPOCH) or 0)
    if isinstance(moment, str):
        return _parse(moment)
    if isinstance(moment, bool) or not isinstance(moment, Integral):
        raise InvalidArgument(f"{moment!r} is no moment; give {_FORMS}")
    return b"\x00" + wire.eight_bytes(moment)


def _parse(text: str) -> bytes:
    if re.fullmatch("[0-9]+", text):
        return moment_bytes(int(text))
    if text.startswith("pin:"):
        return b"\x02" + text.removeprefix("pin:").encode()
    if text == "now":
        return _server_time(time.time_ns())
    if text.endswith("ago") and (span := parse_duration(text.removesuffix("ago"))) is not None:
        return _server_time(time.time_ns() - span)
    if (written := time_since_epoch(text, date_alone=False)) is not None:
        return _server_time(written)
    raise InvalidArgument(f"{text!r} is no moment; give {_FORMS}")


def time_since_epoch(text: str, date_alone: bool = True) -> int | None:
    """In nanoseconds, if it is a time with a zone, or a date, which begins at midnight in UTC."""
    with suppress(ValueError):
        written = datetime.fromisoformat(text)
        if date_alone and len(text) == len("2031-05-04"):
            written = written.replace(tzinfo=UTC)
        if written.tzinfo:
            # A datetime keeps only microseconds.
            finer = re.search(r"[.,][0-9]{6}([0-9]{1,3})", text)
            rest = int(finer[1].ljust(3, "0")) if finer else 0
            return (nanoseconds(written - _EPOCH) or 0) + rest
    return None


def _server_time(since_epoch: int) -> bytes:
    if not 0 <= since_epoch < 2**64:
        raise InvalidArgument("the time must lie between the years 1970 and 2554")
    return b"\x01" + wire.eight_bytes(since_epoch)
