"""Makes command-line flags from settings, with the settings' own help text and defaults."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from streamrec.config.loader import load_settings
from streamrec.config.settings import Settings
from streamrec.models.registry import MODELS
from streamrec.urls import UrlOptions

Command = Callable[..., Any]

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

KAFKA = ("bootstrap", "prefix")
ENGINE = ("model", "top", "seed", "workers", "batch", "urls", "repeats")
MODELS_NOTE = (
    f"Models: {', '.join(MODELS)}, or package.module:Class. `streamrec models` lists their options."
)

_METAVARS = {
    "bootstrap": "HOST:PORT",
    "prefix": "NAME",
    "shard": "K/N",
    "model": "NAME[:OPTIONS]",
    "state_dir": "DIR",
    "checkpoint_every": "SECONDS",
    "snapshot_every": "SECONDS",
    "backup": "URL",
    "commit_every": "SECONDS",
    "delivery": "exactly-once|at-least-once",
    "output": "json|msgpack",
    "http": "HOST:PORT",
    "answer_from": "earliest|now|TIME",
    "publish": "all|none",
    "fresh_sample": "FRACTION",
}


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command --config and a flag for each named setting, as one keyword: `settings`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def wrapper(config: Path | None, **options: Any) -> Any:
            given = {name: options.pop(name) for name in names}
            flags = {name: value for name, value in given.items() if value not in (None, ())}
            return command(settings=load_settings(config, flags), **options)

        decorated: Command = click.option(
            "--config",
            type=click.Path(path_type=Path),
            envvar="STREAMREC_CONFIG",
            metavar="FILE.toml",
            help="A file of settings. Flags and STREAMREC_* variables beat it.",
        )(wrapper)
        for name in reversed(names):
            decorated = _flag(name)(decorated)
        return decorated

    return decorate


def _flag(name: str) -> Callable[[Command], Command]:
    if name == "urls":
        description = UrlOptions.model_fields["enabled"].description
        return click.option("--urls/--no-urls", default=None, help=description)
    field = Settings.model_fields[name]
    if field.annotation is bool:
        return click.option(f"--{name}/--no-{name}", default=None, help=field.description)
    default = field.default[0] if name == "model" else field.default
    return click.option(
        f"--{name.replace('_', '-')}",
        metavar=_METAVARS.get(name, "N"),
        multiple=name == "model",
        help=f"{field.description}  [default: {'off' if default is None else default}]",
    )
