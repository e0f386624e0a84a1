"""The state that the service keeps beside the engine's, and saves with it."""

from collections.abc import Callable, Iterable

import numpy as np
import orjson

from streamrec.config.settings import Settings
from streamrec.errors import InputError
from streamrec.kafka.admin import Topic
from streamrec.pipeline.dedup import Deduplicator
from streamrec.service.answer_keys import AnswerKeys
from streamrec.service.decisions import DecisionLog
from streamrec.service.erasure.markers import ErasureMarkers
from streamrec.service.processing.overlap import TrainingOverlap
from streamrec.service.relearning import EXCLUSIONS, exclusions_to_save
from streamrec.service.source.offsets import OffsetTable, topic_key, topic_of
from streamrec.service.source.unkeyed import UnkeyedDetector
from streamrec.state.array_group import prefixed, under
from streamrec.state.arrays import Arrays, Views

_OWED = "owed/json"


def saved_tombstones(saved: Arrays) -> list[str]:
    """The erased ids whose tombstones were still owed at a checkpoint."""
    return orjson.loads(saved[_OWED].tobytes()) if _OWED in saved else []


class ServiceState:
    """Deduplication and erasure state, restored from a checkpoint's arrays.

    Entries that are keyed by offset are kept only for `valid_topics`, whose offsets still hold.
    `owed_tombstones` gives the erased ids that a checkpoint must keep for their tombstones.
    """

    def __init__(
        self,
        settings: Settings,
        offsets: OffsetTable,
        saved: Arrays,
        valid_topics: Iterable[str],
        inputs: Iterable[Topic] = (),
        view_catalog: Callable[[], Arrays] = dict,
        owed_tombstones: Callable[[], list[str]] = list,
    ) -> None:
        self._offsets, keys = offsets, set(map(topic_key, valid_topics))
        self._view_catalog, self._owed_tombstones = view_catalog, owed_tombstones
        self.dedup = Deduplicator(settings.duplicate_window)
        self.markers = ErasureMarkers(settings.erasure_days, inputs, settings.shard)
        self.decisions = DecisionLog()
        try:
            self.unkeyed = UnkeyedDetector(settings.merge_wait)
            self.unkeyed.load(under("unkeyed", saved))
            self._exclusions = exclusions_to_save(settings, saved, is_first_run=not keys)
            self.overlap = TrainingOverlap(under("trained", saved))
            self.answer_keys = AnswerKeys(under("requested", saved))
            self.dedup.load(under("duplicates", saved), lambda key: topic_of(key) in keys)
            self.markers.load(under("erasures", saved))
            self.decisions.load(under("verdicts", saved), keys)
        except (ValueError, KeyError, TypeError, IndexError) as error:
            raise InputError(
                f"the checkpoint does not hold a service's state: {error!r}"
            ) from error

    def prune(self) -> None:
        """Drop what concerns only records that will never be read again."""
        low_watermarks = {one.key: one.low_watermark for one in self._offsets.all()}
        self.dedup.prune(low_watermarks)
        self.decisions.prune(low_watermarks)

    def view(self) -> Views:
        """The arrays for a checkpoint."""
        self.prune()
        owed = self._owed_tombstones()
        # A file that names users whose tombstones are not final must be wiped in its turn.
        if owed or any(self.decisions.values()):
            self.markers.count += 1
        return (
            prefixed("duplicates", self.dedup.view())
            | prefixed("erasures", self.markers.save())
            | prefixed("verdicts", self.decisions.save())
            | ({_OWED: np.frombuffer(orjson.dumps(owed), np.uint8)} if owed else {})
            | ({EXCLUSIONS: self._exclusions} if len(self._exclusions) else {})
            | prefixed("unkeyed", self.unkeyed.save())
            | prefixed("requested", self.answer_keys.save())
            | prefixed("catalog", self._view_catalog())
            | prefixed("trained", self.overlap.save())
        )
