import multiprocessing
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from llama_index.core import MockEmbedding

from semcache_core import LLMVerifier, OnnxEmbedder, OpenAIEmbedder, OptionError, Unavailable
from semcache_core.models import as_embedder, download_models
from semcache_core.models.files import EMBEDDER, ModelFiles

TEXT = "How do I reset my password?"


def test_the_default_embedder_gives_unit_vectors_that_follow_meaning():
    embed = as_embedder("default").embed
    vector = embed(TEXT)
    assert (vector.shape, vector.dtype) == ((384,), np.float32)
    assert vector @ vector == pytest.approx(1, abs=1e-5)
    assert vector @ embed("I forgot my password") > 0.7 > 0.3 > vector @ embed("What do owls eat?")
    assert np.isfinite(embed("\ud800")).all()


def test_it_says_what_it_cannot_read():
    cannot_read = OnnxEmbedder().cannot_read
    assert [cannot_read(text) for text in (TEXT, "a b " * 70, "如何开设账户")] == [
        None,
        "too long",
        "language",
    ]


def embed_here(text):
    return OnnxEmbedder().embed(text)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forked_children_get_the_same_vectors():
    expected = embed_here(TEXT)
    with ThreadPoolExecutor(4) as threads:
        vectors = list(threads.map(embed_here, [TEXT] * 20))
    with multiprocessing.get_context("fork").Pool(1) as child:
        vectors.append(child.apply_async(embed_here, [TEXT]).get(30))
    assert all(np.array_equal(vector, expected) for vector in vectors)


def test_a_copy_of_the_models_folder_needs_no_network(tmp_path, monkeypatch):
    (tmp_path / "copy").symlink_to(download_models())
    monkeypatch.setenv("SEMCACHE_MODELS", str(tmp_path / "copy"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the network was used"))
    assert download_models() == tmp_path / "copy"


def test_a_model_that_cannot_be_downloaded_names_the_fix(tmp_path, monkeypatch):
    monkeypatch.setenv("SEMCACHE_MODELS", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(Unavailable, match="semcache download"):
        OnnxEmbedder().load()


def test_a_folder_holds_a_model(tmp_path):
    with pytest.raises(OptionError, match=r"has no config\.json"):
        as_embedder(tmp_path).load()
    for name in ("config.json", "tokenizer.json", "onnx/model_quantized.onnx"):
        shutil.copy(ModelFiles.of(EMBEDDER).get(name), tmp_path)
    assert np.array_equal(as_embedder(str(tmp_path)).embed(TEXT), embed_here(TEXT))


def test_framework_embeddings_and_functions_are_adapted():
    given = [
        DeterministicFakeEmbedding(size=8),
        MockEmbedding(embed_dim=8, model_name="tiny"),
        lambda _: [3] * 8,
    ]
    embedders = list(map(as_embedder, given))
    assert [each.name for each in embedders] == [
        "DeterministicFakeEmbedding",
        "MockEmbedding:tiny",
        "<lambda>",
    ]
    for each in embedders:
        assert not each.local
        assert np.linalg.norm(each.embed(TEXT)) == pytest.approx(1)


@pytest.mark.parametrize("vector", [[0, 0], [1, float("nan")], [1, float("inf")], [], [[1, 2], [3, 4]]])
def test_a_bad_vector_is_refused(vector):
    with pytest.raises(Unavailable, match="finite numbers"):
        as_embedder(lambda _: vector).embed(TEXT)


async def awaited(text):
    return [1.0]


@pytest.mark.parametrize("given", ["text-embedding-3-small", "./missing", "", 3, OnnxEmbedder, awaited])
def test_anything_else_is_refused_with_the_choices(given):
    with pytest.raises(OptionError, match="'default'"):
        as_embedder(given)


def test_an_openai_compatible_endpoint(provider):
    embedder = OpenAIEmbedder("small", base_url=provider.url, api_key="key")
    assert np.linalg.norm(embedder.embed(TEXT)) == pytest.approx(1)
    assert (provider.requests[0].body["model"], provider.requests[0].body["input"]) == ("small", TEXT)


def test_the_multilingual_set_up(make_core, provider):
    core = make_core(embedder="multilingual", verifier=LLMVerifier("judge", base_url=provider.url))

    def ask(question):
        result = core.get_or_create(question, lambda: question, model="m")
        core.flush()
        return result.layer

    ask("Wie aktiviere ich meine Karte?")
    provider.script("yes", "no")
    assert ask("Wie kann ich meine Karte aktivieren?") == "verified"
    assert ask("Wie deaktiviere ich meine Karte?") == "miss"
    assert ask("Wie aktiviere ich meine 2 Karten?") == "miss"
    assert ask("Was fressen Eulen im Winter?") == "miss"
    assert provider.calls == 2
