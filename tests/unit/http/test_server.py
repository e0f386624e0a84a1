"""The service's messages, as an HTTP process takes them."""

import asyncio
import socket
import threading
from unittest.mock import Mock

import pytest

from streamrec.engine import Pipe
from streamrec.http.server import listen


def while_listening(backend, service):
    """Run `service` with its end of the pipe, which is then closed."""
    ours, theirs = (Pipe(end.detach()) for end in socket.socketpair())

    async def run():
        listening = asyncio.create_task(listen(theirs, backend, Mock()))
        try:
            await service(ours)
        finally:
            ours.close()
        with pytest.raises(EOFError):
            await listening

    asyncio.run(run())


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.001)


def test_the_service_does_not_wait_for_a_busy_event_loop():
    backend = Mock()

    async def service(pipe):
        pipe.send(("on_status", ()))
        await until(lambda: backend.on_status.called)
        messages = [("on_metrics", (number, "x" * 100_000)) for number in range(30)]
        sender = threading.Thread(target=lambda: [*map(pipe.send, messages)], daemon=True)
        sender.start()
        sender.join(10)  # The loop does not turn meanwhile.
        assert not sender.is_alive()
        await until(lambda: backend.on_metrics.call_count == 30)

    while_listening(backend, service)
    assert [call.args[0] for call in backend.on_metrics.call_args_list] == [*range(30)]


def test_the_event_loop_turns_while_kernels_compile():
    backend, has_compiled = Mock(), threading.Event()
    backend.attach.side_effect = lambda: has_compiled.wait(10)

    async def service(pipe):
        pipe.send(("attach", ()))
        pipe.send(("on_status", ()))
        await until(lambda: backend.attach.called)
        assert [name for name, *_ in backend.method_calls] == ["attach"]
        has_compiled.set()
        await until(lambda: backend.on_status.called)

    while_listening(backend, service)
    assert [name for name, *_ in backend.method_calls] == ["attach", "limit_waiting", "on_status"]
