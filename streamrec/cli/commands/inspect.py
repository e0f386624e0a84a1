"""`streamrec inspect`: describes a checkpoint, or prints its item graph."""

import csv
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

from streamrec.cli.display import format_exact_time, format_time
from streamrec.cli.flags import json_option
from streamrec.cli.terminal import print_json, printable
from streamrec.csv_text import as_cell
from streamrec.errors import InputError
from streamrec.shards import WHOLE, Shard
from streamrec.state.array_group import under
from streamrec.state.vocabulary import stored_ids
from streamrec.storage.checkpoint import Checkpoint, format_of
from streamrec.storage.header import Header
from streamrec.storage.snapshots import Snapshots
from streamrec.training.checkpoint_files import open_checkpoint

# What each kind of aggregate holds. `{}` is the first setting in its name.
_SCENARIO_STATE = {
    "baskets": "baskets for together",
    "experiment": "arms and outcomes of the experiment with the key {}",
    "exposure": "impressions for explore",
    "logs": "users' typed events and impressions",
    "overall": "popularity for filling short lists",
    "popular": "counts for popular, over {} days",
    "similarity": "embeddings' neighbours for similar",
    "trending": "counts for trending, with a half-life of {} days",
}
_LEAST_SHOWN_BYTES = 50_000  # Less would be printed as 0.0 MB.


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
@json_option
@click.option("--edges", is_flag=True, help="Print the item graph as CSV: source,target,weight.")
def inspect(directory: Path, as_json: bool, edges: bool) -> None:
    """Describe a state directory's newest checkpoint, and list its snapshots.

    It is safe while the service runs. DIR may also be a folder of backups, or one .srec file.
    """
    if as_json and edges:
        raise click.UsageError("give --json or --edges, not both")
    path, checkpoint = open_checkpoint(directory)
    if edges:
        _print_edges(checkpoint)
        return
    summary = _summary(path, checkpoint.header)
    summary["scenario_state"] = _scenario_state(checkpoint)
    summary["snapshots"] = [
        {"time": format_exact_time(time), "file": str(file), "bytes": size}
        for time, file, size in Snapshots(directory).all()
    ]
    if as_json:
        print_json(summary)
        return
    for name, text in _lines(summary):
        click.echo(f"{name:<8} {printable(text)}")


def _lines(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The summary for a person, as labelled lines."""
    yield "file", f"{summary['file']} ({_megabytes(summary['bytes'])}, format {summary['format']})"
    yield "saved", format_time(summary["saved"])
    if summary["shard"] != str(WHOLE):
        yield "shard", summary["shard"]
    labels = (one["label"] + " (set aside)" * one["set_aside"] for one in summary["models"])
    yield "models", ", ".join(labels)
    for name in ("events", "users", "items", "edges"):
        yield name, f"{summary[name]:,}"
    for name, size in summary["scenario_state"].items():
        if size >= _LEAST_SHOWN_BYTES:
            yield "scenario", f"{_megabytes(size)}: {_describe_state(name)}"
    for one in (summary, *summary["others"]):
        offsets = ", ".join(f"{partition}: {at:,}" for partition, at in one["offsets"].items())
        yield "topic", one["source"]["topic"] if "source" in one else "none"
        yield "offsets", offsets or "none"
    for one in summary["snapshots"]:
        yield "snapshot", f"{one['time']} ({_megabytes(one['bytes'])})"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB"


def _describe_state(name: str) -> str:
    """What an aggregate holds, from its stored name.

    >>> _describe_state("popular,7,purchase")
    'counts for popular, over 7 days, of the types purchase'
    """
    kind, *settings = name.split(",")
    text = _SCENARIO_STATE.get(kind, kind)
    if "{}" in text:
        text = text.format(settings.pop(0))
    return f"{text}, of the types {', '.join(settings)}" if settings else text


def _summary(path: Path, header: Header) -> dict[str, Any]:
    """The first topic's offsets are at the top, and those of any others under `others`."""
    owns = Shard.parse(header.shard).owns
    topics = [
        {
            "source": topic.model_dump(include={"cluster", "topic", "id"}),
            "offsets": {str(number): at for number, at in enumerate(topic.learned) if owns(number)},
            "answered": {
                str(number): at for number, at in enumerate(topic.answered) if owns(number)
            },
        }
        for topic in header.topics
    ]
    return {
        "format": format_of(path),
        "file": str(path),
        "bytes": path.stat().st_size,
        "model": header.models[0].label,
        "edges": header.models[0].edges,
        **header.model_dump(exclude={"topics"}, exclude_none=True),
        **(topics[0] if topics else {"offsets": {}}),
        "others": topics[1:],
    }


def _scenario_state(checkpoint: Checkpoint) -> dict[str, int]:
    """The size in bytes of each aggregate, which is state that scenarios keep beside the models."""
    sizes: Counter[str] = Counter()
    for name, array in under("aggregates", checkpoint.arrays).items():
        sizes[name.partition("/")[0]] += array.nbytes
    return dict(sizes)


def _print_edges(checkpoint: Checkpoint) -> None:
    """Print the first model's first ragged array, which holds its direct transitions."""
    ids, model = under("item_ids", checkpoint.arrays), under("models/0", checkpoint.arrays)
    names = np.array([as_cell(one.decode()) for one in stored_ids(ids)], object)
    sizes = next((name for name in model if name.endswith("/sizes")), None)
    if sizes is None:
        raise InputError(f"{checkpoint.header.models[0].name} keeps no edges in a checkpoint")
    rows = under(sizes.rpartition("/")[0], model)
    sources = np.repeat(names[: len(rows["sizes"])], rows["sizes"])
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["source", "target", "weight"])
    # Of an edge with several weights, the first counts direct transitions.
    weights = rows["values"] if rows["values"].ndim == 1 else rows["values"][:, 0]
    edges = zip(sources, names[rows["keys"]], weights, strict=True)
    writer.writerows(edge for edge in edges if edge[2] > 0)
