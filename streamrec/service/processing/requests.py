"""Answering the `request` events that name a scenario, items or an id."""

from functools import cached_property
from typing import Any

from streamrec.engine import Engine, Query, QueryEngine
from streamrec.pipeline.events import NO_INDEX, ListRequest
from streamrec.service.source.offsets import partition_of, topic_key, topic_of
from streamrec.service.source.records import INDEX, KEY, OFFSET, TIME
from streamrec.state.arrays import I64


class RequestHandler:
    """Makes their messages, which name their topic if there are several `topics`."""

    def __init__(self, engine: Engine, topics: list[str]) -> None:
        self._engine = engine
        self._topics = {topic_key(topic): topic for topic in topics} if len(topics) > 1 else {}

    def answer(self, user: str | None, request: ListRequest, now: int, row: I64) -> dict[str, Any]:
        """The message for a request, given its row of provenance. Raises `QueryError`."""
        query = Query(None, now, user, request.items, request.context, scenario=request.scenario)
        found, provenance = self._query_engine.answer(query), row.tolist()
        source = {"partition": partition_of(provenance[KEY]), "offset": provenance[OFFSET]}
        if provenance[INDEX] != NO_INDEX:
            source["index"] = provenance[INDEX]
        if self._topics:
            source["topic"] = self._topics[topic_of(provenance[KEY])]
        return {
            "user": user,
            "items": found.items,
            "scores": found.scores,
            "model": found.model,
            "timestamp": provenance[TIME],
            "source": source,
            "scenario": request.scenario,
            "request_id": request.request_id,
            "request_items": request.items,
            "list_id": f"{request.scenario}:{'-'.join(map(str, source.values()))}",
        } | ({"arm": found.arm} if found.arm else {})

    @cached_property
    def _query_engine(self) -> QueryEngine:
        return self._engine.query_engine()
