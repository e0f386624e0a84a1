"""The readers-writer lock, between real processes."""

import multiprocessing
import sys
from pathlib import Path

import numpy as np
import pytest

from streamrec.engine.ipc.lock import ReadWriteLock
from streamrec.state.arena import Arena
from tools.harness import wait_for


def is_blocked(process):
    waiting = (line for line in Path("/proc/locks").read_text().splitlines() if "->" in line)
    return any(f" {process.pid} " in line for line in waiting)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc/locks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_new_reader_queues_behind_a_waiting_writer():
    arena = Arena()
    lock, values = ReadWriteLock(arena), arena.array(2, np.int64)

    def write():
        with lock.exclusive:
            values[0] = 7

    def read():
        with lock.shared:
            values[1] = values[0]

    fork = multiprocessing.get_context("fork")
    processes = [fork.Process(target=target) for target in (write, read)]
    with lock.shared:
        for process in processes:
            process.start()
            wait_for(lambda one=process: is_blocked(one) or not one.is_alive())
    for process in processes:
        process.join()
    assert values.tolist() == [7, 7]
