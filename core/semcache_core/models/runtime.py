"""A tokenizer and an ONNX graph, opened for one short sequence at a time."""

import json
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any

from xxhash import xxh32_hexdigest

from semcache_core.errors import Unavailable
from semcache_core.models.files import ModelFiles

_CONVERTED = "int8-v6"


class Network:
    """Holds no lock and starts no thread, so it is safe to share between threads and across a fork."""

    def __init__(self, files: ModelFiles, weights: tuple[str, ...], tuning: Path | None) -> None:
        import onnxruntime

        self.config: dict[str, Any] = json.loads(files.get("config.json").read_bytes())
        self._tokenizer = _open_tokenizer(files.get("tokenizer.json"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        graph = str(_graph(files, weights, tuning))
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._inputs = [given.name for given in self._session.get_inputs()]

    def tokens(self, text: str) -> list[int]:
        """The text's ids between its start and end marks, never truncated."""
        return list(self._tokenizer.encode(text.encode(errors="replace").decode()).ids)

    def pair_tokens(self, a: str, b: str) -> tuple[list[int], list[int]]:
        """The ids of two texts as one sequence, and the segment that each belongs to."""
        first, second = self.tokens(a), self.tokens(b)[1:]
        if self.config["model_type"] == "bert":
            return first + second, [0] * len(first) + [1] * len(second)
        return [*first, first[-1], *second], [0] * (len(first) + 1 + len(second))

    def run(self, tokens: list[int], segments: list[int] | None = None) -> Any:
        """The graph's first output, one row for each token that it keeps."""
        import numpy as np

        ids, types = np.array([[tokens], [segments or [0] * len(tokens)]], dtype=np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": types}
        return self._session.run(None, {name: known[name] for name in self._inputs})[0][0]


@cache
def open_network(files: ModelFiles, weights: tuple[str, ...], tuning: Path | None = None) -> Network:
    """One copy of each model in a process, however many caches use it."""
    return Network(files, weights, tuning)


def _open_tokenizer(file: Path) -> Any:
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(str(file))
    if hasattr(tokenizer, "compile"):  # tokenizers 1.x
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _graph(files: ModelFiles, weights: tuple[str, ...], tuning: Path | None) -> Path:
    folder = files.prepared(f"{_CONVERTED}-{xxh32_hexdigest(tuning.read_bytes())}" if tuning else _CONVERTED)
    if not folder.is_dir():
        source = files.get(*weights)
        if source.suffix == ".onnx":
            return source
        _convert_once(source, files.get("config.json"), folder, tuning)
    return folder / "model.onnx"


def _convert_once(weights: Path, config: Path, folder: Path, tuning: Path | None) -> None:
    """Processes that start together wait for the first. The folder appears whole or not at all."""
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if folder.is_dir():
            return
        draft = Path(f"{folder}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        script = Path(__file__).with_name("convert.py")
        command = [
            sys.executable,
            "-P",
            *(str(path) for path in (script, weights, config, draft, tuning) if path),
        ]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
            raise Unavailable(f"Could not convert {weights} to ONNX: {cause}")
        draft.rename(folder)
