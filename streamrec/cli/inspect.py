"""`streamrec inspect`: describes a checkpoint, or prints its item graph."""

import csv
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import click
import numpy as np

from streamrec.cli.display import format_exact_time, format_time
from streamrec.cli.terminal import print_json, printable
from streamrec.csv_text import as_cell
from streamrec.errors import InputError
from streamrec.shards import WHOLE, Shard
from streamrec.state.array_group import under
from streamrec.state.checkpoint import Checkpoint, format_of
from streamrec.state.header import Header
from streamrec.state.snapshots import Snapshots
from streamrec.state.vocabulary import stored_ids
from streamrec.training.checkpoint_files import open_checkpoint


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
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
    lines = {
        "file": f"{path} ({summary['bytes'] / 1e6:.1f} MB, format {summary['format']})",
        "saved": format_time(summary["saved"]),
        **({} if summary["shard"] == str(WHOLE) else {"shard": summary["shard"]}),
        "models": ", ".join(
            model.label + " (set aside)" * model.set_aside for model in checkpoint.header.models
        ),
        **{name: f"{summary[name]:,}" for name in ("events", "users", "items", "edges")},
    }
    rows = list(lines.items())
    if learned := summary["scenario_state"]:
        rows.append(
            (
                "learned",
                "; ".join(f"{name} ({size / 1e6:.1f} MB)" for name, size in learned.items()),
            )
        )
    for one in (summary, *summary["others"]):
        offsets = ", ".join(f"{partition}: {at:,}" for partition, at in one["offsets"].items())
        rows += [
            ("topic", one["source"]["topic"] if "source" in one else "none"),
            ("offsets", offsets or "none"),
        ]
    rows += [
        ("snapshot", f"{one['time']} ({one['bytes'] / 1e6:.1f} MB)") for one in summary["snapshots"]
    ]
    for name, text in rows:
        click.echo(f"{name:<8} {printable(text)}")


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
    """The bytes of all that scenarios have learned, by name: a kind with its days and types."""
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
