import errno
import fcntl
import hashlib
import os
import shutil
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from structlog.testing import capture_logs

from streamrec.errors import InputError
from streamrec.storage import checkpoint
from streamrec.storage.block_file import FOOTER, PREAMBLE, read_index
from streamrec.storage.checkpoint import Checkpoint, CorruptCheckpoint
from streamrec.storage.directory import StateDirectory
from streamrec.storage.header import Header
from tests.conftest import FORMAT_1
from tests.support.streams import clicks, engine_for, feed


def sample(events=1):
    arrays = {"grid": np.arange(6, dtype=np.float32).reshape(2, 3), "none": np.zeros(0, np.uint8)}
    return Checkpoint(Header(events=events, users=0, items=0, top=20, room={}, models=[]), arrays)


def sealed(content, index):
    """A file of one segment, with a right checksum for its entries and its manifest."""
    blocks = FOOTER.unpack(content[-FOOTER.size :])[0]
    index = replace(index, digest=hashlib.sha256(content[PREAMBLE.size + blocks :]))
    return index.preamble() + content[PREAMBLE.size :]


def index_of(path):
    with path.open("rb") as file:
        return read_index(file)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    path = tmp_path_factory.mktemp("real") / "checkpoint"
    with engine_for("igsi") as engine:
        feed(engine, clicks(200, users=10, items=10))
        checkpoint.write(path, engine.snapshot())
    return path, path.read_bytes(), index_of(path), checkpoint.read(path)


def test_what_is_written_is_read_and_only_by_its_owner(tmp_path):
    checkpoint.write(tmp_path / "one", sample())
    read = checkpoint.read(tmp_path / "one")
    assert read.header == sample().header
    assert read.arrays["grid"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert read.arrays["none"].shape == (0,)
    assert (tmp_path / "one").stat().st_mode & 0o077 == 0


@settings(max_examples=200)
@given(st.data())
def test_any_flip_or_cut_is_noticed(real, data):
    path, whole, *_ = real
    whole = data.draw(st.sampled_from([whole, (FORMAT_1 / "service.srec").read_bytes()]))
    at, content = data.draw(st.integers(0, len(whole) - 1)), bytearray(whole)
    content[at] ^= data.draw(st.integers(1, 255))
    path.write_bytes(data.draw(st.sampled_from([content, whole[:at]])))
    with pytest.raises(CorruptCheckpoint):
        checkpoint.read(path)


@pytest.mark.slow
@settings(max_examples=400)
@given(st.data())
def test_nonsense_under_a_right_checksum_is_refused_or_runs(real, data):
    path, whole, index, stored = real

    def garble(content, start=0):
        for _ in range(data.draw(st.integers(1, 3))):
            content[data.draw(st.integers(start, len(content) - 1))] = data.draw(
                st.integers(0, 255)
            )

    if name := data.draw(
        st.none() | st.sampled_from([n for n, a in stored.arrays.items() if a.size])
    ):
        garble((array := stored.arrays[name].copy()).reshape(-1).view(np.uint8))
        checkpoint.write(path, Checkpoint(stored.header, stored.arrays | {name: array}))
    else:
        garble(content := bytearray(whole), PREAMBLE.size + FOOTER.unpack(whole[-FOOTER.size :])[0])
        path.write_bytes(sealed(content, index))
    with (
        suppress(CorruptCheckpoint, InputError),
        engine_for("igsi", checkpoint=checkpoint.read(path)) as engine,
    ):
        assert len(feed(engine, clicks(50, users=10, items=10))[0]) == 50


def test_a_later_format_asks_for_an_upgrade_instead_of_falling_back(tmp_path):
    directory = StateDirectory(tmp_path)
    directory.save(sample())
    path = directory.save(sample())
    path.write_bytes(sealed(path.read_bytes(), replace(index_of(path), format=99)))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        directory.newest()


def test_the_last_three_are_kept_and_a_damaged_one_falls_back_loudly(tmp_path):
    directory = StateDirectory(tmp_path)
    paths = [directory.save(sample(events)) for events in range(5)]
    assert directory.checkpoints() == paths[2:]
    paths[4].write_bytes(paths[4].read_bytes()[:-1])
    with capture_logs() as logs:
        assert directory.newest()[1].header.events == 3
    assert [(line["log_level"], line["file"]) for line in logs] == [("error", str(paths[4]))]
    assert [*paths[2:4], directory.save(sample())] == directory.checkpoints()


def test_if_none_opens_it_refuses_rather_than_begin_empty(tmp_path):
    directory = StateDirectory(tmp_path)
    assert directory.newest() is None
    directory.save(sample()).write_bytes(b"")
    with pytest.raises(InputError, match="none of the 1 checkpoints"):
        directory.newest()


@pytest.mark.parametrize("failing", ["fsync", "replace"])
def test_a_failed_save_leaves_what_was_there(tmp_path, monkeypatch, failing):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    directory = StateDirectory(tmp_path)
    first = directory.save(sample(1))
    monkeypatch.setattr(os, failing, full)
    with pytest.raises(OSError, match="No space"):
        directory.save(sample(2))
    assert list(tmp_path.iterdir()) == [first]


def test_a_directory_has_one_writer_and_an_identity_that_a_copy_lacks(tmp_path):
    directory = StateDirectory(tmp_path / "a")
    with directory.claimed() as first:
        with pytest.raises(InputError, match="in use"), StateDirectory(tmp_path / "a").claimed():
            pass
        (tmp_path / "a" / "checkpoint-0000000001.partial").write_bytes(b"half")
    with directory.claimed() as again:
        assert again == first
        assert [path.name for path in directory.path.iterdir()] == ["instance"]
    with StateDirectory(shutil.copytree(tmp_path / "a", tmp_path / "b")).claimed() as copy:
        assert copy != first


def test_a_folder_of_backups_is_no_state_directory(tmp_path):
    (tmp_path / "checkpoint-1700000000000-abc.srec").touch()
    with pytest.raises(InputError, match="holds backups"), StateDirectory(tmp_path).claimed():
        pass


def test_where_the_system_has_a_full_sync_it_is_used(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: calls.append(command))
    checkpoint.write(tmp_path / "one", sample())
    assert calls == [51, 51]  # the file, and then its directory
