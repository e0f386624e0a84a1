"""Sending a dataset to the interactions topic, as a site would have."""

import threading
import time
from collections.abc import Iterator

import numpy as np
import polars as pl

from streamrec.config.events import FieldNames
from streamrec.config.settings import Settings
from streamrec.datasets.dataset import CONTEXT
from streamrec.datasets.event_types import IS_SKIPPED
from streamrec.errors import InputError
from streamrec.kafka.producer import Producer
from streamrec.preprocessing.times import FIRST_MILLISECONDS
from streamrec.state.arrays import F64

_CHUNK = 10_000


def sendable(events: pl.DataFrame, names: FieldNames) -> pl.DataFrame:
    """Drop the rows that are only logins, and guests' ids if `fields.user` has no path for them.

    The service cannot then find a user's guest ids, so each erasure is repeated for those.
    """
    if "guest" not in events.columns:
        return events
    is_event = ~IS_SKIPPED if "type" in events.columns else pl.col("item") != ""
    if len(names.user) > 1:
        return events.filter(is_event)
    if "type" not in events.columns:
        return events.filter(is_event).drop("guest")
    links = events.select("user", "guest").drop_nulls().unique(maintain_order=True)
    links = links.filter(pl.col("guest").is_in(events["user"].implode()))
    events = events.filter(is_event).drop("guest")
    more = events.filter(type="erase").join(links, "user", maintain_order="left_right")
    events = pl.concat([events, more.with_columns(user="guest").drop("guest")])
    return events.sort("timestamp", maintain_order=True)


def topic_for(settings: Settings, events: pl.DataFrame) -> str:
    """The interactions topic, or for erasures alone the first topic that obeys them."""
    if not are_erasures(events):
        return settings.topic("interactions")
    if not settings.topics_that_may_erase:
        raise InputError(
            "these are erasures, and no input topic obeys any. Name one that only your servers "
            "can write to in erase_from."
        )
    return settings.topics_that_may_erase[0]


def are_erasures(events: pl.DataFrame) -> bool:
    return "type" in events.columns and events["type"].eq_missing("erase").all()


def schedule(events: pl.DataFrame, rate: float | None, speed: float | None) -> F64:
    """When each event is due, in seconds from the start."""
    if rate is not None:
        return np.arange(len(events)) / rate
    if speed is not None:
        times = events["timestamp"].to_numpy()
        due: F64 = (times - times[0]) / (1000 * speed)
        return due
    return np.zeros(len(events))


def producer_for(settings: Settings) -> Producer:
    """For sending a file: a retry neither repeats nor reorders, where the broker allows."""
    required = {"enable.idempotence": True} if settings.delivery == "exactly-once" else {}
    return Producer(settings, {"message.timeout.ms": 60_000}, required)


def send_events(
    settings: Settings, events: pl.DataFrame, due: F64, stop: threading.Event
) -> Iterator[int]:
    """Yields each amount sent, and ends once Kafka has them all.

    Kafka's own record time stays at now, or retention would delete old clicks as they arrive.
    """
    producer = producer_for(settings)
    topic, began = topic_for(settings, events), time.monotonic()
    for start in range(0, len(events), _CHUNK):
        messages = _messages(events.slice(start, _CHUNK), settings.fields)
        times, sent = due[start : start + _CHUNK], 0
        while sent < len(messages) and not stop.wait(times[sent] - (time.monotonic() - began)):
            ready = max(int(np.searchsorted(times, time.monotonic() - began, "right")), sent + 1)
            producer.send_all(topic, messages[sent:ready])
            yield ready - sent
            sent = ready
        if stop.is_set():
            break
    producer.flush()


def _messages(events: pl.DataFrame, names: FieldNames) -> list[tuple[bytes, bytes]]:
    columns = {name: pl.col(name) for name in events.columns}
    # A number this small would be read as seconds.
    if (events["timestamp"] < FIRST_MILLISECONDS).any():
        moments = pl.from_epoch("timestamp", "ms")
        columns["timestamp"] = moments.dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ")
    named = {name: its for name, its in names if name != "context"}
    named["guest"] = names.user[-1:]
    for name in columns:
        if name.startswith(CONTEXT):
            inner = name.removeprefix(CONTEXT)
            named[name] = names.context_values.get(inner) or [
                f"{path}.{inner}" for path in names.context_object or ["context"]
            ]
    paths = {name: min(its, key=lambda path: "[]" in path) for name, its in named.items()}
    if "[]" in paths["item"]:
        raise InputError("replay cannot write a list. Add a plain path to fields.item.")
    body = _nested({paths.get(name, name): column for name, column in columns.items()})
    return events.select(
        key=pl.col("user").cast(pl.Binary), value=body.struct.json_encode().cast(pl.Binary)
    ).rows()


def _nested(columns: dict[str, pl.Expr]) -> pl.Expr:
    """An object with each column at its dotted path."""
    inner: dict[str, dict[str, pl.Expr]] = {}
    for path, column in columns.items():
        name, _, rest = path.partition(".")
        inner.setdefault(name, {})[rest] = column
    return pl.struct(
        (within[""] if "" in within else _nested(within)).alias(name)
        for name, within in inner.items()
    )
