"""The alert rules and the dashboard, under the real Prometheus."""

import json
import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import esker
import pytest
from harness import ROOT, Daemon, eventually, free_port, http_get

RULES = ROOT / "monitoring/alerts.yml"
ALERTS = re.findall(r"alert: (\w+)", RULES.read_text())
DASHBOARD = (ROOT / "monitoring/dashboard.json").read_text()
MANUAL = (ROOT / "docs/guides/monitoring.md").read_text()
METRICS = (ROOT / "docs/reference/metrics.md").read_text()

# A healthy daemon: each series' first value, and its growth in a minute.
HEALTHY = {
    'up{job="esker"}': "1+0",
    "esker_stalled_cores": "0+0",
    'esker_errors_total{code="corruption"}': "0+0",
    'esker_errors_total{code="disk-full"}': "3+0",
    'esker_errors_total{code="internal-error"}': "0+0",
    'esker_errors_total{code="not-found"}': "0+100",
    "esker_disk_size_bytes": "1000000+0",
    "esker_disk_free_bytes": "500000-10",
    "esker_maintenance_failing": "0+0",
    "esker_flush_lag_seconds": "30+0",
    "esker_replay_backlog_bytes": "1e8+0",
    "esker_safe_ts_lag_seconds": "0.1+0",
    "esker_view_lag_seconds": "10+0",
    "esker_sync_lag_seconds": "3+0",
    "esker_store_unreachable": "0+0",
    "esker_store_lag_seconds": "0.2+0",
    "esker_store_unrecovered_collections": "0+0",
    'esker_store_role{role="writer"}': "1+0",
    'esker_store_role{role="superseded"}': "0+0",
    'esker_store_standby{instance="a"}': "1+0",
    'esker_store_standby{instance="b"}': "1+0",
    'esker_store_holds_lease{instance="a"}': "1+0",
    'esker_store_holds_lease{instance="b"}': "0+0",
    'esker_store_unreachable{instance="b"}': "0+0",
    'esker_store_role{instance="a",role="superseded"}': "1+0",
    'esker_writer_epoch{instance="a"}': "7+0",
    "esker_memory_pressure": "2+0",
    "esker_spill_used_bytes": "50+0",
    "esker_spill_budget_bytes": "100+0",
    'esker_sync_seconds_bucket{le="0.001"}': "0+1000",
    'esker_sync_seconds_bucket{le="1"}': "0+1000",
    'esker_sync_seconds_bucket{le="+Inf"}': "0+1000",
    "esker_chain_length": "400+0",
    "esker_stored_bytes": "1e11+0",
    "esker_retained_bytes": "2e9+0",
    "esker_evictions_total": "0+60",
    "esker_connections": "50+0",
    "esker_max_connections": "100+0",
    "esker_reload_failed": "0+0",
}
TROUBLES = [
    ("EskerDown", 'up{job="esker"}', "0+0"),
    ("EskerCoreStalled", "esker_stalled_cores", "1+0"),
    ("EskerCorruption", 'esker_errors_total{code="corruption"}', "0+1"),
    ("EskerInternalError", 'esker_errors_total{code="internal-error"}', "0+1"),
    ("EskerRecoveryLagging", "esker_store_unrecovered_collections", "2+0"),
    ("EskerWritesFailing", 'esker_errors_total{code="disk-full"}', "0+1"),
    ("EskerDiskFilling", "esker_disk_free_bytes", "50000+0"),
    ("EskerDiskFilling", "esker_disk_free_bytes", "900000-4000"),
    ("EskerMaintenanceFailing", "esker_maintenance_failing", "1+0"),
    ("EskerFlushLagging", "esker_flush_lag_seconds", "0+60"),
    ("EskerReplayBacklog", "esker_replay_backlog_bytes", "6e9+0"),
    ("EskerReadsLagging", "esker_safe_ts_lag_seconds", "20+0"),
    ("EskerViewLagging", "esker_view_lag_seconds", "0+60"),
    ("EskerSyncLagging", "esker_sync_lag_seconds", "0+60"),
    ("EskerStoreUnreachable", "esker_store_unreachable", "1+0"),
    ("EskerStoreLagging", "esker_store_lag_seconds", "0+60"),
    ("EskerWriterSuperseded", 'esker_store_role{role="superseded"}', "1+0"),
    ("EskerNoWriter", 'esker_store_holds_lease{instance="a"}', "0+0"),
    ("EskerNoStandby", 'esker_store_standby{instance="b"}', "0+0"),
    ("EskerFailingOverOften", 'esker_writer_epoch{instance="a"}', "7+1"),
    ("EskerWritersHeldBack", "esker_memory_pressure", "3+0"),
    ("EskerSpillFilling", "esker_spill_used_bytes", "90+0"),
    ("EskerSlowSyncs", 'esker_sync_seconds_bucket{le="0.001"}', "0+900"),
    ("EskerLongChain", "esker_stored_bytes", "1e10+0"),
    ("EskerSetsRetained", "esker_retained_bytes", "2e11+0"),
    ("EskerCollectionsChurning", "esker_evictions_total", "0+6000"),
    ("EskerConnectionsRunningOut", "esker_connections", "95+0"),
    ("EskerReloadFailed", "esker_reload_failed", "1+0"),
]


def test_each_trouble_raises_its_own_alert_and_health_raises_none(tmp_path: Path) -> None:
    def case(changes: dict[str, str], alerts: list[str]) -> dict[str, Any]:
        series = [{"series": key, "values": f"{it}x90"} for key, it in (HEALTHY | changes).items()]
        firing = {
            "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "90m",
            "exp_samples": [{"labels": f'{{alertname="{it}"}}', "value": 1} for it in alerts],
        }
        return {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}

    cases = [case({}, [])] + [case({series: it}, [alert]) for alert, series, it in TROUBLES]
    suite = {"rule_files": [str(RULES)], "evaluation_interval": "5m", "tests": cases}
    (path := tmp_path / "suite.yml").write_text(json.dumps(suite))
    subprocess.run(["promtool", "test", "rules", path], check=True)
    assert {alert for alert, _, _ in TROUBLES} == set(ALERTS)
    assert set(re.findall(r"`(Esker\w+)`", MANUAL)) == set(ALERTS)


@pytest.fixture
def query(daemon: Daemon, tmp_path: Path) -> Iterator[Callable[[str], list[Any]]]:
    """Asks a Prometheus that scrapes a daemon at work."""
    daemon.start(f"--http=127.0.0.1:0 --store=file://{tmp_path}/store")
    db = esker.connect(daemon.socket)
    db.create("docs", fields={"t": "text"}).put("k", {"t": "sand"})
    job = {"job_name": "esker", "static_configs": [{"targets": [daemon.address("http://")]}]}
    settings = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    address = f"127.0.0.1:{free_port()}"
    line = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]

    def ask(expression: str) -> list[Any]:
        status, body = http_get(f"{address}/api/v1/query?query={quote(expression)}")
        assert status == 200, f"{expression}: {body}"
        return list(json.loads(body)["data"]["result"])

    def has_seen_an_error() -> bool:
        with pytest.raises(esker.errors.CollectionNotFound):
            db["absent"].count()
        return bool(ask("rate(esker_errors_total[1m]) > 0"))

    with subprocess.Popen([*line, f"--web.listen-address={address}"]) as prometheus:
        try:
            eventually(lambda: http_get(f"{address}/-/ready")[0] == 200)
            eventually(has_seen_an_error)
            yield ask
        finally:
            prometheus.kill()


def test_every_metric_that_is_named_exists(query: Callable[[str], list[Any]]) -> None:
    for selector in re.findall(r"\besker_\w+(?:\{.*?\})?", RULES.read_text()):
        assert query(selector), selector

    board = DASHBOARD.replace("$__rate_interval", "1m").replace("$collection", ".*")
    board = board.replace("$instance", query("up")[0]["metric"]["instance"])
    targets = [it for panel in json.loads(board)["panels"] for it in panel.get("targets", [])]
    assert len(targets) > 10
    for target in targets:
        found = query(target["expr"])
        labels = re.findall(r"\{\{(\w+)\}\}", target["legendFormat"])
        assert found and set(labels) <= set(found[0]["metric"]), target

    def families(text: str) -> set[str]:
        return {re.sub("_(bucket|sum|count)$", "", it) for it in re.findall(r"\besker_\w+", text)}

    served = families(" ".join(it["metric"]["__name__"] for it in query('{job="esker"}')))
    assert families(DASHBOARD) <= served == families(METRICS)
