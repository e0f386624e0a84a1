import pytest
from confluent_kafka.admin import AdminClient

from tests.conftest import scram_client, steady_broker
from tests.support.streams import clicks
from tools.audit import audit
from tools.harness import WAIT_SECONDS, Deployment


@pytest.fixture(scope="module")
def secure(kafka_tools, tmp_path_factory):
    with steady_broker(tmp_path_factory.mktemp("secure"), secure=True) as running:
        # Java's first login loads so much that it can outlast a command's five seconds.
        AdminClient(scram_client(running)).list_topics(timeout=WAIT_SECONDS)
        yield running


@pytest.fixture
def site(secure, tmp_path):
    config = tmp_path / "streamrec.toml"
    config.write_text(
        f'bootstrap = "{secure.secure_bootstrap}"\n[kafka]\nsecurity.protocol = "SASL_SSL"\n'
        f'sasl.mechanism = "SCRAM-SHA-512"\n"sasl.username" = "{secure.username}"\n'
        f'ssl.ca.location = "{secure.ca_file}"\n'
    )
    with Deployment(
        secure.bootstrap, tmp_path, config=config, model="igsi:forgetting=none"
    ) as site:
        site.settings |= {"bootstrap": "", "kafka_sasl_password": secure.password}
        yield site


def test_scram_over_tls_works_and_the_password_is_written_nowhere(site, secure):
    site.output("topics", "create")
    site.send(clicks(500))
    instance = site.run(kafka_debug="conf,security,broker")
    audit(site, "state")
    assert "SCRAM" in instance.text
    for path in site.directory.rglob("*"):
        assert path.is_dir() or secure.password.encode() not in path.read_bytes()

    # With a checkpoint it would wait out an outage, but waiting cannot mend a password.
    refused = site.start("--http", "127.0.0.1:0", kafka_sasl_password="hunter2")
    assert (refused.wait(), "Authentication failed" in refused.text) == (2, True)
    assert "hunter2" not in refused.text


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "Authentication failed"),
        ({"kafka_ssl_ca_location": "probe"}, "certificate"),
        ({"kafka_sasl_jaas_config": "password=hunter2"}, "JAAS"),
        (
            {"kafka_sasl_mechanism": "OAUTHBEARER", "kafka_sasl_oauthbearer_method": "hunter2"},
            "Invalid",
        ),
    ],
)
def test_wrong_credentials_are_said_at_once_and_not_repeated(site, settings, cause):
    done = site.command("topics", "create", kafka_sasl_password="hunter2", **settings)
    assert done.returncode == 2
    assert cause in done.stderr
    assert "hunter2" not in done.stderr
    assert "Traceback" not in done.stderr
