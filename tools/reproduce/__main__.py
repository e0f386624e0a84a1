"""What scripts/reproduce runs."""

import json
import sys
import time
from pathlib import Path

import click

from streamrec.cli.terminal import progress
from streamrec.engine import EngineConfig
from streamrec.engine.config import MAX_BATCH
from streamrec.errors import InputError
from streamrec.evaluation.comparison import compare
from streamrec.evaluation.protocols import Method
from streamrec.logs import configure_logging
from streamrec.models.registry import DEFAULT_MODEL, ModelSpec
from tools.reproduce import streams, tables
from tools.reproduce.streams import STREAMS
from tools.reproduce.thesis import TABLES, UNSTATED

PARTS = [*TABLES, *STREAMS]
TUNABLE = ("igsi", "session-knn", "item-knn", "markov", "p3alpha", "rp3beta", *UNSTATED[::-1])
# Well after all that tuning saw.
STREAMS_START = 0.5


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--data",
    type=click.Path(file_okay=False, exists=True, path_type=Path),
    envvar="STREAMREC_DATA",
    default="../shared/data",
    help="The folder of the four streams, as NAME.csv.gz.  [default: $STREAMREC_DATA]",
)
@click.option(
    "--sample",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    help="Score only this share of the users, which is quicker.",
)
@click.option("--batch", type=click.IntRange(1, MAX_BATCH), help="Instead of 1 or 256.")
@click.option(
    "--tune",
    "trials",
    type=click.IntRange(min=1),
    metavar="TRIALS",
    help="Make no tables, but choose the rivals' options anew and rewrite tuned.json.",
)
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for each run's JSON and HTML report.",
)
def reproduce(parts, data, sample, batch, trials, keep):
    """Print the thesis's tables beside ours, and compare every model on each stream.

    Without arguments it does them all. It exits 1 if an ML-1M row falls short of the thesis.
    """
    configure_logging()
    if trials:
        for stream in dict.fromkeys(map(_stream_of, parts or PARTS)):
            _tune(data, stream, trials)
        return
    overview, missed = {}, []
    for part in parts or PARTS:
        results = _run(data, part, sample, batch, keep)
        if part in TABLES:
            click.echo(tables.beside_the_thesis(TABLES[part], results) + "\n")
            missed += [f"Table {part}, {one}" for one in tables.shortfalls(TABLES[part], results)]
        else:
            click.echo(tables.one_stream(results) + "\n")
            overview[STREAMS[part].title] = results
    if len(overview) > 1:
        click.echo(tables.overview(overview))
    if missed:
        sys.exit("\n".join(missed))


def _stream_of(part):
    return TABLES[part].stream if part in TABLES else part


def _run(data, part, sample, batch, keep):
    stream = _stream_of(part)
    tuned = streams.tuned(stream)
    if table := TABLES.get(part):
        method = Method(protocol=table.protocol, sample=sample)
        models = [tuned[row.model] if row.model in UNSTATED else row.model for row in table.rows]
    else:
        method = Method(start=STREAMS_START, sample=sample, ties=STREAMS[stream].ties, served=True)
        models = [DEFAULT_MODEL, *(tuned[name] for name in TUNABLE), "popular"]
    config = EngineConfig(tuple(map(ModelSpec.parse, models)), batch=method.batch(batch))
    dataset, began = streams.load(data, stream), time.process_time()
    with progress(part, len(dataset.events)) as advance:
        comparison = compare(dataset, config, method, advance=advance)
    results = comparison.summary["results"]
    ties = "with ties shuffled, " if method.ties == "shuffle" else ""
    click.echo(
        f"### {f'Table {part}, ' if table else ''}{STREAMS[stream].title}\n\n"
        f"{results[0]['evaluated']:,} events scored, {ties}in batches of {config.batch}, "
        f"in {time.process_time() - began:.0f} s of CPU time.\n"
    )
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
        (keep / f"{part}.json").write_text(json.dumps(comparison.summary))
        comparison.write_report(keep / f"{part}.html")
    return results


def _tune(data, stream, trials):
    for name in TUNABLE:
        tuner = streams.tune(data, stream, name, trials)
        usual, best = tuner.trials[0], tuner.best
        click.echo(f"{stream}: from {usual.score:.4f} to {best.score:.4f} with {best.model}")


if __name__ == "__main__":
    try:
        reproduce(prog_name="scripts/reproduce")
    except InputError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
