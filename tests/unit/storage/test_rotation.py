"""Checkpoints that are brought up to date: what they hold, what they cost, and whom they spare."""

import os
import sys
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from structlog.testing import capture_logs

from streamrec.pipeline.dedup import Deduplicator
from streamrec.state.arrays import PackedRows
from streamrec.storage import checkpoint
from streamrec.storage.block_file import read_index
from streamrec.storage.blocks import copies
from streamrec.storage.checkpoint import CorruptCheckpoint
from streamrec.storage.directory import StateDirectory
from streamrec.storage.header import Header
from streamrec.storage.rotation import Rotation
from tests.support.streams import clicks, engine_for, feed

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux updates files")

HEADER = Header(events=0, users=0, items=0, top=20, room={}, models=[])
# Enough unchanging data that a file is worth updating.
BULK = {"models/0/bulk": np.random.default_rng(0).random(30_000)}
NOW = 1_700_000_000_000


def save(rotation, arrays, erasures=0, earlier=None, header=HEADER):
    with closing(rotation.begin(header, earlier or arrays, erasures)) as draft:
        draft.precopy(earlier or arrays)
        draft.capture(arrays)
        return rotation.finish(draft, header, erasures)


def segments(path):
    with path.open("rb") as file:
        return len(read_index(file).segments)


def as_bytes(arrays):
    return {name: (one.dtype, one.shape, one.tobytes()) for name, one in arrays.items()}


def random_arrays(rng):
    """Arrays that grow, shrink, turn to zeros, come and go."""
    sizes = rng.choice([0, 0, 1, 3, 200], rng.integers(1, 40))
    pool, starts = rng.integers(0, 2, 400).astype(np.uint32), rng.integers(0, 200, len(sizes))
    rows = PackedRows(pool, len(sizes), int(sizes.sum()), lambda at: (starts[at], sizes[at]))
    sparse = (rng.random((rng.integers(0, 300), 3)) < 0.005).astype(np.uint8)
    arrays = {"rows": rows, "sparse": sparse, "strided": pool[:: rng.integers(1, 4)]}
    return BULK | {name: array for name, array in arrays.items() if rng.random() < 0.8}


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.lists(st.booleans(), min_size=9, max_size=9))
def test_each_file_reads_as_what_it_captured(tmp_path_factory, seed, erases):
    directory, rng = StateDirectory(tmp_path_factory.mktemp("state")), np.random.default_rng(seed)
    rotation, expected = Rotation(directory), {}
    for erasures in np.cumsum(erases).tolist():
        arrays = random_arrays(rng)
        path = save(rotation, arrays, erasures, earlier=random_arrays(rng))
        expected[path] = as_bytes(copies(arrays))
        for kept in directory.checkpoints():
            assert as_bytes(checkpoint.read(kept).arrays) == expected[kept]
    assert segments(path) > 1


@pytest.fixture
def updated(tmp_path):
    """Three files, each of which has been updated and wiped."""
    rotation = Rotation(directory := StateDirectory(tmp_path))
    for turn in range(7):
        save(rotation, BULK | {"users/turn": np.full(50, turn + 1)}, erasures=turn // 6)
    return directory, rotation


def test_any_flip_or_cut_in_an_updated_file_is_noticed(updated):
    path = updated[0].checkpoints()[-1]
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    assert segments(path) == 3
    # The later segments, with their wiped blocks, are at the end.
    for at in [*range(64), *rng.integers(0, len(whole), 100), *range(-2000, 0, 11)]:
        flipped = bytearray(whole)
        flipped[at] ^= 1 << rng.integers(8)
        for damaged in (flipped, whole[:at]):
            path.write_bytes(damaged)
            with pytest.raises(CorruptCheckpoint):
                checkpoint.read(path)


@pytest.mark.parametrize("held_by", ["a reader", "a hard link"])
def test_a_file_that_is_being_copied_never_changes(updated, tmp_path, held_by):
    directory, rotation = updated
    oldest = directory.checkpoints()[0]
    before = oldest.read_bytes()
    if held_by == "a reader":
        with oldest.open("rb") as file:
            path = save(rotation, BULK, erasures=2)
            assert file.read() == before
    else:
        os.link(oldest, tmp_path / "link")
        path = save(rotation, BULK, erasures=2)
        assert (tmp_path / "link").read_bytes() == before
    assert (segments(path), len(directory.checkpoints())) == (1, 3)


def test_damage_is_not_passed_on(updated):
    directory, rotation = updated
    content = bytearray(directory.checkpoints()[0].read_bytes())
    content[1000] ^= 1
    directory.checkpoints()[0].write_bytes(content)
    with capture_logs() as logs:
        assert as_bytes(checkpoint.read(save(rotation, BULK, 1)).arrays) == as_bytes(BULK)
    assert [line["event"] for line in logs] == ["replacing a damaged checkpoint"]


def test_a_save_that_is_abandoned_leaves_two_whole_checkpoints(updated):
    directory, rotation = updated
    before = {path: path.read_bytes() for path in directory.checkpoints()[1:]}
    for _ in range(3):
        with closing(rotation.begin(HEADER, BULK, erasures=0)) as draft:
            draft.precopy(BULK)
    assert {path: path.read_bytes() for path in directory.path.iterdir()} == before


def test_files_stay_within_about_twice_their_content(tmp_path):
    rotation, rng = Rotation(StateDirectory(tmp_path)), np.random.default_rng(0)
    paths = (save(rotation, BULK | {"noise": rng.random(5000)}) for _ in range(45))
    sizes = [path.stat().st_size for path in paths]
    assert 1.5 * sizes[0] < max(sizes) < 2.3 * sizes[0]


def test_an_erasure_leaves_no_old_version_of_a_user_in_any_file(tmp_path):
    rotation, name = Rotation(StateDirectory(tmp_path)), "someone-who-left"
    times = NOW + 1_234_567 * np.arange(1, 7)
    traces = [name.encode(), *(time.tobytes() for time in times)]

    def save_engine(erasures):
        header, arrays = engine.view()
        return save(rotation, arrays | BULK, erasures, header=header)

    def found():
        content = b"".join(path.read_bytes() for path in tmp_path.iterdir())
        return [trace in content for trace in traces]

    with engine_for("markov") as engine:
        feed(engine, clicks(3000, users=1000))
        for turn, time in enumerate(times.tolist()):
            feed(engine, [(name, f"i{turn}", time), (f"new-{turn}", "i1", NOW)])
            save_engine(0)
        assert all(found())
        engine.erase([name])
        while not rotation.is_complete(3, erasures=1):
            assert segments(save_engine(1)) > 1
        assert not any(found())
        assert as_bytes(StateDirectory(tmp_path).newest()[1].arrays) == as_bytes(
            engine.snapshot().arrays | BULK
        )


def test_a_few_events_cost_a_small_share_of_a_file_with_their_ids_too(tmp_path):
    rotation, dedup = Rotation(StateDirectory(tmp_path)), Deduplicator(50_000)
    events, ids = clicks(60_060, users=30_000, items=2000), np.random.default_rng(0).bytes(480_480)
    sizes, done = [], 0
    with engine_for("markov") as engine:
        for count in [60_000, *[10] * 6]:
            at = np.arange(done, done := done + count)
            feed(engine, events[at[0] : done])
            dedup.find(np.frombuffer(ids, np.int64)[at], 0 * at, at, at >= 0)
            dedup.prune({0: done})
            header, arrays = engine.view()
            sizes.append(save(rotation, arrays | dedup.view(), header=header).stat().st_size)
    assert 0 < sizes[-1] - sizes[-4] < sizes[0] / 20
    assert as_bytes(copies(dedup.view())) == as_bytes(dedup.save())
