"""All settings in one class, composed of a section for each concern."""

from dataclasses import replace
from typing import Self

from pydantic import model_validator

from streamrec.config.checkpoints import CheckpointSettings
from streamrec.config.engine import EngineSettings
from streamrec.config.events import EventSettings, FieldNames
from streamrec.config.http import HttpSettings, WebOptions
from streamrec.config.input import InputSettings
from streamrec.config.output import OutputSettings
from streamrec.engine import EngineConfig, Limits, missing_types
from streamrec.kafka.settings import TopicNames
from streamrec.models.registry import ModelSpec
from streamrec.options import Options
from streamrec.urls import UrlOptions


class Settings(
    HttpSettings, CheckpointSettings, OutputSettings, EventSettings, EngineSettings, InputSettings
):
    """Every section's settings, under the flat keys that users write.

    A component asks for only the section that it needs, and can be given this. Making one reads
    neither files nor the environment: `loader.load_settings` does that.
    """

    @model_validator(mode="after")
    def _with_the_types_of_scenarios(self) -> Self:
        self.types.update(missing_types(self.scenarios, self.types))
        return self

    def engine_config(self) -> EngineConfig:
        models = tuple(map(ModelSpec.parse, self.model))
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
            scenarios=self.scenarios,
        )
        # The lists that are published are the default scenario's, so its model and size lead.
        default = config.scenario()
        models = tuple(sorted(models, key=lambda one: default.model not in (one.label, one.name)))
        return replace(config, models=models, top=max(self.top, default.n or 1))


# The TOML tables whose keys are fixed.
TABLES: dict[str, type[Options]] = {
    "topics": TopicNames,
    "fields": FieldNames,
    "limits": Limits,
    "web": WebOptions,
    "urls": UrlOptions,
}
