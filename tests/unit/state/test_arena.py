"""Shared memory."""

import os

import numpy as np

from streamrec.state.arena import Arena


def test_it_is_shared_on_a_python_without_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    arena = Arena()
    arena.array(3, np.int64)[:] = 1, 2, 3
    assert Arena(arena.descriptor).array(3, np.int64).tolist() == [1, 2, 3]
    assert not os.get_inheritable(arena.descriptor)
    arena.close()
