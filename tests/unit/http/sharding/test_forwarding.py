"""Passing requests on to peers, of which one hangs."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web

from streamrec.config.http import WebOptions
from streamrec.http.lists.schemas import HistoryRequest
from streamrec.http.sharding import forwarding
from streamrec.http.sharding.peers import Address
from streamrec.state.arena import Arena


class Peer:
    """It counts its requests, and answers them with its `status` once it is `awake`."""

    def __init__(self):
        self.requests, self.status, self.awake = 0, 200, asyncio.Event()

    async def answer(self, _):
        self.requests += 1
        await self.awake.wait()
        return web.Response(text="{}", status=self.status)


@asynccontextmanager
async def peers(count):
    """A function that forwards a request to a peer, its forwarder, and the peers."""
    forwarder, found, runners = forwarding.Forwarder(Arena(), 0, 1), [], []
    for _ in range(count):
        found.append(peer := Peer())
        runners.append(runner := web.ServerRunner(web.Server(peer.answer)))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        peer.address = Address(f"http://127.0.0.1:{runner.addresses[0][1]}", "")

    def ask(peer):
        arguments = [peer.address], "history", HistoryRequest(user="u"), WebOptions()
        return asyncio.create_task(forwarder.forward(*arguments))

    try:
        yield ask, forwarder, found
    finally:
        await forwarder._session.close()
        for peer, runner in zip(found, runners, strict=True):
            peer.awake.set()
            await runner.cleanup()


def test_a_peer_that_hangs_keeps_no_request_from_another(monkeypatch):
    monkeypatch.setattr(forwarding, "_TIMEOUT_SECONDS", 10)

    async def run():
        async with peers(2) as (ask, _, (hung, sound)):
            sound.awake.set()
            waiting = [ask(hung) for _ in range(forwarding._CONNECTIONS)]
            assert await ask(sound)
            assert not any(one.done() for one in waiting)
            hung.awake.set()
            assert all(await asyncio.gather(*waiting))

    asyncio.run(run())


def test_one_request_alone_tries_a_peer_that_has_failed(monkeypatch):
    monkeypatch.setattr(forwarding, "_TIMEOUT_SECONDS", 10)
    monkeypatch.setattr(forwarding, "_REST_SECONDS", 60)

    async def run():
        async with peers(1) as (ask, forwarder, (peer,)):
            peer.status = 503
            peer.awake.set()
            assert [await ask(peer), await ask(peer), peer.requests] == [None, None, 1]
            forwarder._resting.clear()
            peer.status = 200
            trial, *others = await asyncio.gather(*(ask(peer) for _ in range(3)))
            assert (trial.status_code, others) == (200, [None, None])
            assert all(await asyncio.gather(*(ask(peer) for _ in range(3))))
            assert forwarder.counts() == {"answered": 4, "failed": 4}

    asyncio.run(run())
