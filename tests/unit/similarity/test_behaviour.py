"""`similar` by behaviour: alone, with any model, and beside content."""

import random
from itertools import permutations, product

import pytest

from streamrec.engine import LEARN
from streamrec.engine.ranking.context import RankingContext
from streamrec.engine.ranking.sources.similar import sources_of
from tests.support.pages import NOW, stock
from tests.support.similar import like, titled
from tests.support.streams import engine_for, feed
from tools.bench import similar as bench


def browse(engine, topics=12):
    """Each user views items of one topic, and the hub between them."""
    visits, events = [*product(range(topics), permutations(range(6), 3))], []
    random.Random(0).shuffle(visits)
    for user, (topic, numbers) in enumerate(visits):
        first, second, third = (f"t{topic}-{one}" for one in numbers)
        for at, item in enumerate([first, "hub", second, third]):
            events.append((f"u{user}", item, NOW - 10**8 + 60_000 * user + 1000 * at))
    feed(engine, events, LEARN)


@pytest.mark.parametrize("model", ["blend", "markov", "igsi"])
def test_without_a_catalog_it_lists_the_topic_and_not_the_hub(model):
    with engine_for(model) as engine:
        browse(engine)
        if model == "markov":
            assert like(engine, "t3-0", scenario="next")[0] == "hub"
        assert sorted(like(engine, "t3-0", 5)) == [f"t3-{one}" for one in range(1, 6)]


def test_popularity_is_not_taken_for_similarity():
    with engine_for("popular") as engine:
        browse(engine)
        assert like(engine, "t3-0") == []


def test_items_in_the_same_company_are_alike_though_nobody_saw_both():
    events = [
        (f"u{user}", item, NOW + 1000 * at)
        for user in range(200)
        for at, item in enumerate(
            ["case", f"phone{user % 2}"] if user % 4 < 2 else ["pot", f"plant{user % 2}"]
        )
    ]
    with engine_for("blend") as engine:
        feed(engine, events, LEARN)
        assert sorted(like(engine, "phone0")) == ["case", "phone1"]


def test_a_new_item_joins_its_relatives_and_a_chance_word_does_not():
    with engine_for("blend") as engine:
        browse(engine)
        titles = {f"t{a}-{b}": f"kind{a} model{a}x{b}" for a in range(12) for b in range(6)}
        titled(engine, **titles | {"t3-0": "kind3 story", "t7-0": "kind7 story"})
        stock(engine, new={"title": "kind3 story deluxe"})
        assert "new" in like(engine, "t3-0", 3)
        assert "t7-0" not in like(engine, "t3-0", 6)
        assert like(engine, "new")[0] == "t3-0"


@pytest.mark.slow
def test_wikispeedia_and_films_with_their_categories_withheld(data):
    shares = bench.category_shares(data)
    assert shares["Wikispeedia, with each text"][0] > 0.7
    assert all(ours > baseline + 0.05 for ours, baseline in shares.values())


@pytest.mark.slow
def test_a_lunch_bag_gets_lunch_bags(data):
    assert bench.lunch_bag_shares(data)[0] > 0.8


@pytest.mark.slow
def test_new_pages_are_listed_and_reach_readers_for_a_while(data):
    launch = bench.launch_new_pages(data)
    for page, relatives in bench.NEW_PAGES.items():
        assert sum(launch.listed_by[page, one] for one in relatives) >= 2, page
    assert min(launch.readers[page] for page in bench.NEW_PAGES) >= 10
    assert launch.readers_later.total() == 0


@pytest.mark.slow
def test_a_model_built_on_blend_lends_its_graph():
    with engine_for("sequence") as engine:
        (model,) = engine.models
        assert sources_of(RankingContext(engine.state), model).graph is model.blend.params.graph
