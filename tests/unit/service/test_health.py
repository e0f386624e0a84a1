"""The status that the service sends, as its offsets move or stand still."""

from types import SimpleNamespace

from streamrec.http.sharding.peers import Routes
from streamrec.kafka.settings import TopicPartition
from streamrec.service import health
from streamrec.service.sharding.exchange import Exchange
from streamrec.service.source.offsets import OffsetTable

PARTITION = TopicPartition("events", 0)


def test_only_waiting_records_without_progress_count_as_blocked(monkeypatch):
    world, offsets, sent = SimpleNamespace(now=100.0, backlog=0), OffsetTable(), []
    monkeypatch.setattr(health, "time", SimpleNamespace(monotonic=lambda: world.now))
    offsets.add(PARTITION, learned=0, committed=50)
    reporter = health.HealthReporter(
        http=SimpleNamespace(url="somewhere", send_status=sent.append),
        engine=SimpleNamespace(learned=0, experiment=None),
        source=SimpleNamespace(backlog=lambda: world.backlog, lag=lambda: 0),
        offsets=offsets,
        ownership=SimpleNamespace(has_joined=True, current=None),
        exchange=Exchange(),
        directory=SimpleNamespace(routes=Routes),
        checkpointer=SimpleNamespace(status=dict),
    )

    def after(seconds, backlog):
        world.now, world.backlog = world.now + seconds, backlog
        reporter.poll()
        return sent[-1]

    assert not after(3600, backlog=0).is_blocked
    assert not after(3600, backlog=60).is_blocked
    for learned in (10, 20, 50):  # It catches up, though nobody commits.
        offsets.advance(PARTITION, learned)
        assert not after(20, backlog=60 - learned).is_blocked
    assert [after(20, backlog=10).is_blocked for _ in range(2)] == [False, True]
    assert sent[-1].figures == {}

    # A commit that is noticed late, as after a call that blocked, does not look recent.
    offsets.mark_committed(PARTITION, 60, epoch=0)
    offsets.advance(PARTITION, 60)
    status = after(10, backlog=0)
    assert (status.is_blocked, status.figures) == (False, {"commit_age_seconds": 10})
