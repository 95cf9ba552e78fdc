"""What every peer is given, and what it must be able to do."""

import gzip
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

TOP = 10

Answer = TypeVar("Answer")


class MissingError(Exception):
    """A program that the peer needs is not installed."""


@dataclass
class Items:
    """Documents or queries. Each is known by its place."""

    records: list[dict[str, Any]]
    vectors: NDArray[np.float32]

    @staticmethod
    def read(records: Path, vectors: Path) -> "Items":
        opener = gzip.open if records.suffix == ".gz" else open
        with opener(records, "rt", encoding="utf-8-sig") as lines:
            parsed = [json.loads(line) for line in lines if line.strip()]
        rows = np.load(vectors).astype(np.float32, copy=False)
        rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
        return Items(parsed, rows)


@dataclass
class Setup:
    documents: Items
    queries: Items
    data: Path
    #: Where a peer that is a server puts its client.
    load_cpu: int


class Peer(ABC, Generic[Answer]):
    """Requests are built beforehand and answers read afterwards, so only the call is timed."""

    def __init__(self, setup: Setup) -> None:
        self.documents = setup.documents
        self.queries = setup.queries
        #: What each query is when it is asked as text.
        self.texts: list[str] = []

    @abstractmethod
    def loader(self) -> Callable[[], None]:
        """The call that stores and indexes every document."""

    def searcher(self, query: int, effort: int, section: str | None) -> Callable[[], Answer]:
        """The call that finds the best `TOP` documents."""
        raise NotImplementedError

    def typist(self, kind: str, text: str) -> Callable[[], Answer]:
        """The same for a `Phrase`, for words in `TwoFields`, or for `TypeAhead` with typos."""
        raise NotImplementedError

    @abstractmethod
    def hits(self, answer: Answer) -> list[int]: ...

    def upserter(self, query: int) -> Callable[[], object]:
        """The call that durably makes the document at the query's place a copy of the query."""
        raise NotImplementedError

    def close(self) -> None:
        """Stops what the peer has started."""
