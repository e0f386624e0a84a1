"""Shards on Kafka, as their operator sees them."""

import csv
import json
import re
import shutil
import time

import pytest
from confluent_kafka import Producer

from streamrec.preprocessing.partitioners import key_hashes
from streamrec.state.vocabulary import StringColumn
from tests.support.streams import clicks
from tools.audit import audit, audit_experiment, learned_edges, transitions
from tools.chaos.client import Client
from tools.harness import wait_for

EXPERIMENT = """
[experiment]
name = "spring"
goal = "purchase"
arms = { control = { share = 0.5 }, other = { share = 0.5 } }
"""
# Too long to turn up by chance among a message's bytes. It is in shard 0/2, by crc32.
LONG_NAME = "someone-by-name"


def users_in(number, total, partitioner="murmur2"):
    users = [f"u{n}" for n in range(60)]
    hashes = key_hashes(partitioner, StringColumn.of([*map(str.encode, users)]))
    return [user for user, key in zip(users, hashes, strict=True) if key % total == number]


def start(site, *shards, flags=(), **settings):
    """Each has the state directory of its name, with a hyphen for the slash."""
    return [
        site.start("--shard", one, *flags, state=one.replace("/", "-"), **settings)
        for one in shards
    ]


def send(site, key, **event):
    site.producer.produce(site.topic(), json.dumps(event | {"timestamp": time.time()}), key)
    site.flush()


def failed_forwards(client):
    return float(
        re.search(rb'forwarded_total{outcome="failed"} (.*)', client.get("/metrics")[1])[1]
    )


def forwarded(client, request):
    """The reply to a request that the other shard answered in time.

    If that takes over a second, the instance rightly answers as for a guest, and counts a failure.
    """

    def reply():
        failures, result = failed_forwards(client), request()
        return failed_forwards(client) == failures and [result]

    return wait_for(reply)[0]


@pytest.mark.parametrize(
    ("ours", "theirs"), [("murmur2", "murmur2"), ("crc32", "consistent"), ("fnv1a", "fnv1a")]
)
def test_the_hashes_are_those_of_librdkafkas_partitioners(site, ours, theirs):
    keys = [("é" * (n % 3) + str(7**n))[: n + 1].encode() for n in range(60)]
    producer = Producer(site.client | {"partitioner": theirs})
    for key in keys:
        producer.produce(site.topic(), b"", key)
    assert producer.flush(60) == 0
    found = {record.key(): record.partition() for record in site.read("interactions")}
    assert [found[key] for key in keys] == (key_hashes(ours, StringColumn.of(keys)) % 4).tolist()


@pytest.mark.timeout(480)
def test_a_running_deployment_is_split_and_doubled_and_every_count_holds(site, tmp_path):
    (config := tmp_path / "site.toml").write_text(EXPERIMENT)
    site.settings |= {"config": config, "checkpoint_every": 0.5}
    events = iter(clicks(2400))

    def flow():
        site.send(next(events) for _ in range(400))

    def split(parent, *parts, copied):
        for part in copied:
            site.copy_checkpoint(parent, part.replace("/", "-"))
        flow()  # The parent goes on past that checkpoint.
        started = start(site, *parts)
        for one in started:
            assert one.await_log("standing by")["shard"] == parent.replace("-", "/")
            assert not one.owned
        return started

    (whole,) = start(site, "0/1")
    flow()
    send(site, "u1", user="u1", item="i1", type="purchase", value=5)
    wait_for(lambda: any(line["events"] == 401 for line in whole.logged("saved a checkpoint")))
    first, second = split("0-1", "0/2", "1/2", copied=["0/2"])  # The other relearns.
    whole.stop()
    flow()
    site.await_answers(shards=2)

    # Only the second is doubled, as half-way through a rolling change.
    second.await_log("saved a checkpoint")
    # Its first checkpoints are of the shard that it stood by for.
    wait_for(lambda: site.summary("1-2")["shard"] == "1/2")
    quarters = split("1-2", "1/4", "3/4", copied=["1/4", "3/4"])
    second.kill()
    flow()
    send(site, "u2", user="u2", item="i1", type="purchase", value=7)
    wait_for(lambda: len(site.messages("recommendations")) >= 2002)
    for one in (first, *quarters):
        one.stop()
    shards = {"0-2": "0/2", "1-4": "1/4", "3-4": "3/4"}
    for one in start(site, *shards.values(), flags=["--until-caught-up"]):
        assert one.wait() == 0, one.text

    assert audit(site, *shards)["events"] == 2002
    assert audit_experiment(site, {"u1": [5], "u2": [7]}) == {
        "experiment_users": 60,
        "conversions": 2,
    }
    directories = [flag for state in shards for flag in ("--state-dir", tmp_path / state)]
    site.output("export", *directories, "--output", lists := tmp_path / "lists.csv", "-n", 1)
    assert sorted(row["user"] for row in csv.DictReader(lists.open())) == sorted(users_in(0, 1))
    assert site.summary("3-4")["users"] == len(users_in(3, 4))
    twice = site.command("export", *directories[:2] * 2, "--output", lists)
    assert twice.returncode == 2 and "Give one for each shard" in twice.stderr

    # Going back to one shard: it relearns, and keeps out of the way of a part that still runs.
    (part,) = start(site, "1/4")
    part.await_log("answering")
    again = site.start(state="again")
    assert again.await_log("another shard has")["shards"] == ["1/4"]
    part.stop()
    flow()
    site.await_answers()
    again.stop()
    assert audit(site, "again")["events"] == 2402

    merged = site.start("--shard", "1/2", state="1-4")
    assert merged.wait() == 2 and "is of shard 1/4, and lacks users of shard 1/2" in merged.text


def test_any_instance_answers_for_any_user_and_erasures_cross_shards(bare_site, tmp_path):
    site = bare_site
    (config := tmp_path / "site.toml").write_text(
        '[fields]\nuser = ["user", "guest"]\n[types]\nidentify = "ignore"'
    )
    site.settings |= {
        "config": config,
        "model": "blend",
        "http": "127.0.0.1:0",
        "web_token": "a long secret",
    }
    assert "updates (8 partitions)" in site.output("topics", "create", "--shards", 2)
    site.producer = Producer(site.client)  # librdkafka's own partitioner, which is not Java's
    instances = start(site, "0/2", "1/2")
    site.send(clicks(1500))
    site.producer.produce(site.topic("catalog"), b"{broken", "i1")
    (account, neighbour, *_), (guest, other, *_) = (users_in(n, 2, "crc32") for n in range(2))
    send(site, LONG_NAME, user=LONG_NAME, item="i1")
    send(site, account, user=account, guest=guest, type="identify")
    site.await_answers(shards=2)
    first, second = (Client(one, "a long secret") for one in instances)

    def knows(client, user):
        status, body = forwarded(client, lambda: client.get("/recommendations", user=user))
        return status == 200 and not json.loads(body)["unknown"]

    def erased():
        return {one.key().decode() for one in site.read("recommendations") if not one.value()}

    wait_for(lambda: knows(first, other) and knows(second, neighbour))
    recent = forwarded(first, lambda: first.list(user=other, scenario="recent"))
    assert recent["items"] == second.list(user=other, scenario="recent")["items"]
    candidates = {"user": other, "candidates": ["i1", "i2", "i3"]}
    _, ranked = forwarded(first, lambda: first.post("/rank", candidates))
    assert json.loads(ranked)["unknown"] == []
    _, history = forwarded(first, lambda: first.get("/dashboard/history", user=other))
    assert json.loads(history)["length"] > 5
    status, body = first.get("/recommendations", user=other, scenario="nope")
    assert (status, json.loads(body)["detail"][0]["loc"]) == (422, ["query", "scenario"])
    assert first.post("/shard/recommendations", {"user": other})[0] == 401
    assert wait_for(lambda: [r.key() for r in site.read("dead-letters")]) == [b"i1"]
    updates = [record.value() for record in site.read("updates")]
    assert updates and not any(LONG_NAME.encode() in one for one in updates)

    # The guest's shard never saw the login, and the erasure names only the guest.
    send(site, guest, user=guest, type="erase")
    wait_for(lambda: not (knows(first, account) or knows(second, guest)))
    wait_for(lambda: erased() == {guest, account})

    wait_for(lambda: b"streamrec_updates_backlog 0.0" in first.get("/metrics")[1])
    instances[1].kill()
    # Its HTTP process outlives it by a moment, and may still answer.
    wait_for(lambda: first.list(user=other)["unknown"])
    failures = failed_forwards(first)
    reply = first.list(user=other)
    assert reply["unknown"] == [other] and len(reply["items"]) == 20
    assert failed_forwards(first) == failures + 1
    send(site, neighbour, user=neighbour, item="while the other is down")
    wait_for(
        lambda: (
            first.list(user=neighbour, scenario="recent")["items"][0] == "while the other is down"
        )
    )

    # It misses an erasure in the other's partition, and loses its disk.
    send(site, neighbour, user=other, type="erase")
    wait_for(lambda: other in erased())
    shutil.rmtree(tmp_path / "1-2")
    instances[0].stop()
    (relearned,) = start(site, "1/2", flags=["--until-caught-up"])
    assert relearned.wait() == 0, relearned.text
    assert site.summary("1-2")["users"] == len(users_in(1, 2, "crc32")) - 2


def test_a_backlog_that_is_not_answered_still_reaches_the_other_shard(site):
    site.send(events := clicks(600))
    for shard in ("0/2", "1/2", "0/2"):
        (one,) = start(site, shard, flags=["--until-caught-up", "--answer-from", "now"])
        assert one.wait() == 0, one.text
        site.producer.produce(site.topic("updates"), b"junk", "1/2")
        site.flush()
    assert one.logged("skipping a record that is no update")
    assert learned_edges(site, "0-2") == learned_edges(site, "1-2") == transitions(events)
    assert site.messages("recommendations") == []


def test_input_that_is_not_keyed_by_user_is_refused_while_running_and_at_a_start(site):
    (running,) = start(site, "0/2")
    running.await_log("answering")
    for number, (user, item, _) in enumerate(clicks(400)):
        site.producer.produce(
            site.topic(), json.dumps({"user": user, "item": item}), partition=number % 4
        )
    site.flush()
    (late,) = start(site, "1/2")
    for one in (running, late):
        assert one.wait() == 2 and "is not keyed by user" in one.text
    assert not late.logged("started")
    checked = site.command("check", "--shard", "0/2")
    assert checked.returncode and "is not keyed by user" in checked.stdout + checked.stderr
