"""A broker with an authorizer, OAuth, and topics that somebody else has made."""

import re
import time

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from tests.conftest import CHECKOUT, steady_broker, with_topics
from tests.support.streams import clicks
from tests.support.timers import await_report, with_brief_windows
from tools.audit import audit
from tools.harness import WAIT_SECONDS, Deployment, wait_for

LISTENER = "listener.name.secure"
MANAGED = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",  # whoever comes by the plain listener, as the tests do
    f"{LISTENER}.sasl.enabled.mechanisms": "OAUTHBEARER",
    f"{LISTENER}.oauthbearer.connections.max.reauth.ms": 600_000,
    f"{LISTENER}.oauthbearer.sasl.jaas.config": (
        "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker";'
    ),
}
TOKEN_SECONDS = 10
TOKENS = f"""
import base64, json, time

def brief(user):
    return issue(user, {TOKEN_SECONDS})

def issue(user, seconds=3600):
    expiry = time.time() + seconds
    parts = [dict(alg="none"), dict(sub=user, iat=time.time(), exp=expiry)]
    encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts]
    return "".join(part.rstrip("=") + "." for part in encoded), expiry

def broken(_):
    raise KeyError("hunter2")

def in_milliseconds(_):
    return "hunter2", time.time() * 1000
"""
ROW = r"^\| (Read|Write) \| (topic|group|transactional id) \| `(\S+)` \| (literal|prefixed) \|$"
LEAST = re.findall(ROW, (CHECKOUT / "docs/guides/managed-kafka.md").read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def managed(kafka_tools, tmp_path_factory):
    with steady_broker(tmp_path_factory.mktemp("managed"), True, MANAGED) as running:
        # Java's first login loads so much that it can outlast a command's five seconds.
        client = {
            "bootstrap.servers": running.secure_bootstrap,
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(running.ca_file),
            "sasl.mechanism": "OAUTHBEARER",
            "enable.sasl.oauthbearer.unsecure.jwt": True,
            "sasl.oauthbearer.config": "principal=first",
        }
        AdminClient(client).list_topics(timeout=WAIT_SECONDS)
        yield running


@pytest.fixture
def site(managed, tmp_path):
    with Deployment(managed.bootstrap, tmp_path, model="igsi:forgetting=none,walks=50") as site:
        with_topics(site)
        (tmp_path / "tokens.py").write_text(TOKENS)
        (tmp_path / "streamrec.toml").write_text(
            f'oauth_callback = "tokens:issue"\n[kafka]\nssl.ca.location = "{managed.ca_file}"\n'
            f'sasl.oauthbearer.config = "{site.prefix}"'
        )
        site.settings |= {
            "bootstrap": managed.secure_bootstrap,
            "config": tmp_path / "streamrec.toml",
        }
        yield site


def allow(site, rows):
    """Leave the site's user with exactly these."""
    user = f"User:{site.prefix}"
    theirs = AclBindingFilter("ANY", None, "ANY", user, None, "ANY", "ANY")
    site.admin.delete_acls([theirs])[theirs].result()
    bindings = [
        AclBinding(
            ResourceType[kind.upper().replace(" ", "_")],
            name.replace("PREFIX", site.prefix),
            ResourcePatternType[pattern.upper()],
            *(user, "*", operation.upper(), "ALLOW"),
        )
        for operation, kind, name, pattern in rows
    ]
    for created in site.admin.create_acls(bindings).values():
        created.result()
    wait_for(lambda: set(site.admin.describe_acls(theirs).result()) == set(bindings))


def test_the_documented_acls_suffice_and_tokens_are_renewed(site):
    events = clicks(600)
    allow(site, LEAST)
    assert site.output("topics", "create").count("exists") == 5
    site.output("check")
    with_brief_windows(site)
    instance = site.start(oauth_callback="tokens:brief")
    site.send(events[:300])
    site.await_answers()
    time.sleep(TOKEN_SECONDS)
    site.producer.produce(site.topic(), b"{")
    site.send(events[300:])
    site.await_answers()
    await_report(site, 600)
    instance.stop()
    assert audit(site, "state") == {"events": 600, "dead_letters": 1}
    assert "eyJ" not in instance.text
    assert instance.logged("running without the state topic")


def test_with_the_state_topic_allowed_too_it_is_used(site):
    allow(site, [*LEAST, *((use, "topic", "PREFIX.state", "literal") for use in ("Read", "Write"))])
    site.send(clicks(10))
    assert not site.run().logged("running without the state topic")
    assert list(site.read("state"))


@pytest.mark.soak
def test_none_can_be_left_out_and_a_denial_names_it(site):
    assert len(LEAST) == 7
    site.send(clicks(10))
    for row in LEAST:
        allow(site, [other for other in LEAST if other != row])
        instance, (operation, kind, name, _) = site.start("--until-caught-up"), row
        assert instance.wait() == 2
        missing = f"Allow this user {operation} on {kind}[a-z ]* {name}$"
        assert re.search(missing.replace("PREFIX", site.prefix), instance.text.strip())
    assert site.messages("recommendations") == []


def test_check_names_all_that_is_missing_though_it_may_see_the_topics(site):
    allow(site, [("Describe", *row[1:]) for row in LEAST])
    done = site.command("check")
    assert done.returncode == 2
    assert done.stdout.count("Kafka denied access") == len(LEAST)
    denied = site.command("topics", "create", topics_metrics=site.topic("absent"))
    assert site.topic("absent") in denied.stderr


@pytest.mark.parametrize(
    ("name", "cause"), [("broken", "KeyError"), ("in_milliseconds", "seconds")]
)
def test_a_bad_callback_is_said_at_once_and_without_its_secret(site, name, cause):
    done = site.command("check", oauth_callback=f"tokens:{name}")
    assert done.returncode == 2
    assert cause in done.stderr
    assert "hunter2" not in done.stderr


def test_replication_is_the_brokers_default(kafka_tools, tmp_path):
    with (
        steady_broker(tmp_path / "kafka", settings={"default.replication.factor": 3}) as lonely,
        Deployment(lonely.bootstrap, tmp_path) as site,
    ):
        assert (
            "replication factor of 3 cannot be reached" in site.command("topics", "create").stderr
        )
