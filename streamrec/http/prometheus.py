"""The /metrics route's collector."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamrec.http.stats import Stats

_HELP = {
    "events": "Interactions answered.",
    "requests": "Request events answered.",
    "impressions": "Impression events counted.",
    "erasures": "Users erased.",
    "skipped": "Events ignored by type, duplicated, or older than their user's erasure.",
    "evicted_users": "Users forgotten to stay within the limits.",
    "evicted_items": "Items forgotten to stay within the limits.",
    "expired": "Offsets that retention removed before they were read.",
    "users": "Users remembered.",
    "items": "Items remembered.",
    "lag": "Offsets not yet answered in this instance's partitions.",
    "checkpoint_age_seconds": "Time since the last checkpoint. None is saved if nothing changes.",
    "checkpoint_failures": "Checkpoints and snapshots that could not be saved.",
    "backup_age_seconds": "Age of the last checkpoint backed up, or the time since the start.",
    "backup_failing": "1 if the last attempt at a backup failed.",
    "backup_failures": "Attempts at a backup that failed.",
}


class PrometheusCollector(Collector):
    """Presents `Stats` as Prometheus counters and gauges."""

    def __init__(self, stats: Stats) -> None:
        self._stats = stats

    def collect(self) -> Iterator[Metric]:
        stats = self._stats
        for name, total in {**stats.totals, **stats.losses}.items():
            if name != "dead_letters":
                yield CounterMetricFamily(f"streamrec_{name}", _HELP[name], total)
        for name, size in stats.sizes.items():
            yield GaugeMetricFamily(f"streamrec_{name}", _HELP[name], size)
        for name, value in stats.storage.items():
            family = CounterMetricFamily if name.endswith("_failures") else GaugeMetricFamily
            yield family(f"streamrec_{name}", _HELP[name], value)

        dead = CounterMetricFamily("streamrec_dead_letters", "Records rejected.", labels=["reason"])
        for reason, total in stats.reasons.items():
            dead.add_metric([reason], total)
        types = CounterMetricFamily(
            "streamrec_event_types", "Events by type, skipped ones too.", labels=["type", "meaning"]
        )
        for key, total in stats.types.items():
            types.add_metric(key, total)
        edges = GaugeMetricFamily("streamrec_edges", "Edges in a model.", labels=["model"])
        for model, size in stats.edges.items():
            edges.add_metric([model], size)
        labels = ["model", "measure"]
        hits = CounterMetricFamily(
            "streamrec_hits", "Scored events that were listed.", labels=labels
        )
        scored = CounterMetricFamily("streamrec_evaluated", "Events scored.", labels=labels)
        for key, (hit, evaluated) in stats.scores.items():
            hits.add_metric(key, hit)
            scored.add_metric(key, evaluated)
        yield from (dead, types, edges, hits, scored)
