"""Where a model's files come from: a folder, the download cache or, the first time, the hub."""

import os
from dataclasses import dataclass
from pathlib import Path

from semcache_core.errors import OptionError, Unavailable

EMBEDDER = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
QUICK_VERIFIER = "cross-encoder/ms-marco-MiniLM-L6-v2"
CAREFUL_VERIFIER = "cross-encoder/nli-MiniLM2-L6-H768"
REVISIONS = {
    EMBEDDER: "751bff37182d3f1213fa05d7196b954e230abad9",
    MULTILINGUAL_EMBEDDER: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    QUICK_VERIFIER: "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    CAREFUL_VERIFIER: "b95119ce93d3e065de6214e38cd4a97b0f2f2c6d",
}
_REACH_SECONDS = 5


def models_folder() -> Path:
    """SEMCACHE_MODELS, or else the hub client's own cache. Read here, as that client is slow to import."""
    if chosen := os.environ.get("SEMCACHE_MODELS") or os.environ.get("HF_HUB_CACHE"):
        return Path(chosen).expanduser()
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("HF_HOME") or caches / "huggingface").expanduser() / "hub"


@dataclass(frozen=True)
class ModelFiles:
    """The files of one model: in `folder`, or else on the hub and in its cache under `root`."""

    model: str
    revision: str
    folder: Path | None
    root: Path

    @classmethod
    def of(cls, model: str | Path, revision: str | None = None) -> "ModelFiles":
        name, folder = str(model), Path(model).expanduser()
        is_folder = bool(name) and folder.is_dir()
        is_hub_id = isinstance(model, str) and name.count("/") == 1 and name[0].isalnum()
        if not is_folder and not is_hub_id:
            raise OptionError(
                f"There is no model folder at {name!r}. Name a folder that holds tokenizer.json, "
                f"config.json and the weights, or a hub id such as {EMBEDDER!r}."
            )
        revision = revision or REVISIONS.get(name, "main")
        return cls(name, revision, folder.resolve() if is_folder else None, models_folder())

    def get(self, *names: str) -> Path:
        """The first of these files that the model has. The hub is asked only if none is on disk."""
        on_disk = (self._snapshot() / name for name in names)
        found = next(filter(Path.is_file, on_disk), None)
        if found is None and self.folder is None:
            found = self._download(names)
        if found is None:
            raise OptionError(f"The model {self.model!r} has no {' or '.join(names)}.")
        return found

    def prepared(self, label: str) -> Path:
        """Where a converted copy of this model is kept."""
        if self.folder:
            return self.folder / label
        return self.root / "semcache" / f"{self.model.replace('/', '--')}-{self.revision[:12]}-{label}"

    def _snapshot(self) -> Path:
        if self.folder:
            return self.folder
        repository = self.root / f"models--{self.model.replace('/', '--')}"
        branch = repository / "refs" / self.revision
        return repository / "snapshots" / (branch.read_text() if branch.is_file() else self.revision)

    def _download(self, names: tuple[str, ...]) -> Path | None:
        from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
        from huggingface_hub.errors import EntryNotFoundError

        for name in names:
            try:
                # One short try first: a download retries for minutes when there is no network.
                url = hf_hub_url(self.model, name, revision=self.revision)
                get_hf_file_metadata(url, timeout=_REACH_SECONDS)
            except EntryNotFoundError:
                continue
            except Exception as error:
                raise self._unavailable(error) from error
            try:
                return Path(hf_hub_download(self.model, name, revision=self.revision, cache_dir=self.root))
            except Exception as error:
                raise self._unavailable(error) from error
        return None

    def _unavailable(self, error: Exception) -> Unavailable:
        return Unavailable(
            f"The model {self.model!r} is not in {self.root} and could not be downloaded ({error}). "
            "Run `semcache download` where there is a network, and point SEMCACHE_MODELS at a copy."
        )
