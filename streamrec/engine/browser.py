"""Looking at items and users' histories, for a person. Nothing is changed."""

from collections.abc import Iterable
from typing import NamedTuple

from streamrec.engine.shared_state import SharedState
from streamrec.engine.store.item_table import ENTRIES
from streamrec.state.arrays import NULL_NUMBER, U32
from streamrec.state.rows import SIZE, START

_LONGEST_TITLE = 300


class TitledItem(NamedTuple):
    """An item's id, and its title in the catalog or else empty text."""

    item: str
    title: str


class History(NamedTuple):
    """The end of a user's history."""

    latest: list[TitledItem]  # the latest first
    length: int
    time: int  # of the last event, in epoch milliseconds


class Browser:
    """Reads the engine's shared memory from any process, taking the lock where it must."""

    def __init__(self, state: SharedState) -> None:
        self._state = state

    @property
    def catalog_size(self) -> int:
        return int(self._state.item_table.counters[ENTRIES])

    @property
    def item_count(self) -> int:
        """One more than the highest item number."""
        return self._state.item_ids.count

    def history(self, user: str, most: int) -> History | None:
        """None if the user is unknown."""
        state, histories = self._state, self._state.store.histories
        with state.lock.shared:
            number = state.user_ids.numbers([user])[0]
            if number == NULL_NUMBER:
                return None
            start, size = histories.heads[number, [START, SIZE]].tolist()
            latest = histories.keys[start : start + size][::-1][:most].tolist()
            return History([*map(self._titled, latest)], size, int(state.store.user_time[number]))

    def by_id(self, items: list[str]) -> list[TitledItem]:
        """Those of the items that are known."""
        with self._state.lock.shared:
            return [*map(self._titled, filter(None, self._state.item_ids.numbers(items).tolist()))]

    def by_number(self, numbers: Iterable[int]) -> list[TitledItem]:
        with self._state.lock.shared:
            return [*map(self._titled, numbers)]

    def titles(self, numbers: range) -> list[str]:
        with self._state.lock.shared:
            return [*map(self._title, numbers)]

    def changed_since(self, revision: int) -> tuple[U32 | None, int]:
        """The items whose entries have changed, or None for too many; and the present revision."""
        fields = self._state.fields
        with self._state.lock.shared:
            changed = fields.changed_since(revision, fields.revision)
            return None if changed is None else changed.copy(), fields.revision

    def _titled(self, number: int) -> TitledItem:
        return TitledItem(self._state.item_ids.name(number), self._title(number))

    def _title(self, number: int) -> str:
        fields = self._state.fields.fields(number)
        return str(fields.get("title") or fields.get("name", ""))[:_LONGEST_TITLE]
