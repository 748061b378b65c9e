import re

import pytest

from langchain_semcache import demo
from semcache_core import OptionError, SemcacheError
from tests.support.provider import Answer


def test_the_scripted_demo_says_so_and_leaves_nothing_behind(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo.run()
    output = capsys.readouterr().out
    assert "scripted" in output
    assert re.search(r"Hits: \d+ \(3 exact, [1-9]\d* reworded\)", output)
    assert "labels: 0" in output
    assert not list(tmp_path.iterdir())


def test_the_totals_are_what_an_endpoint_saw(capsys, provider):
    demo.run("gpt-4o-mini", provider.url)
    assert f"Model calls: {provider.calls} for" in capsys.readouterr().out


def test_an_endpoint_that_cannot_answer_is_explained(provider):
    with pytest.raises(OptionError, match="needs --model"):
        demo.run(base_url=provider.url)
    provider.script(Answer(status=404))
    with pytest.raises(SemcacheError, match="did not answer"):
        demo.run("unknown", provider.url)
