"""What `check` asks of Kafka."""

from unittest.mock import Mock

import pytest

from streamrec.config.settings import Settings
from streamrec.kafka.admin import Topic
from streamrec.kafka.permissions import Denied
from streamrec.service.preflight import try_access


@pytest.mark.parametrize("denied", ["streamrec.state", "streamrec.updates", "streamrec"])
def test_only_a_shard_needs_the_state_and_updates_topics_and_its_parents_group(denied):
    def failures(shard):
        def require(*names):
            if denied in names and denied != settings.group:
                raise Denied

        settings = Settings(shard=shard, partitioner="murmur2", delivery="at-least-once")
        admin = Mock(
            topic=lambda name: Topic(name, "id", 4),
            require_read_write=require,
            member_names=require,
        )
        return [one.what.split()[-1] for one in try_access(admin, settings) if one.error]

    assert (failures("0/1"), failures("1/2")) == ([], [denied])
