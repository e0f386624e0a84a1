"""What a rollback takes back, and what it leaves."""

import numpy as np
import pytest

from streamrec.engine import Query, rolled_back
from streamrec.errors import InputError
from streamrec.state.array_group import under
from streamrec.storage.checkpoint import Checkpoint, names_no_user
from tests.support.streams import ask, clicks, edges_of, engine_for, feed, histories_of, rows_of

GOOD = clicks(1500, users=100, items=40)
END = GOOD[-1][2]
# Bots pair a good item with their own in one basket, and their clocks are a year ahead.
BAD = [(f"bot{n}", item, END + 3 * 10**10 + n) for n in range(300) for item in ("i1", "spam")]
COUNTS = "igsi:forgetting=none"


def snapshot_of(engine):
    whole = engine.snapshot()
    return Checkpoint(whole.header, {n: a for n, a in whole.arrays.items() if names_no_user(n)})


def bad_day(model, bad=BAD, good=GOOD, **config):
    """The snapshot before, the checkpoint after, and the histories then."""
    with engine_for(model, **config) as engine:
        feed(engine, good)
        snapshot = snapshot_of(engine)
        feed(engine, bad)
        engine.erase(["u3"])
        return snapshot, engine.snapshot(), histories_of(engine)


@pytest.mark.parametrize(
    "model",
    [
        "blend",
        COUNTS,
        "markov",
        "popular",
        "session-knn",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("item-knn", "isgd")),
        *(pytest.param(name, marks=pytest.mark.soak) for name in ("sequence", "pigeon")),
    ],
)
def test_a_model_forgets_the_span_and_histories_and_erasures_stay(model):
    snapshot, current, histories = bad_day(model)
    with engine_for(model, checkpoint=rolled_back(current, snapshot)) as engine:
        assert (histories_of(engine), engine.learned) == (histories, len(GOOD + BAD))
        assert "u3" not in histories and histories["bot0"] == ["i1", "spam"]
        arrays = engine.snapshot().arrays
        for name, then in under("models/0", snapshot.arrays).items():
            now = arrays[f"models/0/{name}"]
            assert np.array_equal(now[: len(then)], then) and not now[len(then) :].any(), name
        feed(engine, [("newcomer", "i1", END)])
        assert not ask(engine, "newcomer", END).get("spam")
        assert len(feed(engine, GOOD)[0]) == len(GOOD)
    with engine_for(model, checkpoint=current) as engine:
        feed(engine, [("newcomer", "i1", END)])
        assert ask(engine, "newcomer", END)["spam"] > 0


def scenario_lists(engine):
    queries = [Query(now=END, scenario=kind, size=5) for kind in ("trending", "popular")]
    queries.append(Query(now=END, scenario="together", history=["i1"], size=1))
    return [engine.query_engine().answer(query).items for query in queries]


def test_what_scenarios_learned_goes_back_too_and_their_clock():
    good = GOOD + [(f"buyer{n}", item, END + n) for n in range(5) for item in ("i1", "i39")]
    with engine_for("markov") as engine:
        feed(engine, good)
        expected, snapshot = scenario_lists(engine), snapshot_of(engine)
        feed(engine, BAD)
        assert all("spam" in items for items in scenario_lists(engine))
        current = engine.snapshot()
    with engine_for("markov", checkpoint=rolled_back(current, snapshot)) as engine:
        assert scenario_lists(engine) == expected
        assert expected[-1] == ["i39"]
        feed(engine, [(f"next{n}", "i39", END + 60_000) for n in range(200)])
        trending, popular, _ = scenario_lists(engine)
        assert trending[:2] == ["i39", expected[0][0]]
        assert popular[:2] == ["i39", expected[1][0]]


def test_items_that_a_flood_evicted_come_back_though_their_numbers_were_reused():
    flood = [(f"bot{n // 2}", f"junk{n}", END + n) for n in range(600)]
    # Some good items are seen again, under new numbers.
    later = [("late", f"i{n}", END + 1000) for n in (7, 3, 9)]
    limits = {"items": 100}
    with engine_for(COUNTS, limits=limits, batch=10) as engine:
        feed(engine, GOOD)
        snapshot, edges, number = (
            snapshot_of(engine),
            edges_of(engine),
            engine.item_ids.number("i7"),
        )
        feed(engine, flood + later)
        assert engine.item_ids.number("i7") != number
        assert engine.item_ids.number("i1") == 0
        current, histories = engine.snapshot(), histories_of(engine)
    result = rolled_back(current, snapshot)
    with engine_for(COUNTS, checkpoint=result) as engine:
        assert (edges_of(engine), histories_of(engine)) == (edges, histories)
    # At the limit, items that were in use before the flood are not the ones to make room.
    with engine_for(COUNTS, checkpoint=result, limits=limits) as engine:
        assert len(engine.item_ids) <= 100
        assert histories_of(engine)["late"] == ["i7", "i3", "i9"]
        assert engine.item_ids.numbers([item for _, item, _ in GOOD[-40:]]).all()


def test_another_instances_snapshot_fits_though_all_its_numbers_differ():
    with engine_for(COUNTS) as other:
        feed(other, sorted(GOOD, key=lambda event: event[0]))
        snapshot, edges = snapshot_of(other), edges_of(other)
    _, current, histories = bad_day(COUNTS)
    with engine_for(COUNTS, checkpoint=rolled_back(current, snapshot)) as engine:
        assert (edges_of(engine), histories_of(engine)) == (edges, histories)


def test_a_model_keeps_what_it_has_about_idle_users_only():
    snapshot, current, _ = bad_day("session-knn", [*BAD, ("u5", "spam", END)])
    with engine_for("session-knn", checkpoint=rolled_back(current, snapshot)) as engine:
        known = rows_of(engine, "audiences/0/by_user/items", engine.user_ids)
    assert set(known) == {user for user, *_ in GOOD} - {"u3", "u5"}


def test_a_rollback_can_be_undone_before_the_next_start():
    snapshot, current, histories = bad_day(COUNTS)
    with engine_for(COUNTS, checkpoint=current) as engine:
        edges, undo = edges_of(engine), snapshot_of(engine)
    with engine_for(COUNTS, checkpoint=rolled_back(rolled_back(current, snapshot), undo)) as engine:
        assert (edges_of(engine), histories_of(engine)) == (edges, histories)


def test_a_later_challenger_starts_empty_and_a_snapshot_that_cannot_fit_is_refused():
    snapshot, current, _ = bad_day("markov")
    with engine_for("markov", COUNTS, checkpoint=current) as engine:
        feed(engine, BAD)
        both, later = engine.snapshot(), snapshot_of(engine)
    with engine_for("markov", COUNTS, checkpoint=rolled_back(both, snapshot)) as engine:
        assert engine.sizes(0)["edges"] > 0 == engine.sizes(1)["edges"]
    with pytest.raises(InputError, match="from before the model igsi"):
        rolled_back(both.without_models(["markov"]), snapshot)
    with pytest.raises(InputError, match="catch up first"):
        rolled_back(current, later)
