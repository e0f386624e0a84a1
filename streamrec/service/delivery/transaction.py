"""The transaction that makes outputs, offsets and unreported counts final, all or none.

Any failure, whatever it left behind, is met in one way: drop the producer, make a new one, and go
on from the last commit.
"""

import time
from collections.abc import Callable, Sequence

from streamrec.kafka.group.committer import Committer
from streamrec.kafka.producer import Producer
from streamrec.service.delivery.ownership import PartitionOwnership
from streamrec.service.source.commits import CarriedState, Progress, bounded
from streamrec.service.source.state_topic import PARTITION
from streamrec.service.source.topics import InputTopics

# With more lag than this, nobody gains by an early commit, and each costs a wait.
BACKLOG = 20_000
BACKLOG_COMMIT_SECONDS = 0.5


class Transaction:
    """The open transaction, which begins with the first output after a commit."""

    def __init__(
        self,
        new_committer: Callable[[], Committer],
        ownership: PartitionOwnership,
        inputs: InputTopics,
        carried: Sequence[CarriedState],
        interval: float,
        before_commit: Callable[[Callable[[], Producer]], None],
    ) -> None:
        """`before_commit` is given `producer`, to send what it has held back."""
        self._before_commit = before_commit
        self._new_committer, self._ownership, self._carried = new_committer, ownership, carried
        self._offsets, self._progress, self._interval = inputs.offsets, inputs.progress, interval
        self._committer: Committer | None = None
        self._last_commit = self._earliest_commit = 0.0
        self.is_open = False

    def connect(self) -> Committer:
        """Make the producer if there is none, which settles any transaction that we left open."""
        if self._committer is None:
            self._committer = self._new_committer()
        return self._committer

    def producer(self) -> Producer:
        """Where to send outputs. They take effect with the next commit."""
        committer = self.connect()
        if not self.is_open:
            committer.begin()
            self.is_open = True
        return committer.producer

    def seconds_left(self, interval: float = 0.0) -> float:
        """How long until the next commit is due, were they at least `interval` apart."""
        due = max(self._last_commit + max(self._interval, interval), self._earliest_commit)
        return due - time.monotonic()

    def is_due(self, lag: Callable[[], int]) -> bool:
        if self.seconds_left() > 0:
            return False
        return self.seconds_left(BACKLOG_COMMIT_SECONDS) <= 0 or lag() <= BACKLOG

    def commit(self) -> None:
        takeover, pending = self._ownership.current, self._offsets.pending()
        if pending:
            self._before_commit(self.producer)
        has_moved = any(at != self._offsets[p].committed for p, at in pending.items())
        # An owner's first commit is due at once: it mends stale offsets, and records where a new
        # group starts, or `--answer-from now` would move on.
        is_first = takeover is not None and bool(pending) and not takeover.is_committed
        if takeover is None or not (self.is_open or has_moved or is_first):
            return
        # 1. One partition carries the unreported state. The others' notes are emptied.
        first = self._ownership.first_partition
        carrier = first if first in pending else min(pending, default=None)
        note = {name: value for state in self._carried for name, value in state.note().items()}
        commits = {
            p: self._progress.new_commit(
                p,
                Progress(
                    takeover.epochs[p],
                    offset,
                    self._offsets.note(p) | (note if p == carrier else {}),
                ),
            )
            for p, offset in pending.items()
        }
        # 2. Offsets can move with no outputs, past markers, so a transaction may not be open yet.
        producer, committer = self.producer(), self.connect()
        # 3. The state topic gets a copy, since the group's offsets can come back old.
        if commits and (state_topic := self._progress.state_topic.name):
            committer.barrier()
            producer.send(state_topic, *self._progress.copy_of(commits), [], PARTITION)
        # 4. Kafka checks that the assignment is still current, and commits.
        self._last_commit = time.monotonic()
        committer.commit({p: bounded(one) for p, one in commits.items()}, takeover.assignment)
        # 5. Only now may a checkpoint call these offsets committed.
        for partition, offset in pending.items():
            self._offsets.mark_committed(partition, offset, takeover.epochs[partition])
            self._offsets.read_note(partition, self._offsets.note(partition))
        if is_first:
            self._progress.mark_obeyed(takeover.commits)
        takeover.is_committed, self.is_open = True, False
        # Where commits are slow, the next waits as long again, or each would hold a single step.
        now = time.monotonic()
        self._earliest_commit = now + min(now - self._last_commit, BACKLOG_COMMIT_SECONDS)

    def abort(self) -> None:
        """Go back to the last commit."""
        if self._committer is not None:
            self._committer.abandon()
        self._committer, self.is_open = None, False
        self._ownership.release()
