"""Every Python example in the manual runs, a page at a time, against the loopback provider and stand-in."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.qdrant_standin import QdrantStandIn

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, provider, tmp_path):
    (tmp_path / "examples.py").write_text("\n".join(examples(page)), encoding="utf-8")
    with QdrantStandIn() as qdrant:
        endpoints = {
            "OPENAI_BASE_URL": provider.url,
            "OPENAI_API_BASE": provider.url,
            "QDRANT_URL": qdrant.url,
        }
        environment = {**os.environ, **endpoints, "OPENAI_API_KEY": "test-key", "MPLBACKEND": "agg"}
        done = subprocess.run(
            [sys.executable, "examples.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stderr
    assert not re.search(r"semcache: the .* failed", done.stderr), done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_option_is_documented():
    from semcache_core.options import Options

    manual = (ROOT / "docs" / "configuration.md").read_text(encoding="utf-8")
    assert [name for name in Options.model_fields if f"`{name}`" not in manual] == []
