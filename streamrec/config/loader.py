"""Loads the settings from flags, environment variables and a TOML file, with pydantic-settings."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from streamrec.config.settings import TABLES, Settings
from streamrec.errors import InputError
from streamrec.models.registry import names_a_class
from streamrec.options import unknown
from streamrec.plugins import extend_search_path
from streamrec.text_files import read_text
from streamrec.toml_tables import as_properties

_PREFIX = "streamrec_"  # The library compares variables in lower case.
# Tables whose keys are a client library's properties, with dots in them.
_PROPERTY_TABLES = ("kafka", "registry")
# Tables in which a variable may set any key.
_OPEN_TABLES = ("types", *_PROPERTY_TABLES)
# How the variables end that Kubernetes sets for a service, such as one named streamrec-kafka.
_OF_A_SERVICE = re.compile(r"_(service_host|service_port.*|port(_\d+_.+)?)$")


def load_settings(config: Path | None, flags: Mapping[str, Any]) -> Settings:
    """Flags beat variables, which beat the file. Tables are merged key by key."""

    class Merged(BaseSettings, extra="allow"):
        """The sources' values, merged. `Settings` then validates them, and words the errors."""

        @classmethod
        def settings_customise_sources(
            cls, *_: Any, **__: Any
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return (
                InitSettingsSource(cls, _with_urls_table(flags)),
                _Variables(_VariableSchema),
                InitSettingsSource(cls, _read_file(config) if config else {}),
            )

    settings = Settings.parse(dict(Merged()), "settings")
    if settings.decoder or settings.oauth_callback or any(map(names_a_class, settings.model)):
        extend_search_path(config)
    return settings


class _VariableSchema(Settings, BaseSettings):
    """Tells the library how variables are named: STREAMREC_TOP, STREAMREC_LIMITS_USERS."""

    model_config = SettingsConfigDict(
        env_prefix=_PREFIX,
        env_nested_delimiter="_",
        env_nested_max_split=1,
        env_ignore_empty=True,
        enable_decoding=False,  # Lists are joined by semicolons, and are not JSON.
    )


class _Variables(EnvSettingsSource):
    """The STREAMREC_* variables that are settings."""

    def __call__(self) -> dict[str, Any]:
        self.env_vars = {name: value for name, value in self.env_vars.items() if _is_setting(name)}
        if switch := self.env_vars.pop(f"{_PREFIX}urls", None):
            self.env_vars[f"{_PREFIX}urls_enabled"] = switch
        values = super().__call__()
        values.pop("only", None)  # STREAMREC_ONLY_TYPES is a setting, and no key of `[only]`.
        for table in values.keys() & _PROPERTY_TABLES:
            values[table] = {key.replace("_", "."): one for key, one in values[table].items()}
        return values


def _is_setting(variable: str) -> bool:
    """Whether a variable names a setting. One that nearly does raises `InputError`.

    Any other is ignored, because Kubernetes sets variables named after each service.
    """
    if not variable.startswith(_PREFIX):
        return False
    name = variable.removeprefix(_PREFIX)
    valid = [
        *Settings.model_fields.keys() - {"only", "scenarios", "experiment", *_OPEN_TABLES, *TABLES},
        "urls",
    ]
    valid += [f"{table}_{key}" for table, options in TABLES.items() for key in options.model_fields]
    table, _, key = name.partition("_")
    if key and table in _PROPERTY_TABLES:
        return not _OF_A_SERVICE.search(name)
    if name in valid or (key and table in _OPEN_TABLES):
        return True
    if difflib.get_close_matches(name, valid, cutoff=0.8):
        spelled = [(_PREFIX + one).upper() for one in valid]
        raise InputError(unknown("variable", variable.upper(), spelled))
    return False


def _read_file(path: Path) -> dict[str, Any]:
    """The settings in a TOML file.

    The library's own TOML source would ignore a missing file, and refuse a byte order mark.
    """
    try:
        values = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    values = _with_urls_table(_with_underscores(values))
    if isinstance(values.get("topics"), dict):
        values["topics"] = _with_underscores(values["topics"])
    # The file is validated alone, so that an error names it. Keys are then spelled as variables
    # spell them, so that a variable replaces the file's value.
    values["types"] = dict(Settings.parse(values, str(path)).types)
    return values | {table: as_properties(values.get(table, {})) for table in _PROPERTY_TABLES}


def _with_underscores(table: dict[str, Any]) -> dict[str, Any]:
    """The table with underscores for the hyphens in its keys, which people copy from flags."""
    return {name.replace("-", "_"): value for name, value in table.items()}


def _with_urls_table(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn `urls = true` into the table `{enabled = true}`, so that it merges with other keys."""
    urls = values.get("urls")
    return {**values, "urls": {"enabled": urls}} if isinstance(urls, bool) else dict(values)
