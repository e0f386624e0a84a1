"""The routes, called in this process on an engine without Kafka."""

import pytest

from streamrec import clock
from streamrec.config.http import WebOptions
from streamrec.http.backend import Backend
from streamrec.http.routes.app import build_app
from streamrec.state.arena import Arena
from tests.support.http_app import get, ready_backend, upsert

PRIVATE, PUBLIC = "/recommendations", "/public/recommendations"


@pytest.fixture
def engine_and_backend():
    with ready_backend(model=("popular",)) as both:
        yield both


def test_filters_and_fields_follow_the_engine_at_once(engine_and_backend):
    engine, backend = engine_and_backend
    app, now = build_app(backend, WebOptions()), clock.now_ms()

    def prices(query):
        body = get(app, PRIVATE, f"user=u&fields=price&{query}")[2]
        return dict(zip(body["items"], body["fields"]["price"], strict=True))

    upsert(
        engine,
        a={"categories": [7], "site": 1, "price": {"EUR": 2.0}, "published": now},
        b={"categories": ["7", "8"]},
        embargoed={"categories": [7], "published": now + 10**6},
        expired={"categories": [7], "expires": now},
        sold_out={"categories": [7], "available": False},
    )
    assert prices("category=7") == {"a": {"EUR": 2.0}, "b": None}
    assert prices("category=7,8&site=1") == {"a": {"EUR": 2.0}}
    upsert(engine, a=None, b={"categories": ["8"], "price": 3})
    assert (prices("category=7"), prices("category=8")) == ({}, {"b": 3})


def test_lists_are_unavailable_after_an_interrupted_write(engine_and_backend):
    """The HTTP process outlives, for a moment, a service that died while writing."""
    engine, backend = engine_and_backend
    app = build_app(backend, WebOptions(public=True))
    assert [get(app, path)[0] for path in (PRIVATE, PUBLIC)] == [200, 200]
    with pytest.raises(MemoryError), engine.lock.exclusive:
        raise MemoryError
    responses = [get(app, path) for path in (PRIVATE, PUBLIC)]
    assert [status for status, _, _ in responses] == [503, 503]
    assert [one.get("access-control-allow-origin") for _, one, _ in responses] == [None, "*"]


@pytest.mark.parametrize(
    ("origins", "headers", "allowed"),
    [
        (["*"], {"origin": "https://a.example"}, "*"),
        (["*"], {}, "*"),
        (["https://a.example"], {"origin": "https://a.example"}, "https://a.example"),
        (["https://a.example"], {"origin": "https://b.example"}, None),
        (["https://a.example"], {}, None),
    ],
)
def test_only_the_public_route_has_cors_headers(engine_and_backend, origins, headers, allowed):
    _, backend = engine_and_backend
    app = build_app(backend, WebOptions(public=True, origins=origins))

    def cors(path, query):
        status, sent, _ = get(app, path, query, **headers)
        return status, sent.get("access-control-allow-origin"), sent.get("vary")

    for query, status in [("item=x", 200), ("n=0", 422), ("fields=price", 403)]:
        assert cors(PUBLIC, query) == (status, allowed, "Origin")
    assert cors(PRIVATE, "item=x") == (200, None, None)
    app = build_app(Backend(Arena(), Arena()), WebOptions(public=True, origins=origins))
    assert cors(PUBLIC, "item=x") == (503, allowed, "Origin")
    app = build_app(backend, WebOptions(origins=origins))
    assert cors(PUBLIC, "item=x") == (404, None, None)
