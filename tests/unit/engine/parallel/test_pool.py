"""Workers and the lock, when processes die."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from streamrec.datasets import shop
from streamrec.engine import EVALUATE
from streamrec.errors import ServiceError
from streamrec.training.batches import as_batch
from tests.support.streams import clicks, engine_for, feed, state_of
from tools.harness import wait_for


def python(code, *descriptors):
    command = [sys.executable, "-c", code, *map(str, descriptors)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, pass_fds=descriptors, text=True)


@pytest.mark.parametrize("steals", [False, True])
def test_workers_ignore_the_signals_meant_for_the_engine_and_a_death_is_a_fault(steals):
    with engine_for("igsi", workers=2, steals=steals) as engine:
        worker = engine.pool.children[0].process
        worker.send_signal(signal.SIGINT)
        worker.terminate()
        assert len(feed(engine, clicks(500))[0]) == 500
        worker.kill()
        worker.wait()
        for notice in (engine.pool.check, lambda: feed(engine, clicks(500))):
            with pytest.raises(ServiceError, match="worker process died"):
                notice()


@pytest.mark.slow
@pytest.mark.parametrize("limits", [{}, {"users": 900}])
def test_pipelined_steps_change_no_byte(limits):
    stream = as_batch(shop(20_000).events, {})
    stream.flags[:] |= EVALUATE
    results = []
    for workers, steals in ((1, False), (3, False), (3, True)):
        with engine_for("blend", "igsi:walks=50", workers=workers, limits=limits) as engine:
            engine.pool.steals_work = steals
            parts = (stream.slice(at, at + 250) for at in range(0, 20_000, 250))
            ranks = [engine.step(part, pipelined=True).fresh.tolist() for part in parts]
            engine.flush()
            results.append((ranks, state_of(engine)))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("model", ["blend", "igsi:walks=50"])
def test_the_work_of_a_worker_without_a_core_is_stolen_and_changes_no_byte(model):
    events, results = clicks(3000), []
    for workers in (1, 3):
        with engine_for(model, workers=workers, steals=True) as engine:
            messages = []
            for start in range(0, 3000, 1000):
                for child in engine.pool.children[-1:]:
                    child.process.send_signal(signal.SIGCONT if start == 1000 else signal.SIGSTOP)
                    os.waitpid(child.process.pid, os.WUNTRACED | os.WCONTINUED)
                messages += feed(engine, events[start : start + 1000])[0]
            results.append((messages, state_of(engine)))
    assert results[0] == results[1]


def test_a_write_cut_short_is_never_saved():
    with engine_for("igsi") as engine:
        engine.state.slots[0].model.learn = lambda *_: 1 / 0
        with pytest.raises(ZeroDivisionError):
            feed(engine, clicks(10))
        with pytest.raises(ServiceError, match="cut short"):
            engine.snapshot()


@pytest.mark.slow
def test_workers_do_not_outlive_a_killed_engine():
    code = (
        "import time; from tests.support.streams import engine_for\n"
        "engine = engine_for('igsi', workers=3); print(flush=True); time.sleep(100)"
    )
    with python(code) as parent:
        parent.stdout.readline()
        workers = psutil.Process(parent.pid).children()
        parent.kill()
    assert len(workers) == 2
    wait_for(lambda: all(not w.is_running() or w.status() == "zombie" for w in workers))


def test_the_lock_keeps_other_processes_out_until_its_holder_dies():
    probe = "import fcntl, sys; fcntl.lockf(int(sys.argv[1]), fcntl.LOCK_SH | fcntl.LOCK_NB)"
    with engine_for("igsi") as engine:
        arena = engine.state.arena.descriptor
        with engine.lock.exclusive, python(probe, arena) as reader:
            assert reader.wait() != 0
        with engine.lock.shared, python(probe, arena) as reader:
            assert reader.wait() == 0
        with python(f"{probe}; print(flush=True); import time; time.sleep(100)", arena) as reader:
            reader.stdout.readline()
            reader.kill()
        assert len(feed(engine, clicks(10))[0]) == 10
