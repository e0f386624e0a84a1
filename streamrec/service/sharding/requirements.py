"""What must hold before a shard starts, and which shard it may have to take over from."""

from contextlib import closing
from functools import partial
from typing import NamedTuple

from streamrec.config.settings import Settings
from streamrec.errors import InputError
from streamrec.kafka.admin import Admin, Topic, retry
from streamrec.kafka.group.offsets import GroupOffsets
from streamrec.kafka.provision import create_updates_topic
from streamrec.kafka.settings import TopicPartition
from streamrec.service.sharding.keying import KeyCheck, require_divisible
from streamrec.shards import WHOLE, Shard
from streamrec.storage.checkpoint import Checkpoint
from streamrec.storage.header import Header


class ShardSetup(NamedTuple):
    """The updates topic, and what the input's keys have shown."""

    topic: Topic
    key_check: KeyCheck


def require_shardable(admin: Admin, settings: Settings) -> ShardSetup:
    """Check what shards need of Kafka and of the input, beyond what any service does."""
    admin.require_access(settings.all_topics)
    key_check = require_keyed(admin, settings)
    ancestors = [shard.group(settings.prefix) for shard in settings.shard.ancestors()]
    retry(partial(admin.member_names, *ancestors))
    updates, _ = retry(partial(create_updates_topic, admin, settings.shard.total))
    admin.require_read_write(updates.name)
    return ShardSetup(updates, key_check)


def require_keyed(admin: Admin, settings: Settings) -> KeyCheck:
    """Check that the shards can divide the input by user. It changes nothing."""
    topics, key_check = [*map(admin.topic, settings.event_topics)], KeyCheck(settings)
    for topic in topics:
        require_divisible(topic, settings.shard.total)
    retry(partial(key_check.survey, admin, topics))
    return key_check


def require_own_checkpoint(header: Header, ours: Shard) -> None:
    if not (theirs := Shard.parse(header.shard)).contains(ours):
        raise InputError(
            f"the checkpoint is of shard {theirs}, and lacks users of shard {ours}. Start it with "
            f"--shard {theirs}, or with a part of that such as {theirs.number}/{2 * theirs.total}. "
            "For any other, use a new --state-dir, which relearns what the topics retain."
        )


def predecessor(admin: Admin, checkpoint: Checkpoint | None) -> Shard | None:
    """The shard that ours is split from, or None if there is none or it never ran."""
    settings, parent = admin.settings, Shard.parse(checkpoint.header.shard) if checkpoint else WHOLE
    if parent == settings.shard:
        return None
    partition = TopicPartition(settings.inputs[0], parent.number)
    theirs = settings.model_copy(update={"shard": parent})
    with closing(GroupOffsets(theirs, stable=False)) as group:
        return parent if retry(lambda: group.request([partition]).result()) else None
