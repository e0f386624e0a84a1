"""The shipped monitoring files, and reading /metrics."""

import json

from prometheus_client.parser import text_string_to_metric_families

from tests.conftest import CHECKOUT

ALERTS = CHECKOUT / "monitoring" / "alerts.yml"
GRAFANA = CHECKOUT / "monitoring" / "grafana.json"


def grafana_queries():
    panels = json.loads(GRAFANA.read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel.get("targets", [])]


def samples_in(text):
    """By name without its prefix, and then the labels' values in the order of their names."""
    samples = [one for family in text_string_to_metric_families(text) for one in family.samples]
    named = [(one.name.removeprefix("streamrec_"), one.labels, one.value) for one in samples]
    return {
        (name, *map(labels.get, sorted(labels))) if labels else name: value
        for name, labels, value in named
    }
