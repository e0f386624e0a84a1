"""`catalog load`, removals, embargoes, the limit and private pages, on real Kafka."""

import json

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.support.http_service import DAY, Shop, now, send, send_entries, visits
from tools.harness import wait_for


def load(site, text, *flags, **settings):
    (site.directory / "items").write_text(text)
    return site.command("catalog", "load", site.directory / "items", *flags, **settings)


def entries(site):
    latest = {record.key().decode(): record.value() for record in site.read("catalog")}
    return {key: json.loads(value) for key, value in latest.items() if value is not None}


def list_for(site, user, item, **settings):
    send(site, {"user": user, "item": item})
    site.run(**settings)
    (message,) = (one for one in site.messages("recommendations") if one["user"] == user)
    return message["items"]


def test_a_file_changes_its_own_fields_and_sync_removes_what_it_lacks(site):
    rows = [f"p{n},Title {n},shelf-{n % 7},2040-01-01" for n in range(3000)]
    full = "\n".join(["sku,title,category,expires", *rows, ""])
    assert "3,000 new" in load(site, full).stdout
    before = entries(site)

    done = load(site, "sku,available,expires\np1,no,\np2,,2040-01-01\n")
    assert "Sent 1 entry, 1 of them unavailable" in done.stdout
    assert "Kept 2,998 entries that the file lacks" in done.stdout
    before["p1"] = {"item": "p1", "title": "Title 1", "categories": ["shelf-1"], "available": False}
    assert entries(site) == before

    for cut, cause in [(full.index("p999,"), "--force"), (len(full) - 25, "cut short")]:
        refused = load(site, full[:cut], "--sync")
        assert (refused.returncode, cause in refused.stderr) == (2, True)
    assert "Removed 1 entry" in load(site, full.replace(f"{rows[5]}\n", ""), "--sync").stdout
    assert entries(site).keys() == before.keys() - {"p5"}
    assert len([*site.read("catalog")]) == 3000 + 1 + 2
    load(site, "sku\np1\n", "--sync", "--force")
    assert [one["title"] for one in entries(site).values()] == ["Title 1"]


def test_load_keeps_to_the_keys_and_spellings_of_other_producers(site):
    tracked = {"item": "/a?utm_id=1", "title": "A", "price": 1}
    send_entries(site, **{"cms:1": tracked, "cms:2": {"item": "/b"}, "/b#top": {}, "/c": b"{"})
    done = load(site, '{"item": "/a", "PRICE": 2}\n{"item": "/c"}', "--sync", "--urls")
    assert "replaced whole: 1" in done.stderr
    assert entries(site) == {"cms:1": tracked | {"price": 2}, "/c": {"item": "/c"}}


def test_a_key_that_is_used_again_removes_its_latest_item(site):
    send(site, *visits("ab", "ac"))
    for entry in ({"item": "b"}, {"item": "c"}, None):
        site.producer.produce(site.topic("catalog"), entry and json.dumps(entry), "c")
    site.flush()
    assert list_for(site, "new", "a") == ["b"]


def test_a_removal_holds_once_its_tombstone_is_gone_and_on_a_new_instance(site):
    send(site, *visits("ab", "ac", "ad", "ae"))
    send_entries(site, b={"available": False}, c={}, d={})
    send_entries(site, b=None)
    assert set(list_for(site, "first", "a")) == {"c", "d", "e"}
    assert set(list_for(site, "elsewhere", "a", state="empty")) == {"c", "d", "e"}

    # What compaction leaves of a removal, be it of `b` or of `c` while nothing ran, is nothing.
    places = [TopicPartition(one.topic, one.partition, -1) for one in site.partitions("catalog")]
    (altered,) = site.admin.incremental_alter_configs([deletable(site)]).values()
    altered.result(60)
    wait_for(lambda: not any(one.exception() for one in site.admin.delete_records(places).values()))
    send_entries(site, d={})
    assert set(list_for(site, "later", "a")) == {"d", "e"}
    assert site.instances[-1].logged("entries have vanished")[0]["items"] == 1
    send_entries(site, b={})
    assert set(list_for(site, "last", "a")) == {"b", "d", "e"}


def deletable(site):
    policy = ConfigEntry("cleanup.policy", "delete", incremental_operation=AlterConfigOpType.SET)
    return ConfigResource("topic", site.topic("catalog"), incremental_configs=[policy])


def test_a_full_catalog_refuses_entries_until_there_is_room_and_answering_goes_on(site):
    live, expired = {"categories": ["all"]}, {"categories": ["all"], "expires": now() - DAY}
    send_entries(site, **{f"old{n}": expired for n in range(2500)})
    send_entries(site, **{f"peak{n}": live for n in range(2500)}, first=live)
    send_entries(site, **{f"filler{n}": expired for n in range(2500)})
    send_entries(site, **{f"peak{n}": None for n in range(2500)})
    shop = Shop(site, limits_items=200)
    assert shop.items(user="u", category="all") == ["first"]
    assert not shop.instance.logged("refused")

    send_entries(site, **{f"new{n}": live for n in range(102)})
    wait_for(lambda: len([*site.read("dead-letters")]) == 3)
    letters = [*site.read("dead-letters")]
    assert {letter.key() for letter in letters} == {b"new99", b"new100", b"new101"}
    assert b"limits.items" in dict(letters[0].headers())["reason"]
    assert shop.instance.logged("refused catalog entries")[0]["level"] == "error"
    send_entries(site, first=None)
    expected = {f"new{n}" for n in range(100)}
    wait_for(lambda: set(shop.items(user="u", category="all", n=200)) == expected)
    shop.instance.stop()
    assert len(list_for(site, "late", "new1", limits_items=200)) == 20
    assert len([*site.read("dead-letters")]) == 3


def test_neither_an_embargoed_page_nor_one_persons_reaches_anybody(site):
    private = ["/forgot-password", "/search?q=something+private", "/my-account/orders/991"]
    send(site, *visits(*[["/a", "/b", "/soon"]] * 3), *visits(["/a", *private], name="ann"))
    send_entries(site, **{"/soon": {"title": "Secret", "published": now() + DAY, "boost": 500}})
    shop = Shop(site, "--urls", web_public=True)

    def public():
        return shop.get("public/recommendations", item="/a")[2]["items"]

    site.await_answers()
    assert public() == shop.items(item="/a") == ["/b"]
    published = {item for one in site.messages("recommendations") for item in one["items"]}
    assert published <= {"/a", "/b"}
    send_entries(site, **{"/soon": {"published": now() + 1500, "boost": 500}})
    wait_for(lambda: public() == ["/soon", "/b"])
