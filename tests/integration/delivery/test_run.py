"""The service on real Kafka, when nothing is wrong with Kafka."""

import json
import signal
import time

import jsonschema
import msgpack
import pytest

from streamrec.kafka.provision import DEFINITIONS
from tests.support.streams import clicks
from tests.support.timers import without_timers
from tools.audit import audit
from tools.harness import wait_for


def validate(role, messages):
    validator = jsonschema.Draft202012Validator(
        json.loads((DEFINITIONS / f"{role}.schema.json").read_text())
    )
    assert messages
    for message in messages:
        validator.validate(message)


def fresh_hit_rate(metrics):
    hits = sum(one["fresh"]["hit_rate"] * one["fresh"]["evaluated"] for one in metrics)
    return hits / sum(one["fresh"]["evaluated"] for one in metrics)


@pytest.mark.soak
def test_globo_through_four_partitions_with_a_restart_scores_as_evaluate_does(site, data):
    dataset, site.settings["model"] = [data / "globo.csv.gz", "--limit", 150_000], ""
    site.output("replay", *dataset)
    first = site.start("--workers", 2, fresh_sample=1)
    wait_for(lambda: site.progress()[0] > 0)
    first.stop()
    assert site.progress()[0] < 150_000
    site.run("--workers", 2, fresh_sample=1)

    assert audit(site) == {"events": 150_000, "dead_letters": 0}
    (expected,) = json.loads(site.output("evaluate", *dataset, "--start", 0, "--json"))["results"]
    metrics = site.messages("metrics")
    assert sum(one["fresh"]["evaluated"] for one in metrics) == expected["evaluated"]
    assert fresh_hit_rate(metrics) == pytest.approx(expected["hit_rate"], abs=0.01)


def test_pigeon_runs_with_workers_and_goes_on_from_its_checkpoint(site):
    site.settings["model"] = "pigeon:fill=false"
    pages = [f"https://example.org/tea/{name}" for name in ("green", "sencha", "matcha")]
    site.send((f"reader-{n // 3}", pages[n % 3], 10**12 + 1000 * n) for n in range(90))
    site.run("--workers", 2, "--urls")
    site.send([("newcomer", pages[0], 10**12 + 100_000)])
    assert site.run("--workers", 2, "--urls").await_log("started")["events"] == 90

    assert audit(site) == {"events": 91, "dead_letters": 0}
    (last,) = (one for one in site.messages("recommendations") if one["user"] == "newcomer")
    assert last["items"][0] == pages[1]


def test_messages_follow_their_schemas_and_served_scores_what_was_published(site):
    without_timers(site)
    events = clicks(5300, users=400)
    site.send(events)
    site.producer.produce(site.topic(), b"{", b"key")
    site.flush()
    site.run("--top", 5)

    audit(site, "state")
    metrics, lists = site.messages("metrics"), site.messages("recommendations")
    validate("recommendations", lists[::50])
    validate("metrics", metrics)
    (letter,) = site.read("dead-letters")
    validate("dead-letters", [{name: value.decode() for name, value in letter.headers()}])
    assert (letter.key(), letter.value()) == (b"key", b"{")
    assert [one["events"] for one in metrics] == [5000, 300]

    published = {(one["user"], one["timestamp"]): one["items"] for one in lists}
    hits, seen, last = [], set(), {}
    for user, item, moment in events:
        if user in last and (user, item) not in seen:
            hits.append(item in last[user])
        seen.add((user, item))
        last[user] = published[user, moment]
    served = [one["served"] for one in metrics]
    assert sum(one["evaluated"] for one in served) == len(hits)
    assert round(sum(one["evaluated"] * one["hit_rate"] for one in served)) == sum(hits)
    assert sum(one["fresh"]["evaluated"] for one in metrics) == pytest.approx(len(hits) / 10, 0.2)


def test_a_backlog_is_taken_in_event_time_order_even_past_a_stray_date(site):
    without_timers(site)
    # Each partition in turn has the next hour, and is far larger than what is buffered of it.
    site.producer.produce(
        site.topic(), b'{"user":"x","item":"x","timestamp":"2099-01-01"}', partition=0
    )
    for partition in range(4):
        for at in range(70_000):
            event = {
                "user": partition,
                "item": at % 50,
                "timestamp": 10**12 + partition * 10**6 + at,
            }
            site.producer.produce(site.topic(), json.dumps(event), partition=partition)
        site.flush()
    site.run("--top", 1, "--model", "igsi:forgetting=none,walks=1", limits_history=2)
    assert [one["users"] for one in site.messages("metrics")][7:56:14] == [2, 3, 4, 5]


def test_messagepack_in_and_out_with_the_sites_own_field_names(site):
    without_timers(site)
    config = site.directory / "streamrec.toml"
    config.write_text('output = "msgpack"\n[fields]\nuser = "who.id"\nitem = "sku"\n')
    for user, item in [(7, "a"), ("7", "b"), ("007", "a")]:
        value = msgpack.packb({"who": {"id": user}, "sku": item})
        site.producer.produce(site.topic(), value, partition=0, timestamp=int(time.time()) * 1000)
    site.flush()
    site.run("--config", config, "--batch", 1)
    sent = [record.timestamp()[1] for record in site.read("interactions")]
    lists = {
        record.key(): msgpack.unpackb(record.value()) for record in site.read("recommendations")
    }
    assert {key: one["items"] for key, one in lists.items()} == {b"7": [], b"007": ["b"]}
    assert lists[b"007"]["timestamp"] == sent[2]
    assert json.loads(site.output("tail", "metrics", "--json", "--until-caught-up"))["users"] == 2


def test_bad_records_become_dead_letters_and_never_stop_the_stream(site):
    records = [None, b"", b"\xff\xfe", b"\x00\x00\x00\x00\x07avro", b"[" * 5000, b"x" * 999_900]
    for value in records:
        site.producer.produce(site.topic(), value, partition=0)
    site.send(clicks(100))
    site.run()
    assert audit(site, "state") == {"events": 100, "dead_letters": 6}
    letters = list(site.read("dead-letters"))
    assert [letter.value() for letter in letters[:5]] == records[:5]
    assert dict(letters[5].headers())["truncated"] == b"999900"
    shown = site.output("tail", "dead-letters", "--until-caught-up").splitlines()
    assert "Schema Registry" in shown[3]
    assert "\\x00" in shown[3]


@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_ctrl_c_reports_commits_and_checkpoints(site, delivery):
    instance = site.start("--delivery", delivery)
    site.send(clicks(700))
    site.await_answers()
    instance.process.send_signal(signal.SIGINT)
    assert instance.wait() == 0
    audit(site, "state")
    assert site.summary()["events"] == 700


def test_a_crash_relearns_without_publishing_and_a_lost_disk_rebuilds(site):
    events = clicks(3000)
    site.send(events[:1000])
    site.run()
    instance = site.start()
    site.send(events[1000:2000])
    site.await_answers()
    instance.kill()
    site.send(events[2000:])
    site.run()
    site.run(state="new-disk")
    audit(site, "state", "new-disk")


def test_a_second_process_on_one_state_directory_is_refused(site):
    site.start().await_log("started")
    second = site.start()
    assert second.wait() == 2
    assert "in use by another" in second.text


def test_a_request_is_answered_and_teaches_nothing(site):
    site.send([("a", "x", 1), ("a", "y", 2)])
    site.run()
    site.producer.produce(site.topic(), b'{"user": "guest", "type": "request"}', b"guest")
    site.flush()
    site.run()
    (answer,) = (one for one in site.messages("recommendations") if one["user"] == "guest")
    assert set(answer["items"]) == {"x", "y"}
    last = site.messages("metrics")[-1]
    assert (last["events"], last["requests"], last["users"]) == (0, 1, 1)
