"""Every setting, and where its value comes from."""

import difflib
import os
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from streamrec.engine.meanings import RESERVED, TypeRule
from streamrec.engine.plan import MAX_BATCH, MAX_TOP, MAX_WORKERS, Limits, Plan
from streamrec.errors import InputError
from streamrec.kafka.cluster import Cluster, TopicNames, flatten
from streamrec.models.registry import DEFAULT_MODEL, Choice
from streamrec.options import Options, Words, unknown
from streamrec.urls import UrlOptions

_VARIABLE_PREFIX = "STREAMREC_"


class FieldNames(Options):
    user: str = "user"
    """Where an event has the user's id. Dots lead into nested objects."""

    item: str = "item"
    """Where it has the item's id."""

    timestamp: str = "timestamp"
    """Where it has its time."""

    type: str = "type"
    """Where it has its type."""

    event_id: str = "event_id"
    """Where it has an id of its own, by which duplicates are dropped."""


class WebOptions(Options):
    token: Annotated[SecretStr | None, Field(min_length=8)] = None
    """What callers must send, as a bearer token or as the password of basic authentication."""

    public: bool = False
    """Open /public/recommendations to anyone. It takes items, never users."""

    public_fields: Words = ("title", "url", "image")
    """The catalog fields that the public route may show."""

    origins: Words = ("*",)
    """The sites whose pages may call the public route."""

    cache_seconds: Annotated[int, Field(ge=0)] = 60
    """How long browsers and proxies may keep the public route's answers."""


class Settings(Cluster):
    model: Annotated[Words, Field(min_length=1, max_length=16)] = (DEFAULT_MODEL,)
    """A model as NAME[:option=value,...]. Of several, all are scored and the first is published."""

    top: Annotated[int, Field(ge=1, le=MAX_TOP)] = 20
    """Items in a list."""

    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Seeds everything that is random."""

    workers: Annotated[int, Field(ge=1, le=MAX_WORKERS)] = 1
    """Processes that share the work, counting this one."""

    batch: Annotated[int, Field(ge=1, le=MAX_BATCH)] = 256
    """The most events in a step. Models learn between steps, and take short ones while young."""

    state_dir: Path = Path("streamrec-state")
    """Where checkpoints are kept. Each instance needs its own."""

    checkpoint_every: Annotated[float, Field(gt=0)] = 30
    """Seconds between checkpoints."""

    commit_every: Annotated[float, Field(gt=0, le=5)] = 0.1
    """Seconds between commits, after which readers see lists. In a backlog it is at least 0.5."""

    delivery: Literal["exactly-once", "at-least-once"] = "exactly-once"
    """`at-least-once` is for brokers without transactions; a crash may then repeat outputs."""

    output: Literal["json", "msgpack"] = "json"
    """How recommendations and metrics are encoded."""

    fresh_sample: Annotated[float, Field(ge=0, le=1)] = 0.1
    """The share of events on which the fresh hit rate is measured."""

    publish: Literal["all", "none"] = "all"
    """With `none`, only requests get a list: for sites that ask when they need one."""

    repeats: bool = False
    """Let lists hold items from the user's own history, as for groceries or music."""

    catalog_only: bool = False
    """List only items that are in the catalog."""

    duplicate_window: Annotated[int, Field(ge=1, le=10_000_000)] = 100_000
    """How many offsets later in its partition a repeated event id still counts as a duplicate."""

    erasure_days: Annotated[float, Field(ge=0, le=3650)] = 7
    """How long an erased user's older events from other partitions are turned away."""

    http: str | None = None
    """Serve lists, metrics and a dashboard at HOST:PORT. Beyond loopback it needs a token."""

    web: WebOptions = Field(default_factory=WebOptions)
    types: dict[str, TypeRule] = Field(default_factory=dict)
    fields: FieldNames = Field(default_factory=FieldNames)
    limits: Limits = Field(default_factory=Limits)
    urls: UrlOptions = Field(default_factory=UrlOptions)

    @field_validator("types", mode="wrap")
    @classmethod
    def _rules_for_types(cls, rules: Any, validate: Callable[[Any], dict[str, Any]]) -> Any:
        try:
            valid = validate(rules)
        except ValidationError as error:
            name = "".join(f"{part} " for part in error.errors()[0]["loc"][:1])
            raise ValueError(
                f'{name}takes a weight from 0.001 to 1000, "ignore" or "negative"'
            ) from None
        for name in RESERVED.keys() & valid.keys():
            raise ValueError(f"{name} has a meaning of its own")
        return valid

    @model_validator(mode="after")
    def _nothing_twice(self) -> Self:
        if len(set(self.model)) < len(self.model):
            raise ValueError("a model is given twice")
        names = [self.topic(role.replace("_", "-")) for role in TopicNames.model_fields]
        if len(set(names)) < len(names):
            raise ValueError("each topic needs a name of its own")
        return self

    def plan(self) -> Plan:
        models = tuple(map(Choice.parse, self.model))
        return Plan(
            models,
            self.top,
            self.seed,
            self.batch,
            self.repeats,
            self.catalog_only,
            self.limits,
            dict(self.types),
            urls=self.urls,
        )


TABLES: dict[str, type[Options]] = {
    "topics": TopicNames,
    "fields": FieldNames,
    "limits": Limits,
    "web": WebOptions,
    "urls": UrlOptions,
}


def load_settings(config: Path | None, flags: Mapping[str, Any]) -> Settings:
    """Flags beat variables, which beat the file."""
    values = _from_file(config) if config else {}
    for table, name, value in _from_variables(os.environ):
        (values.setdefault(table, {}) if table else values)[name] = value
    if "urls" in flags:  # The flag is one switch of a table.
        flags = {**flags, "urls": values.get("urls", {}) | {"enabled": flags["urls"]}}
    return Settings.parse(values | dict(flags), "settings")


def _from_file(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    # Options are spelled with hyphens as flags, and people carry that over.
    values = {name.replace("-", "_"): value for name, value in values.items()}
    if isinstance(values.get("topics"), dict):
        values["topics"] = {name.replace("-", "_"): v for name, v in values["topics"].items()}
    if isinstance(values.get("urls"), bool):
        values["urls"] = {"enabled": values["urls"]}
    Settings.parse(values, str(path))
    return values | {"kafka": flatten(values.get("kafka", {}))}


def _from_variables(variables: Mapping[str, str]) -> list[tuple[str, str, str]]:
    """(table, name, value) for each variable that is ours."""
    places = {
        name: ("", name) for name in Settings.model_fields.keys() - {"kafka", "types", *TABLES}
    }
    for table, options in TABLES.items():
        places |= {f"{table}_{name}": (table, name) for name in options.model_fields}
    places["urls"] = ("urls", "enabled")
    found = []
    for variable, value in variables.items():
        if not variable.startswith(_VARIABLE_PREFIX) or not value:
            continue
        name = variable.removeprefix(_VARIABLE_PREFIX).lower()
        if name in places:
            found.append((*places[name], value))
        elif name.startswith("kafka_"):
            found.append(("kafka", name.removeprefix("kafka_").replace("_", "."), value))
        elif name.startswith("types_"):
            found.append(("types", name.removeprefix("types_"), value))
        # Kubernetes sets variables named after a service, so only a likely slip is an error.
        elif difflib.get_close_matches(name, places, cutoff=0.8):
            known = [_VARIABLE_PREFIX + place.upper() for place in places]
            raise InputError(unknown("variable", variable, known))
    return found
