"""Ports for the servers that tests and benchmarks start."""

import socket


def reserve_port() -> int:
    """A free port on loopback, for a server that sets SO_REUSEADDR and will start within a minute.

    A closed connection is left in TIME_WAIT there, so the system gives the port to nobody else.
    """
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()),
    ):
        server.accept()[0].close()
        return server.getsockname()[1]
