"""Scenarios and re-ranking through the routes, on the demo's shop."""

import asyncio
import json
from dataclasses import replace
from urllib.parse import urlencode

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamrec import clock
from streamrec.config.http import WebOptions
from streamrec.datasets.demo_shop import demo_catalog, demo_events
from streamrec.engine import MAX_QUERIES, Query, QueryEngine, QueryError
from streamrec.http.lists.schemas import RankRequest, RecommendRequest, RecommendResponse
from streamrec.http.routes.app import build_app
from streamrec.training.trainer import train
from tests.support.http_app import get, post, ready_backend, upsert

PRIVATE, PUBLIC = "/recommendations", "/public/recommendations"
SCENARIOS = {
    "cheap": {"n": 3, "filter": "price < 10"},
    "colours": {"kind": "similar", "same": ["product"]},
    "campaign": {"promote": [{"filter": "product = 'boots'", "slots": [2]}]},
    "discover": {"kind": "trending", "explore": 0.5},
}
WITHOUT_USER = ["next", "similar", "together", "trending", "popular", "new", *SCENARIOS]
SECRETS = ["embargoed", "one-persons-page"]


def learn(engine, *pairs):
    users, items = zip(*pairs, strict=True)
    times = [clock.now_ms()] * len(pairs)
    train(engine, pl.DataFrame({"user": users, "item": items, "timestamp": times}))


@pytest.fixture(scope="module")
def shop():
    now = clock.now_ms()
    with ready_backend(scenarios=SCENARIOS) as (engine, backend):
        upsert(engine, **{entry["item"]: entry for entry in demo_catalog(now)})
        upsert(engine, embargoed={"title": "Red boots", "product": "boots", "published": 2 * now})
        upsert(engine, **{"sold-out": {"available": False}, "7": {"price": 1}, "a,b": {"price": 1}})
        train(engine, demo_events(20_000, now).events)
        learn(engine, *((f"fan-{n}", one) for n in range(50) for one in ("red-mug", "embargoed")))
        learn(engine, *[("loner", "one-persons-page"), ("loner", "red-mug")] * 3)
        learn(engine, ("cook", "blue-kettle"), ("cook", "blue-teapot"))
        yield engine, backend


@pytest.fixture(scope="module")
def app(shop):
    return build_app(shop[1], WebOptions(public=True))


@pytest.fixture(scope="module")
def reader(shop):
    return shop[0].query_engine()


def ask(app, path=PRIVATE, **parameters):
    status, _, reply = get(app, path, urlencode(parameters, doseq=True))
    assert status == 200, reply
    RecommendResponse.model_validate(reply, extra="forbid")
    return reply


def rank(app, **body):
    status, _, reply = post(app, "/rank", body)
    assert status == 200, reply
    RecommendResponse.model_validate(reply, extra="forbid")
    return reply


def problem(response):
    status, _, reply = response
    assert status == 422, reply
    return tuple(reply["detail"][0]["loc"]), reply["detail"][0]["msg"]


def test_a_scenario_has_its_own_size_and_rules_and_a_filter_adds_to_them(app):
    def prices(**parameters):
        return ask(app, user="cook", fields="price", **parameters)["fields"]["price"]

    assert [len(prices(scenario="cheap", **n)) for n in ({}, {"n": 5})] == [3, 5]
    assert set(prices(scenario="cheap", filter="price > 8", n=4)) == {9}
    assert [price >= 45 for price in prices(filter="price >= 45")] == [True] * 20
    colours = ask(app, scenario="colours", item="red-mug", user="cook")["items"]
    assert [item.endswith("-mug") for item in colours] == [True] * 11


def test_a_cart_may_be_in_any_order_and_joined_by_commas(app):
    replies = [
        ask(app, scenario="together", item=cart, n=2)
        for cart in (["red-lamp", "red-vase"], "red-vase,red-lamp")
    ]
    assert replies[0]["items"] == replies[1]["items"]
    assert set(replies[0]["items"]) == {"red-candle", "red-cushion"}
    assert replies[0]["list_id"] != replies[1]["list_id"]
    assert ask(app, item=["a,b", "b,c"])["unknown"] == ["b", "c"]


def test_pages_of_two_scenarios_do_not_disturb_each_other(app):
    names = ("trending", "new", "cheap")
    whole = [ask(app, user="cook", scenario=name, n=6)["items"] for name in names]
    first, second = (
        [ask(app, user="cook", scenario=name, n=3, offset=offset)["items"] for name in names]
        for offset in (0, 3)
    )
    assert [one + other for one, other in zip(first, second, strict=True)] == whole


@pytest.mark.parametrize(
    ("scenario", "because"),
    [("next", "item"), ("campaign", "promoted"), ("discover", "explore")]
    + [(kind, kind) for kind in ("similar", "together", "trending", "popular", "new", "recent")],
)
def test_every_kind_and_rule_is_explained(app, scenario, because):
    reply = ask(app, scenario=scenario, user="cook", explain="true")
    assert len(reply["explanations"]) == len(reply["items"])
    assert because in {one["because"] for one in reply["explanations"]}


@pytest.mark.parametrize(
    ("parameters", "parameter", "named"),
    [
        ({"filter": "prise < 5"}, "filter", "prise"),
        ({"filter": "price = 'cheap'"}, "filter", "price"),
        ({"filter": "price <"}, "filter", ""),
        ({"filter": ""}, "filter", ""),
        ({"filter": "(" * 5000}, "filter", ""),
        ({"scenario": "simlar"}, "scenario", "similar"),
        ({"scenario": "", "n": 2}, "scenario", ""),
        ({"user": "ann"}, "user", "give either"),
        ({"scenario": "recent"}, "user", "needs a user"),
        ({"scenario": "similar", "item": []}, "item", "needs an item"),
        ({"context": "region"}, "context", "pattern"),
        ({"context": ["a:1", "a:2"]}, "context", "once"),
        ({"context": [f"{name}:1" for name in range(9)]}, "context", "at most 8"),
    ],
)
def test_a_refusal_names_the_parameter_and_the_field(app, parameters, parameter, named):
    query = urlencode({"item": "red-mug"} | parameters, doseq=True)
    location, message = problem(get(app, PRIVATE, query))
    assert location[:2] == ("query", parameter)
    assert named in message


def test_context_reaches_the_engine(app, monkeypatch):
    contexts, answer = [], QueryEngine.answer

    def recording(engine, query):
        contexts.append(query.context)
        return answer(engine, query)

    monkeypatch.setattr(QueryEngine, "answer", recording)
    ask(app, user="cook", context=["region:25", "time:12:30"])
    ask(app, PUBLIC, context="region:25")
    rank(app, candidates=["red-mug"], context={"region": 25})
    assert contexts == [{"region": "25", "time": "12:30"}, {"region": "25"}, {"region": "25"}]


@pytest.mark.parametrize(
    "query", ["filter=price<5", "user=cook", "explain=true", "scenario=recent", "scenario=again"]
)
def test_the_public_route_takes_no_filter_and_nothing_about_users(app, query):
    assert get(app, PUBLIC, f"item=red-mug&{query}")[0] == 422


@pytest.mark.parametrize("scenario", WITHOUT_USER)
def test_no_public_list_shows_or_is_moved_by_a_private_or_unpublished_item(app, scenario):
    def public(item):
        reply = ask(app, PUBLIC, scenario=scenario, item=item, n=1000)
        return reply["items"], reply["scores"], reply["unknown"] == [item]

    listed = public("red-mug")[0]
    assert listed
    assert not set(SECRETS) & set(listed)
    assert public(SECRETS[0]) == public(SECRETS[1]) == public("no-such-item")


def test_rank_gives_every_candidate_back_best_first(app):
    candidates = ["sold-out", "nothing", "black-boots", "blue-mug", 7, "blue-mug", "blue-kettle"]
    for subject in ({"user": "cook"}, {"items": ["blue-kettle", "blue-teapot"]}):
        reply = rank(app, candidates=candidates, fields=["title"], explain=True, **subject)
        assert sorted(reply["items"]) == sorted(set(map(str, candidates)))
        assert reply["items"].index("blue-mug") < reply["items"].index("black-boots")
        assert reply["scores"] == sorted(reply["scores"], reverse=True)
        assert reply["items"][-2:] == ["nothing", "sold-out"]
        assert [one["because"] for one in reply["explanations"][-2:]] == ["unknown", "filtered"]
        assert reply["fields"]["title"][reply["items"].index("blue-mug")] == "Blue mug"
        assert reply["unknown"] == ["nothing"]
    assert rank(app, candidates=["teal-kettle", "red-mug"])["items"] == ["red-mug", "teal-kettle"]
    assert rank(app, candidates=[], user="stranger")["items"] == []
    assert len(rank(app, candidates=list(range(1000)))["items"]) == 1000


@pytest.mark.parametrize(
    ("body", "location"),
    [
        (b"", ()),
        (b"\xff{", ()),
        (b'{"candidates": ["\\ud800"]}', ()),
        ([], ()),
        ({}, ("candidates",)),
        ({"candidates": "a"}, ("candidates",)),
        ({"candidates": ["a"] * 1001}, ("candidates",)),
        ({"candidates": ["a", ""]}, ("candidates", 1)),
        ({"candidates": [None]}, ("candidates", 0)),
        ({"candidates": [], "item": ["a"]}, ("item",)),
        ({"candidates": ["a"], "filter": "prise < 5"}, ("filter",)),
        ({"candidates": ["a"], "scenario": "new"}, ("scenario",)),
    ],
)
def test_a_bad_body_is_refused(app, body, location):
    assert problem(post(app, "/rank", body))[0] == ("body", *location)


def test_urls_come_back_as_they_were_spelled():
    with ready_backend(model=("popular",), urls={"site": "https://a.example"}) as (engine, backend):
        a, b = "https://a.example/a", "https://a.example/b"
        learn(engine, *((f"u{n}", page) for n in range(4) for page in (a, b)), ("u9", b))
        app = build_app(backend, WebOptions())
        reply = rank(app, candidates=["/admin", "/a", "/b?utm_source=x", "/c", b], user="nobody")
        assert reply["items"] == ["/b?utm_source=x", b, "/a", "/admin", "/c"]
        assert reply["unknown"] == ["nobody", "/admin", "/c"]
        assert ask(app, scenario="together", item="/admin")["unknown"] == ["/admin"]


ITEMS = st.sampled_from(["red-mug", "blue-teapot", "plum-hat", "teal-kettle", "nothing", *SECRETS])
USERS = st.sampled_from([None, "cook", "loner", "nobody", *(f"shopper-{n}" for n in range(1, 30))])
OPTIONS = st.sampled_from(
    [{}] * 8
    + [{"filter": "price < 20"}, {"filter": "prise < 20"}, {"having": {"categories": ["desk"]}}]
    + [{"filter": "price > 12"}, {"having": {"categories": ["kitchen"]}, "with_fields": True}]
    + [{"with_fields": True}, {"context": {"region": "1"}}, {"exclude": ["red-mug"]}]
    + [{"born_after": 1}, {"explain": True}, {"size": 300}]
)


@settings(max_examples=150)
@given(
    st.data(), st.sampled_from([*WITHOUT_USER, "recent", "again"]), st.integers(0, 2), st.booleans()
)
def test_queries_answered_together_get_what_each_gets_alone(reader, data, scenario, items, public):
    now = clock.now_ms()

    def query():
        history = data.draw(st.lists(ITEMS, min_size=items, max_size=items))
        query = Query(None, now, data.draw(USERS), history, scenario=scenario)
        query = replace(query, **data.draw(OPTIONS))
        return replace(query, public=public and not query.filter)

    def alone(query):
        try:
            return reader.answer(query)
        except QueryError as error:
            return str(error)

    queries = [query() for _ in range(data.draw(st.sampled_from([2, 5, 12, MAX_QUERIES])))]
    for some in (queries, [one for one in queries if not isinstance(alone(one), str)]):
        together = reader.answer_many(some)
        together = [str(one) if isinstance(one, QueryError) else one for one in together]
        assert together == [*map(alone, some)]


def test_a_batch_whose_filters_are_slow_to_test_is_answered_singly(reader, monkeypatch):
    now = clock.now_ms()
    queries = [Query(5, now, "cook", filter=f"price < {n}") for n in (10.125, 20.125)]
    singly = []
    monkeypatch.setattr("streamrec.engine.query.batch._MAX_SECONDS", -1)
    answer = reader.answer
    monkeypatch.setattr(reader, "answer", lambda query: singly.append(query) or answer(query))
    assert (reader.answer_many(queries), singly) == ([*map(answer, queries)], queries)


def test_other_requests_are_answered_while_a_new_filter_is_tested(shop, monkeypatch):
    for module in ("turns", "handler"):
        monkeypatch.setattr(f"streamrec.http.lists.{module}.TURN_SECONDS", -1)
    monkeypatch.setattr("streamrec.http.lists.turns._MAX_TURNS", 3)
    handler, mugs = shop[1].readers.handler, ["red-mug", "blue-teapot"]

    async def replies():
        requests = [
            handler.rank(RankRequest(candidates=mugs, filter="title LIKE '%teapot%'")),
            handler.recommend(RecommendRequest(user="cook", n=1, filter="title LIKE 'Red mu%'")),
            handler.recommend(RecommendRequest(user="cook", n=3)),
        ]
        tasks = [*map(asyncio.create_task, requests)]
        await tasks[-1]
        assert [task.done() for task in tasks] == [False, False, True]
        return [json.loads(await task)["items"] for task in tasks[:2]]

    assert asyncio.run(replies()) == [mugs[::-1], ["red-mug"]]


def test_the_schema_describes_the_new_parameters(app):
    schema = get(app, "/openapi.json", "")[2]
    private, public = (
        {one["name"] for one in schema["paths"][path]["get"]["parameters"]}
        for path in (PRIVATE, PUBLIC)
    )
    assert private - public == {"user", "filter", "explain"}
    assert {"scenario", "context"} <= public
    assert schema["components"]["schemas"]["RankRequest"]["required"] == ["candidates"]
