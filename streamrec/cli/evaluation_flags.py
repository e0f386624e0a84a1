"""The flags that `evaluate` and `tune` share."""

from dataclasses import replace
from typing import get_args

import click

from streamrec.cli.flags import Command, json_option
from streamrec.config.settings import Settings
from streamrec.engine import EngineConfig
from streamrec.evaluation.protocols import Method, ProtocolName
from streamrec.evaluation.ties import Ties


def method_options(command: Command) -> Command:
    fields = Method.model_fields
    for option in (
        json_option,
        click.option(
            "--sample",
            type=float,
            default=1.0,
            metavar="FRACTION",
            help=fields["sample"].description,
        ),
        click.option(
            "--ties",
            type=click.Choice(get_args(Ties)),
            default=fields["ties"].default,
            show_default=True,
            help=fields["ties"].description,
        ),
        click.option(
            "--protocol",
            type=click.Choice(get_args(ProtocolName)),
            help=fields["protocol"].description,
        ),
    ):
        command = option(command)
    return command


def config_for(settings: Settings, method: Method) -> EngineConfig:
    method.check_cutoffs(settings.top)
    given = settings.batch if "batch" in settings.model_fields_set else None
    return replace(settings.engine_config(), batch=method.batch(given))
