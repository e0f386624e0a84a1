"""Shared fixtures: a real broker, the real datasets, a browser, and repeatable property tests."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

from streamrec.kafka.admin import Admin
from streamrec.kafka.provision import create_topics
from streamrec.kafka.settings import KafkaSettings
from tools.broker import Broker, missing_tools
from tools.harness import WAIT_SECONDS, Deployment
from tools.registry import MockRegistry

CHECKOUT = Path(__file__).resolve().parent.parent
FORMAT_1 = CHECKOUT / "tests" / "fixtures" / "format-1"

settings.register_profile("streamrec", derandomize=True, deadline=None, database=None)
settings.load_profile("streamrec")


@pytest.fixture(scope="session")
def kafka_tools():
    """Java and Kafka's jars. A test that starts a broker of its own must ask for this."""
    if missing := missing_tools():
        pytest.skip(missing)


@contextmanager
def steady_broker(directory, secure=False, settings=None):
    """A broker that is never restarted. So its session can be long, and a stall cannot fence it."""
    patient = {"broker.session.timeout.ms": 120_000}
    running = Broker(directory, secure=secure, settings=patient | (settings or {}))
    running.start()
    try:
        yield running
    finally:
        running.kill()  # A clean shutdown would only tidy data that is about to go.


@pytest.fixture(scope="session")
def broker(kafka_tools, tmp_path_factory):
    """Apache Kafka, shared by the whole run: give each test its own topic names."""
    with steady_broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture(scope="session")
def data():
    """The folder of real datasets, which may not be redistributed with the project."""
    folder = Path(os.environ.get("STREAMREC_DATA") or CHECKOUT.parent / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"no datasets in {folder}: set STREAMREC_DATA (see docs/reference/datasets.md)")
    return folder.resolve()


@pytest.fixture(scope="session")
def chromium():
    """The path of the browser. Playwright's assertions get as long as any other wait."""
    from playwright.sync_api import expect  # Only now, since it is slow to import.

    expect.set_options(timeout=1000 * WAIT_SECONDS)
    return shutil.which("chromium") or pytest.skip("chromium is not on the PATH")


@pytest.fixture(scope="session")
def promtool():
    """The path of Prometheus's checker."""
    return shutil.which("promtool") or pytest.skip("promtool is not on the PATH")


@pytest.fixture
def registry(request):
    """A mock Schema Registry. An indirect parameter names the product that it imitates."""
    with MockRegistry(getattr(request, "param", "confluent-8")) as running:
        yield running


@pytest.fixture
def bare_site(broker, tmp_path):
    """A prefix of its own, with no topics yet. Its model's edges are plain transition counts."""
    with Deployment(broker.bootstrap, tmp_path, model="igsi:forgetting=none,walks=50") as site:
        yield site


@pytest.fixture
def site(bare_site):
    return with_topics(bare_site)


def scram_client(broker):
    """The properties of a client that logs in to a secure broker."""
    return {
        "bootstrap.servers": broker.secure_bootstrap,
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": str(broker.ca_file),
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": broker.username,
        "sasl.password": broker.password,
    }


def with_topics(site, partitions=None):
    cluster = KafkaSettings(bootstrap=site.settings["bootstrap"], prefix=site.prefix)
    list(create_topics(Admin(cluster), partitions))
    return site
