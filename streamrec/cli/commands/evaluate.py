"""`streamrec evaluate`: compares models on a dataset."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import click
import polars as pl

from streamrec.api.export import FORMATS
from streamrec.cli.dataset_flags import ReadCatalog, catalog_option, dataset_options
from streamrec.cli.evaluation_flags import config_for, method_options
from streamrec.cli.flags import ENGINE, MODELS_NOTE, with_settings
from streamrec.cli.terminal import print_json, progress
from streamrec.config.settings import Settings
from streamrec.datasets import Dataset
from streamrec.errors import InputError, ServiceError
from streamrec.evaluation import table
from streamrec.evaluation.comparison import compare
from streamrec.evaluation.protocols import HORIZON, Method

_OUTPUT = click.Path(dir_okay=False, readable=False, writable=True, path_type=Path)
_COMPRESSIONS: dict[str, Literal["gzip", "zstd"]] = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}


@click.command(epilog=MODELS_NOTE)
@with_settings(*ENGINE)
@click.option(
    "--start",
    type=float,
    metavar="FRACTION",
    help="Learn all events, but score only those after this share of them.  [default: 0.1]",
)
@click.option(
    "--served/--no-served",
    default=None,
    help="Also score the list that each user was last given, which doubles the ranking.  "
    "[default: with several models or --report]",
)
@click.option(
    "--horizon",
    type=float,
    metavar="MINUTES",
    help="Give served lists' precision and recall over this long. It implies --served.  "
    "[default: 30]",
)
@click.option(
    "--cutoffs",
    multiple=True,
    metavar="N,N",
    help="Also give the measures of each list's first N items, up to --top.",
)
@click.option("--report", type=_OUTPUT, metavar="FILE.html", help="Write the table and plots.")
@click.option(
    "--per-event", type=_OUTPUT, metavar="FILE", help="Save each rank, as CSV, .jsonl or .parquet."
)
@catalog_option
@method_options
@dataset_options
def evaluate(
    settings: Settings,
    start: float | None,
    served: bool | None,
    horizon: float | None,
    cutoffs: tuple[str, ...],
    report: Path | None,
    per_event: Path | None,
    read_catalog: ReadCatalog,
    protocol: str | None,
    ties: str,
    sample: float,
    as_json: bool,
    read_dataset: Callable[[], Dataset],
) -> None:
    """Compare models on a dataset, with the service's engine and no Kafka.

    For each event it makes a list, checks it for the item that came, and then learns. An event
    is scored if its user is known and, without --repeats, its item is new to them. --batch 1
    learns after every event. Repeat --model to test others against the first.
    """
    if start is not None and not 0 <= start < 1:
        raise click.BadParameter("it must be at least 0 and below 1", param_hint="--start")
    if served is False and horizon is not None:
        raise click.UsageError("--horizon scores served lists, so it cannot go with --no-served")
    if served is None:
        is_wanted = len(settings.model) > 1 or report is not None
        served = horizon is not None or (is_wanted and protocol != "leave-one-out")
    flags = {
        "protocol": protocol,
        "start": start,
        "sample": sample,
        "ties": ties,
        "served": served,
        "horizon": HORIZON if horizon is None else horizon,
        "cutoffs": [cutoff for text in cutoffs for cutoff in text.split(",")],
    }
    method = Method.parse(flags, "")
    config = config_for(settings, method)
    for path in filter(None, [report, per_event]):
        if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise InputError(f"cannot write {path}: {path.parent} is not a folder open to writing")

    entries = read_catalog()
    dataset = read_dataset()
    with progress("Evaluating", len(dataset.events)) as advance:
        comparison = compare(dataset, config, method, settings.workers, advance, entries)
    if as_json:
        print_json(comparison.summary)
    else:
        click.echo(table.as_text(comparison.summary))
    if report:
        with _writing(report):
            comparison.write_report(report)
    if per_event:
        with _writing(per_event):
            _write_table(comparison.per_event(), per_event)


def _write_table(frame: pl.DataFrame, path: Path) -> None:
    compression = _COMPRESSIONS.get(path.suffix.lower())
    format_ = FORMATS.get((Path(path.stem) if compression else path).suffix.lower())
    if format_ == "parquet" and not compression:
        frame.write_parquet(path)
    else:
        write = frame.write_ndjson if format_ == "jsonl" else frame.write_csv
        write(path, compression=compression or "uncompressed", check_extension=False)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ServiceError(f"cannot write {path}: {error.strerror or error}") from None
