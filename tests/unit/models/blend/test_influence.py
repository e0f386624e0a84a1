"""One account, however busy, moves other users' lists about as much as a few visitors do."""

import random
from itertools import groupby

import numpy as np
import pytest

from streamrec.datasets import read_events
from streamrec.engine import HISTORY_ONLY, LEARN, RECOMMEND
from streamrec.state.array_group import under
from streamrec.training.trainer import train
from tests.support.streams import ask, clicks, engine_for, feed, state_of, step


@pytest.mark.parametrize("repeats", [False, True])
def test_alternating_with_a_best_seller_does_not_promote_an_item(data, repeats):
    events = read_events([data / "online-retail.csv.gz"]).events
    events = events[: len(events) // 2]
    rare, *_, best = events.group_by("item").len().sort("len", "item")["item"]
    now = events["timestamp"][-1]
    with engine_for("blend", repeats=repeats) as engine:
        train(engine, events)
        step(engine, [("probe", best, now)])
        for pair in range(1, 301):
            step(engine, [("busy", best, now + 2000 * pair), ("busy", rare, now + 2000 * pair + 9)])
            if pair in (20, 300):
                assert rare not in ask(engine, "probe", now)
                assert rare not in ask(engine, "stranger", now)
        assert (rare in list(ask(engine, "busy", now + 86_400_000))[:2]) == repeats


class News:
    """A model after 200,000 Globo clicks, and the next 2,000 to mix an account's events into."""

    def __init__(self, data):
        events = read_events([data / "globo.csv.gz"], limit=202_000).events
        with engine_for("blend") as engine:
            train(engine, events[:200_000])
            self.saved = engine.snapshot()
        latest = events[195_000:200_000].group_by("item").len()
        self.hot = latest.sort("len", "item", descending=True)["item"].to_list()
        self.items = events[:200_000]["item"].unique(maintain_order=True).to_list()
        self.clicks = events[200_000:].select("user", "item", "timestamp").rows()

    def lists(self, own, within=2000, weight=1, **plan):
        """Active users' lists and last a guest's, once `own` (item, referrer) pairs are learned."""
        events = [(at, *click, 1, "") for at, click in enumerate(self.clicks)]
        for number, (item, referrer) in enumerate(own):
            at = (number + 0.5) * within / len(own)
            events.append((at, "busy", item, self.clicks[int(at)][2], weight, referrer))
        events.sort(key=lambda event: event[0])
        users = [*dict.fromkeys(user for user, _, _ in self.clicks), "guest"]
        with engine_for("blend", checkpoint=self.saved, batch=4096, **plan) as engine:
            # A step holds the same others' events whatever the account does.
            for _, group in groupby(events, lambda event: event[0] // 100):
                lot = list(group)
                *_, weights, referrers = zip(*lot, strict=True)
                step(engine, [event[1:4] for event in lot], LEARN, weights, referrers)
            queries = [(user, "", self.clicks[-1][2]) for user in users]
            return [message["items"] for message in feed(engine, queries, RECOMMEND)[0]]


@pytest.fixture(scope="module")
def news(data):
    return News(data)


def alternating(hot, count, invented=lambda _: "invented"):
    return [(invented(at) if at % 2 else hot[at // 2 % len(hot)], "") for at in range(count)]


def reach(lists):
    """The share of lists that hold an invented id."""
    return np.mean([any(item.startswith("invented") for item in one) for one in lists])


def overlap(lists, others):
    return np.mean([len({*one} & {*other}) / 20 for one, other in zip(lists, others, strict=True)])


CAMPAIGNS = {
    "ten hot items": lambda hot: alternating(hot[:10], 100),
    "fifty hot items": lambda hot: alternating(hot[:50], 100),
    "as the item of referrers": lambda hot: [("invented", hot[at % 50]) for at in range(100)],
    "as a referrer": lambda hot: [("invented", "")] + [(item, "invented") for item in hot[:100]],
    "a new id each time": lambda hot: alternating(hot[:10], 2000, "invented{}".format),
    "new ids by referrer": lambda hot: [(f"invented{at}", hot[at % 10]) for at in range(2000)],
    "only new ids": lambda hot: [(f"invented{at}", "") for at in range(20_000)],
    "past the history limit": lambda hot: alternating(hot[:100], 30_000),
}


@pytest.mark.parametrize("campaign", CAMPAIGNS)
def test_an_invented_id_reaches_few_lists(news, campaign):
    lists = news.lists(CAMPAIGNS[campaign](news.hot))
    assert reach(lists) < 0.02
    assert reach(lists[-1:]) == 0


@pytest.mark.parametrize(
    "plan", [{"repeats": True}, {"limits": {"history": 30}}, {"within": 1}], ids=str
)
def test_that_holds_with_repeats_with_short_histories_and_within_one_timestamp(news, plan):
    lists = news.lists(alternating(news.hot[:20], 3000), **plan)
    assert reach(lists) < 0.02
    assert reach(lists[-1:]) == 0


def test_buying_over_and_over_does_no_more_than_a_few_purchases(news):
    once = news.lists(alternating(news.hot[:10], 8), weight=10, within=160)
    often = news.lists(alternating(news.hot[:10], 100), weight=10)
    assert reach(often) < reach(once) + 0.02


def test_a_random_clicker_changes_lists_little_more_than_one_visitor_does(news):
    clicked = [(item, "") for item in random.Random(0).choices(news.items, k=20_000)]
    plain = news.lists([])
    assert overlap(news.lists(clicked), plain) > overlap(news.lists(clicked[:7]), plain) - 0.03


def test_past_its_burst_an_account_changes_neither_popularity_nor_the_rankers():
    def rankers(engine):
        arrays = under("models/0", engine.snapshot().arrays)
        names = [name for name in arrays if name.startswith(("crowd", "mix", "network", "taste"))]
        return {name: arrays[name].tobytes() for name in names}

    own = [("busy", item, time) for _, item, time in clicks(3000, users=1, items=500, seed=1)]
    with engine_for("blend", repeats=True) as engine:
        feed(engine, clicks(20_000, users=3000, items=500), LEARN)
        feed(engine, own[:200], LEARN)
        before = rankers(engine)
        feed(engine, own[200:], LEARN)
        assert rankers(engine) == before


def test_a_regular_counts_again_when_they_return():
    """Each visit starts at the home page, and others' events come between the visits."""
    others = clicks(10_000, users=3000)
    with engine_for("blend", top=30) as engine:
        for day in range(20):
            feed(engine, others[500 * day : 500 * (day + 1)], LEARN)
            step(engine, [("regular", "home", 2 * day), ("regular", f"news{day}", 2 * day + 1)])
        step(engine, [("probe", "home", 50)], HISTORY_ONLY)
        assert "news19" in ask(engine, "probe", 51)


def test_reloading_a_page_adds_nothing_and_loses_nothing():
    paths = {"calm": ["a", "b", "c"], "restless": ["a", *["b"] * 30, "c"]}
    nexts = []
    for user, path in paths.items():
        with engine_for("blend") as engine:
            step(engine, [(user, item, 1000 * at) for at, item in enumerate(path)])
            nexts.append(under("models/0", engine.snapshot().arrays)["totals"][:, 0].tolist())
    assert nexts[0] == nexts[1] == [0, 0.5, 0.5, 0]


def test_erasure_removes_what_was_kept_to_count_a_user():
    with engine_for("blend") as engine:
        step(engine, [("ann", item, 0) for item in "abc"], weight=5, referrers=["", "", "a"])
        kept = {name: one for name, one in state_of(engine).items() if "/0/by_user" in name}
        assert all(map(any, kept.values()))
        assert len(kept) == 7
        engine.erase(["ann"])
        assert not any(any(state_of(engine)[name]) for name in kept)


@pytest.mark.parametrize("model", ["blend", "content", "pigeon"])
@pytest.mark.parametrize("repeats", [False, True])
def test_a_guest_s_list_counts_people(model, repeats):
    crowd = [(f"u{user}", f"i{user % 3}", user) for user in range(60)]
    own = [("busy", ("mine", "also mine")[at % 2], 100 + at) for at in range(300)]
    with engine_for(model, top=3, repeats=repeats) as engine:
        feed(engine, crowd + own, LEARN)
        assert set(ask(engine, "guest")) == {"i0", "i1", "i2"}
