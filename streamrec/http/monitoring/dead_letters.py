"""Counts of dead letters by their reasons."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from streamrec import clock

# A reason may hold a record's size, so only so many of one kind are counted apart.
_MAX_PER_KIND = 10


class DeadLetterCounts:
    """By kind, which is a reason up to its colon, and by whole reason."""

    def __init__(self) -> None:
        self.by_kind: dict[str, Counter[str]] = defaultdict(Counter)
        self._latest: dict[str, int] = {}  # by reason: when it last came

    def add(self, reasons: Iterable[str]) -> None:
        for reason, count in Counter(reasons).items():
            counts = self.by_kind[kind := reason.partition(":")[0]]
            has_room = reason in counts or len(counts) < _MAX_PER_KIND
            counted = reason if has_room else f"{kind}: (other details)"
            counts[counted] += count
            self._latest[counted] = clock.now_ms()

    def most_common(self) -> list[tuple[str, int, float]]:
        """Each whole reason, its count, and the seconds since it last came."""
        counts = sum(self.by_kind.values(), Counter[str]())
        return [
            (reason, count, (clock.now_ms() - self._latest[reason]) / 1000)
            for reason, count in counts.most_common()
        ]
