"""`streamrec export`: writes every user's list to a file."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import click
import polars as pl

from streamrec import clock
from streamrec.api.export import ListTable, format_of, save_table, write_table
from streamrec.catalog.file import read_attributes
from streamrec.catalog.stored import lacks_content, stored_entries
from streamrec.cli.catalog_topic import read_catalog_topic
from streamrec.cli.dataset_flags import encoding_option, sheet_option
from streamrec.cli.flags import KAFKA, with_settings
from streamrec.cli.terminal import progress
from streamrec.config.settings import Settings
from streamrec.csv_text import as_cell
from streamrec.datasets import Columns
from streamrec.datasets.user_list import read_users
from streamrec.engine import (
    DEFAULT_SCENARIO,
    MAX_TOP,
    Engine,
    EngineConfig,
    Limits,
    Query,
    Scenario,
)
from streamrec.errors import InputError
from streamrec.kafka.admin import Admin
from streamrec.models.registry import ModelSpec
from streamrec.shards import DEFAULT_PARTITIONER, Shard, is_complete
from streamrec.storage.checkpoint import Checkpoint
from streamrec.storage.directory import StateDirectory
from streamrec.storage.header import Header
from streamrec.training.catalog_replay import upsert_in_batches
from streamrec.wording import counted

_STANDARD_OUTPUT = Path("-")


@click.command()
@with_settings("model", "repeats", *KAFKA)
@click.option(
    "--state-dir",
    "directories",
    type=click.Path(readable=False, path_type=Path),
    multiple=True,
    metavar="DIR",
    help="That of `run`. Repeat it for each shard.  [default: the setting state_dir]",
)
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
    help="Only these users: an id on each line, or a table with a column such as customer_id.",
)
@click.option("--user", metavar="COLUMN", help="The column of --users, by name or position from 1.")
@sheet_option
@click.option(
    "--catalog",
    type=click.Path(readable=False, path_type=Path),
    metavar="FILE",
    help="A catalog file, or a folder of pages, in place of the catalog topic.",
)
@click.option("--no-catalog", is_flag=True, help="Do not read the catalog topic.")
@encoding_option
def export(
    settings: Settings,
    directories: tuple[Path, ...],
    file: Path,
    scenario: str | None,
    condition: str | None,
    size: int | None,
    users: Path | None,
    user: str | None,
    sheet: str | None,
    catalog: Path | None,
    no_catalog: bool,
    encoding: str | None,
) -> None:
    """Write every user's list as user, rank, item, score. Safe while the service runs.

    The lists come from the newest checkpoint, under today's catalog. That is read from its topic if
    a service saved the checkpoint, or if Kafka's address or the topic is set. Otherwise the
    checkpoint's own copy applies. In an experiment, each user has their arm's list.
    """
    if catalog and no_catalog:
        raise click.UsageError("give --catalog or --no-catalog, not both")
    if (user or sheet) and not users:
        raise click.UsageError("--user and --sheet describe the --users file, and none is given")
    format_ = "csv" if file == _STANDARD_OUTPUT else format_of(file)
    query = Query(size, clock.now_ms(), scenario=scenario, filter=condition, in_visit=True)
    chosen = read_users(users, Columns(user, sheet=sheet, encoding=encoding)) if users else None
    job = _Export(settings, query, chosen, catalog, no_catalog, encoding)
    spell = as_cell if format_ == "csv" else str
    frames = (
        one for path in directories or [settings.state_dir] for one in job.frames(path, spell)
    )
    if file == _STANDARD_OUTPUT:
        write_table(frames, sys.stdout.buffer, format_)
    else:
        save_table(frames, file)
    click.echo(" ".join(job.notes(file)), err=file == _STANDARD_OUTPUT)


@dataclass
class _Export:
    """One run of the command, which reads a checkpoint at a time."""

    settings: Settings
    query: Query
    chosen: list[str] | None
    catalog: Path | None
    no_catalog: bool
    encoding: str | None
    shards: list[Shard] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def frames(self, directory: Path, spell: Callable[[str], str]) -> Iterator[pl.DataFrame]:
        if (found := StateDirectory(directory).newest()) is None:
            raise InputError(
                f"there is no checkpoint in {directory}. Give it the --state-dir of `run`."
            )
        _, checkpoint = found
        header, shard = checkpoint.header, Shard.parse(checkpoint.header.shard)
        if any(map(shard.overlaps, self.shards)):
            raise InputError(
                f"{directory} has users that an earlier --state-dir has. Give one for each shard."
            )
        self.shards.append(shard)
        config = _as_stored(self.settings, header).engine_config()
        scenarios = _variants(config, self.query.scenario or DEFAULT_SCENARIO)
        has_rules = any(one.reads_catalog for one in scenarios.values())
        needs_catalog = has_rules or config.catalog_only or self.query.filter
        if config.experiment is None and _has_experiment(checkpoint):
            self.counts["without_experiment"] += 1
        with Engine(config, checkpoint=checkpoint) as engine:
            self._read_catalog(engine, checkpoint)
            if needs_catalog and engine.free_catalog_entries == config.limits.entries:
                raise InputError(
                    "the filter or the rules need a catalog, and it is empty. Give --catalog."
                )
            query_engine = engine.query_engine()
            for problem in query_engine.scenario_problems(scenarios).values():
                raise InputError(problem)
            table = ListTable(engine, query_engine, self.query, self.chosen)
            if not shard.is_whole:
                table.keep_shard(shard, header.partitioner or DEFAULT_PARTITIONER)
            with progress("Exporting", len(table.users)) as advance:
                yield from table.frames(spell, advance)
        self.counts.update(rows=table.rows, users=len(table.users), unknown=table.unknown_users)

    def notes(self, file: Path) -> Iterator[str]:
        counts = self.counts
        rows, users = counted(counts["rows"], "row"), counted(counts["users"], "user")
        where = "standard output" if file == _STANDARD_OUTPUT else file
        yield f"Wrote {rows} for {users} to {where}."
        if counts["unknown"]:
            yield f"{counts['unknown']:,} of them are unknown, and got a stranger's list."
        if not is_complete(self.shards):
            named = ", ".join(map(str, self.shards))
            yield f"They are only those of shard {named}: give a --state-dir for each shard."
        if counts["without_catalog"]:
            yield "No catalog was applied: give --catalog, or --bootstrap for its topic."
        if counts["without_content"]:
            yield "The checkpoint lacks the catalog's text and embeddings: give --catalog."
        if counts["without_experiment"]:
            yield "The lists ignore the checkpoint's experiment: give the --config of `run`."

    def _read_catalog(self, engine: Engine, checkpoint: Checkpoint) -> None:
        if self.catalog:
            entries = read_attributes(
                self.catalog, engine.config.urls, Columns(encoding=self.encoding)
            )
            upsert_in_batches(engine, entries, clock.now_ms())
        elif self.no_catalog:
            return
        elif checkpoint.header.topics or self.settings.model_fields_set & {*KAFKA, "topics"}:
            read_catalog_topic(Admin(self.settings), engine)
        elif stored := dict(stored_entries(checkpoint.service_arrays)):
            upsert_in_batches(engine, stored, clock.now_ms())
            self.counts["without_content"] += lacks_content(checkpoint.service_arrays)
        else:
            self.counts["without_catalog"] += 1


def _variants(config: EngineConfig, name: str) -> dict[str, Scenario]:
    """By name, a scenario and what each arm of the experiment makes of it."""
    arms = config.experiment.arms if config.experiment else ()
    names = [name, *(config.variant(name, arm) or name for arm in arms)]
    return {one: config.scenario(one) for one in names}


def _has_experiment(checkpoint: Checkpoint) -> bool:
    return any(name.startswith("aggregates/experiment,") for name in checkpoint.arrays)


def _as_stored(settings: Settings, header: Header) -> Settings:
    """Fill in unset settings from the checkpoint, and raise the limits so that all of it fits."""
    given = header.rules | {"top": header.top, "urls": header.urls or {}}
    stored = {name: one for name, one in Settings.parse(given, "the checkpoint") if name in given}
    if "model" in settings.model_fields_set:
        stored.pop("scenarios", None)  # They may name other models.
    else:
        running = [model.label for model in header.models if not model.set_aside]
        stored["model"] = tuple(ModelSpec.from_checkpoint(label).label for label in running)
    update = {name: one for name, one in stored.items() if name not in settings.model_fields_set}
    limits = settings.limits.covering(Limits.parse(header.room, "the checkpoint"))
    return settings.model_copy(update=update | {"limits": limits})
