import tempfile
from pathlib import Path

import click

from tools.bench import (
    calls,
    catalog,
    content,
    experiments,
    files,
    first_start,
    growth,
    inputs,
    offline,
    online,
    plot,
    scenarios,
    shards,
    similar,
    storage,
    web,
)
from tools.bench.common import Absent, Benchmark

# Those that run in this process come last: a child's peak memory starts at its parent's.
BENCHMARKS: dict[str, Benchmark] = {
    "start": offline.start,
    "first-evaluate": first_start.evaluate,
    "first-run": first_start.run,
    "igsi": offline.igsi,
    "alpenglow": offline.alpenglow,
    "workers": offline.workers,
    "backlog": online.backlog,
    "formats": inputs.formats,
    "latency": online.latency,
    "unkeyed": online.unkeyed,
    "shards": shards.cost,
    "shards-accuracy": shards.accuracy,
    "http": web.http_latency,
    "http-lists": web.throughput,
    "http-lists-globo": web.throughput_on_globo,
    "http-scenarios": web.scenarios,
    "files": files.reading,
    "catalog": catalog.changes,
    "catalog-load": catalog.loading,
    "calls": calls.against_recommend,
    "export": scenarios.export,
    "together": scenarios.together,
    "rank": scenarios.rank,
    "scenario-costs": scenarios.costs,
    "experiments": experiments.errors,
    "scale": growth.scale,
    "checkpoint-writes": storage.writes,
    "checkpoint-stall": storage.stall,
    "endless": growth.endless,
    "limits": growth.limits,
    "bot": growth.bot,
    "content": content.growth,
    "content-accuracy": content.accuracy,
    "similar-accuracy": similar.accuracy,
    "similar": similar.cost,
    "embeddings": similar.embeddings,
}


@click.command(epilog="\n\n".join(f"{name}: {one.__doc__}" for name, one in BENCHMARKS.items()))
@click.argument("names", metavar="[NAME]...", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option(
    "--plot", "picture", type=Path, metavar="FILE.svg", help="Draw accuracy against speed."
)
def main(names: tuple[str, ...], picture: Path | None) -> None:
    """Run the named benchmarks, or all, and print a Markdown table. Keep the machine idle."""
    click.echo("| measure | ours | baseline | unit | ratio | |\n|---|--:|--:|---|--:|---|")
    for name in names or BENCHMARKS:
        try:
            with tempfile.TemporaryDirectory(prefix="streamrec-bench-") as directory:
                for figure in BENCHMARKS[name](Path(directory)):
                    click.echo(figure.row())
        except Absent as cause:
            click.echo(f"| {name} | | | | | not measured: {cause} |")
    if picture:
        try:
            plot.draw(picture)
        except Absent as cause:
            raise click.ClickException(f"no plot: {cause}") from None


main()
