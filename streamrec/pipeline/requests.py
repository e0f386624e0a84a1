"""Reading what a `request` event asks for: a scenario, given items, and an id for its answer."""

from typing import Any

from streamrec.config.settings import Settings
from streamrec.engine import DEFAULT_SCENARIO
from streamrec.errors import Rejected
from streamrec.pipeline.events import ListRequest
from streamrec.preprocessing.paths import Fields, getter
from streamrec.preprocessing.placeholders import PLACEHOLDER_ITEMS
from streamrec.preprocessing.values import read_id
from streamrec.urls import Urls

# The answer repeats the given items, and must fit in a message whatever they are.
MAX_ITEM_BYTES = 32_768


class RequestReader:
    """Reads those fields, and checks them against the scenarios."""

    def __init__(self, settings: Settings) -> None:
        paths, self._config = settings.fields, settings.engine_config()
        self._getters = [getter(its) for its in (paths.scenario, paths.items, paths.request_id)]
        self._item = getter(paths.item, PLACEHOLDER_ITEMS)
        self._urls = Urls(settings.urls)

    def read(self, fields: Fields, has_user: bool, context: dict[str, str]) -> ListRequest | None:
        """None if it has none of them, and so asks for the user's own list."""
        name, given, request_id = found = [get(fields) for get in self._getters]
        if all(one is None for one in found):
            return None
        given = self._item(fields) if given is None else given
        if name is not None and type(name) is not str:
            raise Rejected("wrong type: scenario must be text")
        if name is not None and name not in self._config.scenario_names:
            raise Rejected("bad request: no scenario has that name")
        if request_id is not None:
            text = read_id(request_id, "request_id").decode()
            request_id = request_id if type(request_id) is int and abs(request_id) < 2**63 else text
        scenario = self._config.scenario(name)
        if not has_user and (scenario.needs_user or (scenario.needs_items and not given)):
            raise Rejected(f"missing field: user{' or items' * scenario.needs_items}")
        return ListRequest(name or DEFAULT_SCENARIO, self._items(given), request_id, context)

    def _items(self, given: Any) -> list[str]:
        several = given if isinstance(given, list) else [] if given is None else [given]
        ids = [read_id(one, "items", PLACEHOLDER_ITEMS) for one in several]
        if sum(map(len, ids)) + len(ids) > MAX_ITEM_BYTES:
            raise Rejected(f"bad request: its items have over {MAX_ITEM_BYTES} bytes")
        return self._urls.pages(one.decode() for one in ids)
