"""The pool of worker processes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from streamrec.engine.batch import Encoder
from streamrec.engine.ipc.channel import SharedChannel
from streamrec.engine.ipc.process import ChildProcess, Pipe
from streamrec.engine.parallel.worker import Worker
from streamrec.engine.shared_state import SharedState
from streamrec.engine.step.scheduler import TO_RECOMMEND
from streamrec.errors import ServiceError
from streamrec.state.arena import Arena

_Call = tuple[str, tuple[Any, ...]]  # a method of `Worker`, and its arguments
_FOR_EACH_PROCESS = ("warm_up", "install")


class WorkerPool:
    """Calls a method on many workers at once. Worker 0 runs in the engine's own process.

    When worker 0 has done its share, it *steals* any that another has not begun. A worker that has
    lost its core, as to the Kafka client's threads, would otherwise hold up every phase.
    """

    def __init__(self, state: SharedState, size: int, encoder: Encoder | None = None) -> None:
        self.size, self._work_queues = size, state.work_queues
        self.steals_work = True
        self._local = Worker(state, 0, encoder)
        self.children = [
            ChildProcess("streamrec.engine.parallel", state.arena.descriptor)
            for _ in range(1, size)
        ]
        self._channels: list[SharedChannel] = []
        self._sent: list[tuple[SharedChannel, _Call]] = []
        for index, child in enumerate(self.children, 1):
            requests, replies = state.channels[index]
            self._channels.append(SharedChannel(child.pipe, replies, requests))
            child.pipe.send((state.config, state.capacity, index, encoder))

    def warm_up(self) -> None:
        # One after the other, so that only the first has to compile.
        self._local.warm_up()
        self.run("warm_up", [()] * self.size)

    def read(self, workers: int, encodes: bool) -> list[bytes]:
        """Run a step's read phase. Returns the workers' messages, in the order of their events."""
        first, *others = self.run("read", [(one, encodes) for one in range(workers)])
        messages: list[bytes] = first
        if any(others):
            queues, shares = self._work_queues.queues[:, TO_RECOMMEND], [first, *others]
            events = np.concatenate([queues[at, : len(one)] for at, one in enumerate(shares)])
            messages = list(map([*chain(*shares)].__getitem__, events.argsort().tolist()))
        return messages

    def install(self, name: str, make: Callable[[], Callable[..., Any]]) -> None:
        """Have each worker make a function of the caller's, for `map`. `make` is pickled."""
        _raise_failures(self.run("install", [(name, make)] * self.size))

    def map(self, name: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call an installed function with each tuple of arguments, each on a worker of its own.

        It is for work that needs no shared state, between two steps.
        """
        return _raise_failures(self.run("call", [(name, *its) for its in arguments]))

    def run(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call a method on as many workers as there are argument tuples, all at once."""
        if len(arguments) == 1:
            return [getattr(self._local, method)(*arguments[0])]
        self.send(method, arguments[1:])
        return [getattr(self._local, method)(*arguments[0]), *self.wait()]

    def send(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> None:
        """Start a method on the spawned workers alone. `wait` must follow."""
        calls = [(method, its) for its in arguments]
        self._sent = list(zip(self._channels[: len(calls)], calls, strict=True))
        try:
            for channel, call in self._sent:
                channel.send(call)
        except ConnectionError as error:
            raise _lost_worker() from error

    def wait(self) -> list[Any]:
        """The results of the last `send`."""
        try:
            stolen = {
                channel: getattr(self._local, method)(*arguments)
                for channel, (method, arguments) in self._sent
                if self.steals_work and method not in _FOR_EACH_PROCESS and channel.withdraw()
            }
            return [stolen[one] if one in stolen else one.receive() for one, _ in self._sent]
        except (EOFError, ConnectionError) as error:
            raise _lost_worker() from error

    def check(self) -> None:
        """Raise if a worker has died. An idle one sends nothing, so a readable pipe is closed."""
        if any(child.pipe.is_ready() for child in self.children):
            raise _lost_worker()

    def close(self) -> None:
        for child in self.children:
            child.close()


def work(pipe_descriptor: int, arena_descriptor: int) -> None:
    """A spawned worker's main loop: run the methods that the pool sends, until it closes."""
    pipe = Pipe(pipe_descriptor)
    with suppress(EOFError, ConnectionError):
        config, capacity, index, encoder = pipe.receive()
        state = SharedState(Arena(arena_descriptor), config, capacity)
        worker = Worker(state, index, encoder)
        channel = SharedChannel(pipe, *state.channels[index])
        while True:
            method, arguments = channel.receive()
            channel.send(getattr(worker, method)(*arguments))


def _raise_failures(results: list[Any]) -> list[Any]:
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


def _lost_worker() -> ServiceError:
    return ServiceError(
        "a worker process died and may have left the model half written. "
        "Start again: the last checkpoint is sound."
    )
