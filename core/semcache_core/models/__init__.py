"""The models that the cache runs: embedders, verifiers and judges."""

from pathlib import Path

from semcache_core.models.embedders import OnnxEmbedder, OpenAIEmbedder, as_embedder
from semcache_core.models.files import models_folder
from semcache_core.models.judges import LLMJudge, equal_answers
from semcache_core.models.protocols import Embedder, Judge, Verifier
from semcache_core.models.verifiers import LLMVerifier, LocalVerifier, as_verifier

__all__ = [
    "Embedder",
    "Judge",
    "LLMJudge",
    "LLMVerifier",
    "LocalVerifier",
    "OnnxEmbedder",
    "OpenAIEmbedder",
    "Verifier",
    "as_embedder",
    "as_verifier",
    "download_models",
    "equal_answers",
]


def download_models(*, multilingual: bool = False) -> Path:
    """Download and prepare the default models. Returns the folder that holds them."""
    as_embedder("default").load()
    LocalVerifier().load()
    if multilingual:
        as_embedder("multilingual").load()
    return models_folder()
