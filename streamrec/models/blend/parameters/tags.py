"""Tags: hashes of the short texts in an item's catalog entry, such as its categories and brand.

They relate items that have had too few interactions for edges and embeddings to. An item's
*siblings*, the latest visited items that share a tag with it, become candidates, and the network
sees how many tags a candidate shares with the history. Tags are read when an item is first visited
and now and then after, so ranking reads the catalog only for a last item that nobody has visited.
An item takes 16 bytes. One worker writes all of this.
"""

import zlib
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from streamrec.jit import jitable
from streamrec.jit.intrinsics import prefetch
from streamrec.models.blend.fast_math import scratch
from streamrec.state.array_group import ArrayGroup
from streamrec.state.arrays import F32, I64, NULL_NUMBER, U32, Array, Mask
from streamrec.state.rows import find

if TYPE_CHECKING:
    from streamrec.state.field_table import FieldTable

MAX_TAGS, _MAX_TAGS_OF_A_FIELD, _LONGEST_TEXT = 8, 4, 100
_TAG_VALUES = 1 << 16
# These fields come first, and the others in the order of their names.
_LEADING_FIELDS = ("categories", "parent", "brand")
# These tell one item from all others, or say nothing about its kind.
_IGNORED_FIELDS = frozenset(
    "item id sku gtin title name description url link image site currency published expires".split()  # noqa: SIM905
)
_BUCKETS, SIBLINGS = 4096, 16
# How many of the history's latest items a candidate is compared with, and how they fade.
_PROFILE_DEPTH, _PROFILE_FADE = 8, np.float32(0.8)
_IN_HISTORY, _IN_LAST = range(2)


class Tags(NamedTuple):
    """Each item's tags, and the items that were last visited with each."""

    of: Array  # by item, then zeros
    siblings: U32  # by a tag's bucket: the latest first, then null
    in_use: Mask  # whether any item has had a tag
    profile: F32  # this process's own, by tag: its weight in a history; zeros between uses
    unvisited: Array  # this process's own, by item: the tags of queries' unvisited last items

    @classmethod
    def declare(cls, section: ArrayGroup) -> Self:
        return cls(
            of=section.column("tags/of", np.uint16, MAX_TAGS, default=0),
            siblings=section.fixed("tags/siblings", np.uint32, _BUCKETS, SIBLINGS, default=0),
            in_use=section.fixed("tags/in_use", np.bool_, 1, default=False),
            profile=scratch(_TAG_VALUES, 2),
            unvisited=np.zeros((section.capacity, MAX_TAGS), np.uint16),
        )

    def read(self, catalog: "FieldTable", items: U32) -> None:
        """Renew the tags of those items that have an entry."""
        for item in items[catalog.has_entry(items)].tolist():
            if _write(self.of[item], catalog.fields(item)):
                self.in_use[0] = True

    def read_unvisited(self, catalog: "FieldTable", items: U32) -> None:
        """Read tags for this process's next queries alone, which changes nothing shared."""
        for item in items.tolist():
            _write(self.unvisited[item], catalog.fields(item))

    def refresh(self, last_seen: I64) -> None:
        """Remove dropped items, given when each remaining one was last counted."""
        if self.in_use[0]:
            self.siblings[self.siblings >= len(last_seen)] = NULL_NUMBER
            self.siblings[last_seen[self.siblings] == 0] = NULL_NUMBER


def tags_in(fields: dict[str, Any]) -> list[int]:
    """The tags of a catalog entry, whatever the order of its fields.

    >>> mug = tags_in({"title": "Blue mug", "price": 4.5, "colour": "blue", "brand": "Acme"})
    >>> mug == tags_in({"brand": "Acme"}) + tags_in({"colour": "blue"})
    True
    """
    tags = []
    for name in dict.fromkeys([*_LEADING_FIELDS, *sorted(fields)]):
        value = fields.get(name)
        if type(value) is str or (type(value) is int and name in _LEADING_FIELDS):
            value = [value]
        if type(value) is list and name.lower() not in _IGNORED_FIELDS:
            texts = (str(one) for one in islice(value, _MAX_TAGS_OF_A_FIELD) if _is_label(one))
            tags += [zlib.crc32(f"{name}={one}".encode()) % (_TAG_VALUES - 1) + 1 for one in texts]
    return [*dict.fromkeys(tags)][:MAX_TAGS]


def _write(row: Array, fields: dict[str, Any]) -> bool:
    """Write an entry's tags. Says whether it has any."""
    tags = tags_in(fields) if fields else []
    row[:] = tags + [0] * (MAX_TAGS - len(tags))
    return bool(tags)


def _is_label(value: Any) -> bool:
    if type(value) is str:
        return 0 < len(value) <= _LONGEST_TEXT and "://" not in value
    return type(value) is int


@jitable
def bucket_of(tag: int) -> int:
    """A tag's row of `siblings`, which other tags share."""
    return tag % _BUCKETS


@jitable
def prefetch_tags(tags: Tags, item: int) -> None:
    prefetch(tags.of, MAX_TAGS // 2 * item)


@jitable
def prefetch_profile(tags: Tags, history: U32) -> None:
    """Start fetching the history's tags, for `write_overlaps`."""
    for item in history[max(len(history) - _PROFILE_DEPTH, 0) :]:
        prefetch_tags(tags, item)


@jitable
def has_tag(tags: Tags, item: int, tag: int) -> bool:
    found = False
    for index in range(MAX_TAGS):
        found |= tags.of[item, index] == tag
    return found


@jitable
def add_sibling(tags: Tags, item: int) -> None:
    """Make an item the latest with each of its tags."""
    for tag in tags.of[item]:
        if tag:
            siblings = tags.siblings[bucket_of(tag)]
            for at in range(find(siblings, item) % SIBLINGS, 0, -1):
                siblings[at] = siblings[at - 1]
            siblings[0] = item


@jitable
def write_overlaps(
    tags: Tags, history: U32, of_last: Array, items: U32, features: F32, column: int
) -> None:
    """Write two features for each item: how its tags meet the history's, and the last item's."""
    profile, earlier = tags.profile, history[max(len(history) - _PROFILE_DEPTH, 0) : -1]
    weight = np.float32(0.5)
    for tag in of_last:
        profile[tag, _IN_HISTORY], profile[tag, _IN_LAST] = weight, 1
    for back in range(len(earlier)):
        weight *= _PROFILE_FADE
        for tag in tags.of[earlier[len(earlier) - 1 - back]]:
            profile[tag, _IN_HISTORY] += weight
    for position, item in enumerate(items):
        in_history = in_last = count = np.float32(0)
        for index in range(MAX_TAGS):
            tag = tags.of[item, index]
            if tag == 0:
                break
            in_history += profile[tag, _IN_HISTORY]
            in_last += profile[tag, _IN_LAST]
            count += np.float32(1)
        count = max(count, np.float32(1))
        features[position, column] = in_history / count
        features[position, column + 1] = in_last / count
    for tag in of_last:
        profile[tag, _IN_HISTORY] = profile[tag, _IN_LAST] = 0
    for item in earlier:
        for tag in tags.of[item]:
            profile[tag, _IN_HISTORY] = 0
