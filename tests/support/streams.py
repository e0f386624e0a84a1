"""Made-up streams, and a plain way to put them through an engine."""

import json

import numpy as np

from streamrec.engine import EVALUATE, LEARN, RECOMMEND, Engine, EngineConfig, Limits
from streamrec.models.registry import ModelSpec
from streamrec.pipeline.events import NO_INDEX
from streamrec.service.sink.encoding import ListEncoder
from streamrec.state.array_group import under
from streamrec.state.vocabulary import StringColumn
from streamrec.testing.harness import state_of as state_of
from streamrec.testing.streams import batch_of
from streamrec.testing.streams import clicks as clicks

EVERYTHING = LEARN | EVALUATE | RECOMMEND


def engine_for(*models, workers=1, checkpoint=None, limits=None, steals=False, **config):
    config = EngineConfig(
        tuple(map(ModelSpec.parse, models)), limits=Limits(**limits or {}), **config
    )
    engine = Engine(config, workers, checkpoint, ListEncoder(models[0], "json"))
    engine.pool.steals_work = steals  # Off, so that every process is sure to take part.
    return engine


def step(engine, events, flags=EVERYTHING, weight=1, referrers=None):
    batch = batch_of(events, flags)
    batch.weights[:] = weight
    if referrers:
        batch = batch._replace(referrers=StringColumn.of([one.encode() for one in referrers]))
    return engine.step(batch, np.array([(time, 0, 0, NO_INDEX) for time in batch.times]))


def feed(engine, events, flags=EVERYTHING):
    """Step through `events` in the engine's batches. Returns messages, fresh and served ranks."""
    size = engine.config.batch
    results = [step(engine, events[at : at + size], flags) for at in range(0, len(events), size)]
    messages = [json.loads(body) for one in results for body in one.messages]
    fresh, served = (np.hstack([one[measure] for one in results]).tolist() for measure in (0, 1))
    return messages, fresh[0], served[0]


def ask(engine, user, time=1_700_000_000_000):
    """The user's list now, as {item: score}, without teaching anything."""
    message = json.loads(step(engine, [(user, "", time)], RECOMMEND).messages[0])
    return dict(zip(message["items"], message["scores"], strict=True))


def rows_of(engine, name, row_ids):
    """Saved rows as {row's id: [(item, value), ...]}."""
    saved, names = under(name, engine.snapshot().arrays), engine.state.item_ids
    owners = np.repeat(np.arange(len(saved["sizes"])), saved["sizes"])
    rows = {}
    for owner, key, value in zip(owners, saved["keys"], saved["values"], strict=True):
        rows.setdefault(row_ids.name(owner), []).append((names.name(key), float(value)))
    return rows


def edges_of(engine):
    rows = rows_of(engine, "models/0/edges", engine.state.item_ids)
    return {(source, target): weight for source, row in rows.items() for target, weight in row}


def histories_of(engine):
    rows = rows_of(engine, "users/history", engine.state.user_ids)
    return {user: [item for item, _ in row] for user, row in rows.items()}
