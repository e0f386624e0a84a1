"""The engine's settings: all that decides the layout of shared memory and a step's result."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field

from streamrec.engine.experiment import VARIANT_MARK, Experiment
from streamrec.engine.scenario import DEFAULT_SCENARIO, QueryError, Scenario, built_in_scenarios
from streamrec.errors import InputError
from streamrec.models.registry import ModelSpec, model_type
from streamrec.options import Options, unknown
from streamrec.shards import WHOLE, Shard
from streamrec.state.rows import STRIPES
from streamrec.urls import UrlOptions

MAX_BATCH = 16_384
MAX_WORKERS = STRIPES


class Limits(Options):
    users: Annotated[int, Field(ge=1, le=100_000_000)] = 2_000_000
    """Users remembered. Past it, the longest idle are forgotten."""

    items: Annotated[int, Field(ge=1, le=100_000_000)] = 2_500_000
    """Items remembered, of which the catalog may have half. Past it, the longest idle go."""

    history: Annotated[int, Field(ge=1, le=1_000_000)] = 10_000
    """Events in one user's history. Past it, the oldest is forgotten."""

    interactions: Annotated[int, Field(ge=1, le=400_000_000)] = 30_000_000
    """Events in all histories together. Past it, the longest idle users are forgotten."""

    degree: Annotated[int, Field(ge=1, le=1_000_000)] = 10_000
    """Edges in one item's row. Past it, a new edge replaces the lightest."""

    edges: Annotated[int, Field(ge=1, le=400_000_000)] = 50_000_000
    """Edges in one model. Past it, the longest idle items are forgotten."""

    @property
    def entries(self) -> int:
        """The most live catalog entries. They are never evicted, and other items need space too."""
        return self.items // 2

    @property
    def removals(self) -> int:
        """The most removed items that are remembered. One that is evicted could be listed again."""
        return self.items // 4

    def covering(self, other: Self) -> Self:
        """Each limit as the greater of ours and the other's."""
        return self.model_copy(
            update={name: max(limit, getattr(other, name)) for name, limit in self}
        )


@dataclass(frozen=True)
class EngineConfig:
    """What an engine is built from. Every process that shares its memory needs the same."""

    models: tuple[ModelSpec, ...]  # the first one's lists are published
    top: int = 20
    seed: int = 0
    batch: int = 256
    repeats: bool = False
    catalog_only: bool = False
    limits: Limits = field(default_factory=Limits)
    types: dict[str, float | str] = field(default_factory=dict)  # see `EventTypes`
    urls: UrlOptions = field(default_factory=UrlOptions)
    scenarios: dict[str, Scenario] = field(default_factory=dict)  # beside those of each kind
    experiment: Experiment | None = None  # its variants are among `scenarios`
    answers_requests: bool = True  # or else only what a step's own lists need is learned
    shard: Shard = WHOLE  # any other exchanges updates with the rest

    @cached_property
    def scenario_names(self) -> list[str]:
        return [name for name in self.all_scenario_names if VARIANT_MARK not in name]

    @property
    def all_scenario_names(self) -> list[str]:
        """The scenarios' names, and those of their variants in an experiment's arms."""
        return list(self._resolved_scenarios)

    @cached_property
    def _resolved_scenarios(self) -> dict[str, Scenario]:
        """The built-in and the configured scenarios, each with its `n` set."""
        scenarios = built_in_scenarios() | self.scenarios
        return {
            name: scenario.model_copy(update={"n": scenario.n or self.top})
            for name, scenario in scenarios.items()
        }

    def rules(self) -> dict[str, Any]:
        """The settings that a checkpoint needs to give the same lists again, but for any arms."""
        scenarios = {
            name: scenario.model_dump(mode="json", exclude_unset=True)
            for name, scenario in self.scenarios.items()
            if VARIANT_MARK not in name
        }
        given = {name: getattr(self, name) for name in ("repeats", "catalog_only", "types")}
        return {name: one for name, one in (given | {"scenarios": scenarios}).items() if one}

    def variant(self, name: str | None, arm: str, reranks: bool = False) -> str | None:
        """The name of the scenario that an arm serves in place of this one."""
        variant = f"{name or ('' if reranks else DEFAULT_SCENARIO)}{VARIANT_MARK}{arm}"
        return variant if variant in self.scenarios else name

    def scenario(self, name: str | None = None) -> Scenario:
        """A scenario with its `n` set, by default the one for when none is named."""
        name = DEFAULT_SCENARIO if name is None else name
        if name not in self._resolved_scenarios:
            raise QueryError("scenario", unknown("scenario", name[:100], self.scenario_names))
        return self._resolved_scenarios[name]

    def reranking(self, name: str | None) -> Scenario:
        """The rules for ordering given candidates: the filters that a named scenario spells out."""
        scenario = Scenario() if name is None else self.scenario(name)
        if scenario.kind != "next":
            raise QueryError("scenario", f"only the kind next can rank, and {name} is not of it")
        return scenario.model_copy(
            update={"hide": scenario.hide or "none", "promote": (), "explore": 0}
        )

    def model_of(self, scenario: Scenario) -> int:
        """The position in `models` of a scenario's, which it gives by label or by name."""
        labels, names = [one.label for one in self.models], [one.name for one in self.models]
        if scenario.model is None:
            return 0
        if scenario.model not in (*labels, *names):
            raise InputError(
                f"a scenario names the model {scenario.model}, which is not running. "
                f"Add it to the setting model, which has {', '.join(labels)}."
            )
        return (labels if scenario.model in labels else names).index(scenario.model)

    def check_models(self) -> None:
        """Raise `InputError` if a scenario's model is not running, or one cannot be sharded."""
        for scenario in self.scenarios.values():
            self.model_of(scenario)
        for spec in () if self.shard.is_whole else self.models:
            if model_type(spec.name).update_types(spec.options) is None:
                raise InputError(
                    f"the model {spec.label} cannot be sharded, since what it learns about items "
                    "needs all users' histories in one place. Use blend, markov, popular, trending "
                    "or igsi:forgetting=none, or run without --shard."
                )

    def for_evaluation(self) -> Self:
        """A copy without what only requests need. It scores models under the default scenario."""
        scenarios = {
            name: scenario.model_copy(update={"model": None})
            for name, scenario in self.scenarios.items()
            if name == DEFAULT_SCENARIO
        }
        return replace(self, scenarios=scenarios, experiment=None, answers_requests=False)
