"""The state and the ages, as a clock moves on and the service says nothing or goes on."""

from types import SimpleNamespace

import pytest

from streamrec.config.http import WebOptions
from streamrec.errors import InputError
from streamrec.http.monitoring import health as health_module
from streamrec.http.monitoring.health import Health, Status, Vitals
from streamrec.state.arena import Arena
from tests.support.http_app import READY


@pytest.fixture
def after(monkeypatch):
    """Lets seconds pass, and then gives the signs that are named."""
    time = SimpleNamespace(now=100.0, monotonic=lambda: time.now)
    monkeypatch.setattr(health_module, "time", time)
    health = Health(Vitals(Arena()))
    health.vitals.note_start()

    def after(seconds, kafka=None, status=None):
        time.now += seconds
        if kafka is not None:
            health.vitals.note_kafka(kafka)
        if status is not None:
            health.vitals.note_loop()
            health.record(status, time.now)
        return health

    return after


def test_the_states_of_a_start(after):
    assert after(600, kafka=True).state() == "starting"
    assert after(1, status=Status()).state() == "catching_up"
    assert after(1, status=READY._replace(partitions=None)).state() == "joining"
    assert after(1, status=READY._replace(partitions=0)).state() == "ready"
    assert after(1, status=READY._replace(is_blocked=True)).state() == "blocked"


def test_ages_grow_while_the_service_is_frozen(after):
    figures = {"commit_age_seconds": 2, "backup_failures": 7}
    assert after(1, kafka=True, status=READY._replace(figures=figures)).state() == "ready"
    health = after(60)
    assert health.state() == "frozen"
    assert health.figures() == {
        "uptime_seconds": 61,
        "kafka_reachable": 0,
        "kafka_age_seconds": 60,
        "loop_age_seconds": 60,
        "commit_age_seconds": 62,
        "backup_failures": 7,
        "partitions": 1,
    }


def test_a_loop_that_kafka_blocks_is_not_called_frozen(after):
    after(1, kafka=True, status=READY)
    assert after(3, kafka=False).figures()["kafka_reachable"] == 0
    assert after(30, kafka=False).state() == "kafka_away"
    assert after(6).state() == "frozen"
    health = after(1, kafka=True)
    assert (health.state(), health.figures()["kafka_reachable"]) == ("frozen", 1)
    assert after(1, status=READY).state() == "ready"


@pytest.mark.parametrize(
    ("origin", "advice"),
    [
        ("https://shop.example/", "Write 'https://shop.example'"),
        ("shop.example", "Write 'https://shop.example'"),
        ("https://Shop.example:443/cart", "Write 'https://shop.example'"),
        ("https://bücher.example", "Write 'https://xn--bcher-kva.example'"),
        (" http://localhost:3000", "Write 'http://localhost:3000'"),
        ("https://*.shop.example", "List each site"),
        ("https://a.example,https://b.example", "List each site"),
        ("", "List each site"),
    ],
)
def test_an_origin_that_can_never_match_is_refused(origin, advice):
    with pytest.raises(InputError, match=f"origins: no browser sends .*{advice}"):
        WebOptions.parse({"origins": ["https://good.example", origin]}, "[web]")


def test_origins_that_browsers_send_are_taken():
    origins = ("*", "null", "http://[::1]:8080", "https://a-b.example", "capacitor://localhost")
    assert WebOptions(origins=origins).origins == origins
