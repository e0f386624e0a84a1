"""A route class that hands a request's parameters straight to their pydantic model.

FastAPI inspects the type of every parameter on every request, which takes four times as long as
making a list. Endpoints are declared as usual, so the OpenAPI schema and the errors are its own.
"""

from collections.abc import Callable, Coroutine
from functools import lru_cache
from typing import Any, get_origin, get_type_hints
from urllib.parse import unquote_plus

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.requests import ClientDisconnect

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

# Filters and lists of fields are full of escapes, and the same few come again and again.
_unquote = lru_cache(maxsize=256)(unquote_plus)


class DirectRoute(APIRoute):
    """For an `async` endpoint that returns a `Response`, and takes nothing or one model."""

    def get_route_handler(self) -> Handler:
        endpoint = self.endpoint
        match [hint for name, hint in get_type_hints(endpoint).items() if name != "return"]:
            case []:
                return _without_parameters(endpoint)
            case [type() as model] if issubclass(model, BaseModel):
                return (_from_body if self.body_field else _from_query)(endpoint, model)
        return super().get_route_handler()


def _without_parameters(endpoint: Callable[[], Coroutine[Any, Any, Response]]) -> Handler:
    async def handle(_: Request) -> Response:
        return await endpoint()

    return handle


def _from_query(
    endpoint: Callable[[Any], Coroutine[Any, Any, Response]], model: type[BaseModel]
) -> Handler:
    lists = {name for name, one in model.model_fields.items() if get_origin(one.annotation) is list}
    validate = TypeAdapter(model).validator.validate_python

    async def handle(request: Request) -> Response:
        try:
            params = validate(_parse_query(request.scope["query_string"], lists))
        except ValidationError as error:
            raise _located("query", error) from None
        return await endpoint(params)

    return handle


def _parse_query(query: bytes, lists: set[str]) -> dict[str, Any]:
    """The last value of each name, or all values of those that are `lists`."""
    values: dict[str, Any] = {}
    for pair in filter(None, query.decode("latin-1").split("&")):
        name, _, value = pair.partition("=")
        if "%" in pair or "+" in pair:
            name, value = _unquote(name), _unquote(value)
        if name in lists:
            values.setdefault(name, []).append(value)
        else:
            values[name] = value
    return values


def _from_body(
    endpoint: Callable[[Any], Coroutine[Any, Any, Response]], model: type[BaseModel]
) -> Handler:
    async def handle(request: Request) -> Response:
        try:
            params = model.model_validate_json(await request.body())
        except ValidationError as error:
            raise _located("body", error) from None
        except ClientDisconnect:
            raise HTTPException(400, "the body was cut short") from None
        return await endpoint(params)

    return handle


def _located(place: str, error: ValidationError) -> RequestValidationError:
    # A body is not echoed: it may be large, or not be text.
    problems = error.errors(include_url=False, include_input=place == "query")
    return RequestValidationError([one | {"loc": (place, *one["loc"])} for one in problems])
