"""What `replay` sends, and where. A list stands in for Kafka."""

import json
import threading
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from streamrec import clock
from streamrec.cli.commands import replay as command
from streamrec.errors import InputError
from streamrec.service import replay

SHOP = '[topics]\ninteractions = "clicks"\n'
ERASURE = "user,item,timestamp,type\nann,,1700000000,erase\n"


@pytest.fixture
def send(monkeypatch, tmp_path):
    """Replays a file under a config, and gives each record's topic and fields."""
    sent = []
    producer = SimpleNamespace(
        send_all=lambda topic, records: sent.extend((topic, json.loads(v)) for _, v in records),
        flush=lambda: None,
    )
    admin = SimpleNamespace(topic=lambda name: SimpleNamespace(name=name))
    monkeypatch.setattr(replay, "producer_for", lambda settings: producer)
    monkeypatch.setattr(command, "Admin", lambda settings: admin)
    monkeypatch.setattr(command, "stop_on_signals", threading.Event)

    def send(text, config=""):
        (tmp_path / "file").write_text(text)
        (tmp_path / "site.toml").write_text(config)
        arguments = [str(tmp_path / "file"), "--config", str(tmp_path / "site.toml")]
        CliRunner().invoke(command.replay, arguments, catch_exceptions=False)
        return sent

    return send


@pytest.mark.parametrize(
    ("text", "config", "topics"),
    [
        (ERASURE, "", ["streamrec.interactions"]),
        (ERASURE, f'erase_from = ["erasures"]\n{SHOP}', ["erasures"]),
        # An export of a tracking topic may hold anybody's erasures.
        (
            f"{ERASURE}bob,tea,1700000000,view\n",
            f'erase_from = ["erasures"]\n{SHOP}',
            ["clicks"] * 2,
        ),
    ],
)
def test_erasures_alone_go_to_a_topic_that_obeys_them(send, text, config, topics):
    assert [topic for topic, _ in send(text, config)] == topics


@pytest.mark.parametrize(
    "text",
    [
        '{"type": "erase", "user": "ann"}',
        "type,user\nErase,ann",
        "user,item,time,type\nann,,,erase",
    ],
)
def test_erasures_need_no_item_and_no_time(send, text):
    began, ((_, fields),) = clock.now_ms(), send(text)
    assert (fields["type"], fields["user"]) == ("erase", "ann")
    assert fields["timestamp"] >= began


def test_erasures_that_no_topic_would_obey_are_refused(send):
    with pytest.raises(InputError, match="no input topic obeys any"):
        send(ERASURE, SHOP)
