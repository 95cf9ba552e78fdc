"""Faiss, in process. It stores nothing on disk, and is told which rows pass a filter."""

from collections.abc import Callable
from functools import cache
from math import isqrt
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from peer import TOP, Peer, Setup


class Faiss(Peer[Any]):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        faiss.omp_set_num_threads(1)
        count, dimensions = self.documents.vectors.shape
        recipe = self.recipe(count, dimensions)
        self.index = faiss.index_factory(dimensions, recipe, faiss.METRIC_INNER_PRODUCT)
        # They also keep alive what a search's parameters point to.
        self.selector_of = cache(self.select_section)
        self.parameters_of = cache(self.parameters)

    def recipe(self, count: int, dimensions: int) -> str:
        """The index, as `faiss.index_factory` spells it."""
        raise NotImplementedError

    def parameters(self, effort: int, selector: Any) -> Any:
        raise NotImplementedError

    def selector(self, passes: NDArray[np.bool_]) -> Any:
        return faiss.IDSelectorBitmap(np.packbits(passes, bitorder="little"))

    def select_section(self, section: str) -> Any:
        return self.selector(np.array([it["section"] == section for it in self.documents.records]))

    def loader(self) -> Callable[[], None]:
        def load() -> None:
            self.index.train(self.documents.vectors)
            self.index.add(self.documents.vectors)

        return load

    def searcher(self, query: int, effort: int, section: str | None) -> Callable[[], Any]:
        parameters = self.parameters_of(effort, self.selector_of(section) if section else None)
        vector = self.queries.vectors[query : query + 1].copy()
        return lambda: self.index.search(vector, TOP, params=parameters)

    def hits(self, answer: Any) -> list[int]:
        return [int(number) for number in answer[1][0] if number >= 0]


class Graph(Faiss):
    """A graph over 8-bit codes, and the true vectors for the best of them."""

    def recipe(self, count: int, dimensions: int) -> str:
        return "HNSW32,SQ8,RFlat"

    def parameters(self, effort: int, selector: Any) -> Any:
        graph = faiss.SearchParametersHNSW(efSearch=effort, sel=selector)
        return faiss.IndexRefineSearchParameters(k_factor=2, base_index_params=graph)


class Lists(Faiss):
    """4-bit codes in a fast scan, and the true vectors for the best of them."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        faiss.extract_index_ivf(self.index).cp.max_points_per_centroid = 40

    def recipe(self, count: int, dimensions: int) -> str:
        return f"IVF{max(1, min(count // 128, 4 * isqrt(count)))},PQ{dimensions // 2}x4fs,RFlat"

    def parameters(self, effort: int, selector: Any) -> Any:
        lists = faiss.SearchParametersIVF(nprobe=effort, sel=selector)
        return faiss.IndexRefineSearchParameters(k_factor=20, base_index_params=lists)


class Exact(Faiss):
    """Compares just the rows that pass, which is the best that Faiss has for a narrow filter."""

    def recipe(self, count: int, dimensions: int) -> str:
        return "Flat"

    def parameters(self, effort: int, selector: Any) -> Any:
        return faiss.SearchParameters(sel=selector)

    def selector(self, passes: NDArray[np.bool_]) -> Any:
        return faiss.IDSelectorArray(np.flatnonzero(passes))
