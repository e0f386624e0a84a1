"""The options of an evaluation, and its protocols: leave-one-out, and the thesis's two."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import Field, field_validator, model_validator

from streamrec.engine import EngineConfig, Limits
from streamrec.errors import InputError
from streamrec.evaluation.ties import Ties, shuffle_ties
from streamrec.models.registry import ModelSpec
from streamrec.options import Options

ProtocolName = Literal["leave-one-out", "thesis-6.2", "thesis-6.3"]
HORIZON = 30.0  # minutes, as in PIGEON's paper


@dataclass(frozen=True)
class Protocol:
    """The splits of the stream and the model options that an experiment prescribes."""

    start: float  # the share of the stream that is learned before scoring starts
    tuning: tuple[float, float]  # the shares between which options are scored for tuning
    from_thesis: bool = False  # whether its rules for models and steps apply (section 6.1.3)
    walks: int | None = None
    forget_from: float | None = None  # the share after which igsi forgets; None for never


STANDARD = Protocol(start=0.1, tuning=(0.1, 0.3))
PROTOCOLS: dict[ProtocolName, Protocol] = {
    "leave-one-out": Protocol(start=0, tuning=(0, 1)),
    "thesis-6.2": Protocol(start=0.1, tuning=(0.01, 0.1), from_thesis=True, walks=5000),
    "thesis-6.3": Protocol(
        start=0.5, tuning=(0.2, 0.5), from_thesis=True, walks=1000, forget_from=0.2
    ),
}


class Method(Options):
    """How to evaluate. Whatever is given here, or in a model's options, beats the protocol."""

    protocol: ProtocolName | None = None
    """Score each user's last event after learning all others, or follow one of the thesis's
    experiments. Each lifts the memory limits."""

    start: Annotated[float | None, Field(ge=0, lt=1)] = None
    """Learn all events, but score only those after this share of them."""

    sample: Annotated[float, Field(gt=0, le=1)] = 1
    """Learn from all users, but score only this share of them."""

    ties: Ties = "keep"
    """Take one user's events of one timestamp in the order of the file, or in random order."""

    served: bool = False
    """Also score the list that each user was last given."""

    horizon: Annotated[float, Field(gt=0, le=1e9)] = HORIZON
    """Score served lists against all their user's interactions within this many minutes."""

    cutoffs: tuple[Annotated[int, Field(ge=1)], ...] = ()
    """Also give the measures of each list's first so many items."""

    @field_validator("cutoffs")
    @classmethod
    def _sort(cls, cutoffs: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(set(cutoffs)))

    @model_validator(mode="after")
    def _suits_the_protocol(self) -> Self:
        if self.leaves_one_out and self.start:
            raise ValueError("leave-one-out scores each user's last event, so it takes no start")
        if self.leaves_one_out and self.served:
            raise ValueError("leave-one-out serves no lists, so it takes no served or horizon")
        return self

    @property
    def leaves_one_out(self) -> bool:
        return self.protocol == "leave-one-out"

    @property
    def splits(self) -> Protocol:
        return PROTOCOLS[self.protocol] if self.protocol else STANDARD

    @property
    def scored_from(self) -> float:
        return self.splits.start if self.start is None else self.start

    def starting_at(self, start: float) -> Self:
        return self.model_copy(update={"start": start})

    def batch(self, given: int | None) -> int:
        """The batch size: as given, or else 1 under the thesis's protocols."""
        default = 1 if self.splits.from_thesis else EngineConfig.batch
        return default if given is None else given

    def check_cutoffs(self, top: int) -> None:
        if (longest := max(self.cutoffs, default=0)) > top:
            raise InputError(f"a cut-off of {longest} needs lists as long: set top to {longest}")

    def ordered(self, events: pl.DataFrame, seed: int) -> pl.DataFrame:
        """The events in the order in which they are evaluated."""
        return shuffle_ties(events, seed) if self.ties == "shuffle" else events

    def applied(self, config: EngineConfig, events: pl.DataFrame) -> EngineConfig:
        """The engine's configuration under the protocol's rules."""
        if self.protocol is None:
            return config
        models = config.models
        if self.splits.from_thesis:
            models = tuple(self._applied(spec, len(events)) for spec in models)
        return replace(config, models=models, limits=_lifted_limits(events, config.limits))

    def _applied(self, spec: ModelSpec, events: int) -> ModelSpec:
        splits, options_type = self.splits, type(spec.options)
        rules: dict[str, Any] = {"fill": False} if "fill" in options_type.model_fields else {}
        if spec.name == "igsi":
            rules["walks"] = splits.walks
            if splits.forget_from is None:
                rules["forgetting"] = "none"
            else:
                rules["forget_after"] = int(splits.forget_from * events)
        given = spec.options.model_dump(exclude_unset=True)
        return replace(spec, options=options_type.parse(rules | given, f"model {spec.name}"))


def _lifted_limits(events: pl.DataFrame, given: Limits) -> Limits:
    """Limits that evict nothing: the maxima, but just enough users and items for the data."""
    largest = {
        name: schema["maximum"] for name, schema in Limits.model_json_schema()["properties"].items()
    }
    items = pl.concat(events.select(pl.selectors.matches("^(item|referrer)$")).get_columns())
    users = pl.concat(events.select(pl.selectors.matches("^(user|guest)$")).get_columns())
    needed = {"users": users.drop_nulls().n_unique(), "items": items.drop_nulls().n_unique()}
    needed["items"] = min(needed["items"] + given.items, largest["items"])
    return Limits.parse(largest | needed, "the dataset")
