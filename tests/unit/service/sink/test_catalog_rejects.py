"""Each bad record of the catalog gets one dead letter, whenever it is found to be bad."""

from types import SimpleNamespace

import orjson
import pytest

from streamrec.config.settings import Settings
from streamrec.engine import Engine
from streamrec.kafka.admin import NO_TOPIC_ID
from streamrec.service.sink import catalog_rejects
from streamrec.service.sink.catalog_rejects import ReportedRejects
from streamrec.service.source import catalog_consumer
from streamrec.service.source.commits import MAX_METADATA_BYTES

GOOD, BAD = b'{"price": 1}', b"{"


class Record(SimpleNamespace):
    def __init__(self, offset, key, value):
        super().__init__(
            partition=lambda: 0, offset=lambda: offset, key=key.encode, value=lambda: value
        )

    def __len__(self):
        return len(self.value())


@pytest.fixture
def start(monkeypatch, tmp_path):
    """Reads a catalog as a start does. Gives the offsets of its dead letters, and the next note."""

    def start(entries, note, **settings):
        records = [Record(at, *entry) for at, entry in enumerate(entries)]
        fetches = [records[at : at + 2000] for at in range(0, len(records), 2000)]
        consumer = SimpleNamespace(
            rewind=lambda partition: None,
            fetch=lambda count, wait: (fetches.pop(0), []),
            positions=lambda partitions: {0: 0 if fetches else len(records)},
        )
        monkeypatch.setattr(catalog_consumer, "AssignedConsumer", lambda *_: consumer)
        monkeypatch.setattr(
            catalog_consumer, "PeriodicRequest", lambda *_: SimpleNamespace(poll=lambda: None)
        )
        admin = SimpleNamespace(
            settings=Settings.parse({"model": "popular", **settings}, ""),
            topic=lambda name: SimpleNamespace(name=name, id="id", partitions=1),
            starts=lambda *_: {0: 0},
            ends=lambda *_: {0: len(records)},
        )
        with Engine(admin.settings.engine_config()) as engine:
            catalog = catalog_consumer.CatalogConsumer(admin, engine, tmp_path)
            catalog.read_to_end(lambda: False)
        reported, offsets = ReportedRejects(), []
        reported.resume([note])
        while new := reported.take_new("id", catalog.rejects):
            offsets += [offset for _, offset, _ in new]
        return offsets, orjson.loads(orjson.dumps(reported.note()))

    return start


def test_a_record_that_other_settings_make_bad_is_reported_though_a_later_one_was(start):
    entries = [("/a", GOOD), ("/login", GOOD), ("/b", BAD), ("/admin", GOOD), ("/c", BAD)]
    offsets, note = start(entries, {})
    assert offsets == [2, 4]
    offsets, note = start(entries, note, urls=True)
    assert offsets == [1, 3]
    assert start(entries, note, urls=True) == ([], note)


def test_thousands_are_all_reported_once_and_their_note_stays_short(start, monkeypatch):
    monkeypatch.setattr(catalog_rejects, "_BYTES_AT_ONCE", 100_000)
    entries = [(f"i{n}", BAD if n % 2 else GOOD) for n in range(2400)]
    offsets, note = start(entries, {})
    assert offsets == [*range(1, 2400, 2)]
    assert len(orjson.dumps(note)) < MAX_METADATA_BYTES / 3
    assert start(entries, note) == ([], note)


@pytest.mark.parametrize(
    ("topic", "offsets"), [("id", [2]), (NO_TOPIC_ID, [2]), ("old", [0, 1, 2])]
)
def test_a_note_without_gaps_covers_all_of_its_topic_up_to_its_offset(start, topic, offsets):
    entries = [("a", BAD), ("b", BAD), ("c", BAD)]
    assert start(entries, {"catalog": {f"{topic}/0": 1}})[0] == offsets
