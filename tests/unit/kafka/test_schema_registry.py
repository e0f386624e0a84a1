"""Records as confluent-kafka's serializers write them, against a mock Schema Registry."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamrec.errors import InputError, Rejected
from streamrec.kafka.admin import Unavailable
from tests.support.configured_site import NOON
from tests.support.records import decoder
from tests.support.registry_records import FORMATS, USER, written


def reader(registry):
    return decoder(registry={"url": registry.url}, fields={"item": "page.sku_id"})


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("headers", [None, []], ids=["id in the value", "id in a header"])
def test_each_format_gives_the_same_event(registry, form, headers):
    headers = None if headers is None else []
    event = reader(registry)(written(registry, form, 5, headers), headers)
    assert (event.user, event.item, event.time) == (str(USER).encode(), b"5", NOON)


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (0, Unavailable),
        (404, Unavailable),
        (429, Unavailable),
        (503, Unavailable),
        (401, InputError),
    ],
)
def test_a_failing_registry_never_rejects_a_record(registry, status, error):
    frames, read = [written(registry, form, 1) for form in FORMATS], reader(registry)
    registry.status = status
    for frame in frames:
        with pytest.raises(error):
            read(frame)
    registry.status = None
    assert [read(frame).item for frame in frames] == [b"1"] * 3


def test_a_damaged_frame_is_an_event_or_a_rejection(registry):
    frames, read = [written(registry, form, 1) for form in FORMATS], reader(registry)

    @given(st.sampled_from(frames), st.integers(5, 60), st.binary(max_size=12))
    def check(frame, at, damage):
        try:
            assert read(frame[:at] + damage + frame[at + 1 :]).user
        except Rejected as reason:
            assert len(str(reason)) < 100

    check()


def test_without_the_extra_it_says_what_to_install():
    code = "import sys; sys.modules['fastavro'] = None; from streamrec.cli import main; main()"
    environment = {"STREAMREC_REGISTRY_URL": "http://127.0.0.1:1"}
    done = subprocess.run(
        [sys.executable, "-c", code, "check"], env=environment, capture_output=True
    )
    assert done.returncode == 2
    assert b"streamrec[registry]" in done.stderr


@pytest.mark.parametrize("scheme", ["", "htps://"])
def test_a_bad_url_is_refused_without_its_password(scheme):
    with pytest.raises(InputError, match=rf"Invalid url {scheme}\[secret\]@127.0.0.1$"):
        decoder(registry={"url": f"{scheme}key:hunter/2@127.0.0.1"})
