"""The input: a shop's seeded events on a topic of its own, and erasures on another."""

import random
import time

import orjson

CONFIG = """
model = ["blend", "igsi:walks=50"]
workers = 2
catalog_only = true
checkpoint_every = 5
erase_from = ["{prefix}.erasures"]

[topics]
interactions = "{prefix}.clicks"

[fields]
user = ["userId", "anonymousId"]
item = "properties.sku"
type = "event"
event_id = "messageId"

[types]
purchase = 10
scroll = "ignore"

[scenarios.next]
filter = "revision > 0"
fatigue = 1
promote = [{{ filter = "categories = 'category-1'", slots = [3] }}]

[scenarios.cart]
kind = "together"
same = ["categories"]
hide = ["purchase"]

[scenarios.sellers]
kind = "popular"
types = ["purchase"]
one_per = "categories"

[web]
public = true
"""
_TYPES = {
    "view": 800, "purchase": 40, "Purchase": 10, "refund": 10, "dislike": 20, "scroll": 50,
    "impression": 50, "request": 15, "erase": 2,
}  # fmt: skip
_PEOPLE = 20_000


class Shoppers:
    """Each person is `user-N` once logged in, and has a new guest's id for each login."""

    def __init__(self, site, products):
        self._site, self._products, self._random = site, products, random.Random(0)
        self._active = [f"user-{n}" for n in range(_PEOPLE)]
        self._guests = {}  # by person, while they are not logged in
        self._logged_in = set()

    def send(self, records):
        rng = self._random
        for _ in range(records):
            person = rng.choice(self._active)
            value = b"{broken" if rng.random() < 0.002 else orjson.dumps(self._event(person))
            for _ in range(2 if rng.random() < 0.02 else 1):
                self._site.producer.produce(self._site.topic("clicks"), value, person)
        self._site.producer.poll(0)

    def retire(self, count):
        """People who have logged in, and who do nothing more until `bring_back`."""
        people = self._random.sample(sorted(self._logged_in.intersection(self._active)), count)
        self._active = sorted(set(self._active).difference(people))
        return people

    def bring_back(self, people):
        for person in people:
            event = {"userId": person, "event": "view", "properties": {"sku": self._products[0]}}
            self._site.producer.produce(self._site.topic("clicks"), orjson.dumps(event), person)

    def erase(self, people):
        for person in people:
            erasure = orjson.dumps({"type": "erase", "user": person})
            self._site.producer.produce(self._site.topic("erasures"), erasure, person)

    def _event(self, person):
        rng = self._random
        (kind,) = rng.choices(list(_TYPES), list(_TYPES.values()))
        event = {"messageId": f"{rng.getrandbits(64):x}", "timestamp": time.time()}
        if person not in self._guests and (person not in self._logged_in or rng.random() < 0.05):
            self._guests[person] = f"guest-{rng.getrandbits(64):016x}"
        if person not in self._guests:
            event["userId"] = person
        elif rng.random() < 0.5 or kind == "erase":  # A dead letter logs nobody in.
            event |= {
                "userId": rng.choice([None, "undefined"]),
                "anonymousId": self._guests[person],
            }
        else:
            event |= {"userId": person, "anonymousId": self._guests.pop(person)}
            self._logged_in.add(person)
        # Popularity falls off as a power law, and a few codes are not in the catalog.
        sku = self._products[int(len(self._products) ** rng.random()) - 1]
        sku = f"typo-{rng.randrange(5)}" if rng.random() < 0.01 else sku
        return event | {"event": kind, "properties": {"sku": sku}}
