import sys
from collections import Counter
from contextlib import redirect_stdout
from typing import Any

import click

from streamrec.cli.display import moment
from streamrec.cli.flags import KAFKA, with_settings
from streamrec.cli.terminal import print_json, printable
from streamrec.errors import Fault, InputError
from streamrec.kafka.admin import Admin
from streamrec.kafka.permissions import on_topic
from streamrec.service import checking
from streamrec.service.events.decoding import Decoder
from streamrec.service.settings import Settings


@click.command()
@with_settings(*KAFKA, "delivery", "urls")
@click.option(
    "--sample",
    type=click.IntRange(1, 100_000),
    default=20,
    metavar="N",
    help="How many of each input topic's latest records to show.  [default: 20]",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def check(settings: Settings, sample: int, as_json: bool) -> None:
    """Test access to Kafka, and show how the latest records would be read. It writes nothing.

    It fails if access is lacking, and not for records that would be skipped or rejected.
    """
    settings.plan()
    decoders = {topic: Decoder(settings, topic) for topic in settings.inputs}
    admin = Admin(settings)
    findings = list(checking.try_access(admin, settings))
    problems = {one.what: one.error for one in findings if one.error is not None}
    events: list[dict[str, Any]] = []
    with redirect_stdout(sys.stderr):  # A decoder may print.
        for topic, decoder in decoders.items():
            if not problems.keys() & {str(on_topic(settings, topic)), "Schema Registry"}:
                events += checking.sample(admin, decoder, topic, sample)
    if as_json:
        access = [{"what": one.what, "error": one.error and str(one.error)} for one in findings]
        print_json({"access": access, "events": events})
    else:
        for one in findings:
            click.echo(f"FAILED  {one.what}: {one.error}" if one.error else f"ok      {one.what}")
        click.echo("\n".join(["", *map(_line, events), _summary(events)]))
    for error in problems.values():
        kind = Fault if isinstance(error, Fault) else InputError
        raise kind(f"{len(problems)} of {len(findings)} checks failed: {error}")


def _line(event: dict[str, Any]) -> str:
    words = [f"{event['topic']}:{event['partition']}@{event['offset']}", f"{event['outcome']:<8}"]
    words += [event["reason"]] if "reason" in event else []
    shown = ("user", "guest", "item", "referrer", "weight")
    words += [f"{name}={event[name]}" for name in shown if name in event]
    if "timestamp" in event:
        words.append(moment(event["timestamp"]) + ("" if event["dated"] else " (Kafka's time)"))
    return printable("  ".join(words))


def _summary(events: list[dict[str, Any]]) -> str:
    counts = Counter(event["outcome"] for event in events).most_common()
    return ", ".join(f"{count:,} {outcome}" for outcome, count in counts) or "No records were read."
