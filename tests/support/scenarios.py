"""An engine with scenarios, and short ways to teach it and to ask it."""

import json
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from streamrec.api.inputs import catalog_of, config_of
from streamrec.engine import DISLIKE, IMPRESSION, LEARN, RECOMMEND, Engine, Query
from streamrec.preprocessing.types import Action, EventTypes
from streamrec.service.sink.encoding import ListEncoder
from streamrec.state.vocabulary import StringColumn
from streamrec.training.catalog_replay import upsert_in_batches
from tests.support.streams import NO_INDEX, batch_of

NOW = 1_700_000_000_000
MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
_FLAGS = {Action.DISLIKE: DISLIKE, Action.IMPRESSION: IMPRESSION}


class Event(NamedTuple):
    user: str
    item: str
    time: int = NOW
    type: str = "view"
    order: int = 0
    guest: str = ""


class Site:
    """Wraps an engine. Events are tuples of `Event`'s fields."""

    def __init__(self, engine):
        self.engine, self.queries = engine, engine.query_engine()

    def learn(self, events, answer=False):
        """With `answer`, returns the list that follows each event."""
        events, config, lists = [Event(*event) for event in events], self.engine.config, []
        resolve = EventTypes(config.types).resolve
        for start in range(0, len(events), config.batch):
            part = events[start : start + config.batch]
            treatments = [resolve(event.type).treatment for event in part]
            flags = [_FLAGS.get(one.action, LEARN | RECOMMEND * answer) for one in treatments]
            batch = batch_of([event[:3] for event in part], 0)._replace(
                flags=np.array(flags, np.uint8),
                kinds=np.array([one.kind for one in treatments], np.uint32),
                orders=np.array([event.order for event in part], np.uint64),
                guests=StringColumn.of([event.guest.encode() for event in part]),
            )
            provenance = np.array([(event.time, 0, 0, NO_INDEX) for event in part])
            messages = self.engine.step(batch, provenance, pipelined=True).messages
            lists += [json.loads(message)["items"] for message in messages]
        self.engine.flush()
        return lists

    def rate(self, **users):
        """Have each item picked by so many users, who pick nothing else."""
        self.learn((f"{item}-fan{n}", item) for item, count in users.items() for n in range(count))

    def stock(self, entries):
        """Entries' fields by item. None removes one."""
        given = [{"item": item, **fields} for item, fields in entries.items() if fields is not None]
        changes = dict.fromkeys(entries) | catalog_of(given, self.engine.config.urls)
        upsert_in_batches(self.engine, changes, NOW)

    def answer(self, scenario=None, user=None, items=(), n=None, **query):
        return self.queries.answer(Query(n, NOW, user, [*items], scenario=scenario, **query))

    def items(self, *arguments, **query):
        return self.answer(*arguments, **query).items

    def scores(self, *arguments, **query):
        """Of the items that do not just fill the list."""
        answer = self.answer(*arguments, **query)
        return {
            item: score for item, score in zip(answer.items, answer.scores, strict=True) if score
        }

    def reasons(self, *arguments, **query):
        answer = self.answer(*arguments, explain=True, **query)
        return {item: why.to_dict() for item, why in zip(answer.items, answer.reasons, strict=True)}


@contextmanager
def site_with(scenarios=None, model="popular", workers=1, checkpoint=None, **settings):
    config = config_of(model, scenarios=scenarios or {}, **settings)
    with Engine(config, workers, checkpoint, ListEncoder("model", "json")) as engine:
        yield Site(engine)
