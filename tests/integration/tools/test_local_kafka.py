"""`scripts/kafka` and the broker behind it, against real clients."""

import os
import socket
import subprocess
import sys

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.conftest import CHECKOUT, scram_client
from tools.broker import Broker, BrokerError

SCRIPT = CHECKOUT / "scripts" / "kafka"


def script(action, directory, **environment):
    command = [sys.executable, SCRIPT, action, "--directory", directory]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def write(client, value):
    admin = AdminClient(client)
    admin.create_topics([NewTopic("greetings", 1)])["greetings"].result(30)
    producer = Producer(client)
    producer.produce("greetings", value)
    assert producer.flush(30) == 0


def read(client):
    consumer = Consumer(client | {"group.id": "reader"})
    consumer.assign([TopicPartition("greetings", 0, 0)])
    message = consumer.poll(30)
    consumer.close()
    return message.value()


def fake_program(folder, name, body):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{body}\n")
    (folder / name).chmod(0o755)


def test_the_script_starts_one_broker_and_stops_it(kafka_tools, tmp_path):
    try:
        started = script("start", tmp_path)
        assert started.returncode == 0, started.stderr
        address = started.stdout.splitlines()[-1]
        write({"bootstrap.servers": address}, b"hello")
        assert script("start", tmp_path).stdout.splitlines()[-1] == address
        assert read({"bootstrap.servers": address}) == b"hello"
    finally:
        stopped = script("stop", tmp_path)
    assert stopped.returncode == 0
    assert not list(tmp_path.rglob("*.log"))
    host, port = address.split(":")
    assert host == "127.0.0.1"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((host, int(port)))


def test_stopping_nothing_is_no_error(tmp_path):
    stopped = script("stop", tmp_path)
    assert (stopped.returncode, stopped.stderr) == (0, "Kafka is not running\n")


@pytest.mark.parametrize(
    ("version", "complaint"),
    [(None, "no working java"), ("1.8.0_402", "this is Java 8"), ("21.0.2", "no mvn")],
)
def test_missing_tools_are_named(tmp_path, version, complaint):
    programs = tmp_path / "bin"
    if version:
        fake_program(programs, "java", f"echo 'openjdk version \"{version}\"' >&2")
    done = script("start", tmp_path, PATH=programs, JAVA_HOME="", XDG_CACHE_HOME=tmp_path)
    assert done.returncode == 1
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr


def test_a_broken_download_is_not_cached(tmp_path):
    programs = tmp_path / "bin"
    fake_program(programs, "java", "echo 'openjdk version \"17\"' >&2")
    half_a_download = 'for last; do :; done; /bin/mkdir "${last#*=}"; echo Connection reset; exit 1'
    fake_program(programs, "mvn", half_a_download)
    done = script("start", tmp_path, PATH=programs, JAVA_HOME="", XDG_CACHE_HOME=tmp_path)
    assert "Could not fetch Apache Kafka:\nConnection reset" in done.stderr
    assert list((tmp_path / "streamrec-dev").iterdir()) == []


def test_a_bad_setting_is_reported_with_kafkas_words(kafka_tools, tmp_path):
    with pytest.raises(BrokerError, match=r"num\.io\.threads"):
        Broker(tmp_path, settings={"num.io.threads": "many"}).start()


def test_a_secure_broker_keeps_its_address_data_and_password_through_a_kill(kafka_tools, tmp_path):
    with Broker(tmp_path, secure=True) as broker:
        client = scram_client(broker)
        write(client, b"hello")
        broker.kill()
        assert broker.pid is None
        broker.start()
        assert read(client) == b"hello"

        errors = []
        stranger = Producer(client | {"sasl.password": "wrong", "error_cb": errors.append})
        while KafkaError._AUTHENTICATION not in [error.code() for error in errors]:
            stranger.poll(0.1)
    assert broker.pid is None
