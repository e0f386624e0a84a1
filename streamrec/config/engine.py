"""Settings for the engine and its models."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from streamrec.engine import MAX_BATCH, MAX_TOP, MAX_WORKERS, Experiment, Limits, Scenarios
from streamrec.models.registry import DEFAULT_MODEL
from streamrec.options import Options, Strings


class EngineSettings(Options):
    """Which models run, what their lists may hold, and the resources that they get."""

    model: Annotated[Strings, Field(min_length=1, max_length=16)] = (DEFAULT_MODEL,)
    """A model as NAME[:option=value,...], where NAME may be package.module:Class. Of several, all
    are scored and the first is published."""

    top: Annotated[int, Field(ge=1, le=MAX_TOP)] = 20
    """Items in a list."""

    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Seeds everything that is random."""

    workers: Annotated[int, Field(ge=1, le=MAX_WORKERS)] = 1
    """Processes that share the work, counting this one. For `run` it follows the CPUs allowed."""

    batch: Annotated[int, Field(ge=1, le=MAX_BATCH)] = 256
    """The most events in a step. Models learn between steps, which are shorter at first."""

    repeats: bool = False
    """Let lists hold items from the user's own history, as for groceries or music."""

    catalog_only: bool = False
    """List only items that are in the catalog."""

    limits: Limits = Field(default_factory=Limits)
    scenarios: Scenarios = Field(default_factory=dict)
    experiment: Experiment | None = None

    @model_validator(mode="after")
    def _models_are_distinct(self) -> Self:
        if len(set(self.model)) < len(self.model):
            raise ValueError("a model is given twice")
        return self
