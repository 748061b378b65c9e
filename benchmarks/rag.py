"""How often a paraphrase hits in a RAG query engine: with passages matched exactly, and by corpus version.

The index, the retrieval embeddings and the cache are real. The model is scripted: it answers with the
number of the question, so a wrong hit shows. The help centre and its paraphrases are model-labelled.

    python -m benchmarks.rag [--top-k 1 2 4] [--size 40]
"""

import argparse
import json
import tempfile
from pathlib import Path

from llama_index.core import Document, VectorStoreIndex
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.llms import CompletionResponse, CustomLLM, LLMMetadata

from benchmarks.common import print_table
from llamaindex_semcache import CachedLLM
from semcache_core import SemanticCache
from semcache_core.models import as_embedder

HELP_CENTRE = Path(__file__).parent / "data" / "help_centre.jsonl"
EMBEDDER = as_embedder("default")
MATCHING = ({}, {"match_corpus_version": True, "public_corpus": True})


class LocalEmbedding(BaseEmbedding):
    def _get_text_embedding(self, text):
        return EMBEDDER.embed(text).tolist()

    _get_query_embedding = _get_text_embedding

    async def _aget_query_embedding(self, query):
        return self._get_text_embedding(query)


class Scripted(CustomLLM):
    answers: dict[str, str]
    calls: int = 0

    @property
    def metadata(self):
        return LLMMetadata()

    def complete(self, prompt, formatted=False, **kwargs):
        self.calls += 1
        return CompletionResponse(text=self.answers[prompt.rpartition("Query: ")[2].partition("\n")[0]])

    def stream_complete(self, prompt, formatted=False, **kwargs):
        raise NotImplementedError


def same_retrieval(index, rows, top_k):
    """How many paraphrases retrieve their question's passages: in any order, and in the same order."""
    retriever = index.as_retriever(similarity_top_k=top_k)
    any_order = same_order = 0
    for row in rows:
        first, *others = (
            [found.node_id for found in retriever.retrieve(text)]
            for text in (row["question"], *row["paraphrases"])
        )
        any_order += sum(set(other) == set(first) for other in others)
        same_order += others.count(first)
    return any_order, same_order


def hits(index, rows, top_k, options):
    """Right and wrong hits, asking each question once and then each paraphrase, which is not stored."""
    answers = {
        text: f"See topic {number}."
        for number, row in enumerate(rows)
        for text in (row["question"], *row["paraphrases"])
    }
    model, right, wrong = Scripted(answers=answers), 0, 0
    with (
        tempfile.TemporaryDirectory() as folder,
        SemanticCache(path=folder, fail_open=False, timeout=60, **options) as core,
    ):
        engine = index.as_query_engine(CachedLLM(model, core, corpus_version="1"), similarity_top_k=top_k)
        for row in rows:
            wrong += str(engine.query(row["question"])) != answers[row["question"]]
        core.flush()
        with core.scope(no_store=True):
            for text in (text for row in rows for text in row["paraphrases"]):
                calls, correct = model.calls, str(engine.query(text)) == answers[text]
                right += correct and model.calls == calls
                wrong += not correct
    return right, wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--top-k", type=int, nargs="+", default=[1, 2, 4], help="passages for each query")
    parser.add_argument("--size", type=int, help="questions to ask; by default all")
    arguments = parser.parse_args()
    corpus = [json.loads(line) for line in HELP_CENTRE.read_text().splitlines()]
    rows = corpus[: arguments.size]
    total = sum(len(row["paraphrases"]) for row in rows)
    EMBEDDER.load()
    documents = [Document(text=row["passage"], metadata={"file_name": row["file"]}) for row in corpus]
    index = VectorStoreIndex.from_documents(documents, embed_model=LocalEmbedding())

    print(f"{len(corpus)} passages, {len(rows)} questions, {total} paraphrases\n")
    table = []
    for top_k in arguments.top_k:
        cells = [f"{count / total:.0%}" for count in same_retrieval(index, rows, top_k)]
        for options in MATCHING:
            right, wrong = hits(index, rows, top_k, options)
            cells.append(f"{right / total:.0%}, {wrong} wrong")
        table.append([top_k, *cells])
    print_table(
        ["Top k", "Same passages", "Same order too", "Hits by passages", "Hits by corpus version"], table
    )


if __name__ == "__main__":
    main()
