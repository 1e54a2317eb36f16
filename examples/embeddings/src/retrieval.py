"""A FAISS index behind Telo's VectorStore kind, and an answer that is streamed."""

import itertools
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

import faiss
import numpy as np
from numpy.typing import NDArray

import telo_abi as telo
from telo_abi.kinds import embedding, vector_store


@dataclass
class IndexConfig:
    dimensions: int


# FAISS does not allow a search beside a write.
@telo.controller(implements=vector_store.Store, concurrency=1)
class Index:
    """Ranks by cosine similarity. It lives in memory, and starts empty."""

    def __init__(self, config: IndexConfig) -> None:
        self.index = faiss.IndexIDMap2(faiss.IndexFlatIP(config.dimensions))
        self.labels: dict[str, int] = {}
        self.records: dict[int, vector_store.Record] = {}
        self.next_labels = itertools.count()

    def upsert(self, items: list[vector_store.Record]) -> vector_store.Upserted:
        latest = {each.id: each for each in items}
        vectors = self.unit_vectors([each.vector for each in latest.values()])
        self.remove(set(latest))
        added = {next(self.next_labels): each for each in latest.values()}
        self.index.add_with_ids(vectors, np.array(list(added), np.int64))
        self.records |= added
        self.labels |= {each.id: label for label, each in added.items()}
        return vector_store.Upserted([each.id for each in items])

    def query(
        self, vector: list[float], options: vector_store.QueryOptions
    ) -> vector_store.Matches:
        within = faiss.SearchParameters()
        if options.metadata_filter:
            # FAISS does not keep the selector alive, so a name has to.
            selector = faiss.IDSelectorBatch(np.array(self.matching(options), np.int64))
            within.sel = selector
        count = max(1, min(options.top_k, len(self.records)))
        scores, labels = self.index.search(self.unit_vectors([vector]), count, params=within)
        found = [(self.records[n], s) for n, s in zip(labels[0], scores[0], strict=True) if n >= 0]
        matches = [
            vector_store.Match(
                it.id, score, it.metadata, it.vector if options.include_vectors else None
            )
            for it, score in found
        ]
        return vector_store.Matches(matches[: options.top_k])

    def delete(self, options: vector_store.DeleteOptions) -> vector_store.Removed:
        ids = set(options.ids or ())
        if options.metadata_filter is not None:
            ids |= {self.records[label].id for label in self.matching(options)}
        return vector_store.Removed(self.remove(ids))

    def matching(
        self, options: vector_store.QueryOptions | vector_store.DeleteOptions
    ) -> list[int]:
        passes = vector_store.matcher(options.metadata_filter)
        return [label for label, each in self.records.items() if passes(each.metadata)]

    def remove(self, ids: set[str]) -> int:
        labels = [self.labels.pop(each) for each in ids & self.labels.keys()]
        if labels:
            self.index.remove_ids(faiss.IDSelectorBatch(np.array(labels, np.int64)))
        for label in labels:
            del self.records[label]
        return len(labels)

    def unit_vectors(self, vectors: list[list[float]]) -> NDArray[np.float32]:
        for each in vectors:
            if len(each) != self.index.d:
                message = f"a vector has {len(each)} numbers, but the index takes {self.index.d}"
                raise telo.Error("ERR_INPUT_INVALID", message)
        array = np.array(vectors, np.float32).reshape(-1, self.index.d)
        faiss.normalize_L2(array)
        return array


@dataclass
class AnswerConfig:
    model: embedding.Model
    sentences: int = 3


@dataclass
class Question:
    question: str
    passages: list[str]


@dataclass
class Sentence:
    text: str
    score: float


@dataclass
class Answered:
    output: telo.Stream[Sentence]


@telo.controller
@dataclass
class Answer:
    """Streams the sentences of the passages that best answer the question."""

    config: AnswerConfig

    async def invoke(self, inputs: Question) -> Answered:
        return Answered(telo.Stream(self.best_sentences(inputs)))

    async def best_sentences(self, inputs: Question) -> AsyncIterator[Sentence]:
        texts = [each for it in inputs.passages for each in re.split(r"(?<=[.!?])\s+", it)]
        if not texts:
            return
        question = await self.config.model.embed(embedding.Request([inputs.question], "query"))
        sentences = await self.config.model.embed(embedding.Request(texts, "passage"))
        scores = np.array(sentences.embeddings) @ question.embeddings[0]
        for best in np.argsort(-scores)[: self.config.sentences]:
            yield Sentence(texts[best], float(scores[best]))
