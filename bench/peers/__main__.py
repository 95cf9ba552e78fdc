"""Runs one peer for `esker-bench`: a JSON request a line in, and a JSON reply a line out.

The first request names the peer and the corpus. The end of the input ends the peer.
"""

import gc
import importlib
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter_ns
from typing import Any

try:
    from peer import Items, MissingError, Peer, Setup
except ModuleNotFoundError as why:
    input()
    print(json.dumps({"missing": str(why)}))
    sys.exit()

#: The module and the class of each. Only the one that is asked for needs to be installed.
PEERS = {
    "pgvector": ("pgvector_peer", "Pgvector"),
    "Qdrant Edge": ("qdrant_peer", "Qdrant"),
    "Faiss HNSW": ("faiss_peer", "Graph"),
    "Faiss IVF": ("faiss_peer", "Lists"),
    "Faiss exact": ("faiss_peer", "Exact"),
    "LanceDB": ("lance_peer", "Lance"),
    "Tantivy": ("tantivy_peer", "Tantivy"),
    "Tantivy with positions": ("tantivy_peer", "WithPositions"),
    "Meilisearch": ("meilisearch_peer", "Meilisearch"),
}

Message = dict[str, Any]
Call = Callable[[], Any]


def start(request: Message) -> Peer[Any]:
    module, name = PEERS[request["peer"]]
    kind = getattr(importlib.import_module(module), name)
    documents, queries = (
        Items.read(Path(files["records"]), Path(files["vectors"]))
        for files in (request["documents"], request["queries"])
    )
    peer: Peer[Any] = kind(Setup(documents, queries, Path(request["data"]), request["load_cpu"]))
    return peer


def load(peer: Peer[Any]) -> Message:
    call = peer.loader()
    started = perf_counter_ns()
    call()
    return {"nanos": [perf_counter_ns() - started], "hits": []}


def calls(peer: Peer[Any], request: Message) -> Iterator[tuple[Call, Call | None]]:
    if "typed" in request:
        yield from ((peer.typist(request["kind"], text), None) for text in request["typed"])
        return
    peer.texts = request["texts"]
    for query in range(request["queries"]["start"], request["queries"]["end"]):
        search = peer.searcher(query, request["effort"], request["section"])
        yield search, peer.upserter(query) if request["after_upsert"] else None


def ask(peer: Peer[Any], request: Message) -> Message:
    nanos, hits = [], []
    for search, upsert in calls(peer, request):
        started = perf_counter_ns()
        if upsert:
            upsert()
        answer = search()
        nanos.append(perf_counter_ns() - started)
        hits.append(peer.hits(answer))
    return {"nanos": nanos, "hits": hits}


def main() -> None:
    gc.disable()
    try:
        peer = start(json.loads(input()))
    except (ModuleNotFoundError, MissingError) as why:
        print(json.dumps({"missing": str(why)}))
        return
    try:
        print(json.dumps({"missing": None}), flush=True)
        for request in map(json.loads, sys.stdin):
            print(json.dumps(load(peer) if request == "load" else ask(peer, request)), flush=True)
    finally:
        peer.close()


main()
