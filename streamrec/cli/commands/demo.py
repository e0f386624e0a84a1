"""`streamrec demo`: runs the whole pipeline on an embedded broker."""

import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import click
import polars as pl

from streamrec import clock
from streamrec.catalog.entry import to_json
from streamrec.cli.display import decode_message, format_message
from streamrec.cli.flags import MODELS_NOTE, with_settings
from streamrec.cli.terminal import printable, stop_on_signals
from streamrec.config.settings import Settings
from streamrec.datasets import read_events
from streamrec.datasets.demo_shop import demo_catalog, demo_events
from streamrec.kafka.mock import MockAdmin, mock_cluster
from streamrec.kafka.tail import follow
from streamrec.logs import configure_logging
from streamrec.metric_names import COUNTS
from streamrec.service.bootstrap import Overrides, build_service
from streamrec.service.replay import producer_for, schedule, send_events
from streamrec.service.service import Service

_RATE = 2000  # events a second: the mock broker keeps only a few megabytes
_LIST_SECONDS = 0.4
_SHOP_EVENTS = 1_200_000
_DEFAULT_SECONDS = 60
# The demo's trends change about hourly in event time, so `trending` needs a short half-life.
_SHOP_SCENARIOS = {"trending": {"days": 0.02, "one_per": "product"}}


@click.command(epilog=MODELS_NOTE)
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option(
    "--seconds",
    type=click.FloatRange(0.1, 1e6),
    metavar="N",
    help=f"Send events for this long, and exit. Without it they are sent for {_DEFAULT_SECONDS} s, "
    "and in a terminal the pages then stay open until Ctrl-C.",
)
@with_settings("model", "top", "seed", "workers", "http")
def demo(settings: Settings, file: Path | None, seconds: float | None) -> None:
    """Watch the whole pipeline work, with nothing to set up.

    It starts an embedded broker, sends it FILE or a synthetic shop's clicks, runs the real
    service, and prints a few of its lists and all of its metrics. A storefront and the dashboard
    are on a free port of this machine, unless --http names another.
    """
    settings.engine_config()
    count, now = int((seconds or _DEFAULT_SECONDS) * _RATE), clock.now_ms()
    if file is None:
        dataset = demo_events(min(count, _SHOP_EVENTS), now, settings.seed)
    else:
        dataset = read_events([file], limit=count)
    click.echo(printable(f"Sending {dataset.description}, {_RATE:,} a second. Ctrl-C stops."))

    interrupted = stop_on_signals()
    with ExitStack() as resources:
        demo_settings = _mock_settings(settings, resources, {} if file else _SHOP_SCENARIOS)
        if file is None:
            _send_catalog(demo_settings, demo_catalog(now))
        service = build_service(
            demo_settings, resources, Overrides(), interrupted, connect=MockAdmin
        )
        configure_logging("warning")
        click.secho(_addresses(service), bold=True)
        stays_open = seconds is None and sys.stdin.isatty() and sys.stdout.isatty()
        _show(demo_settings, service, dataset.events, interrupted, stays_open)


def _addresses(service: Service) -> str:
    return f"The storefront is at {service.http.url}shop\nThe dashboard is at {service.http.url}"


def _mock_settings(settings: Settings, resources: ExitStack, scenarios: dict[str, Any]) -> Settings:
    """Settings for an embedded broker and a temporary state directory, never the user's own."""
    return Settings(
        **settings.model_dump(include={"model", "top", "seed", "workers"}),
        bootstrap=resources.enter_context(mock_cluster()),
        state_dir=Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="streamrec-"))),
        http=settings.http or "127.0.0.1:0",
        web=settings.web,
        scenarios=scenarios,
        delivery="at-least-once",
        kafka={"fetch.wait.max.ms": "10"},
    )


def _send_catalog(settings: Settings, entries: list[dict[str, Any]]) -> None:
    producer = producer_for(settings)
    messages = ((entry["item"].encode(), to_json(entry)) for entry in entries)
    producer.send_all(settings.topic("catalog"), messages)
    producer.flush()


def _ends(admin: MockAdmin, topic: str) -> Counter[int]:
    return Counter(admin.ends(topic, range(admin.topic(topic).partitions)))


def _show(
    settings: Settings,
    service: Service,
    events: pl.DataFrame,
    stop: threading.Event,
    stays_open: bool,
) -> None:
    admin, finish = MockAdmin(settings), threading.Event()
    with ExitStack() as stack:
        lists, metrics = (
            stack.enter_context(
                closing(follow(admin, settings.topic(role), last=None, forever=True))
            )
            for role in ("recommendations", "metrics")
        )
        threads = stack.enter_context(ThreadPoolExecutor(2))
        stack.callback(finish.set)
        serving = threads.submit(service.run, finish)
        due = schedule(events, _RATE, None)
        sending = threads.submit(sum, send_events(settings, events, due, stop))
        stack.callback(stop.set)

        totals, counted, next_list, is_through = service.http.totals, 0, 0.0, False
        topic, read = settings.topic("metrics"), Counter[int]()  # the next offset, by partition
        while not (serving.done() and _ends(admin, topic) <= read):
            records = next(lists)
            latest = decode_message("recommendations", records[-1]) if records else {}
            if latest.get("items") and time.monotonic() >= next_list:
                next_list = time.monotonic() + _LIST_SECONDS
                click.echo(format_message("recommendations", latest))
            for record in next(metrics):
                read[record.partition() or 0] = (record.offset() or 0) + 1
                message = decode_message("metrics", record)
                counted += message["events"] * (message["model"] == settings.model[0])
                click.secho(format_message("metrics", message), bold=True)
            # Not every event gets a list: a repeated view, for one, is skipped.
            processed = sum(totals[name] for name in COUNTS)
            if not is_through and sending.done() and processed >= sending.result():
                is_through = True
                if stays_open and not stop.is_set():
                    click.secho(f"All are sent. Ctrl-C stops.\n{_addresses(service)}", bold=True)
            if stop.is_set() or (is_through and not stays_open):
                finish.set()
        serving.result()
    click.echo(
        f"Answered {counted:,} events. The served hit rate is how often a user's next item was in "
        "the list last published for them; fresh is the same for a list made as they came back."
    )
