"""`DirectRoute`, against FastAPI's own reading of the same parameters."""

import asyncio
from typing import Annotated
from urllib.parse import urlencode

from fastapi import FastAPI, Query, Response
from fastapi.routing import APIRoute
from hypothesis import given
from hypothesis import strategies as st

from streamrec.http.lists.schemas import RecommendRequest
from streamrec.http.protocol.routing import DirectRoute


def app_with(route_class):
    app = FastAPI()
    app.router.route_class = route_class

    @app.get("/")
    async def echo(params: Annotated[RecommendRequest, Query()]) -> Response:
        return Response(params.model_dump_json())

    return app


def reply(app, query):
    scope = {"type": "http", "method": "GET", "path": "/", "headers": []}
    messages = asyncio.Queue()
    asyncio.run(app(scope | {"query_string": query.encode()}, None, messages.put))
    return messages.get_nowait()["status"], messages.get_nowait()["body"]


OURS, STOCK = app_with(DirectRoute), app_with(APIRoute)
NAMES = st.sampled_from([*RecommendRequest.model_fields])
VALUES = st.sampled_from(["", "0", "7", "1001", "true", "nan", "a,b", "a:b", "é &%", "a b", "a=b"])
ENDINGS = st.sampled_from(["", "&x=1", "&n", "&&", "&=", "&%75ser=a=%zz%ff", "&user=é;n=1"])


@given(st.lists(st.tuples(NAMES, VALUES), max_size=4), ENDINGS)
def test_it_reads_and_refuses_a_query_as_fastapi_does(pairs, ending):
    query = urlencode(pairs) + ending
    assert reply(OURS, query) == reply(STOCK, query)


def test_the_schema_is_the_same():
    assert OURS.openapi() == STOCK.openapi()
