"""Prints the accuracy and CPU time of `sequence` beside `blend`'s, a stream at a time."""

import time
from pathlib import Path

import click

from streamrec.engine import EngineConfig
from streamrec.evaluation.comparison import compare
from streamrec.evaluation.protocols import Method
from streamrec.logs import configure_logging
from streamrec.models.registry import ModelSpec
from tools.reproduce import streams, tables

# By stream: the method, and the length of a list.
RUNS = {
    name: (Method(start=0.5, ties=stream.ties), 20) for name, stream in streams.STREAMS.items()
} | {"ml-1m-all": (Method(protocol="leave-one-out"), 10)}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(RUNS))
@click.option(
    "--data",
    type=click.Path(file_okay=False, exists=True, path_type=Path),
    envvar="STREAMREC_DATA",
    default="../shared/data",
    help="The folder of the streams, as NAME.csv.gz.  [default: $STREAMREC_DATA]",
)
@click.option("--model", "models", multiple=True, default=["sequence"], show_default=True)
def main(names, data, models):
    """Run blend and then each model alone. Without arguments it takes all streams."""
    configure_logging()
    for name in names or RUNS:
        dataset, (method, top) = streams.load(data, name), RUNS[name]
        runs = [measure(dataset, model, method, top) for model in ("blend", *models)]
        header = [name, f"HR@{top}", f"NDCG@{top}", "CPU µs an event", "against `blend`"]
        rows = [
            [
                f"`{result['model']}`",
                *(f"{result[rate]:.4f}" for rate in ("hit_rate", "dcg")),
                f"{microseconds:.1f}",
                f"{microseconds / runs[0][1]:.0f}×",
            ]
            for result, microseconds in runs
        ]
        click.echo(tables.markdown(header, rows) + "\n")


def measure(dataset, model, method, top):
    """A model's summary, and its CPU microseconds an event from the first step to the last."""
    config, times = EngineConfig((ModelSpec.parse(model),), top=top), []
    found = compare(dataset, config, method, advance=lambda _: times.append(time.process_time()))
    return found.summary["results"][0], 1e6 * (times[-1] - times[0]) / len(dataset.events)


if __name__ == "__main__":
    main()
