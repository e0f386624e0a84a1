"""An experiment and its arms, as `[experiment]` configures them."""

import math
import re
import zlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import AfterValidator, Field, field_validator, model_validator

from streamrec.engine.scenario import Scenario, built_in_scenarios
from streamrec.errors import InputError
from streamrec.options import Options, unknown
from streamrec.preprocessing.types import type_name

MAX_ARMS = 8
_LEAST_SHARE = 0.001
NO_MODEL = "none"  # for an arm whose users get empty lists
RERANKING = "rank"  # in a list's id, in place of a scenario, for candidates that were given
# Joins a scenario's name to an arm's, as the name of what that arm makes of the scenario.
VARIANT_MARK = "@"


def _valid_name(name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,64}", name):
        raise ValueError("use up to 64 letters, digits, '.', '_' or '-'")
    return name


def _valid_share(share: float) -> float:
    if 1 < share < 100:
        raise ValueError(f"give a fraction, not a percentage: {share / 100:g} for {share:g}%")
    if not _LEAST_SHARE <= share <= 1 - _LEAST_SHARE:
        raise ValueError(f"give a fraction from {_LEAST_SHARE} to {1 - _LEAST_SHARE}, such as 0.5")
    return share


Name = Annotated[str, AfterValidator(_valid_name)]


class Arm(Options):
    """One entry of `[experiment.arms]`."""

    share: Annotated[float, AfterValidator(_valid_share)]
    """Its share of the users, such as 0.5 for half."""

    model: str | None = None
    """The model that ranks for them, which is run if it is not in `model`. `none` lists nothing."""

    scenarios: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """By a scenario's name, the rules that differ for them."""


class Experiment(Options):
    """The `[experiment]` table."""

    name: Name
    """It salts the assignment, so that each experiment splits the users anew."""

    goal: Annotated[str, Field(min_length=1), AfterValidator(type_name)]
    """The event type that is a conversion."""

    decide_by: Literal["conversion", "value"] = "conversion"
    """The measure by which an arm wins."""

    arms: dict[Name, Arm]

    @field_validator("arms", mode="before")
    @classmethod
    def _arms_are_a_table(cls, given: Any) -> Any:
        if not (isinstance(given, Mapping) and 2 <= len(given) <= MAX_ARMS):
            raise ValueError(
                f"give 2 to {MAX_ARMS} under [experiment.arms], the control first, "
                "each like control = { share = 0.5 }"
            )
        return given

    @model_validator(mode="after")
    def _shares_add_up(self) -> Self:
        if not math.isclose(total := sum(self.shares), 1, abs_tol=0.011):
            raise ValueError(f"the arms' shares add up to {total:g}, and must to 1")
        return self

    @property
    def shares(self) -> list[float]:
        return [arm.share for arm in self.arms.values()]

    @property
    def key(self) -> str:
        """A digest of the name, goal, arms and shares. Counts start again when it changes."""
        settings = [self.name, self.goal, [*self.arms], self.shares]
        return f"{zlib.crc32(orjson.dumps(settings)):08x}"

    @property
    def models(self) -> list[str]:
        return [arm.model for arm in self.arms.values() if arm.model not in (None, NO_MODEL)]

    def variants(self, scenarios: Mapping[str, Scenario]) -> dict[str, Scenario]:
        """Each scenario as each arm changes it, by the variant's name. Raises `ValueError`.

        The one without a scenario's name is for ordering given candidates.
        """
        known = built_in_scenarios() | dict(scenarios)
        variants = {}
        for arm_name, arm in self.arms.items():
            where = f"experiment.arms.{arm_name}"
            for name in arm.scenarios.keys() - known.keys():
                raise ValueError(f"{where}: {unknown('scenario', name, known)}")
            for name, base in (known | {"": Scenario()}).items():
                changes = dict(arm.scenarios.get(name, {}))
                if "n" in changes:
                    raise ValueError(f"{where}: n is the same in every arm, as the page is")
                ranks = changes.get("kind", base.kind) in ("next", "similar")
                if ranks and arm.model not in (None, NO_MODEL):
                    changes.setdefault("model", arm.model)
                if changes:
                    settings = base.model_dump(exclude_unset=True) | changes
                    try:
                        variant = Scenario.parse(settings, f"{where}.scenarios.{name}")
                    except InputError as error:
                        raise ValueError(str(error)) from None
                    variants[f"{name}{VARIANT_MARK}{arm_name}"] = variant
        return variants
