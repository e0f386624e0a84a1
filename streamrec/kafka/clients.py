"""Making clients, and turning what they report into our logs and errors."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import structlog
from confluent_kafka import Consumer, KafkaError, KafkaException

from streamrec.errors import InputError
from streamrec.kafka.oauth import Tokens
from streamrec.kafka.settings import KafkaSettings

log = structlog.get_logger()

Client = TypeVar("Client")

DEFAULTS = {
    "client.id": "streamrec",
    # Starting over when all brokers are down can strand a client for good. It reconnects anyway.
    "metadata.recovery.strategy": "none",
    "reconnect.backoff.max.ms": 1000,
    "retry.backoff.ms": 10,
    "socket.nagle.disable": True,
}
# For a consumer that never joins the group. It has no use for a poll interval, but would refuse the
# member's if that were shorter than its own session.
OUTSIDE_GROUP = {"enable.auto.commit": False, "max.poll.interval.ms": 86_400_000}
_QUIET_SECONDS = 30
_tokens = cache(Tokens)


def create(
    kind: Callable[[dict[str, Any]], Client],
    settings: KafkaSettings,
    defaults: dict[str, Any],
    required: dict[str, Any] | None = None,
) -> Client:
    """Make a Kafka client.

    The user's properties beat `defaults`, and `required` beats theirs.
    """
    ours = {"bootstrap.servers": settings.bootstrap, "logger": _LogAdapter(settings)}
    if settings.oauth_callback:
        config = settings.kafka.get("sasl.oauthbearer.config")
        ours["oauth_cb"] = _tokens(settings.oauth_callback, config)
        defaults = defaults | {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER"}
    try:
        return kind(DEFAULTS | defaults | settings.kafka | ours | (required or {}))
    except KafkaException as error:
        raise InputError(f"[kafka] settings: {explain(settings, error.args[0])}") from None
    except (TypeError, ValueError) as error:
        raise InputError(f"[kafka] settings: {settings.redact(str(error))}") from None


def discard(consumer: Consumer) -> None:
    """Close one that is in trouble, without waiting: that may never end."""

    def close() -> None:
        with suppress(KafkaException):
            consumer.close()

    threading.Thread(target=close, daemon=True).start()


def explain(settings: KafkaSettings, error: KafkaError) -> str:
    return settings.redact(error.str())


class _LogAdapter(logging.Logger):
    """Passes librdkafka's lines on. While a broker is away it repeats itself, so we do not."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__("librdkafka", logging.DEBUG if "debug" in settings.kafka else logging.WARN)
        self._settings = settings
        self._quiet_until: dict[str, float] = {}

    def handle(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        facility, now = line.split(" ", 1)[0], time.monotonic()
        # One table of properties serves consumers and producers, and each ignores the other's.
        if facility == "CONFWARN":
            return
        if self.level == logging.DEBUG or now >= self._quiet_until.get(facility, 0):
            self._quiet_until[facility] = now + _QUIET_SECONDS
            log.warning("the Kafka client reports", line=self._settings.redact(line))
