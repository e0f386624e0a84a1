"""What a restart remembers of unkeyed input."""

import time

from streamrec.config.settings import Settings
from streamrec.service.processing.state import ServiceState
from streamrec.service.source.offsets import OffsetTable
from streamrec.storage.blocks import copies


def restarted(state):
    return ServiceState(Settings(), OffsetTable(), copies(state.view()), [])


def test_input_is_still_unkeyed_after_a_restart_for_the_time_that_was_left(monkeypatch):
    now = 1000
    monkeypatch.setattr(time, "monotonic", lambda: now)
    state = restarted(ServiceState(Settings(), OffsetTable(), {}, []))
    assert not state.unkeyed.is_unkeyed

    state.unkeyed._mark_unkeyed()
    now += 400
    state = restarted(state)
    assert state.unkeyed.is_unkeyed
    now += 400
    assert not state.unkeyed.is_unkeyed
