"""Tantivy, in process: one segment, and no count of the matches."""

import json
import re
from collections.abc import Callable

import tantivy

from peer import TOP, Peer, Setup

#: So much that a million documents make one segment.
HEAP_BYTES = 3 << 30


class Tantivy(Peer[tantivy.SearchResult]):
    index_option = "freq"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        builder = tantivy.SchemaBuilder()
        builder.add_integer_field("number", indexed=True, fast=True)
        builder.add_text_field("text", index_option=self.index_option)
        builder.add_text_field("summary", index_option="freq")
        builder.add_bytes_field("body", stored=True)
        self.schema = builder.build()
        self.index = tantivy.Index(self.schema, str(setup.data))
        self.index.config_reader("manual")
        self.writer = self.index.writer(HEAP_BYTES, num_threads=1)
        self.snapshot = self.index.searcher()

    def document(self, number: int, text: str) -> tantivy.Document:
        body = json.dumps(self.documents.records[number]).encode()
        return tantivy.Document(number=number, text=text, body=body)

    def commit(self) -> None:
        self.writer.commit()
        self.index.reload()
        self.snapshot = self.index.searcher()

    def loader(self) -> Callable[[], None]:
        records = enumerate(self.documents.records)
        documents = [self.document(number, record["text"]) for number, record in records]

        def load() -> None:
            for document in documents:
                self.writer.add_document(document)
            self.commit()
            self.writer.wait_merging_threads()
            self.writer = self.index.writer(HEAP_BYTES, num_threads=1)
            self.commit()

        return load

    def searcher(
        self, query: int, effort: int, section: str | None
    ) -> Callable[[], tantivy.SearchResult]:
        words = set(re.findall(r"[^\W_]+", self.texts[query].lower()))
        terms = (tantivy.Query.term_query(self.schema, "text", word, "freq") for word in words)
        any_term = tantivy.Query.boolean_query([(tantivy.Occur.Should, term) for term in terms])
        return lambda: self.snapshot.search(any_term, TOP, count=False)

    def hits(self, answer: tantivy.SearchResult) -> list[int]:
        numbers = self.snapshot.fast_field_values("number", [place for _, place in answer.hits])
        return [int(number) for number in numbers if number is not None]

    def upserter(self, query: int) -> Callable[[], None]:
        document = self.document(query, self.queries.records[query]["text"])

        def upsert() -> None:
            self.writer.delete_documents_by_term("number", query)
            self.writer.add_document(document)
            self.commit()

        return upsert

    def close(self) -> None:
        self.writer.wait_merging_threads()


class WithPositions(Tantivy):
    index_option = "position"

    def document(self, number: int, text: str) -> tantivy.Document:
        document = super().document(number, text)
        document.add_text("summary", self.documents.records[number].get("summary", ""))
        return document

    def typist(self, kind: str, text: str) -> Callable[[], tantivy.SearchResult]:
        if kind == "Phrase":
            query = tantivy.Query.phrase_query(self.schema, "text", list(text.split()))
        else:
            terms = (
                tantivy.Query.term_query(self.schema, field, word, "freq")
                for word in set(text.split())
                for field in ("summary", "text")
            )
            query = tantivy.Query.boolean_query([(tantivy.Occur.Should, term) for term in terms])
        return lambda: self.snapshot.search(query, TOP, count=False)
