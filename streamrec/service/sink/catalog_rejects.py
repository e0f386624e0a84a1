"""Which of the catalog's bad records have had their dead letter.

Every instance reads the whole catalog at each start, so this is carried with the commits. A record
can turn bad after later ones were reported: under other settings, such as a lower limit, or in a
later version. So beside each partition's last reported offset, a note has the *gaps* below it.
"""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Iterable
from heapq import nlargest
from itertools import groupby

from streamrec.kafka.admin import NO_TOPIC_ID
from streamrec.service.events.dead_letters import RejectedRecord
from streamrec.service.source.commits import Note
from streamrec.service.source.reject_log import RejectLog, size_of

# A note must be short, so only the widest gaps are kept. The others count as reported.
_MAX_GAPS = 48
# The dead letters of one transaction, which must not time out.
_BYTES_AT_ONCE = 20_000_000

_Gap = tuple[int, int, int]  # a partition, and its offsets from the first to before the second


class ReportedRejects:
    """The catalog's offsets that were reported, and the rejects that wait for their turn."""

    def __init__(self) -> None:
        self.resume([])

    def note(self) -> Note:
        return {"catalog": self._last} | ({"catalog_gaps": self._gaps} if self._gaps else {})

    def resume(self, notes: Iterable[Note]) -> None:
        self._last: dict[str, int] = {}  # by "topic id/partition"
        self._gaps: dict[str, list[_Gap]] = {}  # by topic id
        for note in notes:
            self._last |= note.get("catalog", {})
            self._gaps |= note.get("catalog_gaps", {})
        self._waiting: OrderedDict[tuple[int, int], RejectedRecord] = OrderedDict()
        self._seen = 0  # of the log's rejects

    def take_new(self, catalog_id: str, rejects: RejectLog) -> list[RejectedRecord]:
        """The next of `rejects` that are not yet reported, which from now on count as reported."""
        for reject in sorted(rejects.since(self._seen), key=lambda one: one[:2]):
            if not self._is_reported(catalog_id, *reject[:2]):
                self._waiting.setdefault(reject[:2], reject)
        self._seen, new, size = rejects.added, [], 0
        while self._waiting and size < _BYTES_AT_ONCE:
            new.append(self._waiting.popitem(last=False)[1])
            size += size_of(new[-1])
        for partition, places in groupby(sorted(one[:2] for one in new), lambda one: one[0]):
            self._mark(catalog_id, partition, [offset for _, offset in places])
        return new

    def _last_of(self, catalog_id: str, partition: int) -> int:
        without_id = self._last.get(f"{NO_TOPIC_ID}/{partition}", -1)
        return self._last.get(f"{catalog_id}/{partition}", without_id)

    def _gaps_of(self, catalog_id: str) -> list[_Gap]:
        return self._gaps.get(catalog_id, self._gaps.get(NO_TOPIC_ID, []))

    def _is_reported(self, catalog_id: str, partition: int, offset: int) -> bool:
        return offset <= self._last_of(catalog_id, partition) and not any(
            its == partition and start <= offset < stop
            for its, start, stop in self._gaps_of(catalog_id)
        )

    def _mark(self, catalog_id: str, partition: int, offsets: list[int]) -> None:
        """Note that these offsets, which are sorted, have been reported."""
        last, gaps = self._last_of(catalog_id, partition), list[_Gap]()
        for its, start, stop in [
            *self._gaps_of(catalog_id),
            (partition, last + 1, offsets[-1] + 1),
        ]:
            if its == partition:
                for offset in offsets[bisect_left(offsets, start) : bisect_left(offsets, stop)]:
                    gaps.append((its, start, offset))
                    start = offset + 1
            gaps.append((its, start, stop))
        widest = nlargest(_MAX_GAPS, gaps, key=lambda gap: gap[2] - gap[1])
        self._gaps = {catalog_id: [gap for gap in widest if gap[1] < gap[2]]}
        self._last[f"{catalog_id}/{partition}"] = max(last, offsets[-1])
