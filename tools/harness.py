"""A deployment as its operator sees it: topics, `streamrec` processes and their logs.

Tests, the fault run and the benchmarks all drive the product from outside through this.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import orjson
from click.testing import CliRunner
from confluent_kafka import (
    Consumer,
    ConsumerGroupState,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from streamrec.cli import streamrec
from streamrec.shards import WHOLE, Shard

Found = TypeVar("Found")

STREAMREC = [sys.executable, "-m", "streamrec"]
WAIT_SECONDS = 150
_UNCOMMITTED = {"isolation.level": "read_uncommitted"}


def wait_for(check: Callable[[], Found], seconds: float = WAIT_SECONDS) -> Found:
    deadline = time.monotonic() + seconds
    while not (found := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"nothing came of {seconds} s of waiting")
        time.sleep(0.05)
    return found


class Instance:
    """One `streamrec run` process."""

    def __init__(self, command: list[str], environment: dict[str, str], log_file: Path) -> None:
        self._log_file = log_file
        with log_file.open("wb") as log:
            self.process = subprocess.Popen(command, env=environment, stderr=log)

    @property
    def text(self) -> str:
        return self._log_file.read_text()

    def logged(self, event: str) -> list[dict[str, Any]]:
        whole = [line for line in self.text.splitlines() if line[:1] + line[-1:] == "{}"]
        return [line for line in map(json.loads, whole) if line["event"].startswith(event)]

    @property
    def owned(self) -> list[int]:
        """The partitions that it is answering."""
        grants = self.logged("answering")[len(self.logged("stopped answering")) :]
        return grants[-1]["partitions"] if grants else []

    def await_log(self, event: str, count: int = 1) -> dict[str, Any]:
        def found() -> list[dict[str, Any]]:
            alive, lines = self.process.poll() is None, self.logged(event)[count - 1 :]
            assert lines or alive, f"it ended without logging {event!r}:\n{self.text}"
            return lines

        return wait_for(found)[0]

    def wait(self, seconds: float = 200) -> int:
        return self.process.wait(seconds)

    def stop(self) -> None:
        self.process.terminate()
        assert self.wait() == 0, self.text

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Deployment:
    """Keyword arguments of `start` and `run` are settings, passed as STREAMREC_* variables."""

    def __init__(self, bootstrap: str, directory: Path, **settings: object) -> None:
        self.directory, self.prefix = directory, f"site-{secrets.token_hex(4)}"
        self.settings = {"bootstrap": bootstrap, "prefix": self.prefix, **settings}
        self.client = {"bootstrap.servers": bootstrap, "log_level": 0, "retry.backoff.ms": 10}
        self.admin = AdminClient(self.client)
        self.producer = Producer(
            self.client | {"partitioner": "murmur2_random", "enable.idempotence": True}
        )
        self.instances: list[Instance] = []
        self.program = STREAMREC  # the command that starts an instance

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for instance in self.instances:
            instance.kill()

    def topic(self, role: str = "interactions") -> str:
        return f"{self.prefix}.{role}"

    def command(self, *arguments: object, **settings: object) -> subprocess.CompletedProcess[str]:
        command, environment = [*STREAMREC, *map(str, arguments)], self.environment(settings)
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def output(self, *arguments: object, **settings: object) -> str:
        done = self.command(*arguments, **settings)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def inspect(self, state: str, flag: str) -> str:
        """What `streamrec inspect` prints. It runs in this process, which saves a second."""
        arguments = ["inspect", str(self.directory / state), flag]
        return CliRunner().invoke(streamrec, arguments, catch_exceptions=False).stdout

    def summary(self, state: str = "state") -> dict[str, Any]:
        return json.loads(self.inspect(state, "--json"))

    def start(self, *flags: object, state: str = "state", **settings: object) -> Instance:
        arguments = ["run", "--state-dir", self.directory / state, *flags]
        command = [*self.program, *map(str, arguments)]
        log_file = self.directory / f"{self.prefix}-{len(self.instances)}-{state}.log"
        self.instances.append(Instance(command, self.environment(settings), log_file))
        return self.instances[-1]

    def start_group(self, size: int, **settings: object) -> list[Instance]:
        """Return once they have shared out the partitions."""
        group = [self.start(state=f"state-{number}", **settings) for number in range(size)]
        total = len(self.partitions())
        wait_for(lambda: all(owned := [len(one.owned) for one in group]) and sum(owned) == total)
        return group

    def run(self, *flags: object, state: str = "state", **settings: object) -> Instance:
        """Answer all that is in the topic."""
        instance = self.start("--until-caught-up", *flags, state=state, **settings)
        assert instance.wait() == 0, instance.text
        return instance

    def copy_checkpoint(self, source: str, target: str) -> None:
        """Give a new state directory the newest checkpoint of one that is in use."""
        (self.directory / target).mkdir()

        def is_copied() -> bool:
            with suppress(FileNotFoundError):  # A newer one has replaced it.
                newest = max((self.directory / source).glob("checkpoint-*.srec"))
                return bool(shutil.copy(newest, self.directory / target))
            return False

        wait_for(is_copied)

    def environment(self, settings: dict[str, object]) -> dict[str, str]:
        theirs = {k: v for k, v in os.environ.items() if not k.startswith("STREAMREC_")}
        ours = self.settings | settings
        return theirs | {f"STREAMREC_{name.upper()}": str(value) for name, value in ours.items()}

    def send(self, events: Iterable[tuple[str, str, int]], flush: bool = True) -> None:
        for user, item, moment in events:
            value = orjson.dumps({"user": user, "item": item, "timestamp": moment})
            self.producer.produce(self.topic(), value, user)
        if flush:
            self.flush()

    def flush(self) -> None:
        assert self.producer.flush(120) == 0

    def partitions(self, role: str = "interactions") -> list[TopicPartition]:
        name = self.topic(role)
        numbers = self.admin.list_topics(name, timeout=30).topics[name].partitions
        return [TopicPartition(name, number) for number in sorted(numbers)]

    def delete_topics(self, prefix: str) -> None:
        """Delete a deployment's own topics, so that writing them to disk slows nothing later."""
        names = [one for one in self.admin.list_topics().topics if one.startswith(f"{prefix}.")]
        for deleted in self.admin.delete_topics(names).values():
            deleted.result()

    def consumer(self, shard: Shard = WHOLE, **settings: Any) -> Consumer:
        ours = {
            "group.id": shard.group(self.prefix),
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 10,
        }
        reading = {"auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 10}
        return Consumer(self.client | ours | reading | settings)

    def read(self, role: str) -> Iterable[Message]:
        """All committed records of a topic. It waits for the transactions that are open in it.

        Kafka confirms a commit before it has marked it in the partitions, each in its own time.
        """
        places, ends = self.partitions(role), {}
        with closing(self.consumer(**_UNCOMMITTED)) as consumer:
            for place in places:
                place.offset, end = wait_for(partial(_watermarks_if_known, consumer, place))
                if place.offset < end:
                    ends[place.partition] = end
        with closing(self.consumer(**{"enable.partition.eof": True})) as consumer:
            consumer.assign(places)
            while ends:
                for message in wait_for(partial(consumer.consume, 5000, 0.02)):
                    if (error := message.error()) is None:
                        yield message
                    elif error.code() == KafkaError._PARTITION_EOF:
                        number, reached = message.partition(), message.offset()
                        if reached >= ends.get(number, 0):
                            ends.pop(number, None)

    def messages(self, role: str) -> list[dict[str, Any]]:
        return [orjson.loads(record.value()) for record in self.read(role) if record.value()]

    def group_offsets(self, shard: Shard = WHOLE) -> list[TopicPartition]:
        """The group's offsets, with their metadata."""
        with closing(self.consumer(shard)) as consumer:
            places = consumer.committed(self.partitions(), timeout=60)
        return [place for place in places if place.offset >= 0]

    def await_empty_group(self, shard: Shard = WHOLE) -> None:
        """Kafka allows changes to a group only while it has no members.

        An instance that was too slow to leave as it stopped stays one until its session ends.
        """

        def is_empty() -> bool:
            groups = self.admin.list_consumer_groups().result().valid
            states = {one.state for one in groups if one.group_id == shard.group(self.prefix)}
            return states <= {ConsumerGroupState.EMPTY}

        wait_for(is_empty)

    def set_group_offsets(self, places: list[TopicPartition], shard: Shard = WHOLE) -> None:
        self.await_empty_group(shard)
        with closing(self.consumer(shard)) as consumer:
            consumer.commit(offsets=places, asynchronous=False)

    def progress(self, shards: int = 1) -> tuple[int, int]:
        """The sums of the groups' offsets and of the partitions' ends."""
        each = (partial(self._progress_if_known, Shard(number, shards)) for number in range(shards))
        offsets, ends = zip(*map(wait_for, each), strict=True)
        return sum(offsets), sum(ends)

    def _progress_if_known(self, shard: Shard) -> tuple[int, int] | None:
        """A broker that has just started does not yet know its groups."""
        with closing(self.consumer(shard, **_UNCOMMITTED)) as consumer, suppress(KafkaException):
            places = self._partitions_of(shard)
            committed = _committed(consumer, places)
            ends = [consumer.get_watermark_offsets(place, timeout=30)[1] for place in places]
            return committed, sum(ends)
        return None

    def await_answers(self, seconds: float = WAIT_SECONDS, shards: int = 1) -> None:
        """Wait until the groups have committed all that the topic holds now."""
        for shard in (Shard(number, shards) for number in range(shards)):
            _, end = wait_for(partial(self._progress_if_known, shard))
            places = self._partitions_of(shard)
            with closing(self.consumer(shard, **_UNCOMMITTED)) as consumer:
                wait_for(partial(_has_committed, consumer, places, end), seconds)

    def _partitions_of(self, shard: Shard) -> list[TopicPartition]:
        return [place for place in self.partitions() if shard.owns(place.partition)]


def _committed(consumer: Consumer, places: list[TopicPartition]) -> int:
    return sum(max(place.offset, 0) for place in consumer.committed(places, timeout=30))


def _has_committed(consumer: Consumer, places: list[TopicPartition], total: int) -> bool:
    with suppress(KafkaException):
        return _committed(consumer, places) >= total
    return False


def _watermarks_if_known(consumer: Consumer, place: TopicPartition) -> tuple[int, int] | None:
    """A partition that has just been created, or whose broker has, has no leader yet."""
    with suppress(KafkaException):
        return consumer.get_watermark_offsets(place, timeout=30)
    return None
