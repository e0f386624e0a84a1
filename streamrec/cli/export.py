"""`streamrec export`: writes every user's list to a file."""

import csv
import sys
from pathlib import Path

import click

from streamrec import clock
from streamrec.api.export import ListTable, format_of
from streamrec.catalog.file import read_attributes
from streamrec.cli.catalog_topic import read_catalog_topic
from streamrec.cli.flags import KAFKA, with_settings
from streamrec.cli.terminal import progress
from streamrec.config.settings import Settings
from streamrec.engine import MAX_TOP, Engine, Limits, Query
from streamrec.errors import InputError
from streamrec.kafka.admin import Admin
from streamrec.models.registry import ModelSpec
from streamrec.state.directory import StateDirectory
from streamrec.state.header import Header
from streamrec.training.catalog_replay import upsert_in_batches
from streamrec.urls import UrlOptions

_STANDARD_OUTPUT = Path("-")
_USER_COLUMNS = ("user", "user_id", "userid")


@click.command()
@with_settings("state_dir", "model", "repeats", *KAFKA)
@click.option(
    "--output",
    "file",
    type=click.Path(allow_dash=True, path_type=Path),
    required=True,
    metavar="FILE",
    help="Where to write: .csv, .jsonl or .parquet, or - for CSV on standard output.",
)
@click.option("--scenario", metavar="NAME", help="Which list.  [default: next]")
@click.option("--filter", "condition", metavar="SQL", help="A condition on catalog fields.")
@click.option(
    "--top",
    "-n",
    "size",
    type=click.IntRange(1, MAX_TOP),
    metavar="N",
    help="Items in a list.  [default: the scenario's]",
)
@click.option(
    "--users",
    type=click.Path(readable=False, path_type=Path),
    metavar="FILE",
    help="Only these users: an id on each line, or CSV with a column named user.",
)
@click.option(
    "--catalog",
    type=click.Path(readable=False, path_type=Path),
    metavar="FILE",
    help="A catalog file, or a folder of pages, in place of the catalog topic.",
)
@click.option("--no-catalog", is_flag=True, help="Do not read the catalog topic.")
def export(
    settings: Settings,
    file: Path,
    scenario: str | None,
    condition: str | None,
    size: int | None,
    users: Path | None,
    catalog: Path | None,
    no_catalog: bool,
) -> None:
    """Write every user's list as user, rank, item, score. Safe while the service runs.

    The lists come from the newest checkpoint, under today's catalog. That is read from its topic if
    a service saved the checkpoint, or if Kafka's address or the topic is set.
    """
    if catalog and no_catalog:
        raise click.UsageError("give --catalog or --no-catalog, not both")
    if file != _STANDARD_OUTPUT:
        format_of(file)
    chosen = _read_users(users) if users else None
    if (found := StateDirectory(settings.state_dir).newest()) is None:
        raise InputError(
            f"there is no checkpoint in {settings.state_dir}. Give it the --state-dir of `run`."
        )
    header, checkpoint = found[1].header, found[1]
    uses_kafka = bool(header.topics or settings.model_fields_set & {*KAFKA, "topics"})
    config = _as_stored(settings, header).engine_config()
    rules = config.scenario(scenario)

    with Engine(config, checkpoint=checkpoint) as engine:
        if catalog:
            upsert_in_batches(engine, read_attributes(catalog, config.urls), clock.now_ms())
        elif uses_kafka and not no_catalog:
            read_catalog_topic(Admin(settings), engine)
        if rules.reads_catalog and engine.free_catalog_entries == config.limits.entries:
            raise InputError(
                "the scenario's rules need a catalog, and it is empty. Give --catalog."
            )
        query = Query(size, clock.now_ms(), scenario=scenario, filter=condition, in_visit=True)
        table = ListTable(engine, engine.query_engine(), query, chosen)
        with progress("Exporting", len(table.users)) as advance:
            if file == _STANDARD_OUTPUT:
                table.write(sys.stdout.buffer, "csv", advance)
            else:
                table.save(file, advance)

    notes = [f"Wrote {table.rows:,} rows for {len(table.users):,} users to {file}."]
    if table.unknown_users:
        notes.append(f"{table.unknown_users:,} of them are unknown, and got a stranger's list.")
    if not (catalog or uses_kafka or no_catalog):
        notes.append("No catalog was applied: give --catalog, or --bootstrap for its topic.")
    click.echo(" ".join(notes), err=file == _STANDARD_OUTPUT)


def _as_stored(settings: Settings, header: Header) -> Settings:
    """The settings, with the checkpoint's where none is given, and limits that evict nothing."""
    stored = {"top": header.top, "urls": UrlOptions.parse(header.urls or {}, "the checkpoint")}
    if "model" not in settings.model_fields_set:
        running = [model.label for model in header.models if not model.set_aside]
        stored["model"] = tuple(ModelSpec.from_checkpoint(label).label for label in running)
    update = {name: one for name, one in stored.items() if name not in settings.model_fields_set}
    limits = settings.limits.covering(Limits.parse(header.room, "the checkpoint"))
    return settings.model_copy(update=update | {"limits": limits})


def _read_users(path: Path) -> list[str]:
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    for delimiter in ",;\t":
        names = [name.strip().lower() for name in next(csv.reader(lines[:1], delimiter=delimiter))]
        if column := next((name for name in _USER_COLUMNS if name in names), None):
            rows = csv.DictReader(lines[1:], names, delimiter=delimiter)
            return [row[column] for row in rows if row[column]]
    return [*filter(None, map(str.strip, lines))]
