"""`streamrec tune`: searches for a model's best options."""

import math
from collections.abc import Callable
from typing import get_args

import click

from streamrec.cli.dataset_flags import ReadCatalog, catalog_option, dataset_options
from streamrec.cli.evaluation_flags import config_for, method_options
from streamrec.cli.flags import ENGINE, MODELS_NOTE, with_settings
from streamrec.cli.terminal import print_json, progress
from streamrec.config.settings import Settings
from streamrec.datasets import Dataset
from streamrec.errors import InputError
from streamrec.evaluation import table
from streamrec.evaluation.comparison import Comparison
from streamrec.evaluation.protocols import Method
from streamrec.evaluation.spaces import default_space, parse_space, with_fractions
from streamrec.evaluation.tuning import Measure, Tuner
from streamrec.wording import aligned

_SHOWN_TRIALS = 10


@click.command(epilog=MODELS_NOTE)
@with_settings(*ENGINE)
@click.option(
    "--trials",
    type=click.IntRange(min=1),
    default=30,
    show_default=True,
    metavar="N",
    help="How many settings a search tries.",
)
@click.option(
    "--search",
    multiple=True,
    metavar="OPTION=LOW..HIGH",
    help="Search this range or list, instead of the model's usual ones. May be repeated.",
)
@click.option(
    "--grid",
    multiple=True,
    metavar="OPTION=A,B,C",
    help="Try every combination of such lists, instead of searching. May be repeated.",
)
@click.option(
    "--split",
    type=float,
    metavar="FRACTION",
    help="Tune on this share of the events, and report on the rest.  [default: 0.3]",
)
@click.option(
    "--measure",
    type=click.Choice(get_args(Measure)),
    default="hit_rate",
    show_default=True,
    help="What to make largest.",
)
@catalog_option
@method_options
@dataset_options
def tune(
    settings: Settings,
    trials: int,
    search: tuple[str, ...],
    grid: tuple[str, ...],
    split: float | None,
    measure: Measure,
    read_catalog: ReadCatalog,
    protocol: str | None,
    ties: str,
    sample: float,
    as_json: bool,
    read_dataset: Callable[[], Dataset],
) -> None:
    """Find a model's best options on the early events, and test them on the later ones.

    Options written in --model stay as they are. The last line printed is the winner.
    """
    if len(settings.model) > 1:
        raise InputError("tune takes one --model. Run it once for each.")
    if search and grid:
        raise InputError("give --search or --grid, not both. --search takes lists too.")
    if split is not None and not 0 < split < 1:
        raise click.BadParameter("it must be between 0 and 1", param_hint="--split")
    method = Method.parse({"protocol": protocol, "sample": sample, "ties": ties}, "")
    if method.leaves_one_out and split is not None:
        raise InputError("leave-one-out tunes on each user's last event but one. Drop --split.")
    config = config_for(settings, method)
    space = with_fractions(config.models[0], parse_space([*search, *grid]))
    dataset = read_dataset()
    space = space or default_space(method.applied(config, dataset.events).models[0])

    split = split or method.splits.tuning[1]
    tuner = Tuner(dataset, config, method, split, measure, settings.workers, read_catalog())
    count = math.prod(map(len, space.values())) if grid else trials
    with progress("Tuning", 1 + count) as advance:
        if grid:
            tuner.grid_search(space, advance)
        else:
            tuner.search(space, trials, advance)
    with progress("Testing", len(dataset.events)) as advance:
        holdout = tuner.evaluate_holdout(advance)
    (_print_json if as_json else _print_text)(tuner, holdout)


def _print_json(tuner: Tuner, holdout: Comparison) -> None:
    print_json(
        {
            "model": tuner.best.model,
            "measure": tuner.measure,
            "split": tuner.split,
            "trials": [trial._asdict() for trial in tuner.trials],
            "later": holdout.summary,
        }
    )


def _print_text(tuner: Tuner, holdout: Comparison) -> None:
    best = sorted(tuner.trials, key=lambda trial: -trial.score)[:_SHOWN_TRIALS]
    rows = [[trial.model, f"{trial.score:.4f}"] for trial in best]
    is_held_out = tuner.method.leaves_one_out
    early = "each user's last event but one" if is_held_out else f"the first {tuner.split * 100:g}%"
    click.echo(f"The best of {len(tuner.trials)} trials on {early}:\n")
    click.echo(aligned([["model", tuner.measure.replace("_", " ")], *rows]))
    click.echo("\nOn the later events, which no trial saw:\n")
    click.echo(table.as_text(holdout.summary))
    click.echo(f"\n--model {tuner.best.model}")
