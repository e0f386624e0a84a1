"""Finding a dictionary's entities in text."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence

from ahocorasick_rs import AhoCorasick, MatchKind

from streamrec.content.words import units

# A name in capitals that is no longer than this must be so in the text: WHO, IT, US.
_LONGEST_ACRONYM = 5


class Dictionary:
    """A matcher of (entity, name) pairs. Names match whole words, and the longest match wins."""

    def __init__(self, pairs: Sequence[tuple[str, str]]) -> None:
        self.signature = hashlib.sha256(repr(pairs).encode()).digest()
        # By pattern: each entity that it may mean, with its name if that is an acronym.
        entities_of: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for entity, name in pairs:
            if pattern := _spaced(name):
                is_acronym = name.isupper() and len(name) <= _LONGEST_ACRONYM
                entities_of[pattern].add((entity, name if is_acronym else ""))
        self._entities_of = list(map(sorted, entities_of.values()))
        self._matcher = AhoCorasick(entities_of, MatchKind.LeftmostLongest, store_patterns=False)

    def mentions(self, text: str) -> dict[str, float]:
        """How often each entity is named. Entities with the same name share its mentions."""
        matches = self._matcher.find_matches_as_indexes(_spaced(text))
        counts: dict[str, float] = defaultdict(float)
        for pattern, count in Counter(match[0] for match in matches).items():
            meant: dict[str, int] = {}
            for entity, acronym in self._entities_of[pattern]:
                if found := min(count, _count_exactly(acronym, text)) if acronym else count:
                    meant[entity] = max(meant.get(entity, 0), found)
            for entity, found in meant.items():
                counts[entity] += found / len(meant)
        return counts


def _count_exactly(acronym: str, text: str) -> int:
    """How often it is in the text with no cased letter beside it: WHO, but not who or WHOLE."""
    count, at = 0, text.find(acronym)
    while at >= 0:
        end = at + len(acronym)
        beside = text[max(at - 1, 0) : at] + text[end : end + 1]
        count += beside.lower() == beside.upper()
        at = text.find(acronym, end)
    return count


def _spaced(text: str) -> str:
    """The words, each with its own space on both sides, so that adjacent names both match."""
    words = units(text)
    return f" {'  '.join(words)} " if words else ""
