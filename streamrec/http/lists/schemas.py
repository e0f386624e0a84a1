"""The list routes' parameters and responses. OpenAPI is generated from these models."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from streamrec.engine import MAX_CONTEXT, MAX_TOP
from streamrec.ids import MAX_ID_BYTES
from streamrec.models.contract import MAX_CANDIDATES

MAX_GUEST_ITEMS = 200

Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_BYTES)]
Item = Annotated[str, Field(min_length=1)]  # a URL may be longer than the id that it stands for
Pair = Annotated[str, Field(pattern="^[^:]+:")]


def _list_of(most: int) -> Any:
    """An optional list. A factory, since pydantic would deep-copy a default for each request."""
    return Field(default_factory=list, max_length=most)


class _Request(BaseModel):
    """What all list routes take. Other parameters are refused, so that a typing error is seen."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    scenario: str | None = None
    """A configured scenario, or a kind such as similar. The default is next."""

    fields: list[str] = _list_of(50)
    """Catalog fields to add, such as title,url."""


class _PrivateRequest(_Request):
    """What only the routes that need the token take."""

    user: Id | None = None
    """Whose list. An unknown user gets trending items."""

    filter: str | None = None
    """An SQL condition on catalog fields, such as price < 50. The scenario's own applies too."""

    explain: bool = False
    """Say where each recommendation came from."""


class PublicRequest(_Request):
    """The parameters of the public route."""

    item: list[Item] = _list_of(MAX_GUEST_ITEMS)
    """A guest's history, oldest first, or the items that the scenario is about.

    Repeat the parameter, or join the items by commas.
    """

    n: Annotated[int | None, Field(ge=1, le=MAX_TOP)] = None
    """How many items. The default is the scenario's n, or else the service's --top."""

    offset: Annotated[int, Field(ge=0, le=MAX_TOP)] = 0
    """How many of the best to skip, for later pages."""

    category: list[str] = _list_of(1000)
    """Only items in any of these categories."""

    site: list[str] = _list_of(1000)
    """Only items of any of these sites."""

    max_age: Annotated[float | None, Field(ge=0, le=1e11)] = None
    """Only items published, or else first seen, within this many seconds."""

    exclude: list[str] = _list_of(1000)
    """Items to leave out."""

    context: list[Pair] = _list_of(MAX_CONTEXT)
    """NAME:VALUE, such as region:25, as in the events' context. Repeat it for each name."""


class RecommendRequest(PublicRequest, _PrivateRequest):
    """The parameters of /recommendations."""


class RankRequest(_PrivateRequest):
    """The body of /rank. An id may be a number, as in events."""

    # Candidates seldom repeat, and caching their strings more than doubles the time to read them.
    model_config = ConfigDict(coerce_numbers_to_str=True, cache_strings=False)

    candidates: Annotated[list[Item], Field(max_length=MAX_CANDIDATES, fail_fast=True)]
    """The items to order. Each comes back once, even if it is unknown or a rule excludes it."""

    items: list[Item] = _list_of(MAX_GUEST_ITEMS)
    """A guest's history, oldest first, or the items that the scenario is about."""

    context: dict[str, str] = Field(default_factory=dict, max_length=MAX_CONTEXT)
    """Values by name, as in the events' context."""


class HistoryRequest(BaseModel):
    """The parameters of the dashboard's view of a user."""

    user: Id


class Explanation(BaseModel):
    """Why an item was recommended."""

    because: str
    item: str | None = None
    boost: float | None = None
    entities: list[str] | None = None


class RecommendResponse(BaseModel):
    """Parallel arrays, best first. `unknown` has the given user or items that are not known."""

    items: list[str]
    scores: list[float]
    model: str
    list_id: str
    unknown: list[str]
    arm: str | None = None
    fields: dict[str, list[Any]] | None = None
    explanations: list[Explanation] | None = None
