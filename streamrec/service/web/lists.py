"""A question to its reply."""

import time
from collections import OrderedDict
from typing import Any

from streamrec.engine.desk import Desk, Query
from streamrec.engine.plan import Plan
from streamrec.service.web.schemas import ItemQuestion
from streamrec.service.web.showcase import Showcase
from streamrec.urls import Urls

_REMEMBERED_ITEMS = 500_000
_REMEMBERED_SECONDS = 600


class Lister:
    def __init__(self, desk: Desk, showcase: Showcase, plan: Plan) -> None:
        self._desk, self._showcase, self._plan = desk, showcase, plan
        self._pages, self._urls = _Pages(), Urls(plan.urls)

    def reply(
        self, asked: ItemQuestion, user: str | None = None, explain: bool = False
    ) -> dict[str, Any]:
        size, now = asked.n or self._plan.top, int(time.time() * 1000)
        tags = {"category": spread(asked.category), "site": spread(asked.site)}
        answer = self._desk.answer(
            Query(
                size=asked.offset + size,
                now=now,
                user=user,
                trail=self._urls.pages(asked.item),
                exclude=self._urls.pages(spread(asked.exclude)),
                among=[
                    self._showcase.with_any(kind, names) for kind, names in tags.items() if names
                ],
                born_after=None if asked.max_age is None else now - int(asked.max_age * 1000),
                explain=explain,
            )
        )
        key = hash(repr((user, asked.item, tags, asked.exclude, asked.max_age)))
        places = self._pages.turn(key, answer.items, asked.offset, size)
        items = [answer.items[place] for place in places]
        reply: dict[str, Any] = {
            "items": items,
            "scores": [answer.scores[place] for place in places],
            "model": self._plan.models[0].label,
        }
        if names := field_names(asked):
            reply["fields"] = {name: self._showcase.field(items, name) for name in names}
        if explain:
            reply["explanations"] = [answer.reasons[place].told() for place in places]
        return reply


def spread(values: list[str]) -> list[str]:
    """A comma may join several values or be part of one. With a space after it, it is part."""
    parts = [part for value in values if ", " not in value for part in value.split(",")]
    return list(dict.fromkeys(filter(None, values + parts)))


def field_names(asked: ItemQuestion) -> list[str]:
    return [*filter(None, map(str.strip, ",".join(asked.fields).split(",")))][:50]


class _Pages:
    """The model moves on between two pages, so a later one leaves out what earlier ones held."""

    def __init__(self) -> None:
        # By a hash of the question: when it is forgotten, and the items shown so far.
        self._shown: OrderedDict[int, tuple[float, list[str]]] = OrderedDict()
        self._size = 0

    def turn(self, key: int, ranked: list[str], offset: int, size: int) -> list[int]:
        """The places in `ranked` that make up the page."""
        now, shown = time.monotonic(), self._shown
        while shown and (self._size > _REMEMBERED_ITEMS or next(iter(shown.values()))[0] < now):
            self._size -= len(shown.popitem(last=False)[1][1]) + 1
        earlier = shown.pop(key, (0, None))[1]
        self._size -= 0 if earlier is None else len(earlier) + 1

        earlier = (earlier or [])[:offset]
        passed = set(earlier)
        rest = [place for place, item in enumerate(ranked) if item not in passed]
        skipped = offset - len(earlier)
        earlier += [ranked[place] for place in rest[: skipped + size]]
        shown[key] = now + _REMEMBERED_SECONDS, earlier
        self._size += len(earlier) + 1
        return rest[skipped : skipped + size]
