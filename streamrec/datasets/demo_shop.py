"""The demo's made-up shop: products with prices and pictures, and shoppers who browse and order.

A shopper compares colours of one product, looks at others of its department, mostly in the colour
that they settled on, and sometimes orders those. So there are alternatives and complements to
learn, which a person can check by eye. What is in fashion changes as the stream goes on.
"""

import random
from collections.abc import Iterator
from itertools import count, islice
from typing import Any, NamedTuple
from urllib.parse import quote

import polars as pl

from streamrec.datasets.dataset import Dataset


class _Product(NamedTuple):
    name: str
    price: int
    shape: str  # an SVG path that is filled
    lines: str = ""  # and one that is not


_DEPARTMENTS = {
    "kitchen": [
        _Product("teapot", 32, "M28 60a22 19 0 1 1 0 1l-14-19h6zM42 40q8-10 16 0z",
                 "M70 50c19-4 19 22-2 20"),
        _Product("mug", 9, "M26 32h38v34q0 10-10 10H36q-10 0-10-10z", "M64 41c20-2 20 24 0 22"),
        _Product("kettle", 45, "M28 78q0-36 24-36t24 36z", "M36 48c-2-32 34-32 32 0M32 62 17 50"),
        _Product("bowl", 12, "M18 42h64q-2 22-22 26v4H40v-4Q20 64 18 42z"),
    ],
    "living room": [
        _Product("lamp", 58, "M38 22h24l10 28H28z", "M50 50v28M37 80h26"),
        _Product("cushion", 19, "M24 26q26 7 52 0-7 25 0 50-26-7-52 0 7-25 0-50z"),
        _Product("vase", 24, "M42 22h16q-6 16 6 28t-4 30H40q-16-18-4-30t6-28z"),
        _Product("candle", 7, "M39 46h22v34H39zM50 20q8 12 0 14-8-2 0-14z", "M50 34v12"),
    ],
    "outdoors": [
        _Product("umbrella", 22, "M18 50a32 28 0 0 1 64 0z", "M50 50v24c0 10-13 10-13 0"),
        _Product("hat", 27, "M32 58c-2-36 38-36 36 0z", "M16 62q34 12 68 0"),
        _Product("boots", 64, "M30 22h22v36l22 10v10H30z"),
        _Product("backpack", 49, "M30 44q0-14 14-14h12q14 0 14 14v36H30z",
                 "M42 30c0-12 16-12 16 0M23 56v18M77 56v18"),
    ],
    "desk": [
        _Product("notebook", 8, "M33 22h38v58H33z", "M26 32h8M26 45h8M26 58h8M26 71h8"),
        _Product("pen", 5, "m66 22 10 10-38 40-14 5 5-15z"),
        _Product("clock", 29, "", "M23 51a27 27 0 1 1 0 1zM50 35v17l11 7"),
        _Product("planter", 14, "M33 56h34l-5 24H38zM50 42q0-18 18-18 0 16-18 18M50 46Q34 46 32 32"
                 "q16 0 18 14", "M50 56V42"),
    ],
}  # fmt: skip
_COLOURS = {
    "red": "#d64545", "orange": "#ec8a2f", "yellow": "#e3b72a", "olive": "#8a9440",
    "green": "#3c9a5f", "teal": "#23989b", "blue": "#3b7dd8", "navy": "#2b3f73",
    "plum": "#84478f", "pink": "#e783ac", "grey": "#8b93a1", "black": "#272b33",
}  # fmt: skip
# These have just been published, and nobody has clicked them.
_NEW = ["teal-kettle", "plum-lamp", "yellow-boots", "pink-clock", "navy-vase", "orange-backpack"]

_HOUR = 3_600_000
_MS_BETWEEN_VISITS, _MS_BETWEEN_CLICKS = 2000, 30_000
_VISITS_PER_FASHION = 2500
_EVENTS_PER_SHOPPER = 12


def demo_catalog(now: int) -> list[dict[str, Any]]:
    """The products, as catalog messages."""
    ages = {item: hours for hours, item in enumerate(_NEW, 1)}
    return [
        {
            "item": (item := f"{colour}-{product.name}"),
            "title": f"{colour.capitalize()} {product.name}",
            "categories": [department, product.name],
            "product": product.name,
            "price": product.price + shade % 4,
            "published": now - _HOUR * ages.get(item, 1000 + shade),
            "image": _picture(product, _COLOURS[colour]),
        }
        for department, products in _DEPARTMENTS.items()
        for product in products
        for shade, colour in enumerate(_COLOURS)
    ]


def demo_events(events: int, now: int, seed: int = 0) -> Dataset:
    """Exactly `events` views and purchases, the last of them at `now`."""
    rows = islice(_events(random.Random(seed), events // _EVENTS_PER_SHOPPER + 1), events)
    text = dict.fromkeys(["user", "item", "type", "order"], pl.String)
    frame = pl.DataFrame(list(rows), text | {"timestamp": pl.Int64}, orient="row")
    frame = frame.with_columns(pl.col("timestamp") - pl.col("timestamp").max() + now)
    description = f"{events:,} events from a synthetic shop (seed {seed})"
    return Dataset(frame.sort("timestamp", maintain_order=True), description)


def _events(rng: random.Random, shoppers: int) -> Iterator[tuple[str, str, str, str | None, int]]:
    latest: dict[str, str] = {}
    for visit in count():
        if visit % _VISITS_PER_FASHION == 0:
            departments = rng.sample(list(_DEPARTMENTS.values()), len(_DEPARTMENTS))
            colours = rng.sample(list(_COLOURS), len(_COLOURS))
        shopper, time = f"shopper-{rng.randrange(shoppers) + 1}", visit * _MS_BETWEEN_VISITS
        products = departments[int(len(departments) * rng.random() ** 1.3)]
        viewed, chosen = _visit(rng, products, colours)
        if not viewed or viewed[0] == latest.get(shopper):
            continue  # The service would take it for a reload.
        for item in viewed:
            yield shopper, item, "view", None, time
            time += int(_MS_BETWEEN_CLICKS * rng.uniform(0.5, 1.5))
        latest[shopper] = viewed[-1]
        if chosen and rng.random() < 0.4:
            latest[shopper] = chosen[-1]
            yield from ((shopper, item, "purchase", f"order-{visit}", time) for item in chosen)


def _visit(
    rng: random.Random, products: list[_Product], colours: list[str]
) -> tuple[list[str], list[str]]:
    """The items that one visit views, and those that it may order. Colours are by fashion."""
    viewed, chosen = [], []
    colour = colours[int(len(colours) * rng.random() ** 2)]
    for product in rng.sample(products, rng.randint(1, 3)):
        compared = rng.sample(colours, rng.choice([0, 0, 1, 2]))
        viewed += [f"{one}-{product.name}" for one in (*compared, colour)]
        chosen.append(viewed[-1])
    clicked = [item for item in dict.fromkeys(viewed) if item not in _NEW]
    return clicked, [item for item in chosen if item in clicked]


def _picture(product: _Product, colour: str) -> str:
    return "data:image/svg+xml," + quote(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 100 100" fill="{colour}" '
        f'stroke="{colour}" stroke-width="4" stroke-linejoin="round" stroke-linecap="round">'
        f'<path d="{product.shape}"/><path fill="none" d="{product.lines}"/></svg>',
        safe=" /=:",
    )
