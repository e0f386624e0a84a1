"""Blend with a catalog of pages."""

import random

import numpy as np
import pytest

import streamrec
from tests.support.pages import NOW, about, prose, related, ring, scored, stock
from tests.support.streams import clicks, engine_for, feed, state_of
from tools.bench.content import COLD, compare_on_wikispeedia


def test_entries_without_content_or_with_it_turned_off_change_no_byte():
    results = []
    for model, catalog in [
        ("blend", {item: {} for item in ring(40)}),
        ("blend:content=false", ring(40)),
    ]:
        with engine_for(model) as engine:
            stock(engine, **catalog)
            messages, *ranks = feed(engine, clicks(3000))
            results.append(
                ([(one["items"], one["scores"]) for one in messages], ranks, state_of(engine))
            )
    assert results[0] == results[1]


def test_a_new_article_is_recommended_and_leads_on_from_its_first_second():
    rng, events = random.Random(0), []
    for visit in range(1500):
        topic = rng.randrange(30)
        events += [
            (f"u{visit}", f"p{topic}-{at}", NOW + 1000 * len(events))
            for at in rng.sample(range(8), 3)
        ]
    catalog = [
        {"item": f"p{t}-{at}", "text": prose(f"t{t}x", at)} for t in range(30) for at in range(8)
    ]
    recommender = streamrec.Recommender().stock(catalog).learn(events)
    recommender.stock([{"item": "news", "text": prose("t7x", 99)}])

    reason = recommender.explain(items="p7-0", n=10)["news"]
    assert (reason["item"], reason["entities"][0][:3]) == ("p7-0", "t7x")
    assert "news" not in dict(recommender.recommend(items="p8-0", n=10))
    assert {item[:3] for item, _ in recommender.recommend(items="news", n=8)} == {"p7-"}
    assert "news" not in dict(recommender.unstock("news").recommend(items="p7-0"))


def test_it_learns_that_readers_go_for_what_was_lately_published():
    rng, catalog, events = random.Random(0), [], []
    day = 86_400_000
    for at in range(600):
        catalog.append(
            {"item": f"p{at}", "published": NOW + at * day // 20}
            | about(f"t{at % 10}", own=0.1, **{f"o{at}": 1})
        )
        if at >= 200:
            for reader in range(4):
                earlier = at - 10 * rng.randint(1, 15)
                events += [
                    (f"u{at}-{reader}", f"p{page}", catalog[-1]["published"] + 1)
                    for page in (earlier, at)
                ]
    undated = [entry | {"published": None} for entry in catalog]
    first_clicks = np.arange(1601, len(events), 8)
    with_dates, without = (
        np.mean(
            streamrec.evaluate(events, "blend", top=3, batch=1, catalog=one)
            .results[0]
            .ranks[first_clicks]
            > 0
        )
        for one in (catalog, undated)
    )
    assert with_dates > 0.9 > 0.5 > without


def test_content_brings_no_filtered_page_near_duplicate_or_other_site():
    with engine_for("blend") as engine:
        stock(
            engine,
            a=about("x", "a"),
            b=about("x", "b"),
            copy=about("x", "a"),
            stub=about("x"),
            far=about("x", "f") | {"site": "other"},
        )
        assert list(scored(engine, "a")) == ["b"]
        assert scored(engine, "a", "b") == scored(engine, "far") == {}
        assert len(related(engine, "a")) == 4


@pytest.mark.soak
def test_the_figures_on_wikispeedia(data):
    found = compare_on_wikispeedia(data)
    assert found["content"].hit_rate >= 0.30
    assert found["blend"].hit_rate >= found["blend"].without
    assert found[COLD].hit_rate > found[COLD].without
    assert found[COLD].p < 0.01
