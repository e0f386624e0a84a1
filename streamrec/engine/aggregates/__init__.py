"""What scenarios learn beside the models: counts, baskets, and logs of typed events.

`base.Aggregate` is the contract. `Aggregates` builds those that the scenarios need, and passes
each of the engine's calls on to all of them.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from streamrec.engine.aggregates.base import Aggregate, AggregateContext, Step
from streamrec.engine.aggregates.baskets import Baskets
from streamrec.engine.aggregates.decayed_counts import OverallPopularity, TrendingCounts
from streamrec.engine.aggregates.experiment_counts import ExperimentCounts
from streamrec.engine.aggregates.exposure import Exposure
from streamrec.engine.aggregates.first_seen import FirstSeen
from streamrec.engine.aggregates.former_fields import FormerFields
from streamrec.engine.aggregates.picks import CountedTypes, UserCounts
from streamrec.engine.aggregates.similarity_index import SimilarityIndex
from streamrec.engine.aggregates.stream_clock import StreamClock
from streamrec.engine.aggregates.user_logs import UserLogs
from streamrec.engine.aggregates.window_counts import WindowCounts
from streamrec.engine.batch import Batch
from streamrec.engine.scenario import DEFAULT_SCENARIO, Scenario
from streamrec.models.contract import Events
from streamrec.state.array_group import prefixed, under
from streamrec.state.arrays import U32, Arrays, Mask, Views

TRENDING_DAYS, POPULAR_DAYS = 0.125, 7.0

AggregateT = TypeVar("AggregateT", bound=Aggregate)


class Aggregates:
    """All of an engine's aggregates. Scenarios with equal `types` and `days` share theirs."""

    def __init__(self, context: AggregateContext) -> None:
        self._context, config = context, context.config
        self._by_name: dict[str, Aggregate] = {}
        self.clock = self._declare("clock", StreamClock)
        self.user_logs = self._declare("logs", UserLogs)
        self.first_seen = self._declare("first-seen", FirstSeen)
        self.former_fields = self._declare("fields", FormerFields)
        self.overall = self._declare("overall", OverallPopularity, self.counted(()))

        names = config.all_scenario_names if config.answers_requests else [DEFAULT_SCENARIO]
        self.similarity: SimilarityIndex | None = None
        self.exposure: Exposure | None = None
        for scenario in map(config.scenario, names):
            if scenario.kind == "similar" or scenario.explore:
                self.similarity = self._declare("similarity", SimilarityIndex)
            if scenario.explore:
                self.exposure = self._declare("exposure", Exposure, self.counted(()), self.clock)
            if scenario.kind == "trending":
                self.trending(scenario)
            elif scenario.kind == "popular":
                self.popular(scenario)
            elif scenario.kind == "together":
                self.baskets(scenario)
        self.experiment = None
        if config.experiment:
            name = _name("experiment", config.experiment.key)
            self.experiment = self._declare(name, ExperimentCounts, config.experiment)
        is_needed = config.answers_requests or DEFAULT_SCENARIO in config.scenarios
        self.active = [*self._by_name.values()] if is_needed else []

    def counted(self, types: tuple[str, ...]) -> CountedTypes:
        return CountedTypes.of(types, self.user_logs)

    def trending(self, scenario: Scenario) -> TrendingCounts:
        days, counted = scenario.days or TRENDING_DAYS, self.counted(scenario.types)
        name = _name("trending", f"{days:g}", *scenario.types)
        return self._declare(name, TrendingCounts, counted, self.clock, days)

    def popular(self, scenario: Scenario) -> WindowCounts:
        days, counted = scenario.days or POPULAR_DAYS, self.counted(scenario.types)
        name = _name("popular", f"{days:g}", *scenario.types)
        return self._declare(name, WindowCounts, counted, self.clock, days)

    def baskets(self, scenario: Scenario) -> Baskets:
        return self._declare(
            _name("baskets", *scenario.types), Baskets, self.counted(scenario.types)
        )

    def ingest(self, batch: Batch, events: Events) -> None:
        for aggregate in self.active:
            aggregate.ingest(batch, events)

    def begin_step(self) -> None:
        for aggregate in self.active:
            aggregate.begin_step()

    def learn(self, step: Step, share: int) -> None:
        for aggregate in self.active:
            aggregate.learn(step, share)

    def drop_items(self, gone: Mask) -> None:
        for aggregate in self.active:
            aggregate.drop_items(gone)
            aggregate.refresh()

    def drop_users(self, gone: Mask, erased: bool) -> None:
        for aggregate in self.active:
            aggregate.drop_users(gone, erased)

    def compact(self) -> None:
        for aggregate in self.active:
            aggregate.compact()

    def save(self) -> Views:
        saved: Views = {}
        for aggregate in sorted(self.active, key=lambda one: one.name):
            saved |= prefixed(aggregate.name, aggregate.save())
        return saved

    def load(self, saved: Arrays, has_all_users: bool) -> None:
        """Restore each, or rebuild it if it was not saved. Saved ones that none needs are lost."""
        for aggregate in self.active:
            if its_arrays := under(aggregate.name, saved):
                aggregate.load(its_arrays)
            else:
                aggregate.rebuild()
                if isinstance(aggregate, UserCounts) and not has_all_users:
                    aggregate.unshared_until[0] = self.clock.now
            aggregate.refresh()

    def roll_back(self, numbers: U32) -> None:
        for aggregate in self.active:
            aggregate.roll_back(numbers)

    def _declare(self, name: str, build: Callable[..., AggregateT], *arguments: Any) -> AggregateT:
        """The aggregate of this name. Only `__init__` may be the first to ask for one."""
        if name not in self._by_name:
            self._by_name[name] = build(name, self._context, *arguments)
        return cast(AggregateT, self._by_name[name])


def _name(*parts: str) -> str:
    return ",".join(part.replace("/", "%2F") for part in parts)
