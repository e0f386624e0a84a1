"""An HTTP process's main loop: it serves requests and the service's messages until that exits."""

import asyncio
import os
import socket
import sys
import traceback
from contextlib import suppress
from functools import partial
from typing import Any

import uvicorn
import uvloop
from fastapi import FastAPI

from streamrec.engine import Pipe
from streamrec.garbage import tune_collector
from streamrec.http.backend import Backend
from streamrec.http.protocol.connections import ConnectionTable, LimitedProtocol
from streamrec.http.routes.app import build_app
from streamrec.logs import configure_logging
from streamrec.state.arena import Arena

# A service that freezes in a write keeps its lock. This process must still be able to say so
# before Prometheus gives up on it, which it does after ten seconds.
_LOCK_SECONDS = 8


def serve(pipe_descriptor: int, engine_arena: int, http_arena: int, listener: int) -> None:
    """The arguments are the file descriptors that `HttpProcess` passes."""
    configure_logging()
    pipe = Pipe(pipe_descriptor)
    options, number, address = pipe.receive()
    backend = Backend(Arena(engine_arena), Arena(http_arena), number, options.processes)
    app, connections = build_app(backend, options, address), ConnectionTable(options.processes)

    async def main(app: FastAPI) -> None:
        listening = asyncio.create_task(listen(pipe, backend, connections))
        listening.add_done_callback(_exit)
        connections.tick()
        config = uvicorn.Config(
            backend.traffic.counting(app),
            interface="asgi3",
            http=partial(LimitedProtocol, connections),  # type: ignore[arg-type]
            ws="none",
            log_level="error",
            access_log=False,  # its lines would hold users' ids
            lifespan="off",
        )
        await uvicorn.Server(config).serve([socket.socket(fileno=listener)])

    # A request waits this long for the thread that draws a chart.
    sys.setswitchinterval(0.0005)
    tune_collector()
    uvloop.run(main(app))


async def listen(pipe: Pipe, backend: Backend, connections: ConnectionTable) -> None:
    """Apply the service's messages. They and requests take turns, so nothing needs a lock."""
    loop, messages = asyncio.get_running_loop(), asyncio.Queue[Any]()

    def receive() -> None:
        """Empty the pipe however busy the event loop is, since a full one stops the service."""
        with suppress(OSError):  # as when the service dies in the middle of a message
            while True:
                loop.call_soon_threadsafe(messages.put_nowait, pipe.receive())
        raise EOFError

    async def apply() -> None:
        while True:
            method, arguments = await messages.get()
            if method == "attach":
                # It may compile for a minute. No route reads what it builds before the next status.
                await asyncio.to_thread(backend.attach, *arguments)
                connections.limit_to_free_files()
                backend.limit_waiting(_LOCK_SECONDS)
            else:
                getattr(backend, method)(*arguments)

    await asyncio.gather(asyncio.to_thread(receive), apply())


def _exit(listening: asyncio.Task[None]) -> None:
    """End the process: if a message failed, it would never be ready or its figures would stall."""
    error = listening.exception()
    has_service_gone = isinstance(error, EOFError)
    if not has_service_gone:
        traceback.print_exception(error)
    os._exit(0 if has_service_gone else 1)
