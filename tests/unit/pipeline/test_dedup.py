import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamrec.pipeline.dedup import Deduplicator

WINDOW = 5


@given(st.lists(st.lists(st.tuples(st.integers(0, 1), st.integers(-3, 6)), max_size=9)))
def test_an_event_is_a_duplicate_within_the_window_of_its_partition_across_restarts(polls):
    dedup, originals, ends = Deduplicator(WINDOW), {}, [0, 0]
    for poll in polls:
        rows, expected = [], []
        for partition, key in poll:
            offset = ends[partition] = ends[partition] + 1
            expected.append(bool(key) and offset - originals.get((partition, key), -99) <= WINDOW)
            if not expected[-1]:
                originals[partition, key] = offset
            rows.append((key, partition, offset))
        columns = np.array(rows, np.int64).reshape(-1, 3).T
        assert dedup.find(*columns, np.ones(len(rows), bool)).tolist() == expected
        dedup.prune(dict(enumerate(ends)))
        saved, dedup = dedup.save(), Deduplicator(WINDOW)
        dedup.load(saved, lambda _: True)


def test_its_memory_follows_the_window_and_not_the_stream():
    dedup, keys = Deduplicator(1000), np.random.default_rng(0).integers(1, 2**62, 200_000)
    for start in range(0, len(keys), 500):
        offsets = np.arange(start, start + 500)
        assert not dedup.find(keys[offsets], 0 * offsets, offsets, offsets >= 0).any()
        dedup.prune({0: start + 500})
    assert sorted(dedup.save()["0/keys"]) == sorted(keys[-1000:])
    assert dedup._table.nbytes < 500_000
