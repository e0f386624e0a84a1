"""The rule `explore`: which items get slots, and until when."""

import pytest

from streamrec.engine import DISLIKE, IMPRESSION, LEARN, Query, Scenario
from streamrec.engine.aggregates.exposure import ENOUGH, WINDOW
from tests.support.pages import NOW, stock
from tests.support.similar import embedded, titled, unit_vectors
from tests.support.streams import ask, engine_for, feed, state_of

OLD = [f"old{number}" for number in range(30)]


def exploring(share=0.1, workers=1, checkpoint=None, **rules):
    scenarios = {"next": Scenario(explore=share, **rules)}
    return engine_for("markov", workers=workers, checkpoint=checkpoint, scenarios=scenarios)


def traffic(count, time=NOW):
    return [(f"u{at % 401}", OLD[at * 7 % 30], time) for at in range(count)]


@pytest.fixture
def engine():
    with exploring() as engine:
        feed(engine, traffic(1200), LEARN)
        yield engine


def explored(engine, n=10, now=NOW, **query):
    answer = engine.query_engine().answer(Query(n, now, explain=True, **query))
    reasons = zip(answer.items, answer.reasons, strict=True)
    return [item for item, reason in reasons if reason.because == "explore"]


def test_each_reader_gets_the_new_item_nearest_their_last(engine):
    titled(engine, old0="cup final tonight", old1="budget vote delayed")
    titled(engine, sport="who won the cup final", politics="the budget vote passes")
    assert explored(engine, history=["old1", "old0"]) == ["sport"]
    assert explored(engine, history=["old0", "old1"]) == ["politics"]


def test_relevance_finds_an_item_behind_many_newer_ones(engine):
    titled(engine, old0="cup final tonight", sport="who won the cup final")
    titled(engine, **{f"n{at}": f"other news {at}" for at in range(3000)})
    assert explored(engine, history=["old0"]) == ["sport"]

    vectors = unit_vectors(200)
    embedded(engine, vectors)
    stock(engine, old1={"embedding": vectors[5].tolist()})
    assert explored(engine, history=["old1"]) == ["5"]


@pytest.mark.parametrize(("share", "n"), [(0.1, 10), (0.1, 20), (0.1, 4), (0.5, 6), (1, 3)])
def test_the_share_of_slots_is_kept_and_all_items_get_some(share, n):
    with exploring(share) as engine:
        feed(engine, traffic(1200), LEARN)
        stock(engine, **{f"n{at}": {} for at in range(8)})
        answer = engine.query_engine().answer
        lists = [answer(Query(n, NOW, f"u{user}")).items for user in range(400)]
        assert lists == [answer(Query(n, NOW, f"u{user}")).items for user in range(400)]
    new = [[item for item in one if item not in OLD] for one in lists]
    assert all(abs(len(one) - share * n) < 1 for one in new)
    assert sum(map(len, new)) / (400 * n) == pytest.approx(share, rel=0.15)
    assert len({item for one in new for item in one}) == 8
    assert all(len(set(one)) == n and (one[0] in OLD or share > 0.5) for one in lists)


def test_it_obeys_every_filter():
    with exploring(1, filter="price < 5") as engine:
        feed(engine, traffic(100), LEARN)
        cheap = {"price": 1}
        stock(engine, **dict.fromkeys(["good", "seen", "disliked", "excluded", "removed"], cheap))
        stock(engine, dear={"price": 9}, sold=cheap | {"available": False}, removed=None)
        stock(engine, soon=cheap | {"published": NOW + 10}, brief=cheap | {"expires": NOW + 5})
        feed(engine, [("ann", "seen", NOW)], LEARN)
        feed(engine, [("ann", "disliked", NOW)], DISLIKE)
        query = {"user": "ann", "exclude": ["excluded"]}
        assert sorted(explored(engine, **query)) == ["brief", "good"]
        engine.advance_clock(NOW + 10)
        assert sorted(explored(engine, now=NOW + 10, **query)) == ["good", "soon"]


def test_impressions_end_it(engine):
    stock(engine, new={})
    feed(engine, [(f"u{at}", "new", NOW) for at in range(ENOUGH - 1)], IMPRESSION)
    assert explored(engine, history=["old0"]) == ["new"]
    feed(engine, [("u0", "new", NOW)], IMPRESSION)
    assert explored(engine, history=["old0"]) == []
    stock(engine, new={"title": "An edit starts nothing anew"})
    assert explored(engine, history=["old0"]) == []


def test_ten_users_picks_end_it_but_not_one_users(engine):
    stock(engine, new={})
    feed(engine, [("fan", "new", NOW)] * 50, LEARN)
    under_exposed = engine.state.aggregates.exposure.arrays.under_exposed
    assert under_exposed.size[0] == 1
    feed(engine, [(f"v{at}", "new", NOW) for at in range(9)], LEARN)
    assert under_exposed.size[0] == 0


def test_traffic_ends_it_where_no_impression_is_sent(engine):
    stock(engine, new={})
    messages, *_ = feed(engine, traffic(1500))
    has_it = ["new" in message["items"][:12] for message in messages]
    assert all(has_it[:1000])
    assert explored(engine, history=["old0"]) == []


def test_where_impressions_are_sent_traffic_counts_for_less(engine):
    stock(engine, new={})
    feed(engine, [("u1", "old1", NOW)], IMPRESSION)
    feed(engine, traffic(9000), LEARN)
    assert explored(engine, history=["old0"]) == ["new"]
    feed(engine, traffic(1500), LEARN)
    assert explored(engine, history=["old0"]) == []


def test_older_entries_keep_their_chance_until_their_turn(engine):
    stock(engine, **{f"n{at}": {"published": NOW - at} for at in range(WINDOW + 1)})
    feed(engine, traffic(1000 * WINDOW + 300), LEARN)
    assert explored(engine, 20, history=["old0"]) == [f"n{WINDOW}"]


def test_a_backlog_from_before_an_entry_uses_none_of_its_chance():
    with exploring() as engine:
        stock(engine, dated={"published": NOW - 1000}, undated={})
        feed(engine, traffic(5000, NOW - 2000), LEARN)
        assert sorted(explored(engine, 20, history=["old0"])) == ["dated", "undated"]
        feed(engine, traffic(2500), LEARN)
        assert explored(engine, 20, history=["old0"]) == []


def test_exposure_survives_a_restart_and_is_rebuilt_when_first_needed(engine):
    catalog = {item: {} for item in [*OLD, "shown", "new"]}
    stock(engine, **catalog)
    feed(engine, [(f"u{at}", "shown", NOW) for at in range(ENOUGH)], IMPRESSION)
    with exploring(checkpoint=engine.snapshot()) as resumed:
        stock(resumed, **catalog)
        assert explored(resumed, 20, history=["old0"]) == ["new"]
        assert ask(resumed, "u1") == ask(engine, "u1")
    with engine_for("markov") as plain:
        feed(plain, traffic(1200), LEARN)
        checkpoint = plain.snapshot()
    with exploring(checkpoint=checkpoint) as resumed:
        stock(resumed, **catalog)
        assert sorted(explored(resumed, 30, user="u1")) == ["new", "shown"]


@pytest.mark.slow
def test_lists_and_state_are_the_same_for_any_number_of_workers():
    results = []
    for workers in (1, 2):
        with exploring(workers=workers) as engine:
            feed(engine, traffic(600), LEARN)
            titled(engine, **{item: f"topic{len(item)}" for item in [*OLD, "new0", "new10"]})
            results.append((feed(engine, traffic(3000)), state_of(engine)))
    assert results[0] == results[1]
