"""Programs that were written for Qdrant. Each is told only a URL."""

import subprocess
import zlib
from pathlib import Path
from typing import ClassVar
from uuid import NAMESPACE_URL, uuid4, uuid5

import pytest
from langchain_qdrant import QdrantVectorStore, RetrievalMode, SparseEmbeddings, SparseVector
from langchain_tests.integration_tests import VectorStoreIntegrationTests

TEXTS = {
    "An esker is a ridge of gravel": {"kind": "land", "year": 1852},
    "A drumlin is an oval hill": {"kind": "land", "year": 1833},
    "A kettle is a lake in a hollow": {"kind": "water", "year": 1877},
}


def terms(text):
    return sorted({zlib.crc32(word.encode()) % 256 for word in text.lower().split()})


def embed(text):
    """Texts that share words are near."""
    return [float(place in terms(text)) for place in range(256)]


class Terms(SparseEmbeddings):
    def embed_query(self, text):
        return SparseVector(indices=terms(text), values=[1.0] * len(terms(text)))

    def embed_documents(self, texts):
        return [*map(self.embed_query, texts)]


class AnyIds(QdrantVectorStore):
    """The standard tests use any string as an id, and expect it back in `Document.id`.

    `langchain-qdrant` does neither, whatever its server, so this does it around that.
    """

    given: ClassVar = {}

    def uuids(self, ids):
        uuids = [str(uuid5(NAMESPACE_URL, it)) for it in ids]
        self.given |= dict(zip(uuids, ids, strict=True))
        return uuids

    def add_texts(self, texts, metadatas=None, ids=None, **named):
        ids = [it or uuid4().hex for it in ids or [None] * len(texts)]
        super().add_texts(texts, metadatas, self.uuids(ids), **named)
        return ids

    def delete(self, ids, **named):
        return super().delete(self.uuids(ids), **named)

    def get_by_ids(self, ids, /):
        return super().get_by_ids(self.uuids(ids))

    def _document_from_point(self, *arguments):
        document = super()._document_from_point(*arguments)
        document.id = self.given[document.metadata.pop("_id")]
        del document.metadata["_collection_name"]
        return document


class TestLangChain(VectorStoreIntegrationTests):
    @pytest.fixture(params=[RetrievalMode.DENSE, RetrievalMode.HYBRID])
    def vectorstore(self, url, request):
        return AnyIds.construct_instance(
            embedding=self.get_embeddings(),
            sparse_embedding=Terms(),
            retrieval_mode=request.param,
            client_options={"url": url},
        )


def test_llamaindex(url):
    from llama_index.core import Document, MockEmbedding, StorageContext, VectorStoreIndex
    from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
    from llama_index.vector_stores.qdrant import QdrantVectorStore
    from qdrant_client import QdrantClient

    class Words(MockEmbedding):
        _get_text_embedding = _get_query_embedding = staticmethod(embed)

    store = QdrantVectorStore("landforms", client=QdrantClient(url=url))
    documents = [Document(text=text, metadata=TEXTS[text]) for text in TEXTS]
    context = StorageContext.from_defaults(vector_store=store)
    index = VectorStoreIndex.from_documents(documents, context, embed_model=Words(256))

    def best(query, *filters):
        retriever = index.as_retriever(filters=MetadataFilters(filters=list(filters)))
        return retriever.retrieve(query)[0].text

    assert best("ridge of gravel") == documents[0].text
    assert best("ridge", MetadataFilter(key="kind", value="water")) == documents[2].text
    assert best("ridge", MetadataFilter(key="year", value=1850, operator="<")) == documents[1].text
    index.delete_ref_doc(documents[0].doc_id)
    assert {node.text for node in store.get_nodes()} == {it.text for it in documents[1:]}


def test_haystack(url):
    from haystack import Document
    from haystack.dataclasses import SparseEmbedding
    from haystack_integrations.components.retrievers import qdrant as retrievers
    from haystack_integrations.document_stores.qdrant import QdrantDocumentStore

    def embeddings(text):
        return embed(text), SparseEmbedding(terms(text), [1.0] * len(terms(text)))

    def document(text):
        dense, sparse = embeddings(text)
        return Document(content=text, meta=TEXTS[text], embedding=dense, sparse_embedding=sparse)

    store = QdrantDocumentStore(
        url=url, embedding_dim=256, use_sparse_embeddings=True, sparse_idf=True
    )
    documents = [*map(document, TEXTS)]
    assert store.write_documents(documents) == store.count_documents() == 3

    old = {"field": "meta.year", "operator": "<", "value": 1850}
    dense, hybrid = (
        retrievers.QdrantEmbeddingRetriever(store),
        retrievers.QdrantHybridRetriever(store),
    )
    assert dense.run(embed("ridge of gravel"))["documents"][0].id == documents[0].id
    assert [it.id for it in dense.run(embed("ridge"), old)["documents"]] == [documents[1].id]
    assert hybrid.run(*embeddings("lake hollow"))["documents"][0].id == documents[2].id
    assert store.update_by_filter(old, {"kind": "hill"}) == 1
    assert store.filter_documents(old)[0].meta == {"kind": "hill", "year": 1833}
    store.delete_documents([documents[0].id])
    assert store.count_documents() == 2


def test_the_javascript_client(url):
    """The client must be where NODE_PATH leads."""
    program = Path(__file__).with_name("client.cjs")
    subprocess.run(["node", program, url], check=True)
