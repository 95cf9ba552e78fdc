"""The options with which a collection is made."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias, TypedDict, Unpack, cast

from ._moments import parse_duration
from ._values import Duration, names, nanoseconds
from .errors import EmbedderFailed, InvalidArgument
from .vectors import UNNAMED

_NUMBERS = ("merge_fan_out", "merge_max_set_bytes")
_PRECISIONS = ("f32", "f16", "int8")

# By name: dimensions, "DIMENSIONS[:METRIC][:PRECISION]" or "sparse".
VectorKinds: TypeAlias = Mapping[str, int | str]
# "EMBEDDER:MEMBER,MEMBER" for the one vector that the call declares, or such by the vector's name.
Embed: TypeAlias = str | Mapping[str, str]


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
    vectors: VectorKinds | None
    embed: Embed | None
    dynamic: bool | None
    synonyms: str | Iterable[str] | None
    clock: str | None
    partitions: int | None
    durability: str | None


class AlterOptions(Policy, total=False):
    add_fields: Mapping[str, str] | None
    fields: Mapping[str, str] | None
    drop_fields: str | Iterable[str]
    add_vectors: VectorKinds | None
    drop_vectors: str | Iterable[str]
    embed: Embed | None
    dynamic: bool | None
    synonyms: str | Iterable[str] | None
    durability: str | None


def as_json(
    fields: Mapping[str, str] | None = None,
    vector: int | None = None,
    metric: str = "cosine",
    precision: str = "f32",
    vectors: VectorKinds | None = None,
    embed: Embed | None = None,
    dynamic: bool | None = None,
    synonyms: str | Iterable[str] | None = None,
    clock: str | None = None,
    partitions: int | None = None,
    durability: str | None = None,
    **policy: Unpack[Policy],
) -> dict[str, Any]:
    declared = [*(vectors or ()), *([] if vector is None else [UNNAMED])]
    return without_none(
        fields=[_field(*each) for each in fields.items()] if fields else None,
        vector=None if vector is None else _space(vector, metric, precision),
        vectors=_kinds(vectors),
        embed=_embeddings(embed, declared),
        dynamic=dynamic,
        synonyms=None if synonyms is None else list(names(synonyms)),
        clock=clock,
        partitions=partitions,
        durability=durability,
        **{
            name: it if name in _NUMBERS else spelled(cast(str | Duration | None, it))
            for name, it in policy.items()
        },
    )


def alteration(
    add_fields: Mapping[str, str] | None = None,
    fields: Mapping[str, str] | None = None,
    drop_fields: str | Iterable[str] = (),
    add_vectors: VectorKinds | None = None,
    drop_vectors: str | Iterable[str] = (),
    embed: Embed | None = None,
    dynamic: bool | None = None,
    synonyms: str | Iterable[str] | None = None,
    durability: str | None = None,
    **policy: Unpack[Policy],
) -> dict[str, Any]:
    shared = as_json(fields, dynamic=dynamic, synonyms=synonyms, durability=durability, **policy)
    return shared | without_none(
        add_fields=as_json(add_fields).get("fields"),
        drop_fields=list(names(drop_fields)) or None,
        add_vectors=_kinds(add_vectors),
        drop_vectors=list(names(drop_vectors)) or None,
        embed=_embeddings(embed, list(add_vectors or ())),
    )


def is_met(wanted: Mapping[str, Any], status: Mapping[str, Any]) -> bool:
    """Whether the collection has come to what an alteration asks. Raises if it has been given up."""
    fields, added = _by_name(status["fields"]), _by_name(wanted.get("add_fields", []))
    vectors = status.get("vectors", {}) | without_none(vector=status["vector"])
    embedded = wanted.get("embed", {}).keys()
    is_in_place = (
        (_by_name(wanted.get("fields", [])) | added).items() <= fields.items()
        and all(vectors.get(name) == kind for name, kind in wanted.get("add_vectors", {}).items())
        and all(name in added or name not in fields for name in wanted.get("drop_fields", []))
        and all(name not in vectors for name in wanted.get("drop_vectors", []))
        and wanted.get("dynamic") in (None, status.get("dynamic"))
        and wanted.get("synonyms") in (None, status.get("synonyms", []))
        and embedded <= status.get("embed", {}).keys()
    )
    if not is_in_place and not status.get("schema_change"):
        undone = "another change of the schema has undone this one"
        raise InvalidArgument(status.get("schema_error") or undone)
    fill = status.get("embed_fill", {})
    is_filling = fill and not embedded.isdisjoint(fill["vectors"])
    if is_filling and fill.get("error"):
        raise EmbedderFailed(f"{fill['error']}; the daemon keeps trying", retryable=True)
    return bool(is_in_place and not is_filling)


def spelled(setting: str | Duration | None) -> str | None:
    """A duration as the daemon reads it. A word such as "30d" or "forever" stays."""
    return setting if setting is None or isinstance(setting, str) else f"{nanoseconds(setting)}ns"


def without_none(**members: Any) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


def fixed_part(described: Mapping[str, Any]) -> dict[str, Any]:
    """The schema and the clock, in one spelling for options and for a status."""
    clock, fields = described.get("clock", "server"), described.get("fields", [])
    partitions = described.get("partitions", len(described.get("closed_ts") or [0]))
    return {
        "fields": _by_name(fields),
        "vector": described.get("vector"),
        "vectors": described.get("vectors", {}),
        "embed": {
            name: (it["embedder"], it["fields"]) for name, it in described.get("embed", {}).items()
        },
        "dynamic": described.get("dynamic", False),
        "synonyms": described.get("synonyms", []),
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


def _field(name: str, spelling: str) -> dict[str, Any]:
    if not isinstance(spelling, str):
        raise InvalidArgument(f"the type of field {name!r} must be a name such as 'keyword'")
    kind, *options = spelling.split(":")
    flags = {it: True for it in options if it in ("exact", "symbols")}
    language = ":".join(it for it in options if it not in flags)
    return without_none(name=name, type=kind, stemming=language or None, **flags)


def _by_name(fields: Iterable[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    return {each["name"]: {key: it for key, it in each.items() if key != "name"} for each in fields}


def _space(dimensions: int, metric: str = "cosine", precision: str = "f32") -> dict[str, Any]:
    """As a status spells it, which leaves out the exact precision."""
    space = {"dimensions": dimensions, "metric": metric}
    return space if precision == "f32" else space | {"precision": precision}


def _kinds(vectors: VectorKinds | None) -> dict[str, Any] | None:
    return {name: _kind(name, str(it)) for name, it in vectors.items()} if vectors else None


def _kind(name: str, spelling: str) -> dict[str, Any] | str:
    size, *rest = spelling.split(":")
    if spelling == "sparse":
        return spelling
    if not size.isdecimal() or len(rest) > 2:
        raise InvalidArgument(f"vector {name!r} must be such as 384, '384:dot:f16' or 'sparse'")
    if len(rest) == 1 and rest[0] in _PRECISIONS:
        return _space(int(size), precision=rest[0])
    return _space(int(size), *rest)


def _embeddings(embed: Embed | None, declared: list[str]) -> dict[str, Any] | None:
    if isinstance(embed, str):
        embed = {declared[0] if len(declared) == 1 else UNNAMED: embed}
    parts = {name: it.partition(":") for name, it in (embed or {}).items()}
    return {
        name: {"embedder": embedder, "fields": [it.strip() for it in members.split(",")]}
        for name, (embedder, _, members) in parts.items()
    } or None
