"""Runs one model in a real engine, for the contract checks."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import orjson

from streamrec.engine import (
    EVALUATE,
    LEARN,
    PROVENANCE_WIDTH,
    RECOMMEND,
    Engine,
    EngineConfig,
    ItemAttributes,
    Query,
)
from streamrec.errors import InputError
from streamrec.models.contract import Model, RankedLists
from streamrec.models.registry import ModelSpec, import_path, model_type
from streamrec.state.arrays import I64, NULL_NUMBER, U32
from streamrec.state.vocabulary import StringColumn, Vocabulary
from streamrec.storage.checkpoint import Checkpoint
from streamrec.testing.streams import START, Event, batch_of, pages

# How many of the 80 items of `clicks` have a page, so that a model meets both kinds.
_PAGES = 70


class ContractError(AssertionError):
    """A model broke a promise of the contract."""


def require(condition: object, message: str) -> None:
    """As `assert`, but `python -O` does not remove it."""
    if not condition:
        raise ContractError(message)


class ScoredList(NamedTuple):
    """One list, best first."""

    items: list[str]
    scores: list[float]


class Output(NamedTuple):
    """What a run of events gave. A rank is from 1, 0 for a miss, or negative if unscored."""

    lists: list[ScoredList]  # one after each event that was to be recommended for
    fresh: list[int]
    served: list[int]


class ModelUnderTest:
    """A model, as a class or as text that `--model` takes, and how it is to be checked.

    `workers` are the numbers of workers that must give the same bytes. `catalog` gives most items
    a page with entities. Turn `full_lists` off for a model that may leave lists short.
    """

    def __init__(
        self,
        model: str | type[Model[Any]],
        *,
        workers: Sequence[int] = (1, 2),
        catalog: bool = False,
        full_lists: bool = True,
    ) -> None:
        given = ModelSpec.parse(model if isinstance(model, str) else import_path(model))
        # By import path, since other workers do not know the names that were registered here.
        self.spec = ModelSpec(given.label, import_path(model_type(given.name)), given.options)
        self.workers, self.catalog, self.full_lists = workers, catalog, full_lists
        if not workers or min(workers) < 1:
            raise InputError("workers needs one or more numbers, each at least 1")
        if max(workers) > 1 and self.spec.name.startswith("__main__:"):
            raise InputError(
                "other workers cannot import a class from a script or a notebook. Move it to a "
                "module, or check it as ModelUnderTest(model, workers=[1])."
            )

    def __repr__(self) -> str:
        return self.spec.label

    @contextmanager
    def running(
        self,
        workers: int = 1,
        checkpoint: Checkpoint | None = None,
        catalog: bool = True,
        **config: Any,
    ) -> Iterator["Driver"]:
        """A new engine with this model. `config` holds fields of `EngineConfig`."""
        settings = EngineConfig((self.spec,), **config)
        with Engine(settings, workers, checkpoint, _encode_exactly) as engine:
            engine.pool.steals_work = False  # It could hide state that a process keeps to itself.
            yield Driver(engine, pages(_PAGES) if catalog and self.catalog else {})


class Driver:
    """Feeds events to an engine, and reads its lists and its state."""

    def __init__(self, engine: Engine, catalog: Mapping[str, ItemAttributes]) -> None:
        self.engine, self._catalog = engine, catalog
        if catalog:
            self._upsert(catalog)

    def categorise(self, categories: Mapping[str, str]) -> None:
        """Give items a category in the catalog. They keep their pages."""
        entries = {}
        for item, category in categories.items():
            fields = orjson.dumps({"categories": [category]})
            entries[item] = self._catalog.get(item, ItemAttributes())._replace(fields=fields)
        self._upsert(entries)

    def feed(self, events: Sequence[Event], flags: int = LEARN | EVALUATE | RECOMMEND) -> Output:
        """Step through the events, in batches of the engine's size."""
        lists, fresh, served, size = [], [], [], self.engine.config.batch
        for start in range(0, len(events), size):
            batch = batch_of(events[start : start + size], flags)
            provenance = np.zeros((len(batch.times), PROVENANCE_WIDTH), np.int64)
            result = self.engine.step(batch, provenance)  # With that, lists are encoded.
            for found in map(pickle.loads, result.messages):
                require(isinstance(found, ScoredList), found)
                lists.append(found)
            fresh += result.fresh[0].tolist()
            served += result.served[0].tolist()
        return Output(lists, fresh, served)

    def recommend(self, user: str) -> ScoredList:
        """The list that the stream would publish for the user now. Nothing is learned."""
        return self.feed([(user, "", START)], RECOMMEND).lists[0]

    def query(self, size: int, **request: Any) -> ScoredList:
        """The list for a request, as over HTTP. `request` holds fields of `Query`."""
        answer = self.engine.query_engine().answer(Query(size, START, **request))
        return ScoredList(answer.items, answer.scores)

    def state(self, served: bool = True) -> dict[str, bytes]:
        """All that a checkpoint would hold, with or without the lists that were served."""
        return state_of(self.engine, () if served else "served")

    def _upsert(self, entries: Mapping[str, ItemAttributes]) -> None:
        self.engine.upsert_items(entries, START)
        self.engine.indexers.work()


def state_of(engine: Engine, leaving_out: str | tuple[str, ...] = ()) -> dict[str, bytes]:
    """A checkpoint's arrays by name, less those whose names begin with `leaving_out`."""
    arrays = engine.snapshot().arrays
    return {name: one.tobytes() for name, one in arrays.items() if not name.startswith(leaving_out)}


def _encode_exactly(
    events: U32, _: StringColumn, __: I64, lists: RankedLists, ids: Vocabulary, ___: int
) -> list[bytes]:
    """An `Encoder` that keeps the exact scores. For a broken list it gives the complaint."""
    messages, name_of = [], cache(ids.name)
    for event in events:
        size, width = lists.size[event], lists.items.shape[1]
        numbers = lists.items[event, :size].tolist()
        found: ScoredList | str
        if not 0 <= size <= width:
            found = f"`rank` left a list's size at {size}, not 0 to {width}"
        elif numbers and not NULL_NUMBER < min(numbers) <= max(numbers) < ids.count:
            found = f"a list holds a number that is no item's: {numbers}"
        else:
            found = ScoredList([*map(name_of, numbers)], lists.scores[event, :size].tolist())
        messages.append(pickle.dumps(found))
    return messages
