"""Embedders turn a question into a unit vector."""

import inspect
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from semcache_core.entry import Vector
from semcache_core.errors import OptionError, Unavailable
from semcache_core.models.endpoint import Endpoint
from semcache_core.models.files import EMBEDDER, MULTILINGUAL_EMBEDDER, ModelFiles
from semcache_core.models.language import is_english
from semcache_core.models.protocols import Embedder
from semcache_core.models.runtime import Network, open_network

WINDOW = 128
"""Tokens. Sentence embedders are trained on no more, and a longer text's details drown in its mean."""
_MOST_CHARACTERS = 1000
_WEIGHTS = (
    "onnx/model_quantized.onnx",
    "model_quantized.onnx",
    "model.safetensors",
    "onnx/model.onnx",
    "model.onnx",
)
_SMALLEST_MULTILINGUAL_VOCABULARY = 100_000


class OnnxEmbedder:
    """A mean-pooled sentence embedder from the hub or a folder, run in this process on one thread."""

    local = True

    def __init__(self, model: str | Path = EMBEDDER, *, revision: str | None = None) -> None:
        self._files = ModelFiles.of(model, revision)
        # Only the last part, so that a store still opens when the model moves to a folder.
        self.name = (self._files.folder or Path(model)).name

    @cached_property
    def _network(self) -> Network:
        # This one's own quantised files are each tied to a kind of processor.
        return open_network(
            self._files, ("model.safetensors",) if self._files.model == MULTILINGUAL_EMBEDDER else _WEIGHTS
        )

    def load(self) -> None:
        self._network  # noqa: B018

    def embed(self, text: str) -> Vector:
        tokens = self._network.tokens(text[:_MOST_CHARACTERS])
        return unit_vector(self._network.run(tokens[:WINDOW]).sum(axis=0))

    def cannot_read(self, text: str) -> str | None:
        if len(text) > _MOST_CHARACTERS or (
            len(text) > WINDOW - 3 and len(self._network.tokens(text)) > WINDOW
        ):
            return "too long"
        multilingual = self._network.config.get("vocab_size", 0) >= _SMALLEST_MULTILINGUAL_VOCABULARY
        return None if multilingual or is_english(text) else "language"


class FunctionEmbedder:
    """Someone else's embedder. Its window and languages are unknown; it may be slow or remote."""

    local = False

    def __init__(self, function: Callable[[str], Any], name: str) -> None:
        self._function = function
        self.name = name

    def load(self) -> None:
        """Nothing to open."""

    def embed(self, text: str) -> Vector:
        return unit_vector(self._function(text))

    def cannot_read(self, text: str) -> str | None:
        return "too long" if len(text) > _MOST_CHARACTERS else None


class OpenAIEmbedder(Endpoint, FunctionEmbedder):
    """An embedding model behind any OpenAI-compatible endpoint."""

    def __init__(self, model: str, *, base_url: str | None = None, api_key: str | None = None) -> None:
        Endpoint.__init__(self, model, base_url=base_url, api_key=api_key)
        FunctionEmbedder.__init__(self, self._request, f"openai:{model}")

    def _request(self, text: str) -> Any:
        reply = self._client().embeddings.create(model=self.model, input=text, encoding_format="float")
        return reply.data[0].embedding


def as_embedder(given: object) -> Embedder:
    """The embedder that an `embedder=` option stands for."""
    if isinstance(given, str | Path):
        return _named(given)
    if not isinstance(given, type):
        if isinstance(given, Embedder):
            return given
        for method in ("embed_query", "get_query_embedding"):  # LangChain, LlamaIndex
            if hasattr(given, method):
                return FunctionEmbedder(getattr(given, method), _framework_name(given))
        if callable(given) and not inspect.iscoroutinefunction(given):
            return FunctionEmbedder(given, getattr(given, "__name__", type(given).__name__))
    raise OptionError(
        "embedder must be 'default', 'multilingual', a model folder, a LangChain or LlamaIndex embedding "
        f"object, or a plain (not async) function from text to a vector, not {type(given).__name__}."
    )


def _named(name: str | Path) -> Embedder:
    if name in ("default", "multilingual"):
        return OnnxEmbedder(EMBEDDER if name == "default" else MULTILINGUAL_EMBEDDER)
    if not str(name) or not Path(name).expanduser().is_dir():
        raise OptionError(
            f"There is no model folder at {str(name)!r}. embedder= takes 'default', 'multilingual' or a "
            "folder; for a hub id pass OnnxEmbedder(id), and for an API's model OpenAIEmbedder(name)."
        )
    return OnnxEmbedder(Path(name))


def _framework_name(embeddings: object) -> str:
    fields = (getattr(embeddings, field, None) for field in ("model_name", "model", "model_id"))
    model = next((value for value in fields if isinstance(value, str)), None)
    return f"{type(embeddings).__name__}:{model}" if model else type(embeddings).__name__


def unit_vector(values: Any) -> Vector:
    import numpy as np

    vector = np.asarray(values, dtype=np.float64).squeeze()
    length = float(np.linalg.norm(vector)) if vector.ndim == 1 else 0.0
    if not 0 < length < np.inf:
        raise Unavailable("The embedder must return one flat vector of finite numbers, not all zero.")
    return (vector / length).astype(np.float32)
