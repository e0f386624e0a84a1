"""Streams that hold more than views: several topics, filters, a decoder, guests who log in."""

import json
from contextlib import closing

from confluent_kafka import Producer

from tests.support.configured_site import (
    NOON,
    configure,
    counted,
    histories,
    put,
    reasons,
    tombstones,
)
from tests.support.streams import clicks
from tests.support.timers import without_timers
from tools.audit import learned_edges, transitions
from tools.harness import wait_for

DECODER = """
def products(record):
    if record.headers.get("kind") == b"heartbeat":
        return None
    user, _, items = record.value.decode().partition(" bought ")
    event = {"user": user}
    return (event.update(item=item) or event for item in items.split()) if items else exit("odd")
"""


def test_a_decoder_beside_the_config_gives_none_one_or_more_than_a_step_holds(bare_site):
    site, many = bare_site, [f"i{number}" for number in range(600)]
    (site.directory / "orders.py").write_text(DECODER)
    configure(site, 'decoder = "orders:products"')
    put(site, "beat", headers={"kind": "heartbeat"})
    put(
        site, "ann bought a", "nonsense", f"bob bought {' '.join(many)}", f"cy bought {'x ' * 1001}"
    )
    site.run()
    assert histories(site) == {"ann": ["a"], "bob": many}
    assert counted(site) == {"events": 601, "skipped": 1, "dead_letters": 2}
    assert reasons(site) == [
        "decoder failed: SystemExit: odd",
        "too many events: the limit is 1000",
    ]
    lists = [one for one in site.messages("recommendations") if one["user"] == "bob"]
    assert [one["source"]["index"] for one in lists] == list(range(600))


def test_several_topics_are_merged_by_time_and_may_come_and_go(bare_site):
    site, events = bare_site, clicks(3000)
    without_timers(site)

    def send(part):
        for number, (user, item, moment) in enumerate(part):
            value = json.dumps({"user": user, "item": item, "timestamp": moment})
            site.producer.produce(site.topic(("web", "app")[number % 2]), value, user)
        site.flush()

    configure(site, '[topics]\ninteractions = ["PREFIX.web", "PREFIX.app"]')
    send(events[:2000])
    put(site, b"{", role="app")
    site.run()
    site.run(topics_interactions=site.topic("app"))
    send(events[2000:])
    site.run(topics_interactions=f"{site.topic('app')};{site.topic('web')}")

    assert learned_edges(site) == transitions(events)
    places = [tuple(one["source"].values()) for one in site.messages("recommendations")]
    assert len(set(places)) == len(places) == counted(site)["events"] == 3000
    (letter,) = site.read("dead-letters")
    assert dict(letter.headers())["topic"].decode() == site.topic("app")


def test_what_is_not_allowed_is_skipped_however_broken(bare_site):
    site, view = bare_site, {"user": "u", "item": "a", "app": {"id": 7, "bot": False}}
    configure(
        site,
        'only_types = ["view", "buy", "request", "impression"]\n'
        '[only]\napp.id = [7, "shop"]\napp.bot = false',
    )
    put(
        site,
        view,
        view | {"type": "buy", "app": {"id": "shop", "bot": False}},
        view | {"type": "request"},
        view | {"type": "impression"},
        {"type": "scroll"},
        view | {"app": {"id": 7, "bot": True}},
        view | {"app": {"id": [7]}, "timestamp": "never"},
        {"type": "erase", "user": "other"},
    )
    site.run()
    assert counted(site) == {
        "events": 2,
        "requests": 1,
        "impressions": 1,
        "skipped": 3,
        "erasures": 1,
    }


def test_a_guest_who_logs_in_keeps_their_history_and_either_id_erases_both(bare_site):
    site = bare_site
    configure(site, '[fields]\nuser = ["userId", "anonymousId"]\n[types]\nhide = "negative"')
    put(
        site,
        *({"userId": "other", "item": item} for item in "abcde"),
        {"userId": "ann", "anonymousId": "laptop", "item": "a"},
        {"userId": None, "anonymousId": "phone", "item": "b"},
        {"userId": "", "anonymousId": "phone", "item": "e", "type": "hide"},
        {"userId": "ann", "anonymousId": "phone", "item": "c"},
        # Claiming another's account as one's guest id gains nothing.
        {"userId": "eve", "anonymousId": "ann", "item": "a"},
        {"anonymousId": "phone", "item": "d"},
    )
    site.run("--batch", 1)
    kept = {"other": [*"abcde"], "eve": ["a"]}
    assert histories(site) == kept | {"ann": [*"abc"], "laptop": [], "phone": ["d"]}
    assert [one for one in site.messages("recommendations") if one["user"] == "ann"][-1][
        "items"
    ] == ["d"]
    assert (site.summary()["users"], learned_edges(site)["b", "c"]) == (3, 2)

    put(site, {"anonymousId": "laptop", "type": "erase", "timestamp": NOON})
    site.run()
    put(site, {"anonymousId": "phone", "item": "late", "timestamp": NOON - 1}, partition=1)
    site.run()
    assert (histories(site), tombstones(site)) == (kept, ["ann", "laptop", "phone"])


def test_placeholders_share_no_history_and_another_shared_id_is_logged(bare_site):
    site = bare_site
    configure(site, 'publish = "none"\n[fields]\nuser = ["userId", "anonymousId"]')
    users = ["undefined"] * 3 + ["visitor"] * 2 + [None] * 5
    put(
        site,
        *(
            {"userId": users[number % 10], "anonymousId": f"g{number % 1000}", "item": number}
            for number in range(12_000)
        ),
        {"userId": "null", "item": "a"},
    )
    instance = site.run()
    known = histories(site)
    assert known.keys() == {"visitor", *(f"g{number}" for number in range(1000))}
    assert known["g0"] == [str(number) for number in range(0, 12_000, 1000)]
    assert reasons(site) == ["placeholder id: userId or anonymousId is 'null'"]
    warning = instance.await_log("one user id has an implausible share of the events")
    assert (warning["user"], warning["share"]) == ("visitor", 0.2)


def test_an_aborted_answer_is_given_again_as_it_was_first_decided(bare_site):
    site = bare_site
    configure(site, 'collapse_repeats = true\n[fields]\nuser = ["user", "guest"]')
    instance = site.start("--commit-every", 5)
    name = f"{site.prefix}.{instance.await_log('started')['instance']}"
    put(site, {"user": "bob", "guest": "bob's", "item": "a"})
    site.await_answers()
    views = [{"user": "ann", "item": item, "timestamp": NOON} for item in "aabba"]
    later = {"user": "ann", "item": "a", "timestamp": NOON + 31 * 60_000}
    put(site, *views, later, {"user": "bob", "type": "erase"})
    with closing(site.consumer(**{"isolation.level": "read_uncommitted"})) as consumer:
        places = site.partitions("recommendations")
        wait_for(lambda: sum(consumer.get_watermark_offsets(one)[1] for one in places) >= 8)
    Producer(site.client | {"transactional.id": name}).init_transactions(60)
    instance.await_log("going back")
    instance.await_log("answering", 2)
    site.await_answers()
    instance.stop()
    answered = [one["source"]["offset"] for one in site.messages("recommendations")]
    assert sorted(answered) == [0, 1, 3, 5, 6]
    assert tombstones(site) == ["bob", "bob's"]
    assert counted(site) == {"events": 5, "skipped": 2, "erasures": 1}
