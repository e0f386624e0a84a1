"""Prequential evaluation (the thesis, section 6.1): rank, score the list, then learn the event.

A stream may end with held-out events, which are scored and not learned.
"""

import time
from collections.abc import Iterator

import numpy as np
import polars as pl

from streamrec.engine import DISLIKE, EVALUATE, LEARN, NO_EXPIRY, RECOMMEND, Engine
from streamrec.evaluation.diversity import ItemUsers, diversity
from streamrec.evaluation.horizon import Horizon
from streamrec.evaluation.leave_one_out import last_of_user
from streamrec.evaluation.protocols import HORIZON
from streamrec.evaluation.recorder import Recorder, Sample
from streamrec.evaluation.result import Result, Timeline
from streamrec.evaluation.segments import PriorStats, find_segments
from streamrec.state.arrays import U32
from streamrec.training.batches import as_batch
from streamrec.training.catalog_replay import Catalog, CatalogReplay
from streamrec.training.trainer import Advance, steps_through


def evaluate(
    engine: Engine,
    events: pl.DataFrame,
    start: float,
    advance: Advance = lambda _: None,
    *,
    served: bool = False,
    sample: float = 1.0,
    minutes: float = HORIZON,
    catalog: Catalog | None = None,
    held_out: int | None = None,
) -> list[Result]:
    """Learn all `events`, and from the fraction `start` on score those of a `sample` of the users.

    `served` also scores the list that each user was last given, against their next item and against
    all of their next `minutes`. `advance` reports progress. With `held_out`, just so many events at
    the end are scored, and none of them is learned.
    """
    first, end = int(len(events) * start), len(events) - (held_out or 0)
    stream = as_batch(events, engine.config.types)
    users, items = _codes(events["user"]), _codes(events["item"])
    sampled = (np.random.default_rng(engine.config.seed).random(users.max() + 1) < sample)[users]
    interactions = stream.flags == LEARN
    stream.flags[end:] = 0
    learned = stream.flags == LEARN
    prior = PriorStats.of(users, items, stream.times, interactions, learned)
    scored = sampled & interactions
    scored[: first if held_out is None else end] = False
    repeats = prior.is_repeat[scored & (prior.history > 0)]
    # The engine detects repeats only in events that it learns, so held-out ones are dropped here.
    scored[end:] &= engine.config.repeats | ~prior.is_repeat[end:]
    stream.flags[scored] |= EVALUATE
    if served:
        # As in the service, only an interaction or a dislike brings a new list.
        answered = sampled & (stream.flags & (LEARN | DISLIKE) > 0)
        # Before scoring starts, only each user's last list can ever be scored.
        answered[:first] = last_of_user(pl.Series(users[:first]), answered[:first])
        stream.flags[answered] |= RECOMMEND

    recorder = Recorder(engine, events["item"], items, scored, timed=len(events) - first)
    horizon = Horizon(engine, stream, users, items, minutes) if served else None
    shape = (len(engine.config.models), len(events))
    ranks, served_ranks = np.empty(shape, np.int16), np.empty(shape, np.int16)
    if catalog and held_out is not None:  # Held-out events are ranked long after their time.
        catalog = {item: entry._replace(expires=NO_EXPIRY) for item, entry in catalog.items()}
    catalog_replay, began = CatalogReplay(engine, catalog, stream.times), 0.0
    # Steps fall in the same places wherever scoring starts, so `start` cannot change the model.
    for at, stop in _steps(engine, events, end):
        if at < end:
            catalog_replay.advance(at)
        if at <= first < stop:
            recorder.take_sample(at)
            began = time.perf_counter()
        result = engine.step(stream.slice(at, stop), pipelined=True)
        ranks[:, at:stop], served_ranks[:, at:stop] = result.fresh, result.served
        recorder.record_step(at, result.fresh)
        if horizon:
            horizon.record_step(at, stop, recorder.code_of)
        advance(stop - at)
    elapsed = time.perf_counter() - began

    opening, closing = recorder.samples[0], recorder.samples[-1]
    timed = closing.events - opening.events
    item_users = ItemUsers.of(users[learned], items[learned], items.max() + 1)
    answers = np.count_nonzero(stream.flags[opening.events :] & RECOMMEND)
    lists = max(int(np.count_nonzero(ranks[0] >= 0) + answers), 1)
    segment_masks = find_segments(events, interactions, prior)
    return [
        Result(
            spec=spec,
            ranks=ranks[model],
            segment_masks=segment_masks,
            repeat_share=round(int(repeats.sum()) / max(len(repeats), 1), 6),
            weights=stream.weights,
            served=served_ranks[model] if served else None,
            horizon=horizon.rates(model) if horizon else None,
            diversity=diversity(item_users, recorder.lists[model]),
            coverage=float(recorder.listed[model, 1:].sum() / items.max()),
            edges=engine.models[model].edges(),
            bytes=engine.model_bytes(model),
            update_us=1e6 * float(closing.updating[model] - opening.updating[model]) / timed,
            rank_us=1e6 * float(closing.ranking[model] - opening.ranking[model]) / lists,
            events_per_second=timed / elapsed,
            timeline=_timeline(recorder.samples, model),
        )
        for model, spec in enumerate(engine.config.models)
    ]


def _codes(ids: pl.Series) -> U32:
    """The ids numbered from 1, in the order in which they first come."""
    codes = ids.cast(pl.Enum(ids.unique(maintain_order=True))).to_physical()
    return codes.to_numpy().astype(np.uint32) + np.uint32(1)


def _steps(engine: Engine, events: pl.DataFrame, learned: int) -> Iterator[tuple[int, int]]:
    """Each step's start and stop. No held-out event shares a step with one that is learned."""
    yield from steps_through(engine, events[:learned])
    for at in range(learned, len(events), engine.config.batch):
        yield at, min(at + engine.config.batch, len(events))


def _timeline(samples: list[Sample], model: int) -> Timeline:
    events = np.array([sample.events for sample in samples])
    seconds = np.array([sample.updating[model] + sample.ranking[model] for sample in samples])
    edges = np.array([sample.edges[model] for sample in samples[1:]])
    return Timeline(events[1:], edges, 1e6 * np.diff(seconds) / np.diff(events))
