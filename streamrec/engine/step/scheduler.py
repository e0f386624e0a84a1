"""The scheduler: which worker takes which of a step's events."""

from typing import NamedTuple, Self

import numpy as np

from streamrec.engine.batch import EVALUATE, IMPRESSION, LEARN, RECOMMEND
from streamrec.engine.config import MAX_WORKERS
from streamrec.engine.step.labels import MessageLabels
from streamrec.jit import kernel
from streamrec.state.arena import Arena
from streamrec.state.arrays import I64, U32, Array, Bytes

# A worker's queues: all its events, and those with each flag.
ALL_EVENTS, TO_LEARN, TO_EVALUATE, TO_RECOMMEND = range(4)
_BUCKETS = 2048
_EVENTS, _WORKER = range(2)


class WorkQueues(NamedTuple):
    """A step's events, by worker and by what is to be done with them."""

    flags: Bytes
    queues: U32  # by worker and queue: events
    lengths: I64
    to_learn: U32  # all events to be learned
    impressions: U32  # all events flagged IMPRESSION
    impression_count: I64  # how many those are
    buckets: Array  # by a hash of the user: their events not yet assigned, and their worker
    labels: MessageLabels

    @classmethod
    def declare(cls, arena: Arena, batch: int) -> Self:
        return cls(
            flags=arena.array(batch, np.uint8),
            queues=arena.array((MAX_WORKERS, 4, batch), np.uint32),
            lengths=arena.array((MAX_WORKERS, 4), np.int64),
            to_learn=arena.array(batch, np.uint32),
            impressions=arena.array(batch, np.uint32),
            impression_count=arena.array(1, np.int64),
            buckets=arena.array((_BUCKETS, 2), np.int16),
            labels=MessageLabels.declare(arena, batch),
        )


@kernel
def assign_users(work_queues: WorkQueues, users: U32, flags: Bytes, workers: int) -> int:
    """Give each user, with all their events, to one worker. Returns how many are to be learned.

    Workers are filled one after another, so that each writes to its own stretch of the arrays.
    The first event to be learned goes to worker 0, so that a model can tie work to that process.
    """
    size, buckets = len(flags), work_queues.buckets
    for user in users[:size]:
        buckets[user % _BUCKETS, _EVENTS] += 1
    work_queues.lengths[:workers] = 0
    assigned, learn_count, impression_count = 0, 0, 0
    for event in range(size):
        if flags[event] & LEARN:
            bucket = buckets[users[event] % _BUCKETS]
            assigned += bucket[_EVENTS]
            bucket[_EVENTS] = bucket[_WORKER] = 0
            break
    for event in range(size):
        bucket, flag = buckets[users[event] % _BUCKETS], flags[event]
        if bucket[_EVENTS]:
            bucket[_WORKER] = (assigned + bucket[_EVENTS] // 2) * workers // size
            assigned += bucket[_EVENTS]
            bucket[_EVENTS] = 0
        worker = bucket[_WORKER]
        for queue, wanted in enumerate((0, LEARN, EVALUATE, RECOMMEND)):
            work_queues.queues[worker, queue, work_queues.lengths[worker, queue]] = event
            work_queues.lengths[worker, queue] += flag & wanted == wanted
        work_queues.flags[event], work_queues.to_learn[learn_count] = flag, event
        learn_count += flag & LEARN
        work_queues.impressions[impression_count] = event
        impression_count += flag & IMPRESSION != 0
    work_queues.impression_count[0] = impression_count
    return learn_count
