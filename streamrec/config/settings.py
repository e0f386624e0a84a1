"""All settings in one class, composed of a section for each concern."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

from pydantic import model_validator

from streamrec.config.checkpoints import CheckpointSettings
from streamrec.config.engine import EngineSettings
from streamrec.config.events import EventSettings, FieldNames
from streamrec.config.http import HttpSettings, WebOptions
from streamrec.config.input import InputSettings
from streamrec.config.output import OutputSettings
from streamrec.engine import EngineConfig, Limits, Scenario, missing_types
from streamrec.kafka.settings import TopicNames
from streamrec.models.registry import ModelSpec
from streamrec.options import Options
from streamrec.preprocessing.types import Action, EventTypes, type_name
from streamrec.urls import UrlOptions


class Settings(
    HttpSettings, CheckpointSettings, OutputSettings, EventSettings, EngineSettings, InputSettings
):
    """Every section's settings, under the flat keys that users write.

    A component asks for only the section that it needs, and can be given this. Making one reads
    neither files nor the environment: `loader.load_settings` does that.
    """

    @model_validator(mode="after")
    def _add_named_types(self) -> Self:
        """Add to `types` those that scenarios and the experiment's goal name, at weight 1."""
        self.types.update(missing_types(self._all_scenarios(), self.types))
        if self.experiment:
            goal = self.experiment.goal
            # As in scenarios, `view` stands for all types that have no weight, and so gets none.
            is_view = goal == "view"
            types = self.event_types() if is_view else EventTypes(self.types)
            if types.resolve(goal).treatment.action is not Action.INTERACTION:
                raise ValueError(f"experiment: the goal {goal} must be a type that is learned")
            if not is_view:
                self.types.setdefault(goal, 1.0)
        return self

    def unseen_type_warnings(self, seen: Iterable[str | None]) -> list[str]:
        """A warning for each type that a scenario or the experiment names, but that is not seen."""
        named = {
            kind: f"the scenario {name}"
            for name, scenario in self.scenarios.items()
            for kind in (*scenario.types, *scenario.hidden_types)
        }
        if self.experiment:
            named[self.experiment.goal] = "the experiment"
        present = {"view", *map(type_name, seen)}
        return [
            f"{who} names the type {kind}, which none of these events has."
            for kind, who in named.items()
            if kind not in present
        ]

    def _all_scenarios(self) -> dict[str, Scenario]:
        variants = self.experiment.variants(self.scenarios) if self.experiment else {}
        return self.scenarios | variants

    def engine_config(self) -> EngineConfig:
        models = tuple(map(ModelSpec.parse, self.model))
        of_arms = self.experiment.models if self.experiment else []
        for label in of_arms:
            # A bare name stands for a running model with options, unless another arm has that one.
            names = [one.name for one in models if one.label not in of_arms]
            if label not in [*names, *(one.label for one in models)]:
                models += (ModelSpec.parse(label),)
        config = EngineConfig(
            models,
            self.top,
            self.seed,
            self.batch,
            self.repeats,
            self.catalog_only,
            self.limits,
            dict(self.types),
            urls=self.urls,
            scenarios=self._all_scenarios(),
            experiment=self.experiment,
        )
        # The default scenario's lists are published, so its model goes first and its size must fit.
        default = config.scenario()
        models = tuple(sorted(models, key=lambda one: default.model not in (one.label, one.name)))
        return replace(config, models=models, top=max(self.top, default.n or 1))

    def service_config(self) -> EngineConfig:
        """The engine's settings for `run`, the only command that may learn just one shard."""
        return replace(self.engine_config(), shard=self.shard)


# The TOML tables whose keys are fixed.
TABLES: dict[str, type[Options]] = {
    "topics": TopicNames,
    "fields": FieldNames,
    "limits": Limits,
    "web": WebOptions,
    "urls": UrlOptions,
}
