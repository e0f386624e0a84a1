"""`streamrec experiment`: prints the running experiment's result."""

from contextlib import suppress
from typing import Any

import click

from streamrec.cli.display import decode_message
from streamrec.cli.flags import KAFKA, json_option, with_settings
from streamrec.cli.terminal import print_json
from streamrec.config.settings import Settings
from streamrec.errors import InputError
from streamrec.experiments.results import combined, describe_lift, latest_run, result_of
from streamrec.kafka.admin import Admin
from streamrec.kafka.tail import follow
from streamrec.wording import aligned

# Every active instance reports within this many offsets of the topic's end.
_RECENT_OFFSETS = 2000


@click.command()
@with_settings(*KAFKA)
@json_option
def experiment(settings: Settings, as_json: bool) -> None:
    """Say which arm of the experiment is ahead, from the metrics topic.

    The intervals are at 95%, and stay valid however often you look.
    """
    result = result_of(_latest_report(settings))
    if as_json:
        print_json(result)
    else:
        click.echo(_as_text(result))


def _latest_report(settings: Settings) -> dict[str, Any]:
    """The experiment's sums over all shards, from the latest report of each."""
    admin, topic = Admin(settings), settings.topic("metrics")
    for last in (_RECENT_OFFSETS, None):
        dated = []
        for records in follow(admin, topic, last=last, forever=False):
            for record in records:
                with suppress(ValueError, KeyError, TypeError):
                    message = decode_message("metrics", record)
                    dated.append((message["timestamp"], message))
        messages = [message for _, message in sorted(dated, key=lambda pair: pair[0])]
        keys = [one["experiment"]["key"] for one in messages if "experiment" in one]
        key = settings.experiment.key if settings.experiment else keys[-1] if keys else ""
        if ours := latest_run(messages, key):
            total = combined(ours)
            if last is None or total["is_complete"]:
                return total
    raise InputError(
        f"{topic} has no results of {'this' if settings.experiment else 'an'} experiment. "
        "They come within ten seconds of an event, once `run` has an [experiment] table."
    )


def _as_text(result: dict[str, Any]) -> str:
    heading = f"Experiment {result['name']}, with the goal {result['goal']}"
    tables = [_arms_table(result["arms"])]
    if result["lists"]:
        tables.append(_lists_table(result["lists"]))
    return "\n\n".join([heading, *tables, result["verdict"]])


def _arms_table(arms: list[dict[str, Any]]) -> str:
    rows = [["arm", "users", "conversion", "lift", "value per user", "lift"]]
    for arm in arms:
        row = [arm["arm"], f"{arm['users']:,}"]
        for measure, form in (("conversion", ".2%"), ("value", ",.2f")):
            lift = f"{measure}_lift"  # The control has none.
            row += [format(arm[measure], form), describe_lift(arm[lift]) if lift in arm else ""]
        rows.append(row)
    return aligned(rows)


def _lists_table(lists: list[dict[str, Any]]) -> str:
    forms = {"scenario": "", "arm": "", "impressions": ",", "clicks": ",", "value": ",.2f"}
    rows = [[format(one[name], form) for name, form in forms.items()] for one in lists]
    return aligned([list(forms), *rows])
