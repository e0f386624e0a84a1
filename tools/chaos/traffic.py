"""A seeded flow of views and small orders, with a bad record now and then."""

import random
import time

import orjson

from tools.harness import Deployment

_BAD = [None, b"", b"{broken", b'{"user": "nobody"}', b"\x00\x00\x00\x00\x01framed", b"\xc1"]


class Traffic:
    def __init__(self, site: Deployment, seed: int) -> None:
        self._site, self._random = site, random.Random(seed)
        self.orders: dict[str, list[float]] = {}  # by each user who has had an event

    def send(self, records: int) -> None:
        rng, producer = self._random, self._site.producer
        for _ in range(records):
            user = f"user-{rng.randrange(5000)}"
            items = [f"item-{int(rng.expovariate(0.02))}" for _ in range(rng.randrange(4))]
            picked = {"item": items[0]} if len(items) == 1 else {"items": items}
            if len(items) == 1 and rng.random() < 0.02:
                picked |= {"type": "purchase", "value": rng.randrange(1, 9999) / 100}
            event = orjson.dumps({"user": user, **picked, "timestamp": time.time()})
            value = rng.choice(_BAD) if rng.random() < 0.01 else event
            if value is event and items:
                self.orders.setdefault(user, []).extend(filter(None, [picked.get("value")]))
            producer.produce(self._site.topic(), value, user)
        producer.poll(0)
