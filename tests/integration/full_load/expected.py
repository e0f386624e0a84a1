"""What the docs promise for the input topics' records, worked out with none of streamrec's code."""

from collections import Counter, defaultdict
from typing import NamedTuple

import orjson

_COUNTED_AS = {
    "view": "events", "purchase": "events", "dislike": "events", "request": "requests",
    "impression": "impressions", "refund": "skipped", "scroll": "skipped",
}  # fmt: skip


class List(NamedTuple):
    user: str
    excluded: frozenset[str]  # what the user had picked or disliked by then


class Expected:
    """An erasure comes after all of its user's events, except those without a `messageId`."""

    def __init__(self, site):
        self.counts, self.types = Counter(), Counter()
        self.lists, self.dead_letters = {}, {}  # by partition and offset
        self.picks = self.duplicates = 0
        self.erased = set()
        self.items = defaultdict(frozenset)  # picked or disliked, by user
        self._guests, self._message_ids = defaultdict(set), set()

        records = list(site.read("clicks"))
        returns = [one for one in records if b"messageId" not in one.value() and _parse(one)]
        later = set(map(_place, returns))
        for record in records:
            if _place(record) not in later:
                self._read(record)
        for erasure in site.messages("erasures"):
            self._erase(erasure["user"])
        for record in returns:
            self._read(record)
        self.counts["dead_letters"] = len(self.dead_letters)

    def _read(self, record):
        place, event = _place(record), _parse(record)
        if event is None or event["event"] == "erase":
            self.dead_letters[place] = "untrusted erase" if event else "invalid JSON"
            return
        kind, user, guest = event["event"].lower(), event["userId"], event.get("anonymousId")
        self.types[kind] += 1
        if user in (None, "undefined"):
            user = guest
        elif guest and (guest in self.items or _COUNTED_AS[kind] in ("events", "impressions")):
            # A login that is about no item links only a guest who has done something.
            self._guests[user].add(guest)
            self.items[user] |= self.items.pop(guest, frozenset())

        message_id = event.get("messageId", place)
        is_duplicate = message_id in self._message_ids
        self._message_ids.add(message_id)
        self.duplicates += is_duplicate
        counter = "skipped" if is_duplicate else _COUNTED_AS[kind]
        self.counts[counter] += 1
        if counter == "impressions":  # With `fatigue`, being shown an item makes a user known.
            self.items[user] |= frozenset()
        if counter == "events":
            self.picks += kind != "dislike"
            self.items[user] |= {event["properties"]["sku"]}
        if counter in ("events", "requests"):
            self.lists[place] = List(user, self.items.get(user, frozenset()))

    def _erase(self, user):
        self.counts["erasures"] += 1
        self.types["erase"] += 1
        for one in (user, *self._guests.pop(user, ())):
            self.erased.add(one)
            self.items.pop(one, None)


def _place(record):
    return record.partition(), record.offset()


def _parse(record):
    try:
        return orjson.loads(record.value())
    except ValueError:
        return None
