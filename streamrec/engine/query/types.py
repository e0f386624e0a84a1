"""A query and its answer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from streamrec.engine.ranking.request import Explanation
from streamrec.engine.scenario import QueryError
from streamrec.models.contract import MAX_CANDIDATES, MAX_CONTEXT


@dataclass(slots=True)
class Query:
    """A request for one list. Times are epoch milliseconds."""

    size: int | None  # None for the scenario's own
    now: int
    user: str | None = None
    history: Sequence[str] = ()  # the given items, oldest first: a guest's visit, a page, a cart
    context: Mapping[str, str] = field(default_factory=dict)  # such as a region, for the model
    candidates: Sequence[str] | None = None  # order just these, and give every one back
    exclude: Sequence[str] = ()
    # By catalog field: an item must have one of these texts.
    having: Mapping[str, Sequence[str]] = field(default_factory=dict)
    born_after: int | None = None  # an item must be published, or else first seen, since then
    with_fields: bool = False
    explain: bool = False
    public: bool = False  # whether anybody may see the list
    scenario: str | None = None
    filter: str | None = None  # an SQL condition, beside the scenario's
    in_visit: bool = False  # take no time to have passed since the user's last event
    # Seconds for testing a new filter, after which `TimeoutError` is raised. Asking again resumes.
    patience: float = math.inf

    def __post_init__(self) -> None:
        if self.candidates is not None and len(self.candidates) > MAX_CANDIDATES:
            raise QueryError("candidates", f"give at most {MAX_CANDIDATES:,} candidates")
        if len(self.context) > MAX_CONTEXT:
            raise QueryError("context", f"give at most {MAX_CONTEXT} context values")
        if self.public and self.filter is not None:
            raise QueryError("filter", "a public request takes no filter. Put it in a scenario.")


class Recommendations(NamedTuple):
    """The list for a `Query`, best first."""

    items: list[str]
    scores: list[float]
    reasons: list[Explanation]  # empty unless asked for
    unknown: list[str]  # the query's user, history and candidates that the engine does not know
    fields: list[dict[str, Any]]  # by item: its catalog entry; empty unless asked for
    model: str = ""  # the label of the scenario's model
    arm: str | None = None  # the user's, in an experiment

    def at(self, ranks: list[int]) -> Self:
        """The list with only the items at these ranks."""
        columns: dict[str, Any] = {
            name: [column[rank] for rank in ranks]
            for name in ("items", "scores", "reasons", "fields")
            if (column := getattr(self, name))
        }
        return self._replace(**columns)
