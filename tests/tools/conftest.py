import json
from typing import NamedTuple

import pytest

from semcache_core.tools.cli import main


class Run(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("QDRANT_API_KEY", raising=False)


@pytest.fixture
def write(tmp_path):
    """Writes text as it is, and a list as JSON lines."""

    def write(name, content):
        text = content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def semcache(capsys):
    def run(*arguments):
        return Run(main(list(map(str, arguments))), *capsys.readouterr())

    return run
