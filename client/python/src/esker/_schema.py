"""The options with which a collection is made."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict, Unpack, cast

from ._moments import parse_duration
from ._values import Duration, nanoseconds
from .errors import InvalidArgument

_NUMBERS = ("merge_fan_out", "merge_max_set_bytes")


class Policy(TypedDict, total=False):
    retention: str | Duration | None
    history_mode: str | None
    history_window: str | Duration | None
    hybrid_window: str | Duration | None
    merge_fan_out: int | Literal["default"] | None
    merge_max_set_bytes: int | Literal["default"] | None


class CreateOptions(Policy, total=False):
    fields: Mapping[str, str] | None
    vector: int | None
    metric: str
    precision: str
    clock: str | None
    partitions: int | None
    durability: str | None


def as_json(
    fields: Mapping[str, str] | None = None,
    vector: int | None = None,
    metric: str = "cosine",
    precision: str = "f32",
    clock: str | None = None,
    partitions: int | None = None,
    durability: str | None = None,
    **policy: Unpack[Policy],
) -> dict[str, Any]:
    # As a status spells it, which leaves out the exact precision.
    space = {"dimensions": vector, "metric": metric}
    space |= {} if precision == "f32" else {"precision": precision}
    return without_none(
        fields=[_field(*each) for each in fields.items()] if fields else None,
        vector=None if vector is None else space,
        clock=clock,
        partitions=partitions,
        durability=durability,
        **{
            name: it if name in _NUMBERS else spelled(cast(str | Duration | None, it))
            for name, it in policy.items()
        },
    )


def spelled(setting: str | Duration | None) -> str | None:
    """A duration as the daemon reads it. A word such as "30d" or "forever" stays."""
    return setting if setting is None or isinstance(setting, str) else f"{nanoseconds(setting)}ns"


def without_none(**members: Any) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


def fixed_part(described: Mapping[str, Any]) -> dict[str, Any]:
    """What cannot be altered, in one spelling for options and for a status."""
    clock, fields = described.get("clock", "server"), described.get("fields", [])
    partitions = described.get("partitions", len(described.get("closed_ts") or [0]))
    return {
        "fields": {each["name"]: (each["type"], each.get("stemming")) for each in fields},
        "vector": described.get("vector"),
        "clock": (clock, partitions) if clock == "source" else clock,
    }


def other_settings(wanted: Mapping[str, Any], status: Mapping[str, Any]) -> list[str]:
    """Each setting that `wanted` names and the collection has another value of, with that value."""

    def meaning(setting: str | int | None) -> int | str:
        if not isinstance(setting, str):
            return "default" if setting is None else setting
        span = 0 if setting == "none" else parse_duration(setting)
        return setting if span is None else span

    named = [name for name in (*Policy.__annotations__, "durability") if name in wanted]
    return [f"{it}={status[it]!r}" for it in named if meaning(wanted[it]) != meaning(status[it])]


def _field(name: str, spelling: str) -> dict[str, str]:
    if not isinstance(spelling, str):
        raise InvalidArgument(f"the type of field {name!r} must be a name such as 'keyword'")
    kind, _, language = spelling.partition(":")
    return {"name": name, "type": kind} | ({"stemming": language} if language else {})
