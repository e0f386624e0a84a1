"""A dry run: may the service do what it needs to, and what would it make of the latest records."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from streamrec.config.settings import Settings
from streamrec.errors import InputError, Rejected, ServiceError
from streamrec.kafka.admin import Admin, MissingTopic, retry
from streamrec.kafka.group.committer import TransactionalCommitter
from streamrec.kafka.permissions import on_group, on_topic, on_transactions
from streamrec.kafka.tail import follow
from streamrec.pipeline.decoding import Decoder, envelope_of, registry_of
from streamrec.pipeline.events import Event
from streamrec.preprocessing.shares import implausible_shares
from streamrec.preprocessing.types import Action
from streamrec.preprocessing.values import UNDATED
from streamrec.service.sharding.requirements import require_keyed

# Transaction markers and aborted records take offsets too.
_SPARE_OFFSETS = 100
# Types and shares are counted over at least this many of each topic's latest records.
SURVEYED_RECORDS = 1000


@dataclass(frozen=True)
class CheckResult:
    """One thing that was tried, and what went wrong, if anything."""

    what: str
    error: InputError | ServiceError | None


def try_access(admin: Admin, settings: Settings) -> Iterator[CheckResult]:
    """Each thing that the service needs. Nothing is produced or committed, and no group joined."""
    trials: dict[str, Callable[[], object]] = {
        str(on_topic(settings, name)): partial(_topic, admin, name) for name in settings.all_topics
    }
    trials[str(on_group(settings))] = partial(retry, partial(admin.member_names, settings.group))
    if settings.delivery == "exactly-once":
        # An id of its own, so that no running instance is fenced.
        transactions = partial(TransactionalCommitter, settings, "check", 1_000_000)
        trials[str(on_transactions(settings))] = partial(retry, transactions)
    if not settings.shard.is_whole:
        trials[f"input for {settings.shard.total} shards"] = partial(require_keyed, admin, settings)
        for name in map(settings.topic, ("state", "updates")):
            trials[f"Read and Write on topic {name}"] = partial(admin.require_read_write, name)
        for group in (shard.group(settings.prefix) for shard in settings.shard.ancestors()):
            trials[f"Describe on group {group}"] = partial(
                retry, partial(admin.member_names, group)
            )
    if registry := registry_of(settings, settings.inputs[0]):
        trials["Schema Registry"] = registry.probe
    for what, trial in trials.items():
        try:
            trial()
        except (InputError, ServiceError) as error:
            yield CheckResult(what, error)
        else:
            yield CheckResult(what, None)


def state_topic_warning(admin: Admin) -> str | None:
    """What stands in the way of the state topic. It is no failure, since `run` can do without."""
    name = admin.settings.topic("state")
    try:
        admin.require_read_write(name)
        admin.topic(name)
    except MissingTopic:
        return f"the topic {name} does not exist. `run` creates it if it may, or goes on without."
    except (InputError, ServiceError) as error:
        return f"`run` would go on without the topic {name}: {error}"
    return None


def sample(
    admin: Admin, decoder: Decoder, topic: str, count: int
) -> Iterator[list[dict[str, Any]]]:
    """For each of the topic's latest `count` records, what becomes of its events."""
    batches = follow(admin, topic, last=count + _SPARE_OFFSETS, forever=False)
    records: list[Any] = []
    for batch in batches:
        records = sorted([*records, *batch], key=lambda record: record.timestamp()[1])[-count:]
    for record in records:
        source = {"topic": topic, "partition": record.partition(), "offset": record.offset()}
        try:
            found = decoder.decode(record.value(), envelope_of(record))
        except Rejected as reason:
            yield [source | {"outcome": "rejected", "reason": str(reason)}]
            continue
        events = found if isinstance(found, list) else [found]
        yield [source | _described(event, record.timestamp()[1]) for event in events]


def count_types(events: list[dict[str, Any]], settings: Settings) -> list[dict[str, Any]]:
    """Each type among sampled events with its count and its meaning, the commonest first."""
    counts = Counter(event["type"] for event in events if "type" in event)
    resolve = settings.event_types().resolve
    return [
        {"type": name, "count": count, "meaning": resolve(name).description}
        for name, count in counts.most_common()
    ]


def dominant_users(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The ids that have an implausible share of the sampled events that are learned."""
    counts = Counter(event["user"] for event in events if event["outcome"] == "learned")
    return [{"user": user, "share": share} for user, share in implausible_shares(counts).items()]


def _described(event: Event, stamp: int) -> dict[str, Any]:
    ids = {name: getattr(event, name).decode() for name in ("user", "guest", "item", "referrer")}
    named = {name: text for name, text in (ids | {"type": event.type}).items() if text}
    if event.skip_reason:
        return {"outcome": "skipped", "reason": event.skip_reason} | named
    action = event.treatment.action
    described = {
        "outcome": "learned" if action is Action.INTERACTION else action.name.lower()
    } | named
    if action is Action.INTERACTION:
        described["weight"] = event.treatment.weight
        if event.value:
            described["value"] = None if math.isnan(event.value) else event.value
    is_dated = event.time != UNDATED
    return described | {"timestamp": event.time if is_dated else stamp, "dated": is_dated}


def _topic(admin: Admin, name: str) -> None:
    admin.require_access([name])
    admin.topic(name)
