"""Ids with commas, paging and what the public route gives away, while the model moves on."""

from tests.support.http_service import DAY, Shop, now, send, send_entries, visits
from tools.harness import wait_for

PUBLIC = "public/recommendations"


def test_a_known_id_is_not_split_and_one_guests_pages_are_not_anothers(site):
    send(site, *visits(*[["a,b", "whole"], ["a", "first"], ["b", "second"]] * 5))
    for item, count in [("x", 30), ("y", 20), ("z", 10)]:
        send(site, *visits(*[["start", item]] * count, name=item))
    send(site, {"user": "me", "item": "start"})
    shop = Shop(site, model="markov", web_public=True, workers=1)
    site.await_answers()
    assert (shop.items(item="a,b")[0], shop.reply(item="a,b")["unknown"]) == ("whole", [])
    assert shop.items(item="b,a")[0] == "first"

    assert shop.items(item="start", n=1) == shop.items(user="me", n=1) == ["x"]
    send(site, *visits(*[["start", "y"]] * 100, name="later"))
    site.await_answers()
    for path in ("recommendations", PUBLIC):
        alone = shop.get(path, item="start", n=1, offset=1)[2]
        assert shop.get(path, item="start", n=1)[2]["items"] == ["y"]  # another guest's first page
        assert shop.get(path, item="start", n=1, offset=1)[2] == alone
    assert shop.items(user="me", n=1, offset=1) == ["y"]


def test_urls_with_commas_and_private_pages(site):
    send(site, *visits(*[["/size/1,5", "/shoes"], ["/size/1", "/socks"], ["/hat", "/cap"]] * 5))
    send(site, *visits(["/search/rash", "/cream"], name="patient"))
    shop = Shop(site, "--urls", model="markov", web_public=True, workers=1)
    site.await_answers()
    for asked, best, unknown in [
        ("/size/1,5", "/shoes", []),
        ("/size/1?utm_source=x,/hat", "/cap", []),
        ("/hat,/size/1,5", "/shoes", []),
        (["/hat", "/size/1,7#top", "no URL"], "/cap", ["/size/1,7#top", "no URL"]),
    ]:
        reply = shop.reply(item=asked)
        assert (reply["items"][0], reply["unknown"]) == (best, unknown)

    assert shop.reply(item="/search/rash")["unknown"] == []
    visited, never = (shop.get(PUBLIC, item=page)[2] for page in ("/search/rash", "/search/flu"))
    assert (visited.pop("unknown"), never.pop("unknown")) == (["/search/rash"], ["/search/flu"])
    assert visited == never


def test_the_public_route_shows_nothing_of_embargoed_or_removed_entries(site):
    send(site, *visits(*[["a", "secret"], ["a", "gone"], ["a", "b"]] * 5))
    entries = {item: {"title": item.upper()} for item in ("a", "b", "gone", "secret")}
    send_entries(site, **entries | {"secret": {"title": "SECRET", "published": now() + DAY}})
    shop = Shop(site, model="markov", web_public=True, workers=1)
    site.await_answers()

    def titles():
        return set(shop.get(PUBLIC, item="a", fields="title")[2]["fields"]["title"])

    assert titles() == {"B", "GONE"}
    send_entries(site, gone=None)
    wait_for(lambda: titles() == {"B"})
    send_entries(site, secret={"title": "Released"})
    assert wait_for(lambda: titles() - {"B"}) == {"Released"}
