import json
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from oracle import P, Y
from prometheus_client import CollectorRegistry, generate_latest

from streamr2.monitor.reader import MonitorReader
from streamr2.prometheus import Collector

ODD = 'a "b"\\\n}'
EXAMPLES = Path(__file__).parents[2] / "examples" / "monitoring"
needs_prometheus = pytest.mark.skipif(
    not shutil.which("promtool"), reason="Prometheus is not installed"
)
fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


@pytest.fixture
def filled(monitor, address):
    monitor.predict_many(range(6), P, segment=[ODD] * 4 + ["b"] * 2)
    monitor.label_many(range(6), Y)
    return address


def test_the_collector_joins_a_registry_and_caps_its_series(filled):
    registry = CollectorRegistry()
    registry.register(Collector(filled, max_segments=2))
    rows = [
        registry.get_sample_value("streamr2_window_rows", {"model": "default", "segment": s})
        for s in ("", ODD, "b")
    ]
    assert (rows, registry.get_sample_value("streamr2_omitted_segments")) == ([6, 4, None], 1)


def test_scrapes_that_come_together_share_the_work(filled, monkeypatch):
    collector, reports, original = Collector(filled), [], MonitorReader.report

    def slow_report(*given):
        reports.append(time.sleep(0.3))
        return original(*given)

    monkeypatch.setattr(MonitorReader, "report", slow_report)
    with ThreadPoolExecutor(10) as pool:
        assert all(pool.map(lambda _: list(collector.collect()), range(10)))
    assert len(reports) <= 2


@needs_prometheus
def test_promtool_accepts_the_metrics_and_the_rules(filled):
    registry = CollectorRegistry()
    registry.register(Collector(filled))
    subprocess.run(["promtool", "check", "metrics"], input=generate_latest(registry), check=True)
    subprocess.run(
        ["promtool", "test", "rules", Path(__file__).with_name("alerts_test.yml")], check=True
    )


@needs_prometheus
def test_a_real_prometheus_scrapes_the_right_r2_and_runs_the_dashboard(filled, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def query(expression):
        with fetch(
            f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}", timeout=5
        ) as reply:
            return json.load(reply)["data"]["result"]

    with ExitStack() as cleanup:

        def start(*command, **options):
            process = cleanup.enter_context(subprocess.Popen(command, text=True, **options))
            cleanup.callback(process.kill)
            return process

        exporter = start(
            sys.executable, "-m", "streamr2", "serve", filled, "--port", "0", stderr=subprocess.PIPE
        )
        target = re.search(r"127\.0\.0\.1:\d+", exporter.stderr.readline())[0]
        job = {
            "job_name": "streamr2",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [target]}],
        }
        (tmp_path / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
        flags = [f"--config.file={tmp_path}/config.yml", f"--storage.tsdb.path={tmp_path}/data"]
        start("prometheus", *flags, f"--web.listen-address={address}")
        found, deadline = [], time.monotonic() + 60
        while not found and time.monotonic() < deadline:
            time.sleep(0.3)
            with suppress(OSError):
                found = query("streamr2_r2")
        r2 = {series["metric"].get("segment"): float(series["value"][1]) for series in found}
        assert r2 == pytest.approx({None: 121 / 131, ODD: 10 / 13, "b": 5 / 9}, rel=1e-14)
        for panel in json.loads((EXAMPLES / "dashboard.json").read_text(encoding="utf-8"))[
            "panels"
        ]:
            assert all(query(re.sub(r"\$\w+", ".*", one["expr"])) for one in panel["targets"])
