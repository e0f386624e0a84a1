"""`streamrec check`: a dry run that tests access to Kafka and decodes the latest records."""

import sys
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import chain
from typing import Any

import click

from streamrec.cli.catalog_topic import read_catalog_topic
from streamrec.cli.display import format_time
from streamrec.cli.flags import KAFKA, json_option, with_settings
from streamrec.cli.terminal import print_json, printable
from streamrec.config.settings import Settings
from streamrec.engine import Engine, EngineConfig
from streamrec.errors import InputError, ServiceError
from streamrec.kafka.admin import Admin
from streamrec.kafka.permissions import on_topic
from streamrec.models.registry import ModelSpec
from streamrec.pipeline.decoding import Decoder
from streamrec.pipeline.preprocessor import BAD_VALUES
from streamrec.preprocessing.shares import ADVICE
from streamrec.preprocessing.types import NO_TYPE
from streamrec.service import preflight


@click.command()
@with_settings(*KAFKA, "shard", "delivery", "urls")
@click.option(
    "--sample",
    type=click.IntRange(1, 100_000),
    default=20,
    metavar="N",
    help="How many of each input topic's latest records to show.  [default: 20]",
)
@json_option
def check(settings: Settings, sample: int, as_json: bool) -> None:
    """Test access to Kafka, and show how the latest records would be read. It writes nothing.

    It fails if access is lacking or a scenario does not fit the catalog, and not for records that
    would be skipped or rejected.
    """
    config = settings.service_config()
    config.check_models()
    decoders = {topic: Decoder(settings, topic) for topic in settings.inputs}
    admin = Admin(settings)
    checks = list(preflight.try_access(admin, settings))
    warnings: list[str] = []
    if not any(one.error for one in checks):
        checks += _check_scenarios(admin, config, warnings.append)
    failures = {one.what: one.error for one in checks if one.error is not None}
    if not failures and (warning := preflight.state_topic_warning(admin)):
        warnings.append(warning)
    if not settings.topics_that_may_erase:
        warnings.append("no input may erase users. Name a trusted topic in erase_from.")

    readable = {
        topic: decoder
        for topic, decoder in decoders.items()
        if failures.keys().isdisjoint([str(on_topic(settings, topic)), "Schema Registry"])
    }
    shown, surveyed = _latest_events(admin, readable, sample)
    types = count_types(surveyed, settings)
    if types:
        warnings += settings.unseen_type_warnings(one["type"] for one in types)
    if bad_values := sum(event.get("value", 0) is None for event in surveyed):
        warnings.append(f"{BAD_VALUES}: {bad_values:,} of the latest {len(surveyed):,} events")

    report = {
        "access": [{"what": one.what, "error": one.error and str(one.error)} for one in checks],
        "warnings": warnings,
        "events": shown,
        "types": types,
        "dominant_users": preflight.dominant_users(surveyed),
    }
    (print_json if as_json else _print_text)(report)
    if first := next(iter(failures.values()), None):
        kind = ServiceError if isinstance(first, ServiceError) else InputError
        raise kind(f"{len(failures)} of {len(checks)} checks failed: {first}")


def _latest_events(
    admin: Admin, decoders: dict[str, Decoder], sample: int
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The events of each topic's last `sample` records, and a larger sample for statistics."""
    shown: list[dict[str, Any]] = []
    surveyed: list[dict[str, Any]] = []
    count = max(sample, preflight.SURVEYED_RECORDS)
    with redirect_stdout(sys.stderr):  # A decoder may print.
        for topic, decoder in decoders.items():
            records = list(preflight.sample(admin, decoder, topic, count))
            shown += chain.from_iterable(records[-sample:])
            surveyed += chain.from_iterable(records)
    return shown, surveyed


def count_types(sampled: list[dict[str, Any]], settings: Settings) -> list[dict[str, Any]]:
    """Count the events by type, without the records that a decoder or `[only]` skipped."""
    own_reason = settings.event_types().resolve(None).skip_reason
    events = [
        one for one in sampled if one.get("type") != NO_TYPE or one.get("reason", "") == own_reason
    ]
    return preflight.count_types(events, settings)


def _check_scenarios(
    admin: Admin, config: EngineConfig, warn: Callable[[str], object]
) -> list[preflight.CheckResult]:
    """Test the fields that each configured scenario names against the catalog topic."""
    problems: dict[str, str] = {}
    if any(one.reads_catalog or one.promote for one in config.scenarios.values()):
        # No model has to be compiled, and nothing indexed, to learn the fields' types.
        bare = replace(config, models=(ModelSpec.parse("popular"),), scenarios={})
        with Engine(bare.for_evaluation()) as engine:
            read_catalog_topic(admin, engine)
            if engine.free_catalog_entries == config.limits.entries:
                warn("the catalog is empty, so the scenarios' fields are untested. Load it first.")
            problems = engine.query_engine().scenario_problems(config.scenarios)
    return [
        preflight.CheckResult(
            f"scenario {name.replace('@', ' in the arm ')} ({scenario.kind})",
            InputError(problems[name]) if name in problems else None,
        )
        for name, scenario in config.scenarios.items()
        if not name.startswith("@")
    ]


def _print_text(report: dict[str, Any]) -> None:
    for one in report["access"]:
        what, error = one["what"], one["error"]
        click.echo(f"FAILED  {what}: {error}" if error else f"ok      {what}")
    for warning in report["warnings"]:
        click.echo(f"WARNING {warning}")
    lines = ["", *map(_format_event, report["events"]), _format_outcomes(report["events"])]
    click.echo("\n".join([*lines, *_format_statistics(report["types"], report["dominant_users"])]))


def _format_event(event: dict[str, Any]) -> str:
    words = [f"{event['topic']}:{event['partition']}@{event['offset']}", f"{event['outcome']:<8}"]
    words += [event["reason"]] if "reason" in event else []
    shown = ("user", "guest", "item", "referrer", "weight", "value")
    words += [f"{name}={event[name]}" for name in shown if name in event]
    if "timestamp" in event:
        words.append(
            format_time(event["timestamp"]) + ("" if event["dated"] else " (Kafka's time)")
        )
    return printable("  ".join(words))


def _format_statistics(types: list[dict[str, Any]], users: list[dict[str, Any]]) -> list[str]:
    lines = [f"{one['count']:>9,}  {one['type']}: {one['meaning']}" for one in types]
    if lines:
        lines[:0] = ["", f"Types in the latest {sum(one['count'] for one in types):,} events:"]
    for one in users:
        share = f"{one['share']:.0%} of the learned events"
        lines += ["", f"The user id {one['user']!r} has an implausible share, {share}. {ADVICE}"]
    return list(map(printable, lines))


def _format_outcomes(events: list[dict[str, Any]]) -> str:
    counts = Counter(event["outcome"] for event in events).most_common()
    return ", ".join(f"{count:,} {outcome}" for outcome, count in counts) or "No records were read."
