"""Context values, such as a region, on events and on requests."""

import random

import numpy as np
import pytest

from streamrec.datasets import Columns, read_events
from streamrec.engine import EVALUATE, LEARN, RECOMMEND, Query
from streamrec.evaluation.prequential import evaluate
from streamrec.models.contract import context_key
from streamrec.testing.streams import batch_of
from streamrec.training.trainer import train
from tests.support.streams import engine_for, state_of

REGIONS = ("north", "south", "east")


def visits(users, seed=0):
    """Each user reads a page that all regions share, and then two of their region's forty."""
    rng, events = random.Random(seed), []
    for user in range(users):
        region = rng.choice(REGIONS)
        local = [f"{region}{at}" for at in rng.sample(range(40), 2)]
        pages = [f"shared{rng.randrange(5)}", *local]
        events += [(f"u{seed}-{user}", page, 20_000 * at, region) for at, page in enumerate(pages)]
    return events


def feed(engine, events, flags=LEARN):
    ranks = []
    for start in range(0, len(events), 100):
        lot = events[start : start + 100]
        keys = [[0, context_key("region", region) if region else 0] for *_, region in lot]
        batch = batch_of([event[:3] for event in lot], flags)
        ranks += engine.step(batch._replace(context=np.array(keys, np.uint64))).fresh[0].tolist()
    return np.array(ranks)


def share_in(region, items):
    return np.mean([item.startswith(region) for item in items])


@pytest.fixture(scope="module")
def trained():
    with engine_for("blend") as engine:
        feed(engine, visits(3000))
        return engine.snapshot()


@pytest.mark.parametrize("history", [[], ["shared1"]])
def test_a_request_gets_what_its_region_reads(trained, history):
    with engine_for("blend", checkpoint=trained) as engine:
        answer = engine.query_engine().answer
        for region in REGIONS:
            query = Query(size=30, now=0, history=history, context={"region": region})
            local = [item for item in answer(query).items if not item.startswith("shared")]
            assert share_in(region, local) > 0.9


def test_a_published_list_follows_its_event_s_context(trained):
    with engine_for("blend", checkpoint=trained) as engine:
        feed(engine, [(region, "shared1", 0, region) for region in REGIONS], LEARN | RECOMMEND)
        lists = engine.item_ids.names(engine.served_lists[0].items[: len(REGIONS)])
    assert min(map(share_in, REGIONS, lists)) >= 0.8


def test_an_event_does_not_inherit_an_earlier_step_s_context(trained):
    lists = []
    for region in ("north", "south"):
        with engine_for("blend", checkpoint=trained) as engine:
            feed(engine, [("ann", "", 0, region)], RECOMMEND)
            engine.step(batch_of([("bob", "shared1", 0)], LEARN | RECOMMEND))
            lists.append(engine.served_lists[0].items[0].tolist())
    assert lists[0] == lists[1]


def test_workers_and_resuming_change_no_byte(trained):
    with engine_for("blend") as engine:
        feed(engine, visits(3000) + visits(500, seed=1))
        whole = state_of(engine)
    with engine_for("blend", workers=2, checkpoint=trained) as engine:
        feed(engine, visits(500, seed=1), LEARN | EVALUATE)
        assert state_of(engine) == whole


def test_on_real_news_context_helps_and_its_absence_costs_nothing(data):
    columns = Columns(context=["region", "device"])
    events = read_events([data / "globo-context.parquet"], columns=columns, limit=220_000).events
    plain, rates = events.select("user", "item", "timestamp"), {}
    for name, learned, asked in [
        ("never", plain, plain),
        ("always", events, events),
        ("in training", events, plain),
    ]:
        with engine_for("blend") as engine:
            train(engine, learned[:200_000])
            ranks = evaluate(engine, asked[200_000:], 0)[0].ranks
        rates[name] = np.mean(ranks[ranks >= 0] > 0)
    assert rates["always"] > rates["never"] + 0.002
    assert rates["in training"] > rates["never"] - 0.002
