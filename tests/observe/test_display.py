"""The terminal, the notebook and the report."""

from html.parser import HTMLParser

import pytest

from semcache_core.models import equal_answers
from semcache_core.observe.stats import Stats
from semcache_core.tools.report import render
from tests.observe.traffic import PRICES, SAME, ask

MARKUP = '<i>"$x" & \x1b[2J\udc80'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html.encode().decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def stats(make_core):
    cache = make_core(prices=PRICES, judge=equal_answers, audit_rate=1)
    with cache.scope(tenant=MARKUP, route=MARKUP):
        ask(cache)
        ask(cache, SAME)
        for _ in range(3):
            ask(cache, f"What is {MARKUP}?", model=MARKUP)
    cache.flush()
    return cache.stats()


def test_the_terminal_gets_figures_and_no_control_characters(stats):
    text = str(stats)
    assert text == repr(stats) and "40.0%" in text and 'What is <i>"$x"' in text
    assert all(line.isprintable() and len(line) <= 100 for line in text.encode().decode().split("\n"))


@pytest.mark.parametrize("show", [Stats._repr_html_, lambda stats: render(stats, title=MARKUP)])
def test_users_text_stays_text_in_html(stats, show):
    page = Page(show(stats))
    assert 'What is <i>"$x" &' in page.text and "40.0%" in page.text
    assert "i" not in page.tags


def test_the_report_has_charts_and_loads_nothing(stats):
    page = Page(render(stats))
    assert page.tags.count("svg") == 6
    assert "script" not in page.tags and not {"src", "href"} & page.attributes and "url(" not in page.text


def test_empty_statistics_print():
    assert "Nothing has been counted" in render(Stats())
    assert "not audited" in str(Stats())
