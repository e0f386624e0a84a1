"""An experiment in the service's processing, without Kafka."""

import json
from collections import Counter

import msgpack
import pytest
from structlog.testing import capture_logs

from streamrec.config.settings import Settings
from streamrec.engine import Engine, ItemAttributes, Query
from streamrec.errors import InputError
from streamrec.service.sink.encoding import ListEncoder, headings_of
from tests.support.records import Processing, lists_of

NOON = 1_767_182_400_000
ARMS = {
    "control": {"share": 0.4, "model": "popular"},
    "new": {"share": 0.3, "model": "markov"},
    "repeats": {"share": 0.2, "scenarios": {"next": {"kind": "recent"}}},
    "off": {"share": 0.1, "model": "none"},
}


def settings_with(arms=ARMS, **more):
    experiment = {"name": "spring", "goal": "Purchase", "arms": arms}
    fields = {"user": ["user", "guest"], "item": ["item", "lines[]"]}
    return Settings.parse(
        {"model": ["markov"], "experiment": experiment, "fields": fields} | more, ""
    )


class Site:
    def __init__(self, settings=None, workers=1, checkpoint=None):
        settings = settings or settings_with()
        config, self._offset = settings.engine_config(), 0
        encoder = ListEncoder(headings_of(config), settings.output)
        self.engine = Engine(config, workers, checkpoint, encoder)
        self._processing = Processing(settings, self.engine)
        self._read = json.loads if settings.output == "json" else msgpack.unpackb

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.engine.__exit__()

    def send(self, *records):
        first, self._offset = self._offset, self._offset + len(records)
        dated = [(0, at, one | {"timestamp": NOON + at}) for at, one in enumerate(records, first)]
        return [self._read(value) for _, value in lists_of(self._processing.run(dated)) if value]

    def ask(self, user, **query):
        return self.engine.query_engine().answer(Query(None, NOON, user, **query))

    def user_in(self, arm, prefix="u"):
        query_engine, users = self.engine.query_engine(), (f"{prefix}{n}" for n in range(999))
        return next(one for one in users if query_engine.answer(Query(1, 0, one)).arm == arm)

    def sums(self):
        arms = self.engine.experiment.report()["arms"]
        return {a["arm"]: (a["users"], a["conversions"], a["value"]) for a in arms if a["users"]}


@pytest.mark.parametrize(("output", "workers"), [("json", 1), ("msgpack", 2)])
def test_each_arm_gets_its_own_lists_alike_on_kafka_and_on_request(output, workers):
    with Site(settings_with(output=output), workers) as site:
        site.send(*({"user": f"w{n}", "item": item} for n in range(8000) for item in "xaby"))
        site.send(*({"user": f"v{n}", "item": "top"} for n in range(9000)))
        messages = site.send(*({"user": f"u{n}", "item": "a"} for n in range(2000)))
        assert [one["user"] for one in messages] == [f"u{n}" for n in range(2000)]
        shares = Counter(one["arm"] for one in messages)
        assert all(abs(shares[arm] / 2000 - ARMS[arm]["share"]) < 0.04 for arm in ARMS)
        firsts = {(one["arm"], one["model"], *one["items"][:1]) for one in messages}
        assert firsts == {
            ("control", "popular", "top"),
            ("new", "markov", "b"),
            ("repeats", "markov", "a"),
            ("off", "none"),
        }
        for message in {one["arm"]: one for one in messages}.values():
            answer = site.ask(message["user"])
            assert (answer.arm, answer.model) == (message["arm"], message["model"])
            assert answer.items[:1] == message["items"][:1]
        assert site.ask(site.user_in("control"), candidates=["b", "top"]).items == ["top", "b"]
        assert site.ask(None, history=["a"]).arm is None


def test_an_arm_without_a_model_gives_candidates_back_unranked_with_their_fields():
    with Site() as site:
        site.send(*({"user": f"w{n}", "item": "b"} for n in range(5)), {"user": "w", "item": "y"})
        site.engine.upsert_items({"y": ItemAttributes(fields=b'{"price": 3}')}, NOON)
        user, candidates = site.user_in("off"), ["y", "?", "b", "y"]
        answer = site.ask(user, candidates=candidates, explain=True, with_fields=True)
    assert (answer.items, answer.scores) == (["y", "?", "b"], [0, 0, 0])
    assert [one.because for one in answer.reasons] == ["unranked", "unknown", "unranked"]
    assert answer.fields == [{"price": 3}, {}, {}]


def test_a_value_that_is_no_number_converts_and_is_reported_once():
    with Site() as site, capture_logs() as logs:
        purchase = {"user": site.user_in("new"), "item": "a", "type": "purchase"}
        site.send(*(purchase | {"value": value} for value in ("free", 1, "", "1,250", "$2")))
        site.send(purchase | {"value": "#DIV/0!"})
        assert site.sums() == {"new": (1, 1, 3)}
    assert [line["events_so_far"] for line in logs if "clear numbers" in line["event"]] == [2]


def test_one_bad_price_does_not_void_an_orders_others():
    with Site(settings_with(fields={"value": "lines[].price"})) as site:
        lines = [{"price": price} for price in (10, "n/a", 20)]
        site.send({"user": site.user_in("new"), "item": "a", "type": "purchase", "lines": lines})
        assert site.sums() == {"new": (1, 1, 30)}


def test_a_guest_keeps_their_arm_and_counts_once_after_logging_in_and_after_a_restart():
    with Site() as site:
        phone, laptop, ann = (site.user_in(arm, arm) for arm in ("new", "off", "control"))
        messages = site.send(
            {"guest": phone, "item": "a", "type": "purchase", "value": 5},
            {"guest": laptop, "item": "a"},
            {"user": ann, "guest": phone, "item": "b"},
            {"user": ann, "guest": laptop, "item": "c", "type": "purchase", "value": "2.5"},
            {"guest": laptop, "item": "d", "value": 100},
        )
        assert [one["arm"] for one in messages] == ["new", "off", "new", "new", "new"]
        checkpoint = site.engine.snapshot()
    with Site(checkpoint=checkpoint) as site:
        assert {site.ask(user).arm for user in (phone, laptop, ann)} == {"new"}
        assert site.sums() == {"new": (1, 1, 7.5)}
        site.send({"user": ann, "type": "erase"})
        assert site.sums() == {}


@pytest.mark.parametrize("batch", [1, 256])
def test_a_login_without_an_item_hands_the_arm_on_wherever_steps_fall(batch):
    with Site(settings_with(batch=batch, types={"identify": "ignore"})) as site:
        site.send(*({"user": "other", "item": f"i{n}"} for n in range(1500)))
        guest, ann = (site.user_in(arm, arm) for arm in ("new", "control"))
        site.send({"user": "other", "type": "erase"})
        site.send({"user": ann, "guest": guest, "type": "identify"}, {"guest": guest, "item": "a"})
        assert (site.ask(ann).arm, site.sums()) == ("new", {"new": (1, 0, 0)})
        site.send({"user": ann, "item": "b"})
        assert site.sums() == {"new": (1, 0, 0)}


def test_lists_are_credited_by_scenario_and_an_order_counts_its_value_once():
    with Site() as site:
        user = {"user": site.user_in("new")}
        order = user | {"lines": ["a", "b"], "type": "purchase", "value": 30, "event_id": 1}
        site.send(
            *(user | {"item": one, "type": "impression", "list_id": "similar:1"} for one in "abc"),
            user | {"item": "a", "list_id": "similar:1"},
            user | {"item": "a", "type": "cart", "list_id": "similar:1"},
            order,
            order,
            user | {"item": "z", "type": "purchase", "value": 4, "list_id": "mail"},
        )
        assert site.sums() == {"new": (1, 1, 34)}
        assert [[*one.values()] for one in site.engine.experiment.report()["lists"]] == [
            ["(other)", "new", 0, 1, 4],
            ["similar", "new", 3, 1, 30],
        ]


def test_another_split_is_another_experiment():
    with Site() as site:
        site.send({"user": "u", "item": "a"})
        checkpoint = site.engine.snapshot()
    halves = settings_with({"a": {"share": 0.5}, "b": {"share": 0.5}})
    with Site(halves, checkpoint=checkpoint) as site:
        assert site.sums() == {}


@pytest.mark.parametrize(
    ("arm", "more", "message"),
    [
        ({"share": 0.6}, {}, "shares add up to 1.1"),
        ({"share": 0.5, "scenarios": {"simlar": {}}}, {}, "Did you mean 'similar'"),
        ({"share": 0.5, "scenarios": {"next": {"n": 3}}}, {}, "n is the same in every arm"),
        (
            {"share": 0.5, "scenarios": {"next": {"explore": 2}}},
            {},
            "arms.b.scenarios.next: explore",
        ),
        ({"share": 0.5}, {"types": {"purchase": "ignore"}}, "must be a type that is learned"),
    ],
)
def test_a_bad_experiment_is_refused(arm, more, message):
    with pytest.raises(InputError, match=message):
        settings_with({"a": {"share": 0.5}, "b": arm}, **more)


@pytest.mark.parametrize("goal", ["impression", "refund", "dislike", "erase"])
def test_naming_a_goal_does_not_make_its_type_a_positive_one(goal):
    with pytest.raises(InputError, match="must be a type that is learned"):
        settings_with(experiment={"name": "spring", "goal": goal, "arms": ARMS})


def test_an_untyped_event_reaches_the_goal_view():
    types = settings_with(experiment={"name": "spring", "goal": "view", "arms": ARMS}).event_types()
    assert types.resolve(None).treatment == types.resolve("view").treatment
