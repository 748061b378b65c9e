import subprocess
import sys

import pytest

from tests.support.provider import Answer
from tests.support.qdrant_standin import QdrantStandIn


def test_help_loads_nothing_heavy():
    heavy = "{'onnxruntime', 'qdrant_client', 'matplotlib', 'openai', 'langchain_core', 'genai_prices'}"
    script = f"import sys, semcache_core.tools.cli as c; c.main(['-h']); print({heavy} & set(sys.modules))"
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "replay" in out
    assert out.endswith("set()\n")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("replya", "replay"),
        ("replay missing.csv", "no file missing.csv"),
        ("replay ~missing.csv", "no file"),
        ("replay log.txt --settings log.txt", "cannot read"),
        ("replay log.txt --embedder nowhere", "no model folder"),
        ("replay log.txt --call-cost nan", "call_cost"),
        ("replay log.txt --max-false-hit-rate 5", "max_false_hit_rate"),
        ("tune log.txt", "no header row"),
        ("tune log.txt --target 5", "0.01 for 1%"),
        ("tune pairs.csv --from-log log.txt --target 5", "0.01 for 1%"),
        ("tune log.txt -o log.txt", "would overwrite"),
        ("tune log.txt --settings s.json -o s.json", "would overwrite"),
        ("tune pairs.csv --from-log=~/log.txt -o log.txt", "would overwrite"),
        ("tune log.txt --settings=~/s.json -o s.json", "would overwrite"),
        ("tune log.txt -o nowhere/settings.json", "cannot write"),
        ("tune log.txt --plot plot.doc", ".png"),
        ("stats log.txt", "no cache"),
        ("stats --url localhost", "http://"),
        ("stats --collection c", "url"),
        ("invalidate", "at least one of"),
    ],
)
def test_a_mistake_gives_one_line_that_names_it(semcache, write, command, cause, monkeypatch, tmp_path):
    if "~" in command:
        monkeypatch.setenv("HOME", str(tmp_path))
    write("log.txt", "Why?")
    run = semcache(*command.split())
    assert run.code != 0
    assert cause in run.err
    assert run.err.count("\n") == 1


def test_a_failing_server_gives_one_line(semcache):
    with QdrantStandIn() as qdrant:
        qdrant.fault = 503
        run = semcache("stats", "--url", qdrant.url)
    assert (run.code, run.err.count("\n"), "503" in run.err) == (1, 1, True)


def test_a_failing_judge_gives_one_line(semcache, write, provider):
    provider.script(Answer(status=500))
    log = write("l.csv", "question,answer\nWhere is my card?,Here.\nwhere is my card,There.")
    run = semcache("replay", log, "--judge", "m", "--base-url", provider.url)
    assert (run.code, run.err.count("\n"), "500" in run.err) == (1, 1, True)


def test_explain_says_why_and_leaves_nothing_behind(semcache, tmp_path):
    run = semcache("explain", "Is order 12 late?", "Is order 21 late?")
    assert (run.code, "miss" in run.out.lower(), "number" in run.out) == (0, True, True)
    assert not list(tmp_path.iterdir())


def test_download_names_the_models_folder(semcache):
    from semcache_core.models.files import models_folder

    assert str(models_folder()) in semcache("download").out


def test_the_demo_names_its_extra_if_that_is_missing(semcache, monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain_semcache.demo", None)
    assert "semcache-qdrant[langchain]" in semcache("demo").err
