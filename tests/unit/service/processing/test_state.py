"""What the service saves beside the model."""

import time

from streamrec.config.settings import Settings
from streamrec.engine import LEARN
from streamrec.service.processing.overlap import TrainingOverlap
from streamrec.storage import checkpoint
from tests.conftest import FORMAT_1
from tests.support.records import Processing, lists_of
from tests.support.streams import batch_of, engine_for, histories_of

SETTINGS = Settings.parse(
    {"collapse_repeats": True, "fields": {"user": ["user", "guest"]}, "erasure_days": 3650}, ""
)
NOON = 1_767_182_400_000
# The stored checkpoint was trained on ("old", "a"), and has learned these but not answered them.
RECORDS = [
    {"guest": "phone", "item": "a", "event_id": 1},
    {"user": "ann", "guest": "phone", "item": "b"},
    {"user": "ann", "item": "b"},
    {"user": "bob", "guest": "laptop", "item": "a"},
    {"user": "bob", "type": "erase"},
]


def dated(partition, records, first=0):
    return [(partition, at, {"timestamp": NOON} | one) for at, one in enumerate(records, first)]


def test_a_stored_checkpoint_of_the_service_still_knows_all_that_it_did(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOON / 1000 + 60)
    stored = checkpoint.read(FORMAT_1 / "service.srec")
    later = [RECORDS[0], {"user": "old", "item": "a"}, {"guest": "phone", "type": "erase"}]
    with engine_for("markov", checkpoint=stored) as engine:
        processing = Processing(SETTINGS, engine, stored.service_arrays, learned=(5, 0))
        again = processing.run(dated(0, RECORDS))
        assert [(user, bool(body)) for user, body in lists_of(again)] == [
            *((user, True) for user in (b"phone", b"ann", b"bob")),
            *((user, False) for user in (b"bob", b"laptop")),
        ]
        assert histories_of(engine) == {"ann": ["a", "b"]}
        new = processing.run(dated(0, later, 5) + dated(1, RECORDS[3:4]))
        assert +new.counts == {"skipped": 2, "events": 1, "erasures": 1}
        assert histories_of(engine) == {}


def test_trained_events_are_forgotten_only_once_the_topic_has_moved_on():
    trained = TrainingOverlap.of(batch_of([("u", "a", NOON)], LEARN))
    newer = batch_of([("u", "a", NOON + 1000)] * 60_000, LEARN)
    for batch in (newer, batch_of([("v", "a", NOON)], LEARN), newer):
        trained.skip_learned(batch)
        trained.prune()
        assert trained
        assert batch.flags.all()
    trained.skip_learned(newer)
    trained.prune()
    assert trained.save() == {}
