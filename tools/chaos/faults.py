"""Each fault, done from outside to an instance that is answering. They need Linux."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from confluent_kafka import KafkaException, Producer, TopicPartition

from streamrec.cli.display import format_exact_time
from streamrec.storage import checkpoint
from tools.audit import learned_edges
from tools.chaos.background import MAX_WAIT_SECONDS, wait_until
from tools.chaos.fleet import TIMEOUT_SECONDS, Fleet
from tools.harness import STREAMREC

Fault = Callable[[Fleet, str], None]
FAULTS: dict[str, Fault] = {}


def fault(function: Fault) -> Fault:
    FAULTS[function.__name__.replace("_", " ")] = function
    return function


@fault
def kill_the_consumer(fleet: Fleet, state: str) -> None:
    fleet.running[state].kill()
    fleet.restart(state)


@fault
def kill_a_worker(fleet: Fleet, state: str) -> None:
    _kill_child(fleet, state, fleet.worker(fleet.running[state]), "worker process died")


@fault
def kill_the_http_process(fleet: Fleet, state: str) -> None:
    _kill_child(fleet, state, fleet.http_process(fleet.running[state]), "HTTP process died")


@fault
def kill_a_worker_under_the_write_lock(fleet: Fleet, state: str) -> None:
    instance = fleet.running[state]
    worker, locked = fleet.worker(instance), f"POSIX ADVISORY WRITE {instance.process.pid} "

    def is_locked() -> bool:
        return locked in " ".join(Path("/proc/locks").read_text().split())

    def caught_in_the_write_phase() -> bool:
        # A burst makes steps large enough to be shared with the worker.
        fleet.site.send((f"burst-{n % 97}", f"item-{n % 89}", 0) for n in range(1500))
        until = time.monotonic() + 0.5
        while time.monotonic() < until:
            time.sleep(0.0005)
            if is_locked():
                # The main process, since it would steal the work of a stopped worker and go on.
                instance.process.send_signal(signal.SIGSTOP)
                os.waitid(os.P_PID, instance.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                if is_caught := is_locked():
                    worker.kill()
                instance.process.send_signal(signal.SIGCONT)
                if is_caught:
                    return True
        return False

    wait_until(caught_in_the_write_phase, "a write phase to kill the worker in", interval=0)
    _await_failure(fleet, state, "worker process died")


@fault
def kill_the_broker(fleet: Fleet, _: str) -> None:
    # One that finds no broker at its start exits, as it should.
    for state in fleet.running:
        fleet.await_log(state, "started")
    fleet.broker.kill()
    fleet.broker.start()


@fault
def freeze_past_the_timeouts(fleet: Fleet, state: str) -> None:
    process = fleet.running[state].process
    process.send_signal(signal.SIGSTOP)
    time.sleep(TIMEOUT_SECONDS + 2)
    process.send_signal(signal.SIGCONT)


@fault
def kill_with_a_checkpoint_half_written(fleet: Fleet, state: str) -> None:
    directory = fleet.site.directory / state
    partial = _catch_writing(fleet.running[state].process, directory, "*.partial")
    os.truncate(partial, partial.stat().st_size // 2)
    kill_the_consumer(fleet, state)


@fault
def kill_with_a_snapshot_half_written(fleet: Fleet, state: str) -> None:
    folder = fleet.site.directory / state / "snapshots"
    _catch_writing(fleet.running[state].process, folder, "*.partial")
    fleet.running[state].kill()
    for snapshot in folder.glob("*.snap"):
        checkpoint.read(snapshot)
    fleet.restart(state)


@fault
def kill_during_an_upload_and_lose_the_disk(fleet: Fleet, state: str) -> None:
    folder = fleet.site.directory / "backups"
    fleet.stop(state)
    fleet.restart(state, backup=folder)
    name = fleet.await_log(state, "started")["instance"]
    fleet.await_log(state, "backed up")
    _catch_writing(fleet.running[state].process, folder, f"*/*-{name}.srec#*")
    fleet.running[state].kill()
    shutil.rmtree(fleet.site.directory / state)
    fleet.restart(state, backup=folder)
    assert fleet.await_log(state, "started")["events"] > 0, "it did not start from a backup"


@fault
def kill_a_rollback(fleet: Fleet, state: str) -> None:
    """It must have happened wholly or not at all. It is then undone, so that all counts hold."""
    site, directory = fleet.site, fleet.site.directory / state
    fleet.await_log(state, "took a snapshot", 2)
    fleet.stop(state)
    summary, before = (
        json.loads(site.output("inspect", directory, "--json")),
        learned_edges(site, state),
    )
    rollback = ["rollback", "--state-dir", str(directory), "--to"]
    oldest = summary["snapshots"][0]["time"]

    def is_killed() -> bool:
        command = [*STREAMREC, *rollback, oldest]
        with subprocess.Popen(
            command, env=site.environment({}), stdout=subprocess.DEVNULL
        ) as process:
            partial = _catch_writing(process, directory, "checkpoint-*.partial")
            process.kill()
        return partial is not None

    wait_until(is_killed, "a rollback to be caught writing")
    interrupted = learned_edges(site, state)
    site.output(*rollback, oldest)
    rolled_back = learned_edges(site, state)
    assert rolled_back != before and interrupted in (before, rolled_back)
    site.output(*rollback, format_exact_time(summary["saved"]))
    assert learned_edges(site, state) == before
    fleet.restart(state)


@fault
def fail_a_checkpoint_half_way(fleet: Fleet, state: str) -> None:
    instance, directory = fleet.running[state], fleet.site.directory / state
    # The limit is on every file, so the log must stay below it.
    least = len(instance.text) + 50_000
    size = wait_until(
        lambda: (size := _newest(directory)[1]) > 2 * least and size, "a large checkpoint"
    )
    failures = len(instance.logged("could not save"))
    limits = resource.prlimit(instance.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(instance.process.pid, resource.RLIMIT_FSIZE, (size // 2, limits[1]))
    fleet.await_log(state, "could not save", failures + 1)
    resource.prlimit(instance.process.pid, resource.RLIMIT_FSIZE, limits)


@fault
def fill_the_disk(fleet: Fleet, state: str) -> None:
    instance, directory = fleet.running[state], fleet.site.directory / state

    def failures() -> int:
        return sum("No space" in line["cause"] for line in instance.logged("could not save"))

    def fails_a_checkpoint() -> bool:
        # On a busy machine the instance may be past this serial before the link is there.
        serial, before = _newest(directory)[0] + 3, failures()
        link = directory / f"checkpoint-{serial:010}.partial"
        with suppress(FileExistsError):
            link.symlink_to("/dev/full")
        with ExitStack() as held:
            # A file that is open is not updated, so the next ones are written anew.
            for path in directory.glob("*.srec"):
                with suppress(FileNotFoundError):
                    held.enter_context(path.open("rb"))
            wait_until(
                lambda: (
                    fleet.assert_running() or failures() > before or _newest(directory)[0] >= serial
                ),
                "a checkpoint on the full disk",
            )
        if link.is_symlink():
            link.unlink(missing_ok=True)
        return failures() > before

    wait_until(fails_a_checkpoint, "a checkpoint to fail")


@fault
def abort_a_transaction(fleet: Fleet, state: str) -> None:
    instance, site = fleet.running[state], fleet.site
    setbacks = len(instance.logged("going back"))
    name = f"{fleet.shard_of[state].group(site.prefix)}.{instance.await_log('started')['instance']}"

    def is_set_back() -> bool:
        # An instance that is making a new producer just now fences ours instead, so try again.
        with suppress(KafkaException):
            Producer(site.client | {"transactional.id": name}).init_transactions(60)
        time.sleep(1)
        fleet.assert_running()
        return len(instance.logged("going back")) > setbacks

    wait_until(is_set_back, "the instance to be fenced")


@fault
def leave_and_return(fleet: Fleet, state: str) -> None:
    fleet.stop(state)
    fleet.restart(state)


@fault
def lose_the_disk(fleet: Fleet, state: str) -> None:
    fleet.running[state].kill()
    shutil.rmtree(fleet.site.directory / state)
    fleet.restart(state)


@fault
def bring_old_offsets_back(fleet: Fleet, state: str) -> None:
    """As a restarted broker has done. Nobody may hold a seat, so the whole group crashes first."""
    site, shard = fleet.site, fleet.shard_of[state]
    group = [one for one, its in fleet.shard_of.items() if its == shard]

    def offsets() -> list[TopicPartition]:
        with suppress(KafkaException):  # A broker that has just started does not know its groups.
            return site.group_offsets(shard)
        return []

    old = wait_until(offsets, "the group's offsets", interval=1)
    later = sum(place.offset for place in old) + 200
    wait_until(lambda: sum(one.offset for one in offsets()) > later, "later commits", interval=1)
    for one in group:
        fleet.running[one].kill()

    def is_accepted() -> bool:
        with suppress(KafkaException):
            site.set_group_offsets(old, shard)
            return True
        return False

    wait_until(is_accepted, "the group to be empty", interval=1)
    for one in group:
        fleet.restart(one)


def _catch_writing(process: subprocess.Popen[bytes], folder: Path, pattern: str) -> Path | None:
    """Stop a process while it has such a file. Returns that, or None if the process ends first."""

    def stopped_with() -> list[Path]:
        if not any(folder.glob(pattern)):
            return []
        process.send_signal(signal.SIGSTOP)
        # It is reported once all its threads have stopped.
        with suppress(ChildProcessError):  # It has ended.
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if not (found := list(folder.glob(pattern))):
            process.send_signal(signal.SIGCONT)
        return found

    wanted = f"{pattern} to be begun"
    return wait_until(
        lambda: [None] if process.poll() is not None else stopped_with(), wanted, interval=0.001
    )[0]


def _kill_child(fleet: Fleet, state: str, child: psutil.Process, message: str) -> None:
    child.kill()
    _await_failure(fleet, state, message)


def _await_failure(fleet: Fleet, state: str, message: str) -> None:
    instance = fleet.running[state]
    assert instance.wait(MAX_WAIT_SECONDS) == 1 and message in instance.text, instance.text
    fleet.restart(state)


def _newest(directory: Path) -> tuple[int, int]:
    """The newest checkpoint's serial and size."""
    with suppress(FileNotFoundError):  # A newer one has replaced it.
        path = max(directory.glob("checkpoint-*.srec"), default=None)
        return (int(path.stem.partition("-")[2]), path.stat().st_size) if path else (0, 0)
    return _newest(directory)
