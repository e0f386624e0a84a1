"""`streamrec models`: lists the models and their options."""

import textwrap

import click

from streamrec.cli.flags import with_settings
from streamrec.config.settings import Settings
from streamrec.errors import InputError
from streamrec.models.registry import DEFAULT_MODEL, ModelSpec, model_names, model_type


@click.command()
@with_settings("model")
def models(settings: Settings) -> None:
    """List the models and their options: built in, installed, and any that --model names.

    Choose one as in: --model igsi:sources=2,forgetting=none

    Or a class of your own: --model package.module:Class:option=value
    """
    named = [ModelSpec.parse(text).name for text in settings.model]
    for name in dict.fromkeys([*model_names(), *named]):
        try:
            _describe(name)
        except InputError as error:  # One broken package must not hide the other models.
            click.echo(f"{name}: cannot be used: {error}")
        click.echo()


def _describe(name: str) -> None:
    model = model_type(name)
    summary = (model.__doc__ or "").strip().partition("\n")[0]
    click.echo(f"{name}{' (default)' if name == DEFAULT_MODEL else ''}: {summary}")
    for option, field in model.options_type.model_fields.items():
        default = (
            "(required)" if field.is_required() else field.get_default(call_default_factory=True)
        )
        shown = default if isinstance(default, str) else str(default).lower()
        first, rest = f"  {f'{option}={shown}':<20} ", " " * 23
        text = textwrap.fill(
            field.description or "", 100, initial_indent=first, subsequent_indent=rest
        )
        click.echo(text or first.rstrip())
