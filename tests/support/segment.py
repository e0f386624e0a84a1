"""A seeded stream of Segment's calls, with all that makes real ones hard."""

import random
from datetime import UTC, datetime, timedelta

START = datetime(2025, 12, 1, tzinfo=UTC)


def segment_calls(size, seed=0):
    """Duplicates, repeats, logins, skipped and weighted types, orders, regions and erasures."""
    rng, calls, accounts, last = random.Random(seed), [], {}, {}
    for at in range(size):
        browser, roll = rng.randrange(25), rng.random()
        item = last[browser] = last.get(browser) if roll < 0.15 else None
        item = last[browser] = item or f"p{rng.randrange(30)}"
        call = {
            "type": "track",
            "event": rng.choice(["Product Viewed"] * 4 + ["Product Added", "Cart Viewed"]),
            "anonymousId": f"anon-{browser}",
            "userId": accounts.get(browser),
            "messageId": f"m{at}",
            "timestamp": (START + timedelta(seconds=20 * at)).isoformat(),
            "context": {"locale": ["de", "fr", None][browser % 3], "page": {"path": "/"}},
            "properties": {"product_id": item},
        }
        if roll > 0.99 and browser in accounts:
            call = {"type": "erase", "user": accounts.pop(browser)}
        elif roll > 0.95:
            account = accounts[browser] = f"user-{browser % 15}"
            call |= {"type": "identify", "event": None, "userId": account, "properties": {}}
        elif roll > 0.9:
            lines = [{"product_id": f"p{rng.randrange(4)}"} for _ in range(3)]
            call |= {"event": "Order Completed", "properties": {"order_id": at, "products": lines}}
        calls += [call] * (2 if rng.random() < 0.1 and call["type"] != "erase" else 1)
    return calls
