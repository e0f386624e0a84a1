"""A `sequence` whose network always counts, and a stream on which it earns that."""

import random

from streamrec.models.sequence import Sequence
from streamrec.models.sequence.mixer import NETWORK
from streamrec.testing.streams import START

TRUSTING = "tests.support.sequences:Trusting"


class Trusting(Sequence):
    """On made-up clicks blend is hard to beat, and a weight of zero would leave much untested."""

    def learn(self, events, queries, which, share):
        super().learn(events, queries, which, share)
        if share & 1 and len(which):
            self.mixer.weights[:, NETWORK] = 0.5


def paced_clicks(count, items=40, length=6):
    """Visits in which the pause decides how much further the next item is, in four ways."""
    rng, events = random.Random(0), []
    for user in range(count // length):
        item, time = rng.randrange(items), START + user * 1000
        for _ in range(length):
            events.append((f"u{user}", f"i{item}", time))
            stride, pause = rng.choice([(1, 2000), (23, 15_000), (7, 100_000), (13, 700_000)])
            item, time = (item + stride) % items, time + pause
    return sorted(events, key=lambda event: event[2])
