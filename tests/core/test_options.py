import json

import pytest

from semcache_core import OptionError
from tests.support.model import QUESTION, REWORDED


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"treshold": 0.9}, "did you mean threshold"),
        ({"threshold": 0.1}, "distance"),
        ({"ttl": -1}, "seconds"),
        ({"ttl": "1h"}, "timedelta"),
        ({"max_entries": 0}, "max_entries"),
        ({"eviction": "fifo"}, "lru"),
        ({"path": "a", "url": "http://127.0.0.1:1"}, "give one"),
        ({"url": "cache-dir"}, "path="),
        ({"collection": "c"}, "url="),
        ({"routes": {"faq": {"tll": 5}}}, "'faq'.*did you mean ttl"),
        ({"only_routes": "faq"}, "only_routes"),
        ({"protected_terms": "Pro"}, "protected_terms"),
        ({"audit_rate": 0.1}, "judge="),
        ({"max_false_hit_rate": 5}, "max_false_hit_rate"),
        ({"embedder": 3}, "embedder"),
        ({"settings": "missing.json"}, "cannot read"),
    ],
)
def test_wrong_options_raise_at_construction(make_core, options, message):
    with pytest.raises(OptionError, match=message):
        make_core(fail_open=True, **options)


def test_an_error_never_shows_the_key(make_core):
    with pytest.raises(OptionError) as raised:
        make_core(api_key="hunter2")
    assert "hunter2" not in str(raised.value)


def test_a_route_has_its_own_settings_and_inherits_the_rest(make_core, model, clock):
    core = make_core(ttl=10, routes={"legal": {"exact_only": True}}, clock=clock)
    for route, hits in (("legal", False), ("faq", True)):
        assert (model.ask(core, route=route).value == model.ask(core, REWORDED, route=route).value) is hits
    clock.advance(11)
    assert model.ask(core, route="legal").layer == "miss"


def test_options_in_code_win_over_a_settings_file(make_core, tmp_path):
    file = tmp_path / "settings.json"
    file.write_text(json.dumps({"threshold": 0.9, "ttl": 5, "routes": {"faq": {"threshold": 0.95}}}))
    faq = make_core(settings=file, ttl=7, routes={"faq": {"preset": "strict"}}).options.for_route("faq")
    assert (faq.threshold, faq.ttl, faq.preset) == (0.95, 7, "strict")


@pytest.mark.parametrize(
    ("mode", "layers"),
    [("off", ["skipped"] * 3), ("EXACT", ["miss", "exact", "miss"]), ("shadow", ["miss"] * 3)],
)
def test_the_environment_overrides_the_mode(make_core, model, monkeypatch, mode, layers):
    monkeypatch.setenv("SEMCACHE_MODE", mode)
    core = make_core(mode="on")
    assert [model.ask(core, q).layer for q in (QUESTION, QUESTION, REWORDED)] == layers
    assert model.calls == 3 - layers.count("exact")


def test_off_touches_no_disk_until_asked_to_invalidate(make_core, model, tmp_path):
    with make_core(path=tmp_path / "unused", mode="off") as core:
        model.ask(core)
        core.flush()
    assert not (tmp_path / "unused").exists()
    with make_core(path=tmp_path / "c") as core:
        model.ask(core)
    with make_core(path=tmp_path / "c", mode="off") as core:
        core.invalidate(model="m")
    assert model.ask(make_core(path=tmp_path / "c")).layer == "miss"


def test_a_misspelt_mode_is_refused(make_core, monkeypatch):
    monkeypatch.setenv("SEMCACHE_MODE", "of")
    with pytest.raises(OptionError, match="SEMCACHE_MODE=of is not one of"):
        make_core()
