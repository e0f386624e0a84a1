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
        # By pattern: each entity that it may mean, and what the text must hold as it is spelled.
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
            meant = dict.fromkeys(
                one for one, spelling in self._entities_of[pattern] if spelling in text
            )
            for entity in meant:
                counts[entity] += count / len(meant)
        return counts


def _spaced(text: str) -> str:
    """The words, each with its own space on both sides, so that adjacent names both match."""
    words = units(text)
    return f" {'  '.join(words)} " if words else ""
