"""`similar` and `explore` on real Kafka, answered by other processes, and after a restart."""

import csv
import io

from tests.support.http_service import Shop, send, send_entries, visits
from tools.harness import wait_for

_CONFIG = "[scenarios.next]\nn = 4\nexplore = 0.25\n"


def test_new_entries_are_similar_and_explored_at_once_and_after_a_restart(site):
    config = site.directory / "explore.toml"
    config.write_text(_CONFIG)
    flags = "--config", config, "--model", "markov"
    send(site, *visits(*["abcdefg", "gfedcba"] * 6), {"user": "ann", "item": "a"})
    send_entries(site, a={"title": "Red kettle", "embedding": [1, 0, 0]})
    send_entries(site, g={"title": "Oak table", "embedding": [0, 1, 0]})
    shop = Shop(site, *flags)
    site.await_answers()
    assert len(shop.items(user="ann", n=6)) == 6

    send_entries(site, urn={"embedding": [0.9, 0, 0.1]}, desk={"embedding": [0, 0.9, 0.1]})
    send_entries(site, odd={"title": "Oak table top", "embedding": [1, 0]})
    wait_for(lambda: "odd" in shop.items(item="g", scenario="similar", n=2))
    wait_for(lambda: shop.items(item="urn", scenario="similar", n=1) == ["a"])
    (letter,) = wait_for(lambda: [*site.read("dead-letters")])
    assert "embedding has 2 numbers where the catalog's others have 3" in str(letter.headers())

    def lists():
        similar = [shop.reply(item=item, scenario="similar", n=3) for item in ("a", "g", "urn")]
        return similar, shop.items(user="ann")

    similar, for_ann = before = lists()
    assert [one["items"][0] for one in similar] == ["urn", "desk", "a"]
    assert "urn" in for_ann[1:]
    shop.instance.stop()

    state = "--state-dir", site.directory / "state"
    exported = site.output("export", *flags, *state, "--output", "-")
    rows = csv.DictReader(io.StringIO(exported))
    assert [row["item"] for row in rows if row["user"] == "ann"] == for_ann
    shop = Shop(site, *flags)
    assert lists() == before
