"""The metrics, and deploy/'s queries and rules on a real Prometheus that scrapes caches on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
import yaml
from prometheus_client import CollectorRegistry, multiprocess, start_http_server

from semcache_core.models import equal_answers
from semcache_core.observe.event import Event
from semcache_core.observe.prometheus import MOST_REASONS, MOST_ROUTES, PrometheusMetrics
from tests.observe.traffic import COST, PRICES, SAME, ask
from tests.support.model import eventually

DEPLOY = Path(__file__).parents[2] / "deploy"


def samples(registry, name):
    return [sample for metric in registry.collect() for sample in metric.samples if sample.name == name]


def test_metrics_agree_with_stats(make_core):
    registry = CollectorRegistry()
    cache = make_core(on_event=PrometheusMetrics(registry), prices=PRICES, max_entries=1)
    ask(cache, route="faq")
    ask(cache, SAME, route="faq")
    cache.feedback(ask(cache, route="faq").entry_id, good=True)
    ask(cache)
    ask(cache, no_store=True, context=1)
    cache.flush()
    stats, value = cache.stats(), registry.get_sample_value
    for layer, count in stats.by_route["faq"].by_layer.items():
        assert value("semcache_requests_total", {"route": "faq", "layer": layer}) == count
    assert value("semcache_saved_dollars_total", {"route": "faq"}) == pytest.approx(2 * COST)
    assert value("semcache_entries_total", {"change": "written"}) == stats.written == 2
    assert value("semcache_entries_total", {"change": "evicted"}) == stats.evicted == 1
    assert value("semcache_feedback_total", {"source": "hit", "verdict": "good"}) == 1


def test_labels_are_bounded_over_all_listeners():
    registry = CollectorRegistry()
    for name in map(str, range(500)):
        PrometheusMetrics(registry)(Event(time=0, layer="miss", route=name, reason=name, tenant=name))
    requests = samples(registry, "semcache_requests_total")
    assert sum(sample.value for sample in requests) == 500
    assert len({sample.labels["route"] for sample in requests}) == MOST_ROUTES + 1
    assert len(samples(registry, "semcache_reasons_total")) == MOST_REASONS + 1


def test_workers_add_up_in_multiprocess_mode(tmp_path):
    script = (
        "import os\n"
        "from semcache_core import SemanticCache\n"
        "from semcache_core.observe.prometheus import PrometheusMetrics\n"
        "with SemanticCache(embedder=None, on_event=PrometheusMetrics()) as cache:\n"
        "    child = os.fork()\n"
        "    cache.get_or_create('Why?', lambda: 'So.', model='m')\n"
        "child and os.wait()"
    )
    environment = {**os.environ, "PROMETHEUS_MULTIPROC_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry, tmp_path)
    assert sum(sample.value for sample in samples(registry, "semcache_requests_total")) == 2


class Prometheus:
    def __init__(self, folder, ports, stack):
        jobs = [
            {"job_name": job, "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
            for job, port in ports.items()
        ]
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": [str(DEPLOY / "alerts.yaml")],
            "scrape_configs": jobs,
        }
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        flags = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
        ]
        process = stack.enter_context(subprocess.Popen(["prometheus", *flags], cwd=folder))
        stack.callback(process.terminate)
        self._http = stack.enter_context(httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False))

    def get(self, path, **parameters):
        return self._http.get(path, params=parameters).raise_for_status().json()["data"]

    def query(self, expression):
        return self.get("/query", query=expression)["result"]

    def await_scrapes(self):
        """Until both targets have been scraped again."""
        start = time.time()

        def scraped():
            with suppress(httpx.HTTPError):  # it is still starting
                return len(self.query(f"timestamp(up) > {start} and up == 1")) == 2

        eventually(scraped, 60)


def run_traffic(cache, sick, rounds):
    for number in rounds:
        miss = ask(cache, route="faq", context=number)
        ask(cache, SAME, "Call us." if sick else "Use the link.", route="faq", context=number)
        ask(cache, route="chat", context=number)
        hit = ask(cache, route="chat", context=number)
        cache.feedback(miss.entry_id, good=number % 10 > 0, layer="miss")
        cache.feedback(hit.entry_id, good=number % 10 > 0 and not sick)
        for repeat in range(8):
            ask(cache, route="clock", system=f"{number}:{repeat}" if sick else "", exact_only=True)
    cache.flush()


@pytest.mark.skipif(not shutil.which("prometheus"), reason="prometheus is not on PATH")
def test_every_query_and_rule_on_a_real_prometheus(make_core, tmp_path):
    with ExitStack() as stack:
        caches, metrics, ports = {}, {}, {}
        for job in "healthy", "sick":
            registry = CollectorRegistry()
            server, _ = start_http_server(0, "127.0.0.1", registry)
            stack.callback(server.server_close)
            stack.callback(server.shutdown)
            metrics[job], ports[job] = PrometheusMetrics(registry), server.server_port
            listeners = [metrics[job], *([lambda event: 1 / 0] if job == "sick" else [])]
            caches[job] = make_core(
                on_event=listeners,
                prices=PRICES,
                judge=equal_answers,
                audit_rate=1,
                verifier=lambda a, b: 1.0,
                fail_open=job == "sick",
            )
        prometheus = Prometheus(tmp_path, ports, stack)
        for rounds in range(1), range(1, 31):
            for job, cache in caches.items():
                run_traffic(cache, job == "sick", rounds)
            for _ in range(10 * len(rounds)):
                metrics["sick"](Event(time=0, layer="miss", seconds={"search": 1.0}))
            prometheus.await_scrapes()
        check_dashboard(prometheus)
        check_rules(prometheus)


def check_dashboard(prometheus):
    for panel in json.loads((DEPLOY / "grafana-dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            query = target["expr"].replace("$job", ".*")
            rows = prometheus.query(query.replace("$__range", "1h").replace("$__rate_interval", "5m"))
            values = [float(row["value"][1]) for row in rows]
            assert any(value > 0 for value in values), panel["title"]
            if panel["fieldConfig"]["defaults"]["unit"] == "percentunit":
                assert not any(value > 1 for value in values), panel["title"]


def check_rules(prometheus):
    """Every alert is raised for the sick cache, and none for the healthy one."""
    (group,) = yaml.safe_load((DEPLOY / "alerts.yaml").read_text())["groups"]
    expected = {(rule["alert"], "sick") for rule in group["rules"] if "alert" in rule}

    def raised():
        return {(row["metric"]["alertname"], row["metric"]["job"]) for row in prometheus.query("ALERTS")}

    with suppress(AssertionError):
        eventually(lambda: raised() == expected)
    assert raised() == expected
    assert {rule["health"] for rule in prometheus.get("/rules")["groups"][0]["rules"]} == {"ok"}
    assert "error" not in json.dumps([alert["annotations"] for alert in prometheus.get("/alerts")["alerts"]])
