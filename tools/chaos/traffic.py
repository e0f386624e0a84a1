"""A steady, seeded flow of views and small orders, with a bad record now and then."""

import random
import threading
import time
from typing import Self

import orjson

from tools.harness import Site

_BAD = [None, b"", b"{broken", b'{"user": "nobody"}', b"\x00\x00\x00\x00\x01framed", b"\xc1"]
_BURST, _PAUSE = 20, 0.02


class Traffic:
    def __init__(self, site: Site, seed: int) -> None:
        self._site, self._random = site, random.Random(seed)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._flow)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self._site.flush()

    def _flow(self) -> None:
        rng, producer = self._random, self._site.producer
        while not self._stop.wait(_PAUSE):
            for _ in range(_BURST):
                user = f"user-{rng.randrange(5000)}"
                items = [f"item-{int(rng.expovariate(0.02))}" for _ in range(rng.randrange(4))]
                picked = {"item": items[0]} if len(items) == 1 else {"items": items}
                event = orjson.dumps({"user": user, **picked, "timestamp": time.time()})
                value = rng.choice(_BAD) if rng.random() < 0.01 else event
                producer.produce(self._site.topic(), value, user)
            producer.poll(0)
