"""Progress bars, signals and safe printing. Only results go to standard output."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click
import orjson


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], object]]:
    """Yields a function to call with each amount done."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total)
        yield lambda amount: bar.advance(task, amount)


def stop_on_signals() -> threading.Event:
    """An event that the first SIGTERM or Ctrl-C sets. A second Ctrl-C ends the process."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # From another thread, since the interrupted code may hold the event's own lock.
        threading.Thread(target=stop.set).start()

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)
    return stop


def print_json(value: Any) -> None:
    click.echo(orjson.dumps(value))


def printable(text: object) -> str:
    """Escape control characters, so that a terminal cannot act on users' text."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))
