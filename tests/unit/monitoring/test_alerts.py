"""The shipped alert rules and Grafana's queries, run by promtool."""

import json
import subprocess

import pytest

from tests.support.monitoring import ALERTS, grafana_queries

HOURS = 10  # The series have a sample a minute.
STATES = ("kafka_away", "starting", "frozen", "blocked", "catching_up", "joining", "ready")
LISTS = 'route="/recommendations"'


def steady(value):
    return f"{value}+0x{60 * HOURS}"


def growing(step, start=0):
    return f"{start}+{step}x{60 * HOURS}"


def in_state(state):
    return {f'state{{state="{one}"}}': steady(int(one == state)) for one in STATES}


def taking(fast, slow):
    """So many lists a minute within 100 ms, and within a second."""
    bounds = {"0.1": fast, "1.0": fast + slow, "+Inf": fast + slow}
    name = "http_request_duration_seconds_bucket"
    return {f'{name}{{{LISTS},le="{le}"}}': growing(count) for le, count in bounds.items()}


BUSY_DAY = {
    **in_state("ready"),
    "up": steady(1),
    "kafka_reachable": steady(1),
    "lag": steady(50),
    "event_age_seconds": steady(0),
    "checkpoint_age_seconds": steady(20),
    "checkpoint_failures_total": steady(1),
    "backup_failing": steady(0),
    "events_total": growing(60_000),
    'dead_letters_total{reason="missing field"}': growing(30),
    "expired_total": steady(0),
    "catalog_entries": growing(1, 1000),
    f'http_requests_total{{{LISTS},code="200"}}': growing(1000),
    f"http_errors_total{{{LISTS}}}": growing(1),
    **taking(1000, 1),
    'experiment_split_off{experiment="spring"}': steady(0),
}
NOTHING_HAPPENS = {
    "lag": steady(0),
    "event_age_seconds": growing(60, 30),
    "checkpoint_age_seconds": growing(60),
    "events_total": steady(5),
    'dead_letters_total{reason="missing field"}': growing(0.1),
    f'http_requests_total{{{LISTS},code="200"}}': steady(7),
    f"http_errors_total{{{LISTS}}}": steady(0),
    **taking(0, 0),
}
KAFKA_AWAY = NOTHING_HAPPENS | in_state("kafka_away") | {"kafka_reachable": steady(0)}
TAKING_TURNS = {'state{state="frozen"}': "1 0 " * 9, 'state{state="blocked"}': "0 1 " * 9}

# By name: how it differs from a busy day, and after so many minutes, the alerts that fire.
CASES = {
    "a busy day": ({}, {1: [], 90: []}),
    "a quiet night": (NOTHING_HAPPENS, {20: [], 60 * HOURS: []}),
    "the first event of the morning": (
        {"checkpoint_age_seconds": "30000 30060 0+0x60"},
        {1: [], 20: []},
    ),
    "a standby": (
        {"events_total": steady(0), 'dead_letters_total{reason="missing field"}': "_"},
        {90: []},
    ),
    "a long quiet": ({"event_age_seconds": growing(60, 43_000)}, {1: [], 5: ["NoEvents"]}),
    "a dead instance": ({"up": steady(0)}, {1: [], 3: ["Down"]}),
    "no instance": ({"up": "_"}, {3: ["Down"]}),
    "Kafka is away": (KAFKA_AWAY, {0: [], 2: ["KafkaAway"], 31: ["KafkaAway", "NotReady"]}),
    "a start without Kafka, from an old checkpoint": (
        KAFKA_AWAY | {"checkpoint_age_seconds": growing(60, 9000)},
        {20: ["KafkaAway"]},
    ),
    "a frozen loop": (in_state("frozen"), {1: [], 3: ["Stuck"]}),
    "frozen and blocked by turns": (in_state("frozen") | TAKING_TURNS, {3: ["Stuck"]}),
    "catching up": (in_state("catching_up"), {29: [], 31: ["NotReady"]}),
    "a growing lag": ({"lag": growing(1000, 200_000)}, {20: ["FallingBehind"]}),
    "a shrinking lag": ({"lag": "900000-1000x60"}, {20: []}),
    "bad records": (
        {'dead_letters_total{reason="invalid JSON"}': growing(900)},
        {20: ["DeadLetters"]},
    ),
    "lost records": ({"expired_total": "0+0x69 5+0x99"}, {69: [], 71: ["EventsLost"], 140: []}),
    "records lost at the start": ({"expired_total": steady(5)}, {1: ["EventsLost"], 70: []}),
    "a wiped catalog": ({"catalog_entries": "1000+0x9 10+0x99"}, {9: [], 16: ["CatalogShrank"]}),
    "a hung disk": ({"checkpoint_age_seconds": growing(60)}, {29: [], 32: ["CheckpointOld"]}),
    "a full disk": ({"checkpoint_failures_total": growing(2)}, {17: ["CheckpointOld"]}),
    "a store that is down": ({"backup_failing": steady(1)}, {29: [], 31: ["BackupFailing"]}),
    "failing lists": ({f"http_errors_total{{{LISTS}}}": growing(50)}, {12: ["HttpErrors"]}),
    "failing probes": (
        {
            'http_errors_total{route="/readyz"}': growing(12),
            'http_requests_total{route="/readyz",code="503"}': growing(12),
        },
        {12: []},
    ),
    "slow lists": (taking(900, 100), {12: ["HttpSlow"]}),
    "a shard that is down": (
        {'forwarded_total{outcome="failed"}': growing(50)},
        {12: ["ShardUnreachable"]},
    ),
    "a shard that restarts": (
        {'forwarded_total{outcome="failed"}': "0 0 90+0x99"},
        {12: [], 20: []},
    ),
    "too many updates": ({"updates_backlog": growing(100, 20_000)}, {20: ["UpdatesBehind"]}),
    "a split that is off": (
        {'experiment_split_off{experiment="spring"}': steady(1)},
        {31: ["SplitOff"]},
    ),
}


def run(promtool, tmp_path, command, document):
    (tmp_path / "input.yml").write_text(json.dumps(document))
    done = subprocess.run(
        [promtool, *command, tmp_path / "input.yml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def selector(series):
    name, _, labels = series.removesuffix("}").partition("{")
    prefix = "" if name == "up" else "streamrec_"
    return f'{prefix}{name}{{job="streamrec",instance="a",{labels}}}'


@pytest.mark.parametrize("case", CASES)
def test_just_the_right_alerts_fire(promtool, tmp_path, case):
    changes, firing = CASES[case]
    series = [
        {"series": selector(one), "values": values.strip()}
        for one, values in (BUSY_DAY | changes).items()
    ]
    checks = [
        {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": f"{minutes}m",
            "exp_samples": [
                {"labels": f'{{alertname="Streamrec{one}"}}', "value": 1} for one in names
            ],
        }
        for minutes, names in firing.items()
    ]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": checks}
    run(promtool, tmp_path, ["test", "rules"], {"rule_files": [str(ALERTS)], "tests": [test]})


def test_every_alert_has_a_case():
    tested = {name for _, firing in CASES.values() for names in firing.values() for name in names}
    assert len(tested) == ALERTS.read_text().count("- alert:")


def test_grafanas_queries_parse(promtool, tmp_path):
    queries = [query.replace("$__rate_interval", "1m") for query in grafana_queries()]
    rules = [{"record": f"panel:{at}", "expr": query} for at, query in enumerate(queries)]
    assert rules
    run(promtool, tmp_path, ["check", "rules"], {"groups": [{"name": "grafana", "rules": rules}]})
