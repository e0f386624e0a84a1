"""`QueryEngine`, through which other packages read a running engine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from streamrec.engine.browser import Browser
from streamrec.engine.config import EngineConfig, Limits
from streamrec.engine.experiment import NO_MODEL
from streamrec.engine.ipc.lock import ReadWriteLock
from streamrec.engine.query.batch import BatchedQueries
from streamrec.engine.query.bulk import rank_users
from streamrec.engine.query.context import QueryContext
from streamrec.engine.query.single import SingleQueries
from streamrec.engine.query.types import Query, Recommendations
from streamrec.engine.ranking.field_check import scenario_problems
from streamrec.engine.scenario import QueryError, Scenario
from streamrec.engine.shared_state import EngineStats, SharedState
from streamrec.models.contract import RankedLists
from streamrec.state.arena import Arena
from streamrec.state.arrays import NULL_NUMBER, U32, Mask


class QueryEngine:
    """Makes any scenario's lists on request. One thread at a time may use it."""

    def __init__(self, state: SharedState) -> None:
        self._state, self._context = state, QueryContext(state)
        self._single, self._batched = SingleQueries(self._context), BatchedQueries(self._context)

    @classmethod
    def attach(cls, arena: Arena, config: EngineConfig, capacity: Limits) -> Self:
        """From another process, given an `Engine`'s arena, `config` and `capacity`."""
        return cls(SharedState(arena, config, capacity))

    @property
    def lock(self) -> ReadWriteLock:
        return self._state.lock

    def browser(self) -> Browser:
        return Browser(self._state)

    def stats(self) -> EngineStats:
        return self._state.stats()

    def people(self) -> Mask:
        """By number: whether it is a user, and not free or a guest who has logged in since."""
        in_use = self._state.user_ids.in_use()
        owner = self._state.store.identities.owner[: len(in_use)]
        is_own: Mask = (owner == NULL_NUMBER) | (owner == np.arange(len(owner)))
        return in_use & is_own

    def scenario_problems(self, scenarios: Mapping[str, Scenario]) -> dict[str, str]:
        """By name, why each of these scenarios does not fit the catalog, if it does not."""
        with self._state.lock.shared:
            return scenario_problems(self._state, scenarios)

    def warm_up(self) -> None:
        """Compile or load all that `answer` needs, without holding the lock meanwhile."""
        self._state.item_ids.numbers([])
        self._single.warm_up()
        if experiment := self._state.aggregates.experiment:
            experiment.arm_of("")
        self._context.warm_up()

    def answer(self, query: Query) -> Recommendations:
        """The list for a query, as of one moment between the engine's writes.

        In an experiment, a user's is as their arm has it. Raises `QueryError`.
        """
        config, counts = self._state.config, self._state.aggregates.experiment
        if counts is None or config.experiment is None or query.user is None:
            return self._single.answer(query)
        with self._state.lock.shared:
            name, arm = [*config.experiment.arms.items()][counts.arm_of(query.user)]
        scenario = config.variant(query.scenario, name, reranks=query.candidates is not None)
        answer = self._single.answer_without_model if arm.model == NO_MODEL else self._single.answer
        return answer(replace(query, scenario=scenario))._replace(arm=name)

    def answer_many(self, queries: Sequence[Query]) -> list[Recommendations | Exception]:
        """`answer` for each of up to `MAX_QUERIES`, or its error. Like queries share their work."""
        batched = self._batched.answer(queries)
        results: list[Recommendations | Exception] = []
        for position, query in enumerate(queries):
            try:
                results.append(batched.get(position) or self.answer(query))
            except (QueryError, TimeoutError) as error:
                results.append(error)
        return results

    def knows(self, item: str, now: int, public: bool) -> bool:
        """Whether `answer` would leave the item out of `unknown`."""
        return self._single.knows(item, now, public)

    def answer_all(self, query: Query, users: U32) -> Iterator[RankedLists]:
        """The lists of many users, for some at a time. Each is good until the next is taken.

        It is `answer` for each user's number, as if `in_visit`, and takes the lock for each batch.
        """
        return rank_users(self._context, query, users)
