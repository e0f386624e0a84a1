"""A catalog of many batches, read and replaced while HTTP serves its fields."""

from tests.support.http_service import Shop, send_entries
from tools.harness import wait_for

CATEGORIES, CATEGORY_SIZE = 12, 1000


def products(edition):
    return {
        f"sku-{n}": {
            "title": f"{edition} {n} {'x' * 300}",
            "categories": [f"shelf-{n // CATEGORY_SIZE}"],
        }
        for n in range(CATEGORIES * CATEGORY_SIZE)
    }


def served_titles(shop):
    replies = (
        shop.reply(user="u", category=f"shelf-{n}", n=CATEGORY_SIZE, fields="title")
        for n in range(CATEGORIES)
    )
    return {
        item: title
        for one in replies
        for item, title in zip(one["items"], one["fields"]["title"], strict=True)
    }


def test_every_entry_is_served_whether_loaded_before_the_start_or_after(site):
    first, second = products("first"), products("second")
    send_entries(site, **first)
    shop = Shop(site)
    assert served_titles(shop) == {item: entry["title"] for item, entry in first.items()}
    send_entries(site, **second)
    wait_for(lambda: served_titles(shop) == {item: one["title"] for item, one in second.items()})
    shop.instance.stop()
