"""What local mode cannot judge: errors, tokens, the past, and collections' settings."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from harness import BINARY, ROOT
from qdrant_client import QdrantClient
from qdrant_client import models as m
from qdrant_client.http.exceptions import UnexpectedResponse

PLANE = m.VectorParams(size=2, distance=m.Distance.DOT)


@pytest.fixture
def towns(client):
    client.create_collection("towns", PLANE)
    client.upsert("towns", [point(1, name="Turku"), point(2, name="Umeå")])
    return client


def point(id, **payload):
    return m.PointStruct(id=id, vector=[id, 1], payload=payload)


def names(client, collection="towns"):
    return [it.payload["name"] for it in client.query_points(collection, [1, 0]).points]


def refusal(call, *arguments, **named):
    with pytest.raises(UnexpectedResponse) as caught:
        call(*arguments, **named)
    return caught.value.status_code, caught.value.structured()["status"]["error"]


def test_a_collection_has_a_past(towns, daemon, url):
    before = daemon.run("count", "towns")["snapshot"]
    daemon.run("branch", "towns", "trial")
    towns.set_payload("towns", {"name": "Åbo"}, [1])
    towns.delete("towns", [2])
    assert names(towns) == ["Åbo"]
    assert daemon.run("get", "towns", "1")["value"] == {"name": "Åbo"}
    assert len(daemon.run("history", "towns", "1")["revisions"]) == 2

    past = QdrantClient(url=url, headers={"Esker-As-Of": before})
    assert names(past) == names(towns, "trial") == ["Umeå", "Turku"]
    assert past.count("towns").count == len(past.retrieve("towns", [1, 2])) == 2
    assert "the past cannot be changed" in refusal(past.delete, "towns", [1])[1]
    assert "the past cannot be changed" in refusal(past.delete_collection, "towns")[1]
    daemon.run("revert", "towns", "--to", before, "--yes")
    assert names(towns) == ["Umeå", "Turku"]


@pytest.mark.filterwarnings("ignore:Api key is used with an insecure connection")
def test_the_api_key_is_a_token(daemon):
    def token(name, *flags):
        return daemon.run("token", "add", name, "--file=tokens.toml", *flags)["token"]

    keys = [
        token("all", "--grant=admin:*"),
        token("reader", "--grant=read:towns"),
        token("bound", "--grant=read:towns", "--where=name = 'Turku'"),
        "guessed",
        None,
    ]
    daemon.start("--qdrant=127.0.0.1:0 --set=access.tokens=tokens.toml")
    url = "http://" + daemon.address("Qdrant's API at http://")
    admin, reader, bound, *strangers = (
        QdrantClient(url=url, api_key=it, check_compatibility=False) for it in keys
    )
    for name in "towns", "secrets":
        admin.create_collection(name, PLANE)
        admin.upsert(name, [point(1, name="Turku"), point(2, name="Umeå")])

    assert [refusal(it.get_collections)[0] for it in strangers] == [401, 401]
    assert names(reader) == ["Umeå", "Turku"]
    assert [it.name for it in reader.get_collections().collections] == ["towns"]
    assert refusal(reader.delete, "towns", [1])[0] == refusal(reader.count, "secrets")[0] == 403
    elsewhere = m.LookupLocation(collection="secrets")
    assert refusal(reader.query_points, "towns", 1, lookup_from=elsewhere)[0] == 403

    assert names(bound) == [it.value for it in bound.facet("towns", "name").hits] == ["Turku"]
    assert bound.count("towns").count == bound.get_collection("towns").points_count == 1
    assert bound.retrieve("towns", [2]) == []
    assert refusal(bound.query_points, "towns", 2)[0] == 404

    for header in {"Origin": "https://page.example"}, {"Host": "page.example"}:
        assert (
            httpx.get(f"{url}/collections", headers=header | {"api-key": keys[0]}).status_code
            == 403
        )


def test_an_open_address_needs_tls_and_tokens():
    line = [BINARY, "serve", "--data=data", "--socket=socket", "--qdrant=0.0.0.0:0", "--check"]
    outcome = subprocess.run(line, check=False, capture_output=True, text=True)
    assert outcome.returncode != 0 and "--insecure" in outcome.stderr


def test_a_collection_that_was_made_otherwise_can_be_read(client, daemon):
    daemon.run("create", "towns", "--vector=2:dot", "--field=name:keyword")
    for key, vector in ("fi/turku", "[1,1]"), ("se/umea", "[2,1]"):
        daemon.run("put", "towns", key, f'{{"name":"{key}"}}', f"--vector={vector}")
    assert names(client) == ["se/umea", "fi/turku"]
    offset = client.scroll("towns", limit=1)[1]
    assert [it.id for it in client.scroll("towns", offset=offset)[0]] == ["se/umea"]
    named = m.FieldCondition(key="name", match=m.MatchValue(value="fi/turku"))
    client.delete("towns", m.Filter(must=named))
    assert names(client) == ["se/umea"]


def test_the_filter_of_a_query_holds_beside_that_of_a_prefetch(towns):
    def named(name):
        return m.Filter(should=m.FieldCondition(key="name", match=m.MatchValue(value=name)))

    fused = {"query": m.FusionQuery(fusion="rrf"), "query_filter": named("Turku")}
    for name, ids in ("Turku", [1]), ("Umeå", []):
        prefetch = m.Prefetch(query=[1, 0], filter=named(name))
        assert [
            it.id for it in towns.query_points("towns", prefetch=prefetch, **fused).points
        ] == ids


def test_aliases_change_together(towns):
    def create(alias, collection):
        return m.CreateAliasOperation(
            create_alias=m.CreateAlias(alias_name=alias, collection_name=collection)
        )

    def aliases():
        return {it.alias_name: it.collection_name for it in towns.get_aliases().aliases}

    towns.create_collection("next", PLANE)
    towns.update_collection_aliases([create("live", "towns")])
    towns.upsert("live", [point(3, name="Oulu")])
    assert names(towns, "live") == names(towns) == ["Oulu", "Umeå", "Turku"]
    assert (
        refusal(towns.update_collection_aliases, [create("live", "next"), create("old", "absent")])[
            0
        ]
        == 404
    )
    assert aliases() == {"live": "towns"}

    rename = m.RenameAliasOperation(
        rename_alias=m.RenameAlias(old_alias_name="live", new_alias_name="old")
    )
    towns.update_collection_aliases([rename, create("live", "next")])
    assert names(towns, "live") == []
    assert [it.alias_name for it in towns.get_collection_aliases("towns").aliases] == ["old"]
    towns.delete_collection("towns")
    assert aliases() == {"live": "next"}
    assert [it.name for it in towns.get_collections().collections] == ["next"]


def test_settings_are_kept_and_shown(client, daemon):
    vectors = {"a b": m.VectorParams(size=2, distance="Cosine", on_disk=True, datatype="float16")}
    sparse = {"vector": m.SparseVectorParams(modifier="idf")}
    client.create_collection(
        "c", vectors, sparse, hnsw_config=m.HnswConfigDiff(m=32), metadata={"team": "maps"}
    )
    assert refusal(client.create_collection, "c", PLANE)[0] == 409
    client.update_collection("c", hnsw_config=m.HnswConfigDiff(ef_construct=7))
    client.create_payload_index(
        "c", "about.title", m.TextIndexParams(type="text", tokenizer="prefix")
    )
    client.create_payload_index("c", "gone", "keyword")
    client.delete_payload_index("c", "gone")
    client.upsert(
        "c", [m.PointStruct(id=1, vector={"a b": [3, 4]}, payload={"about": {"title": "Eskers"}})]
    )
    daemon.run("branch", "c", "copy")

    info = client.get_collection("copy")
    assert (info.config.params.vectors, info.config.params.sparse_vectors) == (vectors, sparse)
    assert (info.config.hnsw_config.m, info.config.hnsw_config.ef_construct) == (32, 7)
    assert (info.config.metadata, info.points_count) == ({"team": "maps"}, 1)
    assert {name: it.points for name, it in info.payload_schema.items()} == {"about.title": 1}
    begins = m.FieldCondition(key="about.title", match=m.MatchText(text="esk"))
    assert client.count("copy", m.Filter(must=begins)).count == 1
    assert client.delete_collection("c") and not client.collection_exists("c")


def test_the_older_routes_answer_as_queries_do(towns, url):
    def ask(route, **body):
        return (
            httpx.post(f"{url}/collections/towns/points/{route}", json=body)
            .raise_for_status()
            .json()["result"]
        )

    nearest = ask("query", query=[1, 0], with_payload=True)["points"]
    assert [(it["id"], it["score"]) for it in nearest] == [(2, 2), (1, 1)]
    search = {"vector": [1, 0], "limit": 5, "with_payload": True}
    assert ask("search", **search) == ask("search/batch", searches=[search])[0] == nearest
    assert [it["id"] for it in ask("recommend", positive=[2], limit=5)] == [1]
    groups = ask("search/groups", **search, group_by="name", group_size=1)["groups"]
    assert groups == [{"id": it["payload"]["name"], "hits": [it]} for it in nearest]


@pytest.mark.parametrize(
    "route, body, cause",
    [
        ("PUT new", {"vectors": {"size": 2, "distance": "Manhattan"}}, "Manhattan"),
        (
            "PUT new",
            {"vectors": {"size": 2, "distance": "Dot", "multivector_config": {}}},
            "multivector_config",
        ),
        ("PUT new", {"vectors": {}, "sharding_method": "custom"}, "shard"),
        ("PUT new", {"vectors": {}, "strict_mode_config": {"enabled": True}}, "strict"),
        (
            "PUT towns/index",
            {"field_name": "a", "field_schema": {"type": "text", "stemmer": {}}},
            "stemmer",
        ),
        ("PUT towns/points", {"points": [{"id": "one", "vector": [1, 2]}]}, "one"),
        ("PUT towns/points", {"points": [{"id": -1, "vector": [1, 2]}]}, "-1"),
        (
            "PUT towns/points",
            {"points": [{"id": 3, "vector": [1, 2]}, {"id": 4, "vector": [1]}]},
            "dimension",
        ),
        ("PUT towns/points", {"points": [{"id": 3, "vector": {"other": [1, 2]}}]}, "other"),
        ("PUT towns/points", {"points": [{"id": 3, "vector": [1, 2], "payload": [1]}]}, "payload"),
        ("POST towns/points/delete", {"filter": {"mustt": []}}, "mustt"),
        ("POST towns/points/delete", {}, "points"),
        ("POST towns/points/delete", {"points": [1], "shard_key": "a"}, "shard_key"),
        ("POST towns/points/payload", {"payload": {"name": "x"}, "points": [9]}, "9"),
        ("POST towns/points/query", {"query": {"formula": 1}}, "formula"),
        ("POST towns/points/query", {"query": {"sample": "random"}}, "sample"),
        ("POST towns/points/query", {"query": {"text": "a", "model": "b"}}, "model"),
        (
            "POST towns/points/query",
            {"query": {"recommend": {"strategy": "best_score"}}},
            "best_score",
        ),
        ("POST towns/points/discover", {}, "discover"),
        ("POST towns/snapshots", {}, "snapshots"),
        ("POST absent/points/count", {}, "absent"),
    ],
)
def test_what_cannot_be_done_is_named_and_changes_nothing(towns, url, route, body, cause):
    method, path = route.split()
    response = httpx.request(method, f"{url}/collections/{path}", json=body)
    assert response.is_client_error and cause in response.json()["status"]["error"]
    assert names(towns) == ["Umeå", "Turku"] and not towns.collection_exists("new")


def test_changes_to_one_payload_are_not_lost(towns, url):
    def set_members(writer):
        client = QdrantClient(url=url)
        for n in range(20):
            client.set_payload("towns", {f"{writer}_{n}": n}, [1])

    with ThreadPoolExecutor() as pool:
        list(pool.map(set_members, range(4)))
    [found] = towns.retrieve("towns", [1], with_vectors=True)
    assert (len(found.payload), found.vector) == (81, [1, 1])


def test_a_rare_match_is_found_behind_any_number_of_nearer_points(client):
    """No index can tell which points lack a member, so each is checked."""
    client.create_collection("c", PLANE)
    points = [point(n, **({"name": "near"} if n > 2 else {})) for n in range(12_000)]
    client.upload_points("c", points, batch_size=4000, wait=True)
    lacking = m.Filter(must=m.IsEmptyCondition(is_empty=m.PayloadField(key="name")))
    assert [it.id for it in client.query_points("c", [1, 0], query_filter=lacking).points] == [
        2,
        1,
        0,
    ]
    assert [it.id for it in client.scroll("c", limit=3, offset=9_999)[0]] == [9_999, 10_000, 10_001]
    client.set_payload("c", {"seen": True}, m.Filter())
    assert client.facet("c", "seen").hits[0].count == 12_000
    client.delete("c", m.Filter(must_not=lacking))
    assert client.count("c").count == 3


def test_the_manual_copies_a_collection(client, url):
    source = QdrantClient(":memory:")
    source.create_collection("towns", PLANE)
    source.upsert("towns", [point(n, name=str(n)) for n in range(250)])
    manual = (ROOT / "docs/reference/qdrant.md").read_text()
    [program] = [
        it for it in re.findall(r"```python\n(.*?)```", manual, re.DOTALL) if "migrate" in it
    ]
    clients = {"http://qdrant.example:6333": source, "http://127.0.0.1:6333": client}
    exec(program, {"QdrantClient": lambda url: clients[url]})  # noqa: S102
    everything = {"limit": 1000, "with_vectors": True}
    assert client.scroll("towns", **everything) == source.scroll("towns", **everything)
