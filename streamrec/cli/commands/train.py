"""`streamrec train`: learns a dataset into a checkpoint."""

from collections.abc import Callable

import click
import structlog

from streamrec import clock
from streamrec.catalog.stored import catalog_arrays, has_content
from streamrec.cli.dataset_flags import ReadCatalog, catalog_option, dataset_options
from streamrec.cli.flags import ENGINE, MODELS_NOTE, with_settings
from streamrec.cli.terminal import progress
from streamrec.config.settings import Settings
from streamrec.datasets import Dataset
from streamrec.engine import Engine
from streamrec.errors import InputError, ServiceError
from streamrec.service.processing.overlap import TrainingOverlap
from streamrec.state.array_group import prefixed
from streamrec.state.arrays import Arrays
from streamrec.storage.directory import StateDirectory
from streamrec.training import trainer
from streamrec.training.batches import as_batch
from streamrec.training.catalog_replay import Catalog, upsert_in_batches


@click.command(epilog=MODELS_NOTE)
@with_settings(*ENGINE, "state_dir")
@catalog_option
@dataset_options
def train(
    settings: Settings, read_catalog: ReadCatalog, read_dataset: Callable[[str], Dataset]
) -> None:
    """Learn from history into a checkpoint that `run` starts from.

    With the same config, it learns from a file what `run` would from the same records in time
    order. The files may overlap the topic: `run` knows their events by user, item and time, and
    does not learn them again.
    """
    config, directory = settings.engine_config(), StateDirectory(settings.state_dir)
    with directory.claimed():
        if directory.checkpoints():
            raise InputError(
                f"{directory.path} holds a model already, which training would replace. "
                "Use a new --state-dir, and name all the files at once."
            )
        entries = read_catalog()
        events = read_dataset("train").events
        types = events["type"].unique().to_list() if "type" in events.columns else []
        for warning in settings.unseen_type_warnings(types):
            structlog.get_logger().warning(warning)
        with (
            Engine(config, settings.workers) as engine,
            progress("Learning", len(events)) as advance,
        ):
            trainer.train(engine, events, advance, entries, settings.collapse_repeats)
            checkpoint = engine.snapshot()
            catalog = _whole_catalog(engine, entries) if entries else {}
        # Collapsed repeats are in the overlap too, so that `run` does not learn them either.
        trained = TrainingOverlap.of(as_batch(events, config.types))
        checkpoint = checkpoint.with_service([], prefixed("trained", trained.save()) | catalog)
        try:
            path = directory.save(checkpoint)
        except OSError as error:
            raise ServiceError(
                f"cannot save a checkpoint in {directory.path}: {error.strerror}"
            ) from None
    header = checkpoint.header
    click.echo(
        f"Learned {header.events:,} events of {header.users:,} users "
        f"on {header.items:,} items into {path}."
    )


def _whole_catalog(engine: Engine, entries: Catalog) -> Arrays:
    """The catalog as arrays for the checkpoint, with entries published after the last event too."""
    dated = {item: entry for item, entry in entries.items() if entry.published}
    upsert_in_batches(engine, dated, clock.now_ms())
    arrays = catalog_arrays(engine, has_content(entries.values()))
    return {name: array.copy() for name, array in arrays.items()}
