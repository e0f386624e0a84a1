"""Making clients, which needs no broker."""

import socket
import time

import pytest

from streamrec import clock
from streamrec.kafka import oauth
from streamrec.kafka.consumer import AssignedConsumer
from streamrec.kafka.group.membership import Membership
from streamrec.kafka.group.offsets import GroupOffsets
from streamrec.kafka.settings import KafkaSettings


@pytest.fixture
def bootstrap():
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{refusing.getsockname()[1]}"


@pytest.mark.parametrize(
    "timing", [{"max.poll.interval.ms": 20_000}, {"session.timeout.ms": 600_000}]
)
def test_a_timing_that_suits_the_member_suits_all_consumers(bootstrap, timing):
    settings = KafkaSettings(bootstrap=bootstrap, kafka=timing)
    member = Membership(settings, lambda: "one", print)
    for one in (member, AssignedConsumer(settings, "t"), GroupOffsets(settings, stable=True)):
        one.close()


def test_a_client_can_be_made_while_an_expired_token_cannot_be_renewed(bootstrap, monkeypatch):
    issue = iter([("token", time.time() - 1)])
    monkeypatch.setattr(oauth, "load_plugin", lambda *_: lambda _: next(issue))
    monkeypatch.setattr(oauth, "_REUSE_SECONDS", 0)
    with monkeypatch.context() as earlier:
        earlier.setattr(clock, "now_ms", lambda: 0)
        tokens = oauth.Tokens("tokens:issue", None)
    monkeypatch.setattr("streamrec.kafka.clients._tokens", lambda *_: tokens)
    settings = KafkaSettings(
        bootstrap=bootstrap,
        oauth_callback="tokens:issue",
        kafka={"security.protocol": "SASL_PLAINTEXT"},
    )
    AssignedConsumer(settings, "t").close()
    assert tokens(None)[0] == "token"
