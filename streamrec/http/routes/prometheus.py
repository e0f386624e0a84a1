"""The /metrics route's collector. Its names are listed in docs/guides/monitoring.md."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from streamrec.http.backend import Backend
from streamrec.http.monitoring.health import Health, State
from streamrec.http.monitoring.stats import Stats
from streamrec.http.monitoring.traffic import BOUNDS, Traffic

# By name, without the prefix. Counters end in `_total`.
_HELP = {
    "state": "1 for the state that the instance is in.",
    "uptime_seconds": "Time since the start.",
    "kafka_reachable": "1 if Kafka has just answered, with a leader for each input partition.",
    "kafka_age_seconds": "Time since Kafka was last reachable.",
    "loop_age_seconds": "Time since the main loop last turned.",
    "commit_age_seconds": "Time since any instance of the group last moved its offsets.",
    "event_age_seconds": "Time since an interaction was last learned.",
    "checkpoint_age_seconds": "Age of the last checkpoint. None is saved while nothing changes.",
    "checkpoint_failures_total": "Checkpoints and snapshots that could not be saved.",
    "backup_age_seconds": "Age of the last checkpoint that was backed up.",
    "backup_failing": "1 if the last attempt at a backup failed.",
    "backup_failures_total": "Attempts at a backup that failed.",
    "partitions": "Partitions that this instance publishes for.",
    "lag": "Offsets not yet answered in this instance's partitions.",
    "backlog": "Offsets in all partitions not yet both learned here and committed by the group.",
    "updates_applied_total": "Other shards' events that have been learned from.",
    "updates_backlog": "Offsets of the updates topic not yet applied.",
    "forwarded_total": "Requests for other shards' users. One that failed got a guest's list.",
    "events_total": "Interactions answered.",
    "requests_total": "Request events answered.",
    "impressions_total": "Impression events counted.",
    "erasures_total": "Users erased.",
    "skipped_total": "Events ignored by type, duplicated, or older than their user's erasure.",
    "evicted_users_total": "Users forgotten to stay within the limits.",
    "evicted_items_total": "Items forgotten to stay within the limits.",
    "expired_total": "Offsets that retention removed before they were read.",
    "dead_letters_total": "Records rejected.",
    "event_types_total": "Events by type, skipped ones too.",
    "users": "Users remembered.",
    "items": "Items remembered.",
    "catalog_entries": "Entries in the catalog.",
    "edges": "Edges in a model.",
    "published": "1 for the model whose lists are published, and 0 for challengers.",
    "hits_total": "Scored events that were listed.",
    "evaluated_total": "Events scored.",
    "http_requests_total": "HTTP requests answered, by all processes.",
    "http_errors_total": "HTTP requests answered with a status of 500 or more.",
    "http_request_duration_seconds": "Time from reading a request's headers to responding.",
    "experiment_users": "Users in an arm.",
    "experiment_conversions": "Users in an arm who reached the goal.",
    "experiment_value": "The value of an arm's goal events.",
    "experiment_difference": "An arm's mean less the control's, with its 95% interval's bounds.",
    "experiment_winner": "1 for the arm that has won.",
    "experiment_split_off": "1 if the arms' users do not fit their shares.",
    "experiment_list_impressions": "Impressions that named a list.",
    "experiment_list_clicks": "Interactions that named a list.",
    "experiment_list_value": "Value attributed to lists.",
}
# Until one of these first happens, its age is counted from the start.
_FROM_THE_START = ("kafka", "loop", "commit", "event")

Samples = Iterable[tuple[Any, ...]]  # each has its labels' values, and then its own


class PrometheusCollector(Collector):
    """Presents the backend's figures as they are at the moment of the scrape."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def collect(self) -> Iterator[Metric]:
        yield from _health(self._backend.health)
        yield from _stats(self._backend.stats)
        yield from _traffic(self._backend.traffic)
        yield _family("forwarded", "outcome", self._backend.forwarder.counts().items())
        if result := self._backend.experiment():
            yield from _experiment(result)


def _health(health: Health) -> Iterator[Metric]:
    state, figures = health.state(), health.figures()
    yield _family("state", "state", [(one, one is state) for one in State])
    ages = {f"{name}_age_seconds": figures.get("uptime_seconds", 0) for name in _FROM_THE_START}
    yield from _unlabelled(ages | figures)


def _stats(stats: Stats) -> Iterator[Metric]:
    totals = {**stats.totals, **stats.losses}
    del totals["dead_letters"]
    yield from _unlabelled({**totals, **stats.sizes})
    kinds, edges = stats.dead_letters.by_kind.items(), stats.edges.items()
    yield _family("dead_letters", "reason", [(kind, counts.total()) for kind, counts in kinds])
    yield _family("event_types", "type meaning", [(*key, n) for key, n in stats.types.items()])
    yield _family("edges", "model", edges)
    yield _family("published", "model", [(one, at == 0) for at, one in enumerate(stats.edges)])
    rates = [(key, rate) for key, rate in stats.hit_rates.items() if rate.evaluated]
    yield _family("hits", "model measure", [(*key, rate.hits) for key, rate in rates])
    yield _family("evaluated", "model measure", [(*key, rate.evaluated) for key, rate in rates])


def _traffic(traffic: Traffic) -> Iterator[Metric]:
    requests, errors, name = [], [], "http_request_duration_seconds"
    durations = HistogramMetricFamily(f"streamrec_{name}", _HELP[name], labels=["route"])
    for route, codes, buckets, seconds in traffic.by_route():
        requests += [(route, code, count) for code, count in codes.items()]
        errors.append((route, sum(count for code, count in codes.items() if code >= 500)))
        bounds = [*map(str, BOUNDS), "+Inf"]
        durations.add_metric([route], [*zip(bounds, buckets, strict=True)], seconds)
    yield _family("http_requests", "route code", requests)
    yield _family("http_errors", "route", errors)
    yield durations


def _experiment(result: dict[str, Any]) -> Iterator[Metric]:
    """All are gauges, since an erased user leaves the sums."""
    arms, lists = result["arms"], result["lists"]

    def family(name: str, labels: str, samples: Samples) -> Metric:
        named = [(result["name"], *sample) for sample in samples]
        return _family(f"experiment_{name}", f"experiment {labels}", named)

    for name in ("users", "conversions"):
        yield family(name, "arm", [(arm["arm"], arm[name]) for arm in arms])
    yield family("value", "arm", [(arm["arm"], arm["value"] * arm["users"]) for arm in arms])
    yield family("winner", "arm", [(arm["arm"], arm["arm"] == result["winner"]) for arm in arms])
    yield family("split_off", "", [(result["split_is_off"],)])
    differences = [
        (arm["arm"], measure, bound, lift[key])
        for arm in arms[1:]
        for measure in ("conversion", "value")
        if (lift := arm[f"{measure}_lift"])
        for bound, key in (("estimate", "difference"), ("low", "low"), ("high", "high"))
    ]
    yield family("difference", "arm measure bound", differences)
    for name in ("impressions", "clicks", "value"):
        samples = [(one["scenario"], one["arm"], one[name]) for one in lists]
        yield family(f"list_{name}", "scenario arm", samples)


def _unlabelled(values: Mapping[str, float]) -> Iterator[Metric]:
    return (_family(name, "", [(value,)]) for name, value in values.items())


def _family(name: str, labels: str, samples: Samples) -> Metric:
    """A counter or a gauge, as `_HELP` has it. `labels` are separated by spaces."""
    is_gauge = name in _HELP
    kind = GaugeMetricFamily if is_gauge else CounterMetricFamily
    help_text = _HELP[name if is_gauge else f"{name}_total"]
    family = kind(f"streamrec_{name}", help_text, labels=labels.split())
    for *values, value in samples:
        family.add_metric([*map(str, values)], float(value))
    return family
