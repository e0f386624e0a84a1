"""When checkpoints are saved, and what a failure to save does."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from streamrec import clock
from streamrec.config.settings import Settings
from streamrec.errors import ServiceError
from streamrec.service.checkpointer import Checkpointer
from streamrec.service.processing.state import ServiceState
from streamrec.service.sharding.exchange import Exchange
from streamrec.service.source.offsets import OffsetTable
from streamrec.storage.directory import StateDirectory
from streamrec.storage.draft import Draft
from streamrec.storage.header import TopicOffsets
from streamrec.storage.snapshots import Snapshots
from tests.support.streams import clicks, engine_for, feed

HOUR = 3_600_000


@pytest.fixture
def parts(tmp_path):
    with engine_for("markov") as engine:

        def stored_offsets():
            at = [engine.learned]
            return [
                TopicOffsets(cluster="c", topic="t", id="i", learned=at, answered=at, epochs=[0])
            ]

        directory, state = StateDirectory(tmp_path), ServiceState(Settings(), OffsetTable(), {}, [])
        inputs = SimpleNamespace(stored_offsets=stored_offsets)
        with closing(
            Checkpointer(directory, Settings(), engine, inputs, state, Exchange())
        ) as saver:
            yield SimpleNamespace(saver=saver, engine=engine, directory=directory, state=state)


def test_it_saves_only_when_events_or_the_catalog_have_changed(parts):
    counts = []
    for change in (None, None, "events", "catalog"):
        if change == "events":
            feed(parts.engine, clicks(10))
        elif change == "catalog":
            parts.engine.upsert_items({"i1": None}, 0)
        parts.saver.save_last()
        counts.append(len(parts.directory.checkpoints()))
    assert counts == [1, 1, 2, 3]
    assert parts.directory.newest()[1].header.topics[0].learned == [10]


def test_after_an_erasure_no_older_file_is_left_and_there_is_still_a_spare(parts):
    feed(parts.engine, clicks(10))
    parts.saver.save_last()
    before = parts.directory.checkpoints()
    feed(parts.engine, clicks(1))
    parts.state.markers.count += 1
    parts.saver.save_last()
    assert len(set(parts.directory.checkpoints()) - set(before)) == 2
    assert not any(path.exists() for path in before)


def test_any_error_in_a_write_is_logged_and_fails_the_last_save(parts, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(Draft, "commit", fail)
    with capture_logs() as logs, pytest.raises(ServiceError, match="could not save"):
        parts.saver.save_last()
    assert [(line["log_level"], line["cause"]) for line in logs] == [("error", "MemoryError()")]
    assert parts.saver.status()["checkpoint_failures"] == 1
    assert not list(parts.directory.path.iterdir())


def test_each_period_with_a_change_gets_one_snapshot(parts, monkeypatch):
    start, counts = clock.now_ms() // HOUR * HOUR, []
    for minutes, events in [(0, 10), (30, 10), (60, 0), (120, 0), (130, 10)]:
        monkeypatch.setattr(clock, "now_ms", lambda now=start + minutes * 60_000: now)
        if events:
            feed(parts.engine, clicks(events))
        parts.saver.save_last()
        counts.append(len(Snapshots(parts.directory.path).all()))
    assert counts == [1, 1, 2, 2, 3]


def test_a_user_who_is_erased_in_the_middle_of_a_save_leaves_every_file(parts, monkeypatch):
    def precopy_and_erase(draft, arrays):
        monkeypatch.undo()
        draft.precopy(arrays)
        feed(parts.engine, clicks(5))
        parts.engine.erase(["someone-who-left"])
        parts.state.markers.count += 1

    def holds_them():
        return [b"someone-who-left" in path.read_bytes() for path in parts.directory.checkpoints()]

    for item in "abc":
        feed(parts.engine, [("someone-who-left", item, 1)])
        parts.saver.save_last()
    feed(parts.engine, clicks(1))
    monkeypatch.setattr(Draft, "precopy", precopy_and_erase)
    parts.saver.save_last()
    header = parts.directory.newest()[1].header
    assert header.topics[0].learned == [header.events] == [9]
    assert holds_them() == [True, True, False]
    parts.saver.save_last()  # though no event has come since
    assert holds_them() == [False, False, False]
