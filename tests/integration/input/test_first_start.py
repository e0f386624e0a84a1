"""The first start, on a topic that has a past."""

import json
import time

import pytest

from tests.support.configured_site import NOON, configure, counted, histories, put
from tests.support.streams import clicks
from tools.audit import learned_edges, transitions

EVENTS = clicks(1500)


def test_a_new_group_learns_what_is_older_and_answers_the_rest(site):
    site.send(EVENTS[:1000])
    site.run("--answer-from", "now")
    assert (site.messages("recommendations"), site.progress()) == ([], (1000, 1000))
    # The group is no longer new, even to an instance with an empty disk.
    site.send(EVENTS[1000:])
    site.run("--answer-from", "now", state="new")
    assert counted(site) == {"events": 500}
    assert learned_edges(site, "new") == transitions(EVENTS)


def test_answering_from_a_time(site):
    now = int(time.time())
    for number, (user, item, _) in enumerate(EVENTS):
        value = json.dumps({"user": user, "item": item})
        site.producer.produce(site.topic(), value, user, timestamp=1000 * (now - 1500 + number))
    site.flush()
    site.run("--answer-from", time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now - 200)))
    assert counted(site) == {"events": 200}
    assert learned_edges(site) == transitions(EVENTS)


def test_what_was_trained_on_is_not_learned_again_and_all_else_is(site):
    # The topic has milliseconds that the export lacks, and an old visitor whom it missed.
    path, twice = site.directory / "export.csv", [("ann", "a", 1_700_000_000_000)] * 2
    rows = "".join(f"{u},{i},{t // 1000}\n" for u, i, t in [*twice, *EVENTS[:1000]])
    path.write_text(f"user,item,timestamp\n{rows}")
    site.output("train", path, "--state-dir", site.directory / "state")
    missed = [("bob", item, 1_700_000_000_000) for item in "xy"]
    site.send([*missed, *twice, *((u, i, t + 123) for u, i, t in EVENTS[300:700])])
    site.run()
    site.send([twice[0], *EVENTS[700:]])
    site.run()
    assert learned_edges(site) == transitions([*EVENTS, *missed, *twice, twice[0]])
    assert counted(site) == {"events": 1205}


def test_an_erasure_in_both_the_export_and_the_topic_leaves_what_came_after(site):
    kinds = dict(zip("abxcd", ["view", "view", "erase", "view", "view"], strict=True))
    events = [("u", item, NOON + 1000 * n, kind) for n, (item, kind) in enumerate(kinds.items())]
    path, names = site.directory / "export.csv", ("user", "item", "timestamp", "type")
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [names, *events]))
    site.output("train", path, "--state-dir", site.directory / "state")
    put(site, *(dict(zip(names, event, strict=True)) for event in events))
    site.run()
    assert histories(site) == {"u": ["c", "d"]}
    assert learned_edges(site) == {("a", "b"): 1, ("c", "d"): 1}  # As `run` alone would.


def test_files_are_held_to_only_types_too(bare_site):
    path = bare_site.directory / "export.csv"
    path.write_text("user,item,timestamp,type\nu,a,1700000000,\nu,b,1700000001,scroll\n")
    state = bare_site.directory / "state"
    said = bare_site.output("train", path, "--state-dir", state, only_types="view")
    assert said.startswith("Learned 1 events")


def test_check_shows_each_record_as_mapped_and_writes_nothing(bare_site):
    site = bare_site
    configure(site, 'only_types = ["view"]\n[fields]\nuser = ["who.id", "cookie"]')
    view = {"who": {"id": 7}, "cookie": "c\x1b[2J", "item": "a", "timestamp": NOON}
    put(site, *[{"cookie": "old"}] * 30, view, {"type": "scroll"}, {"cookie": "c"})
    lines = site.output("check", "--sample", 3).splitlines()
    assert [line.split()[0] for line in lines[:7]] == ["ok"] * 7
    assert [line.partition("@")[2] for line in lines[8:11]] == [
        "30  learned   user=7  guest=c\\x1b[2J  item=a  weight=1.0  2025-12-31 12:00:00Z",
        "31  skipped   its type is not in only_types",
        "32  rejected  missing field: item",
    ]
    assert len(json.loads(site.output("check", "--json"))["events"]) == 20
    assert not any(list(site.read(role)) for role in ("recommendations", "metrics", "dead-letters"))
    assert site.prefix not in {
        one.group_id for one in site.admin.list_consumer_groups().result().valid
    }


def test_check_counts_types_and_names_an_id_with_an_implausible_share(bare_site):
    site = bare_site
    configure(site, "[types]\npurchase = 10")
    types = ["view"] * 6 + ["Purchase", "purchase", "refund", "dislike"]
    users = [f"u{number}" if number % 10 > 1 else "-1" for number in range(500)]
    put(site, *({"user": u, "item": "a", "type": types[n % 10]} for n, u in enumerate(users)))
    said = site.output("check")
    for line in ("300  view: weight 1", "100  purchase: weight 10", "50  refund: undo, ignored"):
        assert f" {line}\n" in said
    assert "The user id '-1' has an implausible share, 25% " in said
    report = json.loads(site.output("check", "--json"))
    assert {"type": "dislike", "count": 50, "meaning": "negative"} in report["types"]
    assert report["dominant_users"] == [{"user": "-1", "share": 0.25}]


def test_check_only_warns_of_a_missing_state_topic(bare_site):
    configure(bare_site, "")
    said = bare_site.output("check", topics_state=bare_site.topic("elsewhere"))
    assert f"WARNING the topic {bare_site.topic('elsewhere')} does not exist" in said


def test_check_names_a_missing_topic(bare_site):
    done = bare_site.command("check")
    assert done.returncode == 2
    assert f"FAILED  Read on topic {bare_site.topic()}: the topic" in done.stdout


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"answer_from": "yesterday"}, "give earliest, now, ISO 8601"),
        ({"decoder": "nowhere:decode"}, "cannot import nowhere:decode"),
        ({"decoder": "orders.py"}, "module:function"),
        ({"erase_from": "a b"}, "ASCII letters"),
        ({"registry_uri": "x"}, "[registry] settings"),
    ],
)
def test_mistakes_are_said_before_anything_starts(bare_site, settings, cause):
    done = bare_site.command("check", **settings)
    assert done.returncode == 2
    assert cause in done.stderr
