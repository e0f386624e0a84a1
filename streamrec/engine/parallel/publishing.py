"""The lists that a step publishes: the first model's, or in an experiment those of each arm."""

from itertools import chain

import numpy as np

from streamrec.engine.batch import Encoder
from streamrec.engine.experiment import NO_MODEL
from streamrec.engine.ranking.context import RankingContext
from streamrec.engine.ranking.pipeline import Pipeline
from streamrec.engine.ranking.request import Request
from streamrec.models.contract import RankedLists
from streamrec.state.arrays import U32


class Publishing:
    """Turns one worker's events into messages, in the read phase."""

    def __init__(self, context: RankingContext, encoder: Encoder) -> None:
        state = self._state = context.state
        config, self._encoder = state.config, encoder
        # By arm: its lists, and the pipeline that makes them unless a model's own are the same.
        self._arms: list[tuple[RankedLists, Pipeline | None]] = []
        for name, arm in config.experiment.arms.items() if config.experiment else ():
            scenario = config.scenario(config.variant(None, name))
            slot = state.slots[config.model_of(scenario)]
            if arm.model == NO_MODEL:
                self._arms.append((RankedLists.empty(config.batch, 1), None))
            elif scenario == config.scenario().model_copy(update={"model": scenario.model}):
                self._arms.append((slot.served_lists, None))
            else:
                lists = RankedLists.empty(config.batch, scenario.n or config.top)
                self._arms.append((lists, Pipeline(context, scenario, slot.model)))

    def warm_up(self) -> None:
        for _, pipeline in self._arms:
            if pipeline:
                pipeline.warm_up()
        self._encode(np.zeros(0, np.uint32), self._state.slots[0].served_lists, 0)

    def messages(self, events: U32) -> list[bytes]:
        """A message for each event. Every model must have made its list already."""
        state = self._state
        if state.aggregates.experiment is None:
            return self._encode(events, state.slots[0].served_lists, 0)
        arms, by_arm = state.aggregates.experiment.of_step[events], []
        for arm, (lists, pipeline) in enumerate(self._arms):
            which = events[arms == arm]
            if pipeline and len(which):
                request = Request(state.queries_after, which, state.aggregates.user_logs.spans)
                pipeline.rank(request, lists.items.shape[1], lists)
            by_arm.append(self._encode(which, lists, arm))
        places = arms.argsort(kind="stable").argsort()
        return list(map([*chain(*by_arm)].__getitem__, places.tolist()))

    def _encode(self, events: U32, lists: RankedLists, arm: int) -> list[bytes]:
        users, provenance = self._state.work_queues.labels
        return self._encoder(events, users, provenance, lists, self._state.item_ids, arm)
